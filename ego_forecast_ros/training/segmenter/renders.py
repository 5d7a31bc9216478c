"""Rendered, labelled pictures of random wearers, postures and lenses."""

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
FIRST_TRAINING_SEED = 10_000  # scenes with lower seeds are never trained on


def render_examples(rooms: int, rng: np.random.Generator) -> list[Example]:
    """Some views hold one hand or none, crossed hands, gloves, or a second person's hands."""
    examples = []
    for seed in rng.integers(FIRST_TRAINING_SEED, 2**31, rooms):
        scene = Scene(int(seed), size=SIZE)
        for _ in range(VIEWS_PER_ROOM):
            posture = _posture(rng)
            focal_px = SIZE[0] * rng.uniform(0.45, 0.8)
            intrinsics = Intrinsics(focal_px, focal_px, scene.intrinsics.cx, scene.intrinsics.cy)
            canvas = scene.draw(posture, _person(rng), intrinsics, _stranger(rng) if rng.random() < 0.25 else [])
            palms_px = intrinsics.project(transform(invert(posture.world_T_head), posture.palms_m))
            examples.append(Example(cv2.GaussianBlur(canvas.rgb, (3, 3), 0.6), canvas.labels, palms_px))
    return examples


def _person(rng: np.random.Generator) -> Wearer:
    person = Wearer.random(rng)
    skin = person.skin * (rng.uniform(0.5, 1) if rng.random() < 0.3 else 1)
    return replace(person, skin=skin, glove=paint(rng) if rng.random() < 0.15 else None)


def _posture(rng: np.random.Generator) -> Posture:
    palms_m = REST_M + rng.normal(0, (0.11, 0, 0.08), (2, 3)) + np.outer(rng.exponential(0.08, 2), UP)
    if rng.random() < 0.2:  # crossed
        palms_m[:, 0] = rng.normal((0.05, -0.05), 0.07)
    gaze_m = palms_m.mean(0) + rng.normal((0, 0, -0.08), 0.11)
    world_T_head = look_at(SEATED_HEAD_M + rng.normal(0, 0.05, 3), gaze_m, UP + rng.normal(0, 0.08, 3))
    palms_m[rng.random(2) < 0.15] = np.nan
    return Posture(world_T_head, palms_m, rng.random(2) ** 1.7, rng.exponential(0.7, 2) - 0.2)


def _stranger(rng: np.random.Generator) -> list[Limb]:
    turn_rad, nearer_m = rng.uniform(-0.9, 0.9), rng.uniform(-0.05, 0.1)
    return across_the_table(_person(rng), _posture(rng), turn_rad, nearer_m, STRANGER)
