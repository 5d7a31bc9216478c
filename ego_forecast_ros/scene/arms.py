"""Articulated hands and arms, built from limbs. The dimensions approximate an adult's, and are not measurements."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ego_forecast_ros.geometry.poses import rotation_from_vector, unit
from ego_forecast_ros.scene.canvas import Limb
from ego_forecast_ros.scene.motion import Posture
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.textures import paint

# A random wearer.
SKIN_RED_RANGE = (105, 245)
SKIN_HUE = np.array([1, 0.76, 0.64])
SKIN_SATURATION_RANGE = (0.75, 1.4)  # an exponent on the hue
BARE_FRACTIONS = (0.12, 0.6, 1.0, 1.0)  # long sleeves, rolled-up sleeves and, twice as often, short ones
BUILD_RANGE = (0.92, 1.12)

# Hand coordinates: towards the fingertips, towards the thumb, out of the back of the hand. The origin is the palm
# centre, which is the mean of the wrist and the four knuckles. Fingers are listed from the index finger.
WRIST_M = np.array([-0.070, 0.0, 0.0])
KNUCKLES_M = np.array([[0.021, 0.029, 0], [0.024, 0.009, 0], [0.018, -0.010, 0], [0.007, -0.028, 0]])
METACARPAL_START_M = 0.008  # beyond the wrist
METACARPAL_SPREAD = 0.45  # their spacing at the wrist, relative to that at the knuckles
METACARPAL_RADII_M = (0.017, 0.0125)
GLOVE_THICKNESS_M = 0.0015

FINGER_LENGTHS_M = (0.082, 0.091, 0.085, 0.067)
PHALANX_FRACTIONS = np.array([0.47, 0.29, 0.24])
FINGER_RADII_M = (0.0102, 0.0092)  # at the ends of the first phalanx
FINGER_TAPER_M = 0.001  # for each further phalanx
# Fingers are redder than the rest of the skin: green and blue are scaled by the tint.
FINGER_TINT = 0.97
FINGER_TINT_STEP = 0.02
# A finger fans out by its knuckle's distance from the hand's axis, and less as the grip closes.
SPLAY_RAD_PER_M = 8
GRIP_SPLAY_RAD_PER_M = 7
# A finger's joints bend by these angles times its curl. Fingers further from the thumb curl more.
JOINT_BENDS_RAD = (1.2, 1.5, 0.9)
OPEN_CURL = 0.06
GRIP_CURL = 0.75
GRIP_CURL_PER_FINGER = 0.08

# The thumb's base, then its three bones; and how a full grip changes each.
THUMB_M = np.array([[-0.056, 0.014, -0.004], [0.032, 0.030, -0.012], [0.028, 0.018, -0.008], [0.024, 0.012, -0.004]])
THUMB_GRIP_M = np.array([[0, 0, 0], [0.002, -0.008, -0.010], [0, -0.016, -0.010], [-0.002, -0.022, -0.006]])
THUMB_JOINT_RADII_M = (0.020, 0.0135, 0.0108, 0.009)
WEB_END_M = KNUCKLES_M[0] - (0.02, 0, 0)  # the web joins the thumb to the index finger's metacarpal
WEB_RADII_M = (0.011, 0.011)

# The shoulder, from the camera.
SHOULDER_OUTWARD_M = 0.19
SHOULDER_DOWN_M = 0.26
SHOULDER_BACK_M = 0.1
UPPER_ARM_M = 0.30
WRIST_TO_ELBOW_M = 0.26
ELBOW_FLARE = 0.55  # how far the elbow points outwards, for each unit that it points down
MIN_PALM_TO_SHOULDER_M = 0.1
MAX_EXTENSION = 0.985  # the elbow never straightens fully

WRIST_RADIUS_M = 0.024
FOREARM_WIDENING_M = 0.016  # of the radius, from the wrist to the elbow
ELBOW_RADIUS_M = 0.048
SHOULDER_RADIUS_M = 0.052
SLEEVE_THICKNESS_M = 0.007
SLEEVE_OVERLAP_M = 0.02


@dataclass(frozen=True)
class Wearer:
    """A person's appearance. Colours are RGB."""

    skin: np.ndarray
    shirt: np.ndarray
    bare_share: float  # the fraction of the forearm, from the wrist, that has no sleeve
    build: float  # scales the hands and forearms
    glove: np.ndarray | None = None

    @staticmethod
    def random(rng: np.random.Generator) -> "Wearer":
        return Wearer(
            skin=rng.uniform(*SKIN_RED_RANGE) * SKIN_HUE ** rng.uniform(*SKIN_SATURATION_RANGE),
            shirt=paint(rng),
            bare_share=float(rng.choice(BARE_FRACTIONS)),
            build=rng.uniform(*BUILD_RANGE),
        )


