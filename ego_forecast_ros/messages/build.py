"""Build ROS messages from arrays, as rclpy's types or as rosbags'."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import Estimate, quaternion_from_rotation
from ego_forecast_ros.messages.image_fields import camera_info_fields, image_fields
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.support.timing import NS_PER_S

POINT_TYPES = {"f": 7, "u": 6}  # PointField's FLOAT32 and UINT32
UNKNOWN_VARIANCE = 1e6
OK, WARN, ERROR, STALE = range(4)  # DiagnosticStatus's levels


class Messages:
    """`make("package/Type", **fields)` gives a message, with defaults in the fields left out."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self.make = make
        self._point_fields: dict[np.dtype, list[Any]] = {}

    def header(self, stamp_ns: int, frame_id: str) -> Any:
        stamp = self.make("builtin_interfaces/Time", sec=int(stamp_ns // NS_PER_S), nanosec=int(stamp_ns % NS_PER_S))
        return self.make("std_msgs/Header", stamp=stamp, frame_id=frame_id)

    def image(self, head: Any, pixels: np.ndarray) -> Any:
        return self.make("sensor_msgs/Image", header=head, data=_bytes(pixels), **image_fields(pixels))

    def compressed(self, head: Any, layout: str, data: np.ndarray) -> Any:
        return self.make("sensor_msgs/CompressedImage", header=head, format=layout, data=_bytes(data))

    def camera_info(self, head: Any, intrinsics: Intrinsics | None, size: tuple[int, int]) -> Any:
        """Without intrinsics, K stays zero, which says "uncalibrated"."""
        fields = camera_info_fields(intrinsics, size) if intrinsics else {"width": size[0], "height": size[1]}
        return self.make("sensor_msgs/CameraInfo", header=head, **fields)

    def cloud(self, head: Any, points: np.ndarray) -> Any:
        """From rows of records whose fields are each four bytes."""
        if points.dtype not in self._point_fields:
            self._point_fields[points.dtype] = [
                self.make(
                    "sensor_msgs/PointField",
                    name=name,
                    offset=4 * n,
                    count=1,
                    datatype=POINT_TYPES[points[name].dtype.kind],
                )
                for n, name in enumerate(points.dtype.names or ())
            ]
        height, width = points.shape
        layout = {"height": height, "width": width, "point_step": points.itemsize, "row_step": width * points.itemsize}
        fields = self._point_fields[points.dtype]
        return self.make("sensor_msgs/PointCloud2", header=head, fields=fields, data=_bytes(points), **layout)

    def path(self, head: Any, positions_m: np.ndarray, offsets_s: np.ndarray) -> Any:
        """Each pose carries its own future time. Without a forecast the path is empty."""
        message = self.make("nav_msgs/Path", header=head)
        now_ns, known = stamp_of(message), ~np.isnan(positions_m[:, 0])
        level = self.make("geometry_msgs/Quaternion", w=1.0)
        message.poses = [
            self.make(
                "geometry_msgs/PoseStamped",
                header=self.header(now_ns + round(offset_s * NS_PER_S), head.frame_id),
                pose=self.make("geometry_msgs/Pose", position=self.point(at_m), orientation=level),
            )
            for at_m, offset_s in zip(positions_m[known], offsets_s[known].tolist(), strict=True)
        ]
        return message

    def odometry(self, head: Any, child_frame: str, camera: Estimate) -> Any:
        message = self.make("nav_msgs/Odometry", header=head, child_frame_id=child_frame)
        message.pose.pose, message.pose.covariance = self.pose(camera.pose), camera.covariance.ravel()
        message.twist.covariance = UNKNOWN_VARIANCE * np.eye(6).ravel()  # velocity is not estimated
        return message

    def point(self, xyz: np.ndarray, kind: str = "geometry_msgs/Point") -> Any:
        x, y, z = xyz.tolist()
        return self.make(kind, x=x, y=y, z=z)

    def vector(self, xyz: np.ndarray) -> Any:
        return self.point(xyz, "geometry_msgs/Vector3")

    def pose(self, a_T_b: np.ndarray) -> Any:
        x, y, z, w = quaternion_from_rotation(a_T_b[:3, :3]).tolist()
        turn = self.make("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)
        return self.make("geometry_msgs/Pose", position=self.point(a_T_b[:3, 3]), orientation=turn)

    def transform(self, head: Any, child_frame: str, parent_T_child: np.ndarray) -> Any:
        shift, turn = self.vector(parent_T_child[:3, 3]), self.pose(parent_T_child).orientation
        moved = self.make("geometry_msgs/Transform", translation=shift, rotation=turn)
        return self.make("geometry_msgs/TransformStamped", header=head, child_frame_id=child_frame, transform=moved)

    def status(self, level: int, name: str, message: str, values: Mapping[str, object], hardware: str = "") -> Any:
        pairs = [self.make("diagnostic_msgs/KeyValue", key=key, value=str(value)) for key, value in values.items()]
        fields = {"level": level, "name": name, "message": message, "hardware_id": hardware, "values": pairs}
        return self.make("diagnostic_msgs/DiagnosticStatus", **fields)

    def statuses(self, head: Any, statuses: list[Any]) -> Any:
        return self.make("diagnostic_msgs/DiagnosticArray", header=head, status=statuses)


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)
