"""Hold a palm's depth over a brief hole in the depth image, and model a measured palm's error."""

import math
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import unit
from ego_forecast_ros.support.timing import NS_PER_S

MAX_BRIDGE_S = 0.25
# A depth that changes faster than a hand can move belongs to something else, seen through the hole.
MAX_SPEED_M_S = 2.5
JUMP_TOLERANCE_M = 0.08
MAX_SHIFT_RAD = 0.35  # the last measurement's depth is not used for a palm that has moved further in the image

# Standard deviations, sized to hold 95% of the errors on the rendered scene.
PALM_ERROR_M = 0.008
EDGE_ERROR_M = 0.025  # a palm at the image's edge may really be beyond it
EDGE_START = 0.43  # in normalised image coordinates, where the border is at 0.5
DRIFT_M_S = 0.4  # the standard deviation of a palm's speed along its ray while its depth is held
IDENTITY = np.eye(3)


class _Measurement(NamedTuple):
    stamp_ns: int
    palm_m: np.ndarray


class DepthBridge:
    """Replaces a missing or implausible depth with the hand's last good one, for up to MAX_BRIDGE_S."""

    def __init__(self) -> None:
        self._last: dict[int, _Measurement] = {}

    def step(
        self, stamp_ns: int, palms_px: np.ndarray, measured_m: np.ndarray, intrinsics: Intrinsics
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return palms (2, 3) in the optical frame, and for how many seconds each has been bridged."""
        palms_m = measured_m.copy()
        bridged_s = np.zeros(2)
        for hand in np.flatnonzero(~np.isnan(palms_px[:, 0])).tolist():
            measurement = _Measurement(stamp_ns, measured_m[hand])
            last = self._last.get(hand, measurement)
            age_s = (stamp_ns - last.stamp_ns) / NS_PER_S
            depth_m = measurement.palm_m[2]
            last_depth_m = last.palm_m[2]
            is_plausible = abs(depth_m - last_depth_m) < JUMP_TOLERANCE_M + MAX_SPEED_M_S * age_s  # NaN is not
            if not is_plausible and 0 < age_s <= MAX_BRIDGE_S:
                ray = intrinsics.rays(palms_px[hand, None])[0]
                last_ray = last.palm_m / last_depth_m
                if math.dist(ray, last_ray) < MAX_SHIFT_RAD:
                    palms_m[hand] = ray * last_depth_m
                    bridged_s[hand] = age_s
                    continue
            if not math.isnan(depth_m):
                self._last[hand] = measurement
        return palms_m, bridged_s


def palm_covariances(from_camera_m: np.ndarray, bridged_s: np.ndarray, normalised: np.ndarray) -> np.ndarray:
    """The covariances (2, 3, 3) of measured palms, along the axes of `from_camera_m`, the camera-to-palm vectors.

    Adaptation cannot learn this error, because the outcomes that it learns from contain it too.
    """
    is_at_edge = abs(normalised).max(1) > EDGE_START
    sigmas_m = np.where(is_at_edge, EDGE_ERROR_M, PALM_ERROR_M)
    drift_m = unit(from_camera_m) * (DRIFT_M_S * bridged_s)[:, None]
    return sigmas_m[:, None, None] ** 2 * IDENTITY + drift_m[:, None] * drift_m[..., None]
