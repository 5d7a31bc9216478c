"""Lift palms into 3D, using the depth of each hand's own pixels and nothing else."""

import math

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics

MIN_REACH_M, MAX_REACH_M = 0.07, 1.2
PATCH_RADIUS_RAD = 0.05  # 2.5 cm at half a metre
PATCH_SAMPLES = 8  # from its centre to its edge
MIN_AGREEING_SHARE = 0.3  # below it, what depth there is may be the background showing past the mask's edge
AGREEMENT_M = 0.045
HALF_THICKNESS_M = 0.014
MAX_OBLIQUITY = 2.2  # on edge, a hand is as deep as it is wide
LEVEL_PRIOR = np.diag([0, 1, 1]) * (PATCH_RADIUS_RAD / 2) ** 2  # keeps the slope of a few samples tame


def palms_in_camera(
    palms_px: np.ndarray, hand_mask: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics
) -> np.ndarray:
    """Return palm centres (2, 3) in the optical frame; NaN for a hand without trustworthy depth.

    `hand_mask` may be of any size.
    """
    radius_px = max(round(PATCH_RADIUS_RAD * intrinsics.fx), 2)
    stride = max(radius_px // PATCH_SAMPLES, 1)
    palms_m = np.full((2, 3), np.nan)
    for hand in np.flatnonzero(~np.isnan(palms_px[:, 0])):
        u, v = palms_px[hand].tolist()
        rows, columns = (slice(max(round(at) - radius_px, 0), round(at) + radius_px + 1, stride) for at in (v, u))
        patch_m = depth_m[rows, columns]
        down, across = np.nonzero(_patch(hand_mask, depth_m.shape, rows, columns, patch_m.shape) == hand + 1)
        on_hand_m = patch_m[down, across]
        known = (on_hand_m > MIN_REACH_M) & (on_hand_m < MAX_REACH_M)
        if not (count := np.count_nonzero(known)):
            continue
        # Background leaks in from behind, so start from the near side of the middle.
        agreeing = known & (abs(on_hand_m - np.sort(on_hand_m[known])[count // 3]) < AGREEMENT_M)
        if np.count_nonzero(agreeing) >= max(MIN_AGREEING_SHARE * len(on_hand_m), 4):
            x = (columns.start + stride * across[agreeing] - u) / intrinsics.fx
            y = (rows.start + stride * down[agreeing] - v) / intrinsics.fy
            palms_m[hand] = _under_skin(intrinsics.rays(palms_px[hand, None])[0], x, y, on_hand_m[agreeing])
    return palms_m


def _patch(
    mask: np.ndarray, image_shape: tuple[int, ...], rows: slice, columns: slice, shape: tuple[int, ...]
) -> np.ndarray:
    """What `mask[rows, columns]` would be if the mask were the image's size."""
    if 0 in shape:
        return np.zeros(shape, np.uint8)
    y, x = mask.shape[0] / image_shape[0], mask.shape[1] / image_shape[1]
    warp = np.array(
        [[x * columns.step, 0, x * (columns.start + 0.5) - 0.5], [0, y * rows.step, y * (rows.start + 0.5) - 0.5]]
    )
    return cv2.warpAffine(mask, warp, shape[::-1], flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)


def _under_skin(ray: np.ndarray, x: np.ndarray, y: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
    """Fit a plane to the skin around a ray, and follow the ray until it is half a hand's thickness beneath."""
    basis = np.array([np.ones_like(x), x, y])
    skin_m, by_x, by_y = cv2.solve(basis @ basis.T + LEVEL_PRIOR, basis @ depths_m[:, None])[1].ravel().tolist()
    skin_m = min(max(skin_m, float(depths_m.min())), float(depths_m.max()))
    length = math.hypot(*ray)
    obliquity = math.hypot(by_x, by_y, skin_m + ray[0] * by_x + ray[1] * by_y) * length / skin_m
    return ray * (skin_m + HALF_THICKNESS_M * min(obliquity, MAX_OBLIQUITY) / length)
