"""A frame, turned upright and segmented. Making one changes no state, so it may be made ahead of its turn."""

from dataclasses import dataclass, replace

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.hands.finder import Segmentation
from ego_forecast_ros.images.liveness import CameraHealth
from ego_forecast_ros.images.picture import Picture


@dataclass(frozen=True, eq=False)
class SegmentedView:
    as_taken: Frame
    roll: Roll
    upright: Frame
    picture: Picture  # upright, on the networks' device
    segmentation: Segmentation
    stages_ms: dict[str, float]

    def screened(self, camera: CameraHealth) -> "SegmentedView":
        """Without its depth, a frame that is not live gives masks but nothing in 3D."""
        if camera.live:
            return self
        return replace(self, as_taken=replace(self.as_taken, depth_m=None), upright=replace(self.upright, depth_m=None))

    def unturned(self, mask: np.ndarray) -> np.ndarray:
        """An upright mask, in the orientation of the frame as it was taken."""
        return self.roll.inverse.turn_mask(mask)
