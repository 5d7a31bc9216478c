"""Lift palms into 3D, using the depth of each hand's own pixels and nothing else."""

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics

MIN_REACH_M, MAX_REACH_M = 0.07, 1.2
PATCH_RADIUS_RAD = 0.06  # 3 cm at half a metre
PATCH_SAMPLES = 8  # from its centre to its edge
MIN_AGREEING_SHARE = 0.3  # below it, what depth there is may be the background showing past the mask's edge
AGREEMENT_M = 0.04
SKIN_TO_CENTRE_M = 0.015  # half the thickness of a hand


def palms_in_camera(
    palms_px: np.ndarray, hand_mask: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics
) -> np.ndarray:
    """Return palm centres (2, 3) in the optical frame; NaN for a hand without trustworthy depth."""
    radius_px = max(round(PATCH_RADIUS_RAD * intrinsics.fx), 2)
    stride = max(radius_px // PATCH_SAMPLES, 1)
    palms_m = np.full((2, 3), np.nan)
    for hand in np.flatnonzero(~np.isnan(palms_px[:, 0])):
        patch = tuple(
            slice(max(at - radius_px, 0), at + radius_px + 1, stride) for at in map(round, palms_px[hand, ::-1])
        )
        on_hand_m = depth_m[patch][hand_mask[patch] == hand + 1]
        known_m = np.sort(on_hand_m[(on_hand_m > MIN_REACH_M) & (on_hand_m < MAX_REACH_M)])
        if not len(known_m):
            continue
        # Background leaks in from behind, so start from the near side of the middle.
        agreeing_m = known_m[abs(known_m - known_m[len(known_m) // 3]) < AGREEMENT_M]
        if len(agreeing_m) >= max(MIN_AGREEING_SHARE * len(on_hand_m), 4):
            ray = intrinsics.rays(palms_px[hand, None])[0]
            palms_m[hand] = ray * (agreeing_m.mean() + SKIN_TO_CENTRE_M / np.linalg.norm(ray))
    return palms_m
