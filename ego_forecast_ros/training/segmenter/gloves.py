"""Simulate gloves by dyeing hands, keeping their shading. The probabilities and ranges are empirical."""

import colorsys

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.scene import textures
from ego_forecast_ros.training.segmenter.backgrounds import SKIN_RED_RANGE, SKIN_TINT, SKIN_TINT_POWER_RANGE
from ego_forecast_ros.training.segmenter.painting import mottle, paste

BLACK_PROBABILITY = 0.38  # the most frequent colour, because it leaves the least shading to go by
PALE_PROBABILITY = 0.17
BLACK_LEVEL_RANGE = (14, 55)
GREY_LEVEL = 110
WHITE_LEVEL = 245
TINT_LOG_STD = 0.04
SATURATION_RANGE = (0.35, 0.95)
VALUE_RANGE = (90, 245)

BLUR_CHOICES_PX = [1, 1, 2, 3]  # a glove hides nails and creases
CONTRAST_RANGE = (0.35, 1.25)  # from matt cloth to glossy rubber
TWO_TONE_PROBABILITY = 0.35
PANEL_CELLS_RANGE = (4, 18)
WEAVE_PROBABILITY = 0.5
WEAVE_CELLS = ((96, 72), (24, 18))
MAX_WEAVE_LOG_STD = 0.18

PATTERN_BLUR_PX = 15
SKIN_CONTRAST_RANGE = (0.2, 0.7)
ROUNDING_PX = 12
MAX_EDGE_SHADE = 0.5


def dye(rgb: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return all of `rgb` in one or two glove colours, exposed for the pixels where the byte image `mask` is set."""
    blur_px = int(rng.choice(BLUR_CHOICES_PX))
    grey = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (blur_px, blur_px))
    relative_levels = np.arange(256) / (cv2.mean(grey, mask)[0] + 1)
    shading = relative_levels[:, None, None] ** rng.uniform(*CONTRAST_RANGE)
    grey_rgb = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    dyed = cv2.LUT(grey_rgb, textures.to_bytes(shading * _random_colour(rng)))
    if rng.random() < TWO_TONE_PROBABILITY:
        second_tone = cv2.LUT(grey_rgb, textures.to_bytes(shading * _random_colour(rng)))
        dyed = paste(second_tone, dyed, _random_panels(rng))
    if rng.random() < WEAVE_PROBABILITY:
        weave_cells = WEAVE_CELLS[rng.integers(len(WEAVE_CELLS))]
        dyed = mottle(dyed, rng, weave_cells, rng.uniform(0, MAX_WEAVE_LOG_STD))
    return dyed


def undye(rgb: np.ndarray, on_hands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `rgb` with the boolean mask's pixels painted as rounded, bare skin, whatever glove they show."""
    mask = on_hands.view(np.uint8)
    blurred = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (PATTERN_BLUR_PX, PATTERN_BLUR_PX))
    lighting = (blurred / (cv2.mean(blurred, mask)[0] + 1)) ** rng.uniform(*SKIN_CONTRAST_RANGE)
    inset = np.minimum(cv2.distanceTransform(mask, cv2.DIST_L2, 3) / ROUNDING_PX, 1)
    shading = lighting * (1 - rng.uniform(0, MAX_EDGE_SHADE) * (1 - inset) ** 2)
    colour = rng.uniform(*SKIN_RED_RANGE) * SKIN_TINT ** rng.uniform(*SKIN_TINT_POWER_RANGE)
    return paste(textures.to_bytes(shading[..., None] * colour), rgb, on_hands)


def _random_colour(rng: np.random.Generator) -> np.ndarray:
    """Black, grey or white, or any hue."""
    draw = rng.random()
    tint = rng.lognormal(0, TINT_LOG_STD, 3)
    if draw < BLACK_PROBABILITY:
        return rng.uniform(*BLACK_LEVEL_RANGE) * tint
    if draw < BLACK_PROBABILITY + PALE_PROBABILITY:
        return rng.triangular(GREY_LEVEL, WHITE_LEVEL, WHITE_LEVEL) * tint
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(*SATURATION_RANGE), rng.uniform(*VALUE_RANGE)))


def _random_panels(rng: np.random.Generator) -> np.ndarray:
    """A mask of patches, from a finger's size to a hand's, like the coating of a work glove."""
    rows, columns = rng.integers(*PANEL_CELLS_RANGE, 2)
    noise = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(noise, INPUT_SIZE) > 0
