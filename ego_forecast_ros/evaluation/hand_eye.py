"""Estimate where the camera sits on a tracked head, to tell a user that `--mount` is missing or wrong."""

import numpy as np

from ego_forecast_ros.evaluation.truth_agreement import (
    MIN_SAMPLES,
    Observations,
    TruthSamples,
    invert_each,
    reliably_seen_hands,
)
from ego_forecast_ros.evaluation.truth_tracks import PROBE_DISTANCE_M
from ego_forecast_ros.geometry.poses import fit_rigid, pose_from, untransform_each

MAX_MOUNT_OFFSET_M = 0.5  # a camera further than this from the tracked point is not on the same head
MIN_LEVER_CONDITION = 0.1  # along an axis that the head hardly turns about, the mount's offset is not estimated


def fit_mount(seen: Observations, truth: TruthSamples) -> np.ndarray | None:
    """A rough hand-eye calibration. None without evidence, or if the camera would not be on the head."""
    hands = reliably_seen_hands(seen)
    palms_head_m = untransform_each(truth.head[:, None], truth.hands[..., :3, 3])
    palms_camera_m, palms_head_m = _known_pairs(
        seen.palms_m[:, hands].reshape(-1, 3), palms_head_m[:, hands].reshape(-1, 3)
    )
    camera_motions, head_motions = _known_pairs(seen.motions, invert_each(truth.earlier_head) @ truth.head)
    has_palms = len(palms_camera_m) >= MIN_SAMPLES
    if not has_palms and len(camera_motions) < MIN_SAMPLES:
        return None

    # The mount's rotation takes each direction in the camera's frame to the same direction in the head's.
    in_camera = _motion_vectors(camera_motions)
    in_head = _motion_vectors(head_motions)
    if has_palms:
        in_camera = np.vstack([in_camera, palms_camera_m - palms_camera_m.mean(0)])
        in_head = np.vstack([in_head, palms_head_m - palms_head_m.mean(0)])
    # Each vector comes with its opposite, so that the fit has no translation.
    rotation = fit_rigid(np.vstack([in_camera, -in_camera]), np.vstack([in_head, -in_head]))[:3, :3]

    if has_palms:
        translation_m = np.median(palms_head_m - palms_camera_m @ rotation.T, 0)
    else:
        # From head_motion @ mount = mount @ camera_motion, which is linear in the mount's translation.
        coefficients = (head_motions[:, :3, :3] - np.eye(3)).reshape(-1, 3)
        residuals_m = (camera_motions[:, :3, 3] @ rotation.T - head_motions[:, :3, 3]).ravel()
        translation_m = np.linalg.lstsq(coefficients, residuals_m, rcond=MIN_LEVER_CONDITION)[0]
    return pose_from(rotation, translation_m) if np.linalg.norm(translation_m) <= MAX_MOUNT_OFFSET_M else None


def _known_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_known = np.isfinite(first + second).all(tuple(range(1, first.ndim)))
    return first[is_known], second[is_known]


def _motion_vectors(motions: np.ndarray) -> np.ndarray:
    """Each motion's translation, and its axis of rotation scaled to about how far that moves a probe point."""
    rotations = motions[:, :3, :3]
    skew = (rotations - rotations.swapaxes(1, 2)) / 2
    axes = np.column_stack([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0]])  # as long as the angle's sine
    return np.vstack([motions[:, :3, 3], PROBE_DISTANCE_M * axes])
