"""Publish results. All but `trajectories` and TF are built only while someone subscribes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from ego_forecast_ros.cloud import SHAPE, pack_points
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.nodes import messages
from ego_forecast_ros.nodes.markers import markers
from ego_forecast_ros.nodes.tf import OdometryBroadcaster, TFMessage
from ego_forecast_ros.outputs.arrays import to_bytes
from ego_forecast_ros.outputs.overlay import draw_overlay
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.settings import ForecasterSettings
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState, Trajectories

FUTURE_MASK_NAMES = ("short", "middle", "long")
QUEUE_DEPTH = 10
LABEL_COLOURS = np.zeros((256, 1, 3), np.uint8)
LABEL_COLOURS[1:3, 0] = (0, 0, 255), (255, 255, 0)


class Outputs:
    def __init__(self, node: Node, settings: ForecasterSettings) -> None:
        kinds = {"trajectories": PointCloud2, "odom": Odometry, "markers": MarkerArray, "overlay": Image}
        kinds |= {f"{hand}/path": Path for hand in HAND_NAMES}
        for name in ("current", *FUTURE_MASK_NAMES):
            kinds |= {f"masks/{name}/image": Image, f"masks/{name}/camera_info": CameraInfo}
        self._publishers = {
            topic: node.create_publisher(kind, f"~/{topic}", QUEUE_DEPTH) for topic, kind in kinds.items()
        }
        self._odom_frame = settings.odom_frame
        self._tf = OdometryBroadcaster(node, settings.odom_frame) if settings.publish_tf and TFMessage else None
        if settings.publish_tf and not self._tf:
            node.get_logger().warning("tf2_msgs is not installed, so there is no TF")

    def wanted(self, topic: str) -> bool:
        return self._publishers[topic].get_subscription_count() > 0

    def send_tracking(self, optical_frame: str, frame: Frame, tracking: Tracking) -> None:
        head = messages.header(frame.stamp_ns, self._odom_frame)
        pixels = np.concatenate([tracking.palms_px[:, None], tracking.future_palms_px], 1)
        self._send_trajectories(head, tracking.trajectories, tracking.palms_m, pixels)
        pose, covariance = tracking.world_T_camera, tracking.pose_covariance
        if pose is not None and covariance is not None:
            if self._tf:
                self._tf.send(frame.stamp_ns, optical_frame, pose)
            self._offer("odom", lambda: messages.odometry(head, optical_frame, pose, covariance))
        self._send_mask("current", optical_frame, frame, tracking.hand_mask, _paint_labels)

    def send_masks(self, optical_frame: str, frame: Frame, result: Result) -> None:
        for name, probabilities in zip(FUTURE_MASK_NAMES, result.future_masks, strict=True):
            if not np.isnan(probabilities.flat[0]):  # a model may lack a horizon
                self._send_mask(name, optical_frame, frame, probabilities, _paint_probabilities)

    def send_markers(self, tracking: Tracking) -> None:
        self._offer("markers", lambda: markers(messages.header(tracking.stamp_ns, self._odom_frame), tracking))

    def send_overlay(self, optical_frame: str, frame: Frame, result: Result) -> None:
        head = messages.header(frame.stamp_ns, optical_frame)
        self._offer("overlay", lambda: messages.image(head, draw_overlay(frame, result)))

    def withdraw(self, stamp_ns: int) -> None:
        """Replace the last forecast with the word that there is none."""
        head, stale = messages.header(stamp_ns, self._odom_frame), Trajectories((TrackState.STALE,) * 2)
        self._send_trajectories(head, stale, np.full((2, 3), np.nan), np.full((*SHAPE, 2), np.nan))

    def _send_trajectories(self, head: Header, ahead: Trajectories, palms_m: np.ndarray, pixels: np.ndarray) -> None:
        self._publishers["trajectories"].publish(messages.cloud(head, pack_points(ahead, palms_m, pixels)))
        for hand, positions_m in zip(HAND_NAMES, ahead.positions_m, strict=True):
            self._offer(f"{hand}/path", partial(messages.path, head, positions_m, ahead.offsets_s))

    def _send_mask(
        self, name: str, optical_frame: str, frame: Frame, mask: np.ndarray, paint: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        head, size = partial(messages.header, frame.stamp_ns, optical_frame), (mask.shape[-1], mask.shape[-2])
        self._offer(f"masks/{name}/image", lambda: messages.image(head(), paint(mask)))
        self._offer(
            f"masks/{name}/camera_info",
            lambda: messages.camera_info(head(), frame.intrinsics and frame.intrinsics.resized(frame.size, size), size),
        )

    def _offer(self, topic: str, build: Callable[[], Any]) -> None:
        if self.wanted(topic):
            self._publishers[topic].publish(build())


def _paint_labels(labels: np.ndarray) -> np.ndarray:
    return cv2.applyColorMap(labels, LABEL_COLOURS)


def _paint_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """The left hand in the blue channel; the right in red and green, which shows as yellow."""
    return to_bytes(probabilities)[[1, 1, 0]].transpose(1, 2, 0)
