"""Articulated hands and arms, built from limbs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ego_forecast_ros.geometry.poses import rotation_from_vector, unit
from ego_forecast_ros.scene.canvas import Limb
from ego_forecast_ros.scene.motion import Posture
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.textures import paint

# Hand coordinates: towards the fingertips, towards the thumb, out of the back of the hand. The origin is the palm
# centre, which is the mean of the wrist and the four knuckles.
WRIST_M = np.array([-0.070, 0.0, 0.0])
KNUCKLES_M = np.array([[0.021, 0.029, 0], [0.024, 0.009, 0], [0.018, -0.010, 0], [0.007, -0.028, 0]])
FINGER_LENGTHS_M = (0.082, 0.091, 0.085, 0.067)
PHALANX_SHARES = (0.47, 0.29, 0.24)
WRIST_TO_ELBOW_M, UPPER_ARM_M = 0.26, 0.30
GLOVE_M = 0.0015


@dataclass(frozen=True)
class Wearer:
    skin: np.ndarray
    shirt: np.ndarray
    bare_share: float  # of the forearm, from the wrist
    build: float
    glove: np.ndarray | None = None  # its colour

    @staticmethod
    def random(rng: np.random.Generator) -> "Wearer":
        skin = rng.uniform(105, 245) * np.array([1, 0.76, 0.64]) ** rng.uniform(0.75, 1.4)
        return Wearer(skin, paint(rng), float(rng.choice([0.12, 0.6, 1.0, 1.0])), rng.uniform(0.92, 1.12))


def both_arms(wearer: Wearer, posture: Posture) -> list[Limb]:
    limbs = []
    for hand in np.flatnonzero(np.isfinite(posture.palms_m).all(1)).tolist():
        grip, roll_rad = posture.grips[hand], posture.rolls_rad[hand]
        limbs += arm_limbs(wearer, hand, posture.world_T_head, posture.palms_m[hand], grip, roll_rad)
    return limbs


def arm_limbs(
    wearer: Wearer, hand: int, world_T_head: np.ndarray, palm_m: np.ndarray, grip: float, roll_rad: float
) -> list[Limb]:
    """Pose one arm. `grip` runs from 0, flat, to 1, a fist; a roll of 0 is palm down, and more raises the thumb."""
    right = unit(world_T_head[:3, 0] * (1, 0, 1))
    outward = right if hand else -right
    shoulder_m = world_T_head[:3, 3] + 0.19 * outward - 0.26 * UP + 0.1 * np.cross(right, UP)
    elbow_m = _elbow(shoulder_m, palm_m, 0.55 * outward - UP)
    forward = unit(palm_m - elbow_m)
    handedness = 1 if hand else -1
    thumbward = rotation_from_vector(handedness * roll_rad * forward) @ unit(handedness * np.cross(UP, forward))
    axes = np.array([forward, thumbward, handedness * np.cross(forward, thumbward)])

    def flesh(start: np.ndarray, end: np.ndarray, radii_m: tuple[float, float], tint: float = 1) -> Limb:
        ends_m = palm_m + wearer.build * np.array([start, end]) @ axes
        colour, padding_m = (wearer.skin * (1, tint, tint), 0) if wearer.glove is None else (wearer.glove, GLOVE_M)
        start_m, end_m = wearer.build * np.array(radii_m) + padding_m
        return Limb(ends_m, (float(start_m), float(end_m)), colour, hand + 1)

    limbs = []
    for finger, (knuckle_m, length_m) in enumerate(zip(KNUCKLES_M, FINGER_LENGTHS_M, strict=True)):
        limbs.append(flesh(WRIST_M + (0.008, 0.45 * knuckle_m[1], 0), knuckle_m, (0.017, 0.0125)))
        splay = knuckle_m[1] * (8 - 7 * grip)
        bends = np.cumsum([1.2, 1.5, 0.9]) * (0.06 + grip * (0.75 + 0.08 * finger))
        bones = np.column_stack([np.cos(bends) * np.cos(splay), np.cos(bends) * np.sin(splay), -np.sin(bends)])
        joints_m = np.vstack([knuckle_m, length_m * bones * np.c_[list(PHALANX_SHARES)]]).cumsum(0)
        for n, (start, end) in enumerate(pairwise(joints_m)):
            limbs.append(flesh(start, end, (0.0102 - 0.001 * n, 0.0092 - 0.001 * n), 0.97 - 0.02 * n))
    thumb = [[-0.056, 0.014, -0.004], [0.032, 0.030, -0.012], [0.028, 0.018, -0.008], [0.024, 0.012, -0.004]]
    closing = np.array([[0, 0, 0], [0.002, -0.008, -0.010], [0, -0.016, -0.010], [-0.002, -0.022, -0.006]])
    joints_m = (thumb + grip * closing).cumsum(0)
    for (start, end), radii_m in zip(pairwise(joints_m), pairwise((0.020, 0.0135, 0.0108, 0.009)), strict=True):
        limbs.append(flesh(start, end, radii_m, 0.97))
    limbs.append(flesh(joints_m[1], KNUCKLES_M[0] - (0.02, 0, 0), (0.011, 0.011)))

    wrist_m = palm_m + wearer.build * WRIST_M @ axes
    cuff_m = wrist_m + wearer.bare_share * (elbow_m - wrist_m)
    cuff_radius_m = wearer.build * (0.024 + 0.016 * wearer.bare_share)
    return [
        *limbs,
        Limb(np.array([wrist_m, cuff_m]), (0.024 * wearer.build, cuff_radius_m), wearer.skin, hand + 1),
        Limb(np.array([cuff_m - 0.02 * forward, elbow_m]), (cuff_radius_m + 0.007, 0.048), wearer.shirt),
        Limb(np.array([elbow_m, shoulder_m]), (0.048, 0.052), wearer.shirt),
    ]


def _elbow(shoulder_m: np.ndarray, palm_m: np.ndarray, sag: np.ndarray) -> np.ndarray:
    """Two-bone inverse kinematics. Beyond reach the upper arm stretches, as a leaning trunk would allow."""
    forearm_m = WRIST_TO_ELBOW_M - WRIST_M[0]
    direction, distance_m = unit(shoulder_m - palm_m), max(float(np.linalg.norm(shoulder_m - palm_m)), 0.1)
    along_m = min((forearm_m**2 - UPPER_ARM_M**2 + distance_m**2) / (2 * distance_m), 0.985 * forearm_m)
    return palm_m + along_m * direction + np.sqrt(forearm_m**2 - along_m**2) * unit(sag - sag @ direction * direction)
