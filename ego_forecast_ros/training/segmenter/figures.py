"""Draw other people from parts: a portrait's head, a body of random cloth, and real hands.

There are few pictures of whole people that may be trained on, but many of faces. A figure's hands come from the same
examples as the wearer's, so the network can tell them apart only by the body that they belong to.
Lengths are in heights of the figure's head. The probabilities and ranges are empirical.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.training.segmenter.appearance import MIN_PALM_TO_WRIST_PX, cloth_texture
from ego_forecast_ros.training.segmenter.backgrounds import random_crop
from ego_forecast_ros.training.segmenter.data import LEFT, RIGHT, Example
from ego_forecast_ros.training.segmenter.gloves import dye
from ego_forecast_ros.training.segmenter.painting import SIZE, mottle, paste

PORTRAITS_FOLDER = "portraits"
# Where a portrait shows these, as fractions of its size.
PORTRAIT_HEAD_CENTRE = (0.5, 0.42)
PORTRAIT_HEAD_HEIGHT = 0.66

HEAD_HEIGHT_RANGE_PX = (22, 105)
HEAD_POSITION_RANGE = ((0.1, -0.05), (0.9, 0.5))  # as fractions of the image's size
HEAD_WIDTH = 0.76
LEAN_STD_DEG = 10
GAIN_LOG_MEAN = -0.25  # portraits are brightly lit
GAIN_LOG_STD = 0.3
SKIN_PATCH_PX = (9, 9)
SKIN_SHADING_CELLS = (16, 12)
SKIN_SHADING_LOG_STD = 0.14

# The right half of each outline, from the head's centre, with y down.
TORSO = np.array([(0.2, 0.62), (0.8, 0.85), (0.9, 1.2), (0.72, 3.0)])
LEGS = np.array([(0.72, 2.9), (0.8, 3.6), (0.6, 7.0)])
NECK = np.array([(0.2, 0.3), (0.22, 0.68), (0.05, 0.85)])
SHOULDER = np.array([0.75, 1.05])
BUILD_RANGE = (0.85, 1.25)
PATTERNED_PROBABILITY = 0.3

UPPER_ARM_LENGTH_RANGE = (0.7, 1.3)  # foreshortened
UPPER_ARM_WIDTH = 0.45
UPPER_ARM_ANGLE_MEAN_RAD = 0.3  # outwards from straight down
UPPER_ARM_ANGLE_STD_RAD = 0.4
FOREARM_LENGTH_RANGE = (0.4, 1.2)
FOREARM_WIDTH = 0.32
PALM_TO_WRIST_RANGE = (0.2, 0.4)
SHORT_SLEEVES_PROBABILITY = 0.5
GLOVE_PROBABILITY = 0.15


class Figure(NamedTuple):
    portrait: np.ndarray
    hands: Example


class _Body(NamedTuple):
    """Where a figure is in the image."""

    head_px: np.ndarray
    axes_px: np.ndarray  # (2, 2): maps lengths on the figure to pixels
    head_height_px: float

    def to_px(self, points: np.ndarray) -> np.ndarray:
        return self.head_px + points @ self.axes_px.T

    def outline(self, right_half: np.ndarray) -> np.ndarray:
        points = np.vstack([right_half, right_half[::-1] * (-1, 1)])
        return cv2.fillPoly(_blank(), [self.to_px(points).astype(np.int32)], [1]) > 0

    def limb(self, start: np.ndarray, end: np.ndarray, width: float) -> np.ndarray:
        start_px, end_px = self.to_px(np.array([start, end])).astype(int).tolist()
        return cv2.line(_blank(), start_px, end_px, [1], round(width * self.head_height_px)) > 0


def draw_figure(
    figure: Figure, image: np.ndarray, backgrounds: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `image` with the figure on it, and the mask of the figure's hands and bare forearms."""
    body = _random_body(rng)
    head, on_head = _place_head(figure.portrait, body, rng)
    portrait_centre_px = np.multiply(PORTRAIT_HEAD_CENTRE, figure.portrait.shape[1::-1])
    gain = rng.lognormal(GAIN_LOG_MEAN, GAIN_LOG_STD)
    skin_colour = gain * cv2.getRectSubPix(figure.portrait, SKIN_PATCH_PX, portrait_centre_px.tolist()).mean((0, 1))
    plain_skin = cv2.add(np.zeros_like(image), (*skin_colour.tolist(), 0))  # type: ignore[call-overload]
    skin = mottle(plain_skin, rng, SKIN_SHADING_CELLS, SKIN_SHADING_LOG_STD)
    shirt = random_crop(backgrounds, rng) if rng.random() < PATTERNED_PROBABILITY else cloth_texture(backgrounds, rng)
    build = (rng.uniform(*BUILD_RANGE), 1)

    arms = [_random_arm(side, build, rng) for side in (-1, 1)]
    on_shirt = body.outline(TORSO * build)
    for shoulder, elbow, _ in arms:
        on_shirt |= body.limb(shoulder, elbow, UPPER_ARM_WIDTH)
    image = paste(cloth_texture(backgrounds, rng), image, body.outline(LEGS * build))
    image = paste(shirt, image, on_shirt)
    image = paste(skin, image, body.outline(NECK))
    image = paste(cv2.convertScaleAbs(head, alpha=gain), image, on_head)

    is_bare = rng.random() < SHORT_SLEEVES_PROBABILITY
    is_gloved = rng.random() < GLOVE_PROBABILITY
    on_hands = np.zeros(on_head.shape, bool)
    for _, elbow, wrist in arms:
        on_forearm = body.limb(elbow, wrist, FOREARM_WIDTH)
        image = paste(skin if is_bare else shirt, image, on_forearm)
        hand, on_hand = _place_hand(figure.hands, body.to_px(elbow), body.to_px(wrist), body, is_bare, rng)
        if not on_hand.any():
            continue
        mask = on_hand.view(np.uint8)
        to_skin_colour = np.diag(skin_colour / (np.array(cv2.mean(hand, mask)[:3]) + 1))
        image = paste(dye(hand, mask, rng) if is_gloved else cv2.transform(hand, to_skin_colour), image, on_hand)
        on_hands |= on_hand | (on_forearm & is_bare)
    return image, on_hands


