"""Carry a palm's depth over a brief hole."""

import math

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import unit
from ego_forecast_ros.support.timing import NS_PER_S

# One sigma, sized to hold 95% of the errors on the rendered scene. A palm at the image's edge may really be beyond it.
PALM_ERROR_M, EDGE_ERROR_M, EDGE_SHARE = 0.008, 0.025, 0.43
IDENTITY = np.eye(3)
MAX_BRIDGE_S = 0.25
DRIFT_M_S = 0.4  # one sigma of what the palm may do along its ray meanwhile
# A depth that changes faster than a hand can is something else's, showing through the hole.
JUMP_SLACK_M, MAX_SPEED_M_S = 0.08, 2.5
MAX_SHIFT_RAD = 0.35  # a palm further than this from its last fix does not share its depth


class DepthBridge:
    def __init__(self) -> None:
        self._fixes: dict[int, tuple[int, np.ndarray]] = {}

    def step(
        self, stamp_ns: int, palms_px: np.ndarray, measured_m: np.ndarray, intrinsics: Intrinsics
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return palms (2, 3) in the optical frame, and for how many seconds each has been bridged."""
        palms_m, bridged_s = measured_m.copy(), np.zeros(2)
        for hand in np.flatnonzero(~np.isnan(palms_px[:, 0])).tolist():
            fixed_ns, fix_m = self._fixes.get(hand, (stamp_ns, measured_m[hand]))
            age_s = (stamp_ns - fixed_ns) / NS_PER_S
            plausible = abs(measured_m[hand, 2] - fix_m[2]) < JUMP_SLACK_M + MAX_SPEED_M_S * age_s
            if not plausible and 0 < age_s <= MAX_BRIDGE_S:
                ray = intrinsics.rays(palms_px[hand, None])[0]
                if math.dist(ray, fix_m / fix_m[2]) < MAX_SHIFT_RAD:
                    palms_m[hand], bridged_s[hand] = ray * fix_m[2], age_s
                    continue
            if not math.isnan(measured_m[hand, 2]):
                self._fixes[hand] = stamp_ns, measured_m[hand]
        return palms_m, bridged_s


def palm_covariances(from_camera_m: np.ndarray, bridged_s: np.ndarray, in_image: np.ndarray) -> np.ndarray:
    """The covariances (2, 3, 3) of perceived palms. Outcomes share this error, so they cannot show it."""
    along_m = unit(from_camera_m) * (DRIFT_M_S * bridged_s)[:, None]
    errors_m = np.where(abs(in_image).max(1) > EDGE_SHARE, EDGE_ERROR_M, PALM_ERROR_M)
    return errors_m[:, None, None] ** 2 * IDENTITY + along_m[:, None] * along_m[..., None]
