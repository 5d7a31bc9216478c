"""Fit a camera pose to known points, using both where they appear and how far away they are."""

from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector, transform

MIN_INLIERS = 12
MIN_INLIER_SHARE = 0.3
MIN_DEPTH_AGREEMENT = 0.5  # share of the inliers with depth
MIN_RAY_NOISE_RAD, MAX_RAY_NOISE_RAD = 0.001, 0.006
RANSAC_RAD = 0.015
SKEW_RAD = 0.03
PRIOR = np.diag([1e-6] * 6 + [SKEW_RAD**-2] * 3)  # on shift, turn and skew
INVERSE_DEPTH_NOISE_PER_M = 0.008
OUTLIER_SIGMAS = 4.0
MAX_UNCERTAINTY_M = 0.03  # one sigma; points bunched in a corner, or along a line, do not pin a pose down
ITERATIONS = 3


class Fit(NamedTuple):
    camera_T_key: np.ndarray
    covariance: np.ndarray  # (6, 6), of a small shift and turn in the camera frame
    inliers: np.ndarray


def fit_pose(points_m: np.ndarray, rays: np.ndarray, depths_m: np.ndarray) -> Fit | None:
    """Fit keyframe points (N, 3) to rays (N, 3) and depths (NaN if unknown). None unless the result holds up."""
    if len(points_m) < MIN_INLIERS:
        return None
    found, turn, shift, _ = cv2.solvePnPRansac(
        points_m,
        rays[:, :2].copy(),
        np.eye(3),
        np.zeros(4),
        iterationsCount=60,
        reprojectionError=RANSAC_RAD,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or not np.isfinite(np.append(turn, shift)).all():
        return None
    camera_T_key = pose_from(rotation_from_vector(turn), shift[:, 0])
    has_depth = ~np.isnan(depths_m)
    observed = np.array([rays[:, 0], rays[:, 1], np.where(has_depth, 1 / depths_m, 0)])
    per_noise = np.empty_like(observed)
    per_noise[2] = has_depth / INVERSE_DEPTH_NOISE_PER_M
    skew = np.zeros(3)
    for _ in range(ITERATIONS):
        predicted, jacobian = _project(transform(camera_T_key, points_m))
        # A rolling shutter turns each row a little further than the one above it.
        by_skew = jacobian[3:] * rays[:, 1]
        misses = observed - predicted - skew @ by_skew.swapaxes(0, 1)
        typical_rad = np.sort(np.hypot(misses[0], misses[1]))[len(rays) // 2]
        per_noise[:2] = 1 / min(max(typical_rad, MIN_RAY_NOISE_RAD), MAX_RAY_NOISE_RAD)
        residuals = misses * per_noise
        errors2 = residuals**2
        errors2[:2] = errors2[0] + errors2[1]
        errors2[2] += errors2[0]  # the depth of a mistracked point is another point's
        weights = np.maximum(1 - errors2 / OUTLIER_SIGMAS**2, 0)  # the root of Tukey's
        rows = (np.concatenate([jacobian, by_skew]) * (per_noise * weights)).reshape(9, -1)
        covariance = np.linalg.inv(rows @ rows.T + PRIOR)
        update = covariance @ (rows @ (residuals * weights).ravel() - PRIOR[:, 6:] @ skew)
        camera_T_key = pose_from(rotation_from_vector(update[3:6]), update[:3]) @ camera_T_key
        skew += update[6:]
    inliers = weights[0] > 0
    checked = inliers & has_depth
    agreeing = abs(residuals[2, checked]) < 3 * OUTLIER_SIGMAS
    sound = (
        inliers.sum() >= max(MIN_INLIERS, MIN_INLIER_SHARE * len(inliers))
        and agreeing.sum() >= MIN_DEPTH_AGREEMENT * checked.sum()
        and covariance[:3, :3].trace() < MAX_UNCERTAINTY_M**2
    )
    return Fit(camera_T_key, covariance[:6, :6], inliers) if sound else None


def _project(points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return x/z, y/z and 1/z as (3, N), and their derivatives (6, 3, N) by a small shift and turn of the points."""
    w = 1 / np.maximum(points_m[:, 2], 1e-3)
    x, y, zero = points_m[:, 0] * w, points_m[:, 1] * w, np.zeros_like(w)
    xw, yw, xy = x * w, y * w, x * y
    jacobian = [
        [w, zero, zero],
        [zero, w, zero],
        [-xw, -yw, -w * w],
        [-xy, -1 - y * y, -yw],
        [1 + x * x, xy, xw],
        [-y, x, zero],
    ]
    return np.array([x, y, w]), np.array(jacobian)