@dataclass(frozen=True)
class _PosedHand:
    """Places a hand's parts in the world."""

    wearer: Wearer
    palm_m: np.ndarray
    axes: np.ndarray  # the rows are the hand's axes in the world
    label: int

    def to_world(self, points_m: np.ndarray) -> np.ndarray:
        return self.palm_m + self.wearer.build * points_m @ self.axes

    def limb(self, start_m: np.ndarray, end_m: np.ndarray, radii_m: tuple[float, float], tint: float = 1) -> Limb:
        """A part between two points in hand coordinates."""
        scaled_radii_m = self.wearer.build * np.array(radii_m)
        if self.wearer.glove is None:
            colour = self.wearer.skin * (1, tint, tint)
        else:
            colour = self.wearer.glove
            scaled_radii_m += GLOVE_THICKNESS_M
        ends_m = self.to_world(np.array([start_m, end_m]))
        return Limb(ends_m, tuple(scaled_radii_m.tolist()), colour, self.label)


def both_arms(wearer: Wearer, posture: Posture) -> list[Limb]:
    limbs = []
    for hand, palm_m in enumerate(posture.palms_m):
        if np.isfinite(palm_m).all():
            limbs += arm_limbs(wearer, hand, posture.world_T_head, palm_m, posture.grips[hand], posture.rolls_rad[hand])
    return limbs


def arm_limbs(
    wearer: Wearer, hand: int, world_T_head: np.ndarray, palm_m: np.ndarray, grip: float, roll_rad: float
) -> list[Limb]:
    """Pose one arm. `grip` runs from 0, flat, to 1, a fist; a roll of 0 is palm down, and more raises the thumb."""
    handedness = 1 if hand else -1
    right = unit(world_T_head[:3, 0] * (1, 0, 1))  # the shoulders stay level
    back = np.cross(right, UP)
    outward = handedness * right
    shoulder_m = world_T_head[:3, 3] + SHOULDER_OUTWARD_M * outward - SHOULDER_DOWN_M * UP + SHOULDER_BACK_M * back
    elbow_m = _elbow(shoulder_m, palm_m, ELBOW_FLARE * outward - UP)

    forward = unit(palm_m - elbow_m)
    level_thumbward = unit(handedness * np.cross(UP, forward))
    thumbward = rotation_from_vector(handedness * roll_rad * forward) @ level_thumbward
    dorsal = handedness * np.cross(forward, thumbward)
    posed = _PosedHand(wearer, palm_m, np.array([forward, thumbward, dorsal]), label=hand + 1)

    limbs = []
    for finger in range(len(KNUCKLES_M)):
        limbs += _finger(posed, finger, grip)
    return limbs + _thumb(posed, grip) + _arm(posed, elbow_m, shoulder_m)


