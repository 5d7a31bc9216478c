"""Fit one arm's capsules to its palm, its shoulder and what is seen of it, in the camera's optical frame."""

import math
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.arm_view import ArmView

UPPER_ARM_SIGMA_M = 0.08  # of the elbow's distance from the inferred shoulder, which is itself uncertain
HANGING_WEIGHT = 5.0  # how strongly an elbow is expected below and outside its arm, as a log prior
TRIED_DIRECTIONS = 150  # the likeliest by the prior: a quarter of the sphere
MODE_COSINE = math.cos(math.radians(20))  # directions this near the best one are averaged with it
MARGIN_PER_RMS = 1.1  # from the elbow's root-mean-square error to its 95% bound
MIN_ELBOW_MARGIN_M = 0.025  # forearms differ in length, and the palm has its own error
MIN_FINGER_POINTS = 4
MIN_PART_POINTS = 4  # fewer are taken for noise
SURFACE_TOLERANCE_M = 0.01
HOLDING_SQUARES_M2 = (anatomy.ARM_RADII_M[:, None] + SURFACE_TOLERANCE_M) ** 2


def _fibonacci_sphere(count: int) -> np.ndarray:
    heights = 1 - (2 * np.arange(count) + 1) / count
    angles_rad = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles_rad), radii * np.sin(angles_rad), heights])


DIRECTIONS = _fibonacci_sphere(600)  # 8 degrees apart
HANGING_SCORES = HANGING_WEIGHT * anatomy.ELBOWS_HANG @ DIRECTIONS.T
NO_POINTS = np.zeros((0, 3))


class Arm(NamedTuple):
    """The hand, the forearm and the upper arm, as in `Body`."""

    ends_m: np.ndarray  # (3, 2, 3)
    margins_m: np.ndarray  # (3, 2)
    outliers_m: np.ndarray


def fit_arm(side: int, palm_m: np.ndarray, view: ArmView | None) -> Arm:
    """Without a view the arm is inferred from the palm. Without a palm, only what is seen of the forearm is known."""
    surface_m = view.surface_m(side) if view else NO_POINTS
    ends_m = np.full((3, 2, 3), np.nan)
    margins_m = np.zeros((3, 2))
    if not math.isnan(palm_m[0]):
        to_elbow, elbow_margin_m = _forearm_direction(side, palm_m, view)
        elbow_m = palm_m + anatomy.PALM_TO_ELBOW_M * to_elbow
        wrist_m = palm_m + anatomy.PALM_TO_WRIST_M * to_elbow
        fingers_m = palm_m + anatomy.PALM_TO_FINGERS_M * _finger_direction(surface_m - palm_m, -to_elbow)
        wrist_margin_m = elbow_margin_m * anatomy.PALM_TO_WRIST_M / anatomy.PALM_TO_ELBOW_M
        ends_m[:] = (fingers_m, wrist_m), (wrist_m, elbow_m), (elbow_m, anatomy.SHOULDERS_M[side])
        margins_m[0] = wrist_margin_m
        margins_m[1] = wrist_margin_m, elbow_margin_m
        margins_m[2] = elbow_margin_m, anatomy.SHOULDER_MARGIN_M
    elif len(surface_m) >= MIN_PART_POINTS:
        ends_m[1] = _principal_segment(surface_m)
    return Arm(ends_m, margins_m, _outliers(surface_m, ends_m) if len(surface_m) else NO_POINTS)


def _forearm_direction(side: int, palm_m: np.ndarray, view: ArmView | None) -> tuple[np.ndarray, float]:
    """The likeliest direction from the palm to the elbow, and how far off that may put the elbow."""
    from_shoulder_m = palm_m - anatomy.SHOULDERS_M[side]
    squares_m2 = from_shoulder_m @ from_shoulder_m + anatomy.PALM_TO_ELBOW_M**2
    upper_arms_m = np.sqrt(abs(squares_m2 + DIRECTIONS @ (2 * anatomy.PALM_TO_ELBOW_M * from_shoulder_m)))  # by cosines
    scores = HANGING_SCORES[side] - (upper_arms_m - anatomy.UPPER_ARM_M) ** 2 / (2 * UPPER_ARM_SIGMA_M**2)
    tried = scores.argpartition(-TRIED_DIRECTIONS)[-TRIED_DIRECTIONS:]
    directions = DIRECTIONS.take(tried, 0)
    scores = scores[tried]
    if view:
        scores += view.forearm_scores(side, palm_m, directions)

    weights = np.exp(scores - scores.max())
    weights /= weights.sum()
    near_best = directions @ directions[weights.argmax()] > MODE_COSINE
    direction = _normalised((weights * near_best) @ directions)
    mean_square_chord = max(2 - 2 * float(weights @ directions @ direction), 0)
    return direction, MIN_ELBOW_MARGIN_M + MARGIN_PER_RMS * anatomy.PALM_TO_ELBOW_M * math.sqrt(mean_square_chord)


def _finger_direction(from_palm_m: np.ndarray, straight: np.ndarray) -> np.ndarray:
    """Towards the points that lie beyond the knuckles. Without any, the wrist is taken to be straight."""
    on_hand = np.einsum("ni,ni->n", from_palm_m, from_palm_m) < anatomy.HAND_EXTENT_M**2
    on_fingers = on_hand & (from_palm_m @ straight > anatomy.PALM_TO_KNUCKLES_M)
    if np.count_nonzero(on_fingers) < MIN_FINGER_POINTS:
        return straight
    return _normalised(on_fingers @ from_palm_m)


def _principal_segment(surface_m: np.ndarray) -> np.ndarray:
    """The segment (2, 3) that runs the length of the points, beneath the skin that the camera sees."""
    centre_m = surface_m.mean(0)
    offsets_m = surface_m - centre_m
    axis = np.linalg.eigh(offsets_m.T @ offsets_m)[1][:, -1]
    along_m = offsets_m @ axis
    centre_m += _normalised(centre_m) * anatomy.ARM_RADII_M[1] / 2
    return centre_m + np.outer([along_m.min(), along_m.max()], axis)


def _outliers(surface_m: np.ndarray, ends_m: np.ndarray) -> np.ndarray:
    """The points that no capsule holds: a spread thumb, a bent wrist, or an arm that the fit got wrong."""
    axes_m = ends_m[:, 1:] - ends_m[:, :1]
    offsets_m = np.ascontiguousarray(surface_m.T) - ends_m[:, 0, :, None]  # (capsules, 3, N)
    fractions = axes_m @ offsets_m / (axes_m @ axes_m.swapaxes(1, 2) + 1e-12)
    offsets_m -= np.minimum(np.maximum(fractions, 0), 1) * axes_m.swapaxes(1, 2)
    held = np.einsum("cin,cin->cn", offsets_m, offsets_m) < HOLDING_SQUARES_M2
    return surface_m[~held.any(0)]


def _normalised(vector: np.ndarray) -> np.ndarray:
    return vector / math.hypot(*vector)
