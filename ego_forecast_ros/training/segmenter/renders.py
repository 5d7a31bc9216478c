"""Rendered, labelled images of random wearers, postures and lenses. The distributions are empirical."""

from dataclasses import replace

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import invert, look_at, transform
from ego_forecast_ros.scene.arms import Wearer
from ego_forecast_ros.scene.canvas import Limb
from ego_forecast_ros.scene.motion import SEATED_HEAD_M, Posture
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.scene.textures import paint
from ego_forecast_ros.scene.trials import REST_M, across_the_table
from ego_forecast_ros.training.segmenter.data import STRANGER, Example

SIZE = (320, 240)
VIEWS_PER_ROOM = 12
TRAINING_SEEDS = (10_000, 2**31)  # scenes with lower seeds are never trained on
BARE_HANDS_TIMES_S = (0.5, 1.6, 2.9, 4.4)
FOCAL_LENGTH_RANGE = (0.45, 0.8)  # in image widths
LENS_BLUR_STD_PX = 0.6

DARKER_SKIN_PROBABILITY = 0.3
SKIN_GAIN_RANGE = (0.5, 1)
GLOVE_PROBABILITY = 0.15

PALM_STD_M = (0.11, 0, 0.08)  # over the table
MEAN_PALM_LIFT_M = 0.08
CROSSED_PROBABILITY = 0.2
CROSSED_X_M = (0.05, -0.05)
CROSSED_X_STD_M = 0.07
GAZE_OFFSET_M = (0, 0, -0.08)  # from between the hands
GAZE_STD_M = 0.11
HEAD_STD_M = 0.05
HEAD_TILT_STD_RAD = 0.08
HIDDEN_ARM_PROBABILITY = 0.15
GRIP_SKEW = 1.7  # towards open hands
MIN_ROLL_RAD = -0.2
MEAN_EXTRA_ROLL_RAD = 0.7

STRANGER_PROBABILITY = 0.25
STRANGER_BEARING_RANGE_RAD = (-0.9, 0.9)
STRANGER_APPROACH_RANGE_M = (-0.05, 0.1)


def render_examples(rooms: int, rng: np.random.Generator) -> list[Example]:
    """Some views hold one hand or none, crossed hands, gloves, or a second person's hands."""
    examples = []
    for seed in rng.integers(*TRAINING_SEEDS, rooms):
        scene = Scene(int(seed), size=SIZE)
        examples += [_render_view(scene, rng) for _ in range(VIEWS_PER_ROOM)]
    return examples


def render_bare_hands(rooms: int) -> list[Example]:
    """Views of bare hands at work, in rooms that are never trained on."""
    examples = []
    for seed in range(rooms):
        scene = Scene(seed, size=SIZE)
        wearer = replace(scene.wearer, glove=None)
        canvases = [scene.draw(scene.motion.at(time_s), wearer, scene.intrinsics) for time_s in BARE_HANDS_TIMES_S]
        examples += [Example(canvas.rgb, canvas.labels) for canvas in canvases]
    return examples


def _render_view(scene: Scene, rng: np.random.Generator) -> Example:
    posture = _random_posture(rng)
    focal_px = SIZE[0] * rng.uniform(*FOCAL_LENGTH_RANGE)
    intrinsics = Intrinsics(focal_px, focal_px, scene.intrinsics.cx, scene.intrinsics.cy)
    wearer = _random_person(rng)
    other_limbs = _random_stranger(rng) if rng.random() < STRANGER_PROBABILITY else []
    canvas = scene.draw(posture, wearer, intrinsics, other_limbs)
    palms_px = intrinsics.project(transform(invert(posture.world_T_head), posture.palms_m))
    return Example(cv2.GaussianBlur(canvas.rgb, (3, 3), LENS_BLUR_STD_PX), canvas.labels, palms_px)


def _random_person(rng: np.random.Generator) -> Wearer:
    person = Wearer.random(rng)
    skin_gain = rng.uniform(*SKIN_GAIN_RANGE) if rng.random() < DARKER_SKIN_PROBABILITY else 1
    glove = paint(rng) if rng.random() < GLOVE_PROBABILITY else None
    return replace(person, skin=person.skin * skin_gain, glove=glove)


def _random_posture(rng: np.random.Generator) -> Posture:
    palms_m = REST_M + rng.normal(0, PALM_STD_M, (2, 3))
    palms_m += np.outer(rng.exponential(MEAN_PALM_LIFT_M, 2), UP)
    if rng.random() < CROSSED_PROBABILITY:
        palms_m[:, 0] = rng.normal(CROSSED_X_M, CROSSED_X_STD_M)
    gaze_m = palms_m.mean(0) + rng.normal(GAZE_OFFSET_M, GAZE_STD_M)
    head_m = SEATED_HEAD_M + rng.normal(0, HEAD_STD_M, 3)
    head_up = UP + rng.normal(0, HEAD_TILT_STD_RAD, 3)
    palms_m[rng.random(2) < HIDDEN_ARM_PROBABILITY] = np.nan
    grips = rng.random(2) ** GRIP_SKEW
    rolls_rad = MIN_ROLL_RAD + rng.exponential(MEAN_EXTRA_ROLL_RAD, 2)
    return Posture(look_at(head_m, gaze_m, head_up), palms_m, grips, rolls_rad)


def _random_stranger(rng: np.random.Generator) -> list[Limb]:
    bearing_rad = rng.uniform(*STRANGER_BEARING_RANGE_RAD)
    approach_m = rng.uniform(*STRANGER_APPROACH_RANGE_M)
    return across_the_table(_random_person(rng), _random_posture(rng), bearing_rad, approach_m, STRANGER)