def _finger(hand: _PosedHand, finger: int, grip: float) -> list[Limb]:
    """The metacarpal, which forms part of the palm, and the three phalanges."""
    knuckle_m = KNUCKLES_M[finger]
    base_m = WRIST_M + (METACARPAL_START_M, METACARPAL_SPREAD * knuckle_m[1], 0)
    limbs = [hand.limb(base_m, knuckle_m, METACARPAL_RADII_M)]

    splay_rad = knuckle_m[1] * (SPLAY_RAD_PER_M - GRIP_SPLAY_RAD_PER_M * grip)
    curl = OPEN_CURL + grip * (GRIP_CURL + GRIP_CURL_PER_FINGER * finger)
    bends_rad = np.cumsum(JOINT_BENDS_RAD) * curl
    directions = np.column_stack(
        [np.cos(bends_rad) * np.cos(splay_rad), np.cos(bends_rad) * np.sin(splay_rad), -np.sin(bends_rad)]
    )
    bones_m = FINGER_LENGTHS_M[finger] * directions * PHALANX_FRACTIONS[:, None]
    joints_m = np.vstack([knuckle_m, bones_m]).cumsum(0)
    for phalanx, (start_m, end_m) in enumerate(pairwise(joints_m)):
        taper_m = FINGER_TAPER_M * phalanx
        radii_m = (FINGER_RADII_M[0] - taper_m, FINGER_RADII_M[1] - taper_m)
        limbs.append(hand.limb(start_m, end_m, radii_m, FINGER_TINT - FINGER_TINT_STEP * phalanx))
    return limbs


def _thumb(hand: _PosedHand, grip: float) -> list[Limb]:
    joints_m = (THUMB_M + grip * THUMB_GRIP_M).cumsum(0)
    bones = [
        hand.limb(start_m, end_m, radii_m, FINGER_TINT)
        for (start_m, end_m), radii_m in zip(pairwise(joints_m), pairwise(THUMB_JOINT_RADII_M), strict=True)
    ]
    web = hand.limb(joints_m[1], WEB_END_M, WEB_RADII_M)
    return [*bones, web]


def _arm(hand: _PosedHand, elbow_m: np.ndarray, shoulder_m: np.ndarray) -> list[Limb]:
    """The bare forearm, which is labelled as hand, and the sleeve, which is not."""
    wearer = hand.wearer
    wrist_m = hand.to_world(WRIST_M)
    cuff_m = wrist_m + wearer.bare_share * (elbow_m - wrist_m)
    sleeve_start_m = cuff_m - SLEEVE_OVERLAP_M * hand.axes[0]
    wrist_radius_m = wearer.build * WRIST_RADIUS_M
    cuff_radius_m = wearer.build * (WRIST_RADIUS_M + FOREARM_WIDENING_M * wearer.bare_share)
    return [
        Limb(np.array([wrist_m, cuff_m]), (wrist_radius_m, cuff_radius_m), wearer.skin, hand.label),
        Limb(np.array([sleeve_start_m, elbow_m]), (cuff_radius_m + SLEEVE_THICKNESS_M, ELBOW_RADIUS_M), wearer.shirt),
        Limb(np.array([elbow_m, shoulder_m]), (ELBOW_RADIUS_M, SHOULDER_RADIUS_M), wearer.shirt),
    ]


def _elbow(shoulder_m: np.ndarray, palm_m: np.ndarray, pole: np.ndarray) -> np.ndarray:
    """Two-bone inverse kinematics, with the elbow bent towards the direction `pole`.

    Beyond the arm's reach the upper arm stretches, which stands in for a leaning trunk.
    """
    forearm_m = WRIST_TO_ELBOW_M - WRIST_M[0]  # from the elbow to the palm
    axis = unit(shoulder_m - palm_m)
    distance_m = max(float(np.linalg.norm(shoulder_m - palm_m)), MIN_PALM_TO_SHOULDER_M)
    along_m = (forearm_m**2 - UPPER_ARM_M**2 + distance_m**2) / (2 * distance_m)  # the law of cosines
    along_m = min(along_m, MAX_EXTENSION * forearm_m)
    sideways_m = np.sqrt(forearm_m**2 - along_m**2)
    sideways = unit(pole - (pole @ axis) * axis)
    return palm_m + along_m * axis + sideways_m * sideways
