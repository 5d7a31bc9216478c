"""Build ROS messages from arrays."""

from array import array

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Transform, TransformStamped, Vector3
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from ego_forecast_ros.cloud import FLOAT_FIELDS, POINT
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import pose_from, quaternion_from_rotation, rotation_from_quaternion
from ego_forecast_ros.image_fields import camera_info_fields, image_fields
from ego_forecast_ros.sources.images import stamp_of
from ego_forecast_ros.timing import NS_PER_S

POINT_FIELDS = [
    PointField(
        name=name, offset=4 * n, count=1, datatype=PointField.FLOAT32 if name in FLOAT_FIELDS else PointField.UINT32
    )
    for n, name in enumerate(POINT.names or ())
]
UNKNOWN_VARIANCE = 1e6


def header(stamp_ns: int, frame_id: str) -> Header:
    return Header(stamp=Time(sec=int(stamp_ns // NS_PER_S), nanosec=int(stamp_ns % NS_PER_S)), frame_id=frame_id)


def image(head: Header, pixels: np.ndarray) -> Image:
    return Image(header=head, data=_bytes(pixels), **image_fields(pixels))


def camera_info(head: Header, intrinsics: Intrinsics | None, size: tuple[int, int]) -> CameraInfo:
    """Without intrinsics, K stays zero, which says "uncalibrated"."""
    fields = camera_info_fields(intrinsics, size) if intrinsics else {"width": size[0], "height": size[1]}
    return CameraInfo(header=head, **fields)


def cloud(head: Header, points: np.ndarray) -> PointCloud2:
    height, width = points.shape
    return PointCloud2(
        header=head,
        height=height,
        width=width,
        fields=POINT_FIELDS,
        point_step=points.itemsize,
        row_step=width * points.itemsize,
        data=_bytes(points),
    )


def path(head: Header, positions_m: np.ndarray, offsets_s: np.ndarray) -> Path:
    """Each pose carries its own future time. Without a forecast the path is empty."""
    message = Path(header=head)
    now_ns, known = stamp_of(message), ~np.isnan(positions_m[:, 0])
    message.poses = [
        PoseStamped(header=header(now_ns + round(offset_s * NS_PER_S), head.frame_id), pose=Pose(position=point(at_m)))
        for at_m, offset_s in zip(positions_m[known], offsets_s[known].tolist(), strict=True)
    ]
    return message


def odometry(head: Header, child_frame: str, world_T_camera: np.ndarray, covariance: np.ndarray) -> Odometry:
    message = Odometry(header=head, child_frame_id=child_frame)
    message.pose.pose, message.pose.covariance = pose(world_T_camera), covariance.ravel()
    message.twist.covariance = UNKNOWN_VARIANCE * np.eye(6).ravel()  # velocity is not estimated
    return message


def point(xyz: np.ndarray) -> Point:
    x, y, z = xyz.tolist()
    return Point(x=x, y=y, z=z)


def vector(xyz: np.ndarray) -> Vector3:
    x, y, z = xyz.tolist()
    return Vector3(x=x, y=y, z=z)


def pose(a_T_b: np.ndarray) -> Pose:
    x, y, z, w = quaternion_from_rotation(a_T_b[:3, :3]).tolist()
    return Pose(position=point(a_T_b[:3, 3]), orientation=Quaternion(x=x, y=y, z=z, w=w))


def transform(head: Header, child_frame: str, parent_T_child: np.ndarray) -> TransformStamped:
    moved = Transform(translation=vector(parent_T_child[:3, 3]), rotation=pose(parent_T_child).orientation)
    return TransformStamped(header=head, child_frame_id=child_frame, transform=moved)


def matrix_of(message: Transform) -> np.ndarray:
    q, t = message.rotation, message.translation
    return pose_from(rotation_from_quaternion(np.array([q.x, q.y, q.z, q.w])), np.array([t.x, t.y, t.z]))


def _bytes(values: np.ndarray) -> "array[int]":
    """rclpy takes an array('B') as it is, and checks anything else byte by byte."""
    data = array("B")
    data.frombytes(np.ascontiguousarray(values).view(np.uint8).data.cast("B"))
    return data
