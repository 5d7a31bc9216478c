"""The forecaster node's output topics and TF, written to a bag."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.messages.outputs import Outputs
from ego_forecast_ros.messages.placing import place_in_target, place_in_world
from ego_forecast_ros.messages.transforms import transforms
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.result import Result
from ego_forecast_ros.settings import CAMERA_FRAME, FORECASTER_NAME, ODOM_FRAME, OPTICAL_FRAME
from ego_forecast_ros.support.timing import NS_PER_S, Throttle
from ego_forecast_ros.workspace.zones import Workspace

DRAWING_TOPICS = ("left/path", "right/path", "markers", "points", "overlay")
DRAWING_PERIOD_NS = NS_PER_S // 16  # just under two frames at 30 Hz, which thins the drawings to 15 Hz
# A hand mask comes from a grid of 64x48, so more pixels add no detail. At 1080p they would be half of all the writing.
MAX_MASK_SIDE_PX = 640


class TopicRecorder:
    """Stands in for the node's publishers: `Outputs` calls `wanted` and `send`."""

    def __init__(self, bag: BagFile, marker: Marker | None, workspace: Workspace | None) -> None:
        self._bag = bag
        self._marker = marker
        self._outputs = Outputs(messages, self, workspace)
        self._tree = FrameTree(ODOM_FRAME)
        self._tree.add_static(CAMERA_FRAME, OPTICAL_FRAME, BODY_T_OPTICAL)
        self._logged_ns = -1  # until the first frame
        self._drawing_throttle = Throttle(DRAWING_PERIOD_NS)
        self._is_drawing = False

    def add(self, frame: Frame, in_world: Result, result: Result, overlay: np.ndarray) -> None:
        """`result` is `in_world` after its move to the target frame."""
        world_place = place_in_world(in_world, frame.placement, self._marker, ODOM_FRAME, OPTICAL_FRAME)
        place = place_in_target(world_place, frame.placement)
        is_first = self._logged_ns < 0
        self._logged_ns = max(place.stamp_ns, self._logged_ns + 1)  # players sort by this, and stamps may jump back
        self._is_drawing = self._drawing_throttle.allows(self._logged_ns)

        if is_first:
            mount = messages.transform(messages.header(place.stamp_ns, CAMERA_FRAME), OPTICAL_FRAME, BODY_T_OPTICAL)
            self._write_transforms("/tf_static", [mount])
        self._write_transforms("/tf", transforms(messages, self._tree, world_place, in_world))
        self._outputs.send_tracking(place, frame, _with_small_mask(result))
        self._outputs.send_masks(place, frame, result)
        if self._is_drawing:
            self._outputs.send_drawings(place, frame, result)
            header = messages.header(place.stamp_ns, place.optical)
            self.send("overlay", messages.image(header, _at_half_size(overlay)))

    def wanted(self, topic: str) -> bool:
        return self._is_drawing or topic not in DRAWING_TOPICS

    def send(self, topic: str, message: Any) -> None:
        self._bag.write(f"/{FORECASTER_NAME}/{topic}", self._logged_ns, message)

    def _write_transforms(self, topic: str, stamped: list[Any]) -> None:
        if stamped:
            self._bag.write(topic, self._logged_ns, messages.make("tf2_msgs/TFMessage", transforms=stamped))


def _with_small_mask(result: Result) -> Result:
    scale = MAX_MASK_SIDE_PX / max(result.hand_mask.shape)
    if scale >= 1:
        return result
    return replace(result, hand_mask=cv2.resize(result.hand_mask, None, None, scale, scale, cv2.INTER_NEAREST_EXACT))


def _at_half_size(rgb: np.ndarray) -> np.ndarray:
    height, width = rgb.shape[:2]
    return shrink(rgb, (width // 2, height // 2))
