"""Turn a window of palms into USST's input, for training and inference alike.

Each sample is one hand, expressed in the newest camera frame, so the world's axes never matter.
Left hands are mirrored into right ones, and motion is divided by its own recent size.
"""

from typing import NamedTuple

import numpy as np

MIN_PAST_STEPS = 3
RECENT_STEPS = 10
# Metres in 3D, image widths and heights in 2D.
SCALE_FLOOR = 0.01


class Encoded(NamedTuple):
    features: np.ndarray  # (B, PAST_STEPS, channels) float32
    to_input: np.ndarray  # (B, D): undoes the scaling and mirroring, axis by axis


def encode(own: np.ndarray, other: np.ndarray, is_left: np.ndarray, head: np.ndarray | None = None) -> Encoded:
    """Encode palms (B, T, D), oldest first and NaN where unseen; `own` must be known at the newest step.

    `head` (B, T, 6) is the position and turn from `in_newest_camera`.
    """
    mirror = np.ones((len(own), 1, own.shape[2]), np.float32)
    mirror[is_left, :, 0] = -1
    own, other = own * mirror, other * mirror
    offset = own - own[:, -1:]
    seen = np.isfinite(own[..., :1])
    recent = offset[:, -RECENT_STEPS:]
    energy = np.fmax(recent * recent, 0).sum((1, 2), keepdims=True)
    scale = np.sqrt(energy / seen[:, -RECENT_STEPS:].sum(1, keepdims=True, dtype=np.float32) + SCALE_FLOOR**2)
    channels = [
        offset / scale,
        _steps(own) * (4 / scale),
        own * 3,
        (other - own[:, -1:]) * 3,
        _steps(other) * 80,
        seen,
        np.isfinite(other[..., :1]),
        seen * np.log(scale / (4 * SCALE_FLOOR)),
    ]
    if head is not None:
        head = head * np.concatenate([mirror, mirror * mirror[..., :1]], 2)  # a turn is a pseudovector
        channels += [head * 8, _steps(head) * 120]
    features = np.concatenate(channels, 2, dtype=np.float32)
    features[np.isnan(features)] = 0
    return Encoded(np.arcsinh(features), (scale * mirror)[:, 0])


def in_newest_camera(world_T_camera: np.ndarray, palms_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Express poses (B, T, 3, 4) and world palms (B, T, 2, 3) in each window's newest camera frame.

    Returns the palms, and the head's position and turn (axis times the sine of the angle), (B, T, 6).
    """
    batch, steps = palms_m.shape[:2]
    rotation, origin_m = world_T_camera[:, -1, :, :3], world_T_camera[:, -1:, None, :, 3]
    points_m = np.concatenate([palms_m, world_T_camera[:, :, None, :, 3]], 2) - origin_m
    vectors = np.concatenate([points_m, world_T_camera[..., :3].swapaxes(2, 3)], 2)
    local = (vectors.reshape(batch, -1, 3) @ rotation).reshape(batch, steps, 6, 3)
    axes = local[:, :, 3:]
    turn = (axes[:, :, [1, 2, 0], [2, 0, 1]] - axes[:, :, [2, 0, 1], [1, 2, 0]]) / 2
    return local[:, :, :2], np.concatenate([local[:, :, 2], turn], 2)


def _steps(track: np.ndarray) -> np.ndarray:
    steps = np.zeros_like(track)
    np.subtract(track[:, 1:], track[:, :-1], out=steps[:, 1:])
    return steps