def usable_hands(example: Example) -> np.ndarray:
    """The indices of the hands whose direction is known."""
    return np.flatnonzero(np.linalg.norm(example.palms_px - example.wrists_px, axis=1) > MIN_PALM_TO_WRIST_PX)


def _blank() -> np.ndarray:
    return np.zeros(INPUT_SIZE[::-1], np.uint8)


def _random_body(rng: np.random.Generator) -> _Body:
    head_height_px = float(np.exp(rng.uniform(*np.log(HEAD_HEIGHT_RANGE_PX))))
    axes_px = cv2.getRotationMatrix2D((0, 0), rng.normal(0, LEAN_STD_DEG), head_height_px)[:, :2]
    return _Body(SIZE * rng.uniform(*HEAD_POSITION_RANGE), axes_px, head_height_px)


def _random_arm(side: int, build: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """The shoulder, the elbow and the wrist (3, 2). `side` is -1 for the image's left, and 1 for its right."""
    upper_rad = rng.normal(UPPER_ARM_ANGLE_MEAN_RAD, UPPER_ARM_ANGLE_STD_RAD)
    fore_rad = rng.uniform(0, 2 * np.pi)
    shoulder = SHOULDER * build
    elbow = shoulder + rng.uniform(*UPPER_ARM_LENGTH_RANGE) * np.array([np.sin(upper_rad), np.cos(upper_rad)])
    wrist = elbow + rng.uniform(*FOREARM_LENGTH_RANGE) * np.array([np.sin(fore_rad), np.cos(fore_rad)])
    return np.array([shoulder, elbow, wrist]) * (side, 1)


def _place_head(portrait: np.ndarray, body: _Body, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The portrait moved onto the body, and the mask of its head."""
    size = np.array(portrait.shape[1::-1])
    mirror = (rng.choice([-1, 1]), 1)
    linear = body.axes_px * mirror / (PORTRAIT_HEAD_HEIGHT * size[1])
    warp = np.column_stack([linear, body.head_px - linear @ (size * PORTRAIT_HEAD_CENTRE)])
    box = (body.head_px.tolist(), (HEAD_WIDTH * body.head_height_px, body.head_height_px), 0)
    on_head = cv2.ellipse(_blank(), box, [1], cv2.FILLED) > 0
    return cv2.warpAffine(portrait, warp, INPUT_SIZE, borderMode=cv2.BORDER_REPLICATE), on_head


def _place_hand(
    example: Example, elbow_px: np.ndarray, wrist_px: np.ndarray, body: _Body, is_bare: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One of the example's hands moved to the end of a forearm, and its mask, which ends at the elbow or the cuff."""
    hand = rng.choice(usable_hands(example))
    forearm = complex(*(wrist_px - elbow_px))
    to_palm = forearm / abs(forearm) * rng.uniform(*PALM_TO_WRIST_RANGE) * body.head_height_px
    similarity = to_palm / complex(*(example.palms_px[hand] - example.wrists_px[hand]))
    linear = np.array([[similarity.real, -similarity.imag], [similarity.imag, similarity.real]])
    warp = np.column_stack([linear, wrist_px - linear @ example.wrists_px[hand]])
    labels = cv2.warpAffine(example.labels, warp, INPUT_SIZE, flags=cv2.INTER_NEAREST)

    start_px = elbow_px if is_bare else wrist_px
    rows, columns = np.ogrid[: SIZE[1], : SIZE[0]]
    is_past_start = (columns - start_px[0]) * forearm.real > (start_px[1] - rows) * forearm.imag
    return cv2.warpAffine(example.rgb, warp, INPUT_SIZE), (labels == (LEFT, RIGHT)[hand]) & is_past_start
