"""Turn a few scenes into many: new viewpoints, backgrounds, skin, clothes, other people, light and blur.

The probabilities and ranges here, and in the modules that this one calls, are empirical.
"""

import numpy as np

from ego_forecast_ros.training.segmenter.appearance import paste_hands
from ego_forecast_ros.training.segmenter.backgrounds import random_backdrop, random_crop
from ego_forecast_ros.training.segmenter.bystanders import Person, paste_person
from ego_forecast_ros.training.segmenter.data import BACKGROUND, BYSTANDER, STRANGER, Example
from ego_forecast_ros.training.segmenter.figures import Figure, draw_figure
from ego_forecast_ros.training.segmenter.gloves import dye, undye
from ego_forecast_ros.training.segmenter.painting import SIZE, blend, random_blob
from ego_forecast_ros.training.segmenter.photometric import degrade
from ego_forecast_ros.training.segmenter.viewpoint import random_view

NEW_BACKGROUND_PROBABILITY = 0.6

# A dyed part of the background shows the network that a glove's colour does not make a hand.
DYED_PATCH_PROBABILITY = 0.3
DYED_PATCH_SIZE_PX = 150

BARE_PROBABILITY = 0.5  # a user's corrections may show only gloves

GENTLE_ROTATION_STD_DEG = 8
ROTATION_STD_DEG = 14
LARGE_ROTATION_STD_DEG = 35
LARGE_ROTATION_PROBABILITY = 0.15

STRANGER_PROBABILITY = 0.13
STRANGER_ROTATION_DEG = 180  # their hands reach in from the far side
STRANGER_ROTATION_STD_DEG = 22

OCCLUDER_PROBABILITY = 0.35
OCCLUDER_SIZE_PX = 45
HELD_PROBABILITY = 0.6  # that an occluder is in a hand, rather than anywhere
HELD_OFFSET_PX = (0, -10)
HELD_OFFSET_STD_PX = 14
HALF_OPAQUE = 127


def augment(
    wearer: Example,
    stranger: Example,
    backgrounds: list[np.ndarray],
    rng: np.random.Generator,
    gentle: bool,
    person: Person | Figure | None,
    no_wearer_probability: float,
) -> Example:
    """Return a random variation of `wearer`. Sometimes the hands of `stranger` are added as someone else's.

    `gentle` keeps the light mild, and the hands about where they were, which is a cue to their side.
    A `person` goes behind the hands.
    """
    background_draw = rng.random()  # one draw for both, so that a picture without the wearer has a new background
    rotation_deg = rng.normal(0, _rotation_std_deg(rng, gentle))
    example = random_view(wearer, rng, rotation_deg, gentle=gentle)
    labels = example.labels
    image = random_backdrop(backgrounds, rng) if background_draw < NEW_BACKGROUND_PROBABILITY else example.rgb
    if background_draw < no_wearer_probability:
        labels[:] = BACKGROUND
    if rng.random() < DYED_PATCH_PROBABILITY:
        patch = random_blob(rng, rng.random(2) * SIZE, DYED_PATCH_SIZE_PX)
        image = blend(dye(image, patch, rng), image, patch)

    on_person = np.zeros(labels.shape, bool)
    on_stranger = np.zeros(labels.shape, bool)
    if isinstance(person, Person):
        image, on_person = paste_person(person, image, rng)
    if isinstance(person, Figure):
        image, on_stranger = draw_figure(person, image, backgrounds, rng)
    elif rng.random() < STRANGER_PROBABILITY:
        image, on_stranger = _add_stranger(image, stranger, backgrounds, rng)
    if labels.any():
        image = paste_hands(example, image, backgrounds, rng)
    labels[on_stranger & (labels == BACKGROUND)] = STRANGER
    labels[on_person & (labels == BACKGROUND)] = BYSTANDER

    if rng.random() < OCCLUDER_PROBABILITY:
        occluder = random_blob(rng, _occluder_centre_px(example.palms_px, rng), OCCLUDER_SIZE_PX)
        image = blend(random_crop(backgrounds, rng), image, occluder)
        labels[occluder > HALF_OPAQUE] = BACKGROUND
    return Example(degrade(image, rng, gentle), labels, example.palms_px)


def vary_slightly(example: Example, rng: np.random.Generator) -> Example:
    """Another view of the same hands in the same scene, in mild light. Sometimes they are made bare."""
    view = random_view(example, rng, rng.normal(0, GENTLE_ROTATION_STD_DEG), gentle=True)
    rgb = undye(view.rgb, view.labels != BACKGROUND, rng) if rng.random() < BARE_PROBABILITY else view.rgb
    return Example(degrade(rgb, rng, gentle=True), view.labels, view.palms_px)


def _rotation_std_deg(rng: np.random.Generator, gentle: bool) -> float:
    if gentle:
        return GENTLE_ROTATION_STD_DEG
    return LARGE_ROTATION_STD_DEG if rng.random() < LARGE_ROTATION_PROBABILITY else ROTATION_STD_DEG


def _add_stranger(
    image: np.ndarray, stranger: Example, backgrounds: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the image with another example's hands pasted upside down, and their mask."""
    rotation_deg = rng.normal(STRANGER_ROTATION_DEG, STRANGER_ROTATION_STD_DEG)
    view = random_view(stranger, rng, rotation_deg, distant=True)
    view.labels[view.labels == STRANGER] = BACKGROUND
    image = paste_hands(view, image, backgrounds, rng)
    return image, view.labels != BACKGROUND


def _occluder_centre_px(palms_px: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    palm_px = palms_px[rng.integers(2)]
    if np.isfinite(palm_px[0]) and rng.random() < HELD_PROBABILITY:
        return palm_px + rng.normal(HELD_OFFSET_PX, HELD_OFFSET_STD_PX)
    return rng.random(2) * SIZE
