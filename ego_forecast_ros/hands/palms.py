"""The palms stage: from palms in the image to palms in metres."""

from dataclasses import dataclass

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import denormalise_px
from ego_forecast_ros.hands.bridge import DepthBridge, palm_covariances
from ego_forecast_ros.hands.depth import palms_in_camera
from ego_forecast_ros.hands.finder import Hands
from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.support.stopwatch import stage


@dataclass(frozen=True, eq=False)
class Palms:
    """The left and the right palm centre. NaN means not seen, or seen without depth."""

    normalised: np.ndarray  # (2, 2), in normalised image coordinates
    pixels: np.ndarray  # (2, 2)
    in_camera_m: np.ndarray  # (2, 3), in the optical frame
    bridged_s: np.ndarray  # (2,): how long each depth has been carried over a hole

    def covariances_m2(self, world_T_camera: np.ndarray) -> np.ndarray:
        """The measurement errors (2, 3, 3), along the world's axes."""
        from_camera_m = self.in_camera_m @ world_T_camera[:3, :3].T
        return palm_covariances(from_camera_m, self.bridged_s, self.normalised)


class PalmLocator:
    def __init__(self) -> None:
        self._bridge = DepthBridge()

    @stage("palms")
    def step(self, frame: Frame, hands: Hands) -> Palms:
        pixels = denormalise_px(hands.palms, frame.size)
        if frame.depth_m is None or frame.intrinsics is None:
            return Palms(hands.palms, pixels, np.full((2, 3), np.nan), np.zeros(2))
        measured_m = palms_in_camera(pixels, hands.mask(INPUT_SIZE), frame.depth_m, frame.intrinsics)
        in_camera_m, bridged_s = self._bridge.step(frame.stamp_ns, pixels, measured_m, frame.intrinsics)
        return Palms(hands.palms, pixels, in_camera_m, bridged_s)
