"""Many poses at once, each as x y z qx qy qz qw, for streams that are too fast to make a matrix of every sample."""

import math
from collections.abc import Sequence

import numpy as np

from ego_forecast_ros.geometry.poses import MIN_NORM, QUATERNION_NORM_TOLERANCE, SKEW_BASIS, cross_matrices

Numbers = Sequence[float]


def is_pose(numbers: Numbers) -> bool:
    """Whether they are finite, and the quaternion has unit length."""
    x, y, z, qx, qy, qz, qw = numbers
    return math.isfinite(x + y + z) and abs(math.hypot(qx, qy, qz, qw) - 1) < QUATERNION_NORM_TOLERANCE


def separation(first: Numbers, last: Numbers) -> tuple[float, float]:
    """How far apart two poses are, in metres and in radians. The angle is from the chord, so a little low if large."""
    qx, qy, qz, qw = last[3:]
    start = first[3:]
    chord = min(math.dist(start, (qx, qy, qz, qw)), math.dist(start, (-qx, -qy, -qz, -qw)))
    return math.dist(first[:3], last[:3]), 2 * chord


def interpolate_all(firsts: np.ndarray, lasts: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """From two sets of poses (N, 7) to the matrices (N, 4, 4) between: linear, and spherical in orientation."""
    fractions = fractions[:, None]
    cosines = (firsts[:, 3:] * lasts[:, 3:]).sum(1, keepdims=True)
    angles_rad = np.maximum(np.arccos(np.minimum(abs(cosines), 1)), MIN_NORM)
    quaternions = np.sin((1 - fractions) * angles_rad) * firsts[:, 3:]
    quaternions += np.copysign(np.sin(fractions * angles_rad), cosines) * lasts[:, 3:]
    quaternions /= np.sqrt((quaternions * quaternions).sum(1, keepdims=True))

    skews = cross_matrices(quaternions[:, :3])
    poses = np.tile(np.eye(4), (len(firsts), 1, 1))
    poses[:, :3, :3] += 2 * (quaternions[:, 3:, None] * skews + skews @ skews)
    poses[:, :3, 3] = firsts[:, :3] + fractions * (lasts[:, :3] - firsts[:, :3])
    return poses


def rotation_vectors(rotations: np.ndarray) -> np.ndarray:
    """The axis times the angle (N, 3) of rotations (N, 3, 3) that are well short of half a turn."""
    sine_axes = rotations.reshape(-1, 9) @ SKEW_BASIS.T / 2
    sines = np.sqrt((sine_axes * sine_axes).sum(1, keepdims=True))
    cosines = (rotations.trace(axis1=1, axis2=2)[:, None] - 1) / 2
    return sine_axes * np.arctan2(sines, cosines) / np.maximum(sines, MIN_NORM)
