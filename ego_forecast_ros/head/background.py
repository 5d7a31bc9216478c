"""Check a pose against whatever shows behind its landmarks, even a strip too narrow to have corners of its own."""

import cv2
import numpy as np

from ego_forecast_ros.geometry.poses import transform
from ego_forecast_ros.head.keyframe import Keyframe, Tracks, is_in_front
from ego_forecast_ros.head.solver import Fit
from ego_forecast_ros.head.view import View
from ego_forecast_ros.images.sampling import read_at

# All empirical.
BEHIND_RATIO = 1.25  # to the depth of the farthest inliers
FARTHEST_QUANTILE = 0.93
MAX_FOREGROUND_M = 1.5  # inliers beyond this are not on anything that is carried, or that lies on a bench
MAX_NOISE_RAD = 0.002  # noisier rays mean motion blur, which wipes out edges
STRIDE_PX = 2
CLEARANCE = np.ones((3, 3), np.uint8)  # in strides: keeps the foreground's own outline out of the gradients
MIN_GRADIENT = 40  # Sobel's, on the half-size image: a step of ten grey levels
MIN_EDGES = 20
MAX_EDGES = 150
MIN_COSINE = 0.7  # between the two gradients of one edge
MIN_GRADIENT_RATIO = 0.3
MIN_AGREEING_FRACTION = 0.5


def contradicts(keyframe: Keyframe, view: View, tracks: Tracks, fit: Fit) -> bool:
    """Whether the keyframe's edges behind the fit's inliers are missing from where the fit puts them."""
    if fit.noise_rad > MAX_NOISE_RAD or not fit.inliers.any():
        return False
    depths_m = np.sort(transform(fit.camera_T_world, tracks.matches.points_m[fit.inliers])[:, 2])
    farthest_m = float(depths_m[int(FARTHEST_QUANTILE * len(depths_m))])
    if farthest_m > MAX_FOREGROUND_M:
        return False
    pixels = _pixels_behind(keyframe.view, BEHIND_RATIO * farthest_m)
    if len(pixels) < MIN_EDGES:
        return False
    before = _gradients_at(keyframe.view, pixels)
    edges = np.flatnonzero(np.hypot(*before.T) > MIN_GRADIENT)
    if len(edges) < MIN_EDGES:
        return False
    edges = edges[:: 1 + len(edges) // MAX_EDGES]
    camera_T_key = fit.camera_T_world @ keyframe.world_T_camera
    points_m = transform(camera_T_key, keyframe.view.points_at(pixels[edges]))
    predicted_px = view.project(points_m)
    hidden = is_in_front(view.depths_at(predicted_px), points_m[:, 2])
    visible = view.clear_of_hands(predicted_px) & ~hidden & keyframe.view.clear_of_hands(pixels[edges])
    if visible.sum() < MIN_EDGES:
        return False
    expected = before[edges[visible]] @ camera_T_key[:2, :2].T
    return bool(_agree(expected, _gradients_at(view, predicted_px[visible])).mean() < MIN_AGREEING_FRACTION)


def _pixels_behind(view: View, depth_m: float) -> np.ndarray:
    """A grid of the pixels of a compact view that are beyond this depth."""
    behind = cv2.erode((view.depth_m[::STRIDE_PX, ::STRIDE_PX] > depth_m).view(np.uint8), CLEARANCE)
    rows, columns = np.divmod(np.flatnonzero(behind.view(bool)), behind.shape[1])
    return STRIDE_PX * np.column_stack([columns, rows])


def _gradients_at(view: View, pixels: np.ndarray) -> np.ndarray:
    """At half size, so that an error of a pixel or two does not miss an edge."""
    along_x, along_y = cv2.spatialGradient(cv2.pyrDown(view.grey))
    return np.column_stack([read_at(along_x, pixels / 2), read_at(along_y, pixels / 2)]).astype(float)


def _agree(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    expected_length = np.hypot(*expected.T)
    found_length = np.hypot(*found.T)
    parallel = (expected * found).sum(1) > MIN_COSINE * expected_length * found_length
    return parallel & (found_length > MIN_GRADIENT_RATIO * expected_length)
