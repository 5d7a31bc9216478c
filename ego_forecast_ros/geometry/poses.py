"""Rigid transforms. `a_T_b` is a 4x4 matrix that takes points in frame b into frame a."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

# REP 103: body axes are forward, left, up; optical axes are right, down, forward.
BODY_T_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)


class Estimate(NamedTuple):
    """A pose, and the covariance of its position and then its orientation, along the axes of the frame it is in."""

    pose: np.ndarray
    covariance: np.ndarray = np.zeros((6, 6))


def pose_from(rotation: np.ndarray, translation_m: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, translation_m
    return pose


def invert(a_T_b: np.ndarray) -> np.ndarray:
    return pose_from(a_T_b[:3, :3].T, -a_T_b[:3, 3] @ a_T_b[:3, :3])


def transform_each(a_T_b: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Apply poses (..., 4, 4), or their top three rows, to points (..., 3), one to one."""
    return (a_T_b[..., :3, :3] @ points_m[..., None])[..., 0] + a_T_b[..., :3, 3]


def untransform_each(a_T_b: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """The inverse of `transform_each`."""
    return ((points_m - a_T_b[..., :3, 3])[..., None, :] @ a_T_b[..., :3, :3])[..., 0, :]


def transform(a_T_b: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    return points_m @ a_T_b[:3, :3].T + a_T_b[:3, 3]


def adjoint(a_T_b: np.ndarray) -> np.ndarray:
    """The (6, 6) matrix that takes a small shift and turn from frame b into frame a."""
    lift = np.zeros((6, 6))
    lift[:3, :3] = lift[3:, 3:] = a_T_b[:3, :3]
    lift[:3, 3:] = cross_matrices(a_T_b[:3, 3]) @ a_T_b[:3, :3]
    return lift


def rotation_from_vector(vector_rad: np.ndarray) -> np.ndarray:
    return cv2.Rodrigues(np.asarray(vector_rad, np.float64))[0]


def rotation_from_quaternion(xyzw: np.ndarray) -> np.ndarray:
    sine = np.linalg.norm(xyzw[:3])
    return rotation_from_vector(xyzw[:3] * 2 * np.arctan2(sine, xyzw[3]) / max(float(sine), 1e-12))


def quaternion_from_rotation(rotation: np.ndarray) -> np.ndarray:
    """Return x, y, z, w, with w >= 0."""
    outer = np.empty((4, 4))  # four times the quaternion's outer product with itself
    trace = rotation.trace()
    outer[:3, :3] = rotation + rotation.T + (1 - trace) * np.eye(3)
    outer[3, :3] = outer[:3, 3] = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    outer[3, 3] = 1 + trace
    row = outer[outer.diagonal().argmax()]
    return row / np.copysign(np.linalg.norm(row), row[3])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def look_at(eye_m: np.ndarray, target_m: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return world_T_camera for a level camera with optical axes: right, down, forward."""
    forward = unit(target_m - eye_m)
    right = unit(np.cross(forward, up))
    return pose_from(np.column_stack([right, np.cross(forward, right), forward]), eye_m)


def vector_from_rotation(rotation: np.ndarray) -> np.ndarray:
    xyzw = quaternion_from_rotation(rotation)  # OpenCV's Rodrigues rounds turns under 1e-5 to nothing
    return unit(xyzw[:3]) * 2 * np.arctan2(np.linalg.norm(xyzw[:3]), xyzw[3])


def pose_from_numbers(xyz_xyzw: np.ndarray) -> np.ndarray | None:
    """None unless the numbers are finite and end in a unit quaternion."""
    if not (np.isfinite(xyz_xyzw).all() and abs(math.hypot(*xyz_xyzw[3:]) - 1) < 0.02):
        return None
    return pose_from(rotation_from_quaternion(xyz_xyzw[3:]), xyz_xyzw[:3])


def pose_from_parts(at: Any, turn: Any) -> np.ndarray | None:
    """The same, from a message's position and quaternion."""
    return pose_from_numbers(np.array([at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w]))


def interpolate(first: np.ndarray, last: np.ndarray, share: float) -> np.ndarray:
    turn = rotation_from_vector(share * vector_from_rotation(first[:3, :3].T @ last[:3, :3]))
    return pose_from(first[:3, :3] @ turn, first[:3, 3] + share * (last[:3, 3] - first[:3, 3]))


def fit_rigid(points_b_m: np.ndarray, points_a_m: np.ndarray) -> np.ndarray:
    """Return the a_T_b that best takes one set of points (N, 3) onto the other."""
    centre_b_m, centre_a_m = points_b_m.mean(0), points_a_m.mean(0)
    left, _, right = np.linalg.svd((points_a_m - centre_a_m).T @ (points_b_m - centre_b_m))
    rotation = left * (1, 1, np.linalg.det(left @ right)) @ right
    return pose_from(rotation, centre_a_m - rotation @ centre_b_m)


def move_covariance(covariance: np.ndarray, offset_m: np.ndarray) -> np.ndarray:
    """From the covariance (6, 6) of a shift and a turn about one point, to the same about a point offset from it."""
    lift = adjoint(pose_from(np.eye(3), -offset_m))
    return lift @ covariance @ lift.T


def cross_matrices(vectors: np.ndarray) -> np.ndarray:
    """Matrices (..., 3, 3) that take the cross product of each vector with whatever they multiply."""
    return (vectors @ _CROSS).reshape(*vectors.shape, 3)


def point_covariances(camera: Estimate, points_m: np.ndarray) -> np.ndarray:
    """The covariances (..., 3, 3) that an uncertain camera pose gives to the points (..., 3) that it sees."""
    by_rotation = -cross_matrices(points_m - camera.pose[:3, 3])
    by_translation = np.broadcast_to(np.eye(3), by_rotation.shape)
    jacobian = np.concatenate([by_translation, by_rotation], -1)
    return jacobian @ camera.covariance @ jacobian.swapaxes(-1, -2)
