"""Paste labelled hands onto an image, with a shadow, another skin tone, gloves or clothes."""

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.scene import textures
from ego_forecast_ros.training.segmenter.backgrounds import random_crop
from ego_forecast_ros.training.segmenter.data import BACKGROUND, LEFT, RIGHT, Example
from ego_forecast_ros.training.segmenter.gloves import dye
from ego_forecast_ros.training.segmenter.painting import SIZE, blend, mottle, paste, saturation_matrix, square_kernel

SHADOW_PROBABILITY = 0.5
SHADOW_OFFSET_STD_PX = 14
SHADOW_BLUR_RANGE_PX = (3, 20)
SHADOW_GAIN_RANGE = (0.35, 0.85)

SKIN_PROBABILITY = 0.7
SKIN_TINT = np.array([1, 0.88, 0.8])  # raised to a random power, to make the skin more or less red
SKIN_TINT_POWER_MEAN = -0.2
SKIN_TINT_POWER_STD = 0.65
SKIN_RED_MEDIAN = 135  # the red channel's level is log-normal, within limits
SKIN_RED_LOG_STD = 0.42
SKIN_RED_LIMITS = (45, 235)
SKIN_RED_FLOOR = 10  # added to the source's level, so that dark hands are not mostly amplified noise
MAX_SKIN_GAIN = 3
SKIN_SATURATION_RANGE = (0.45, 1.2)

GRIME_PROBABILITY = 0.15
GRIME_LOG_STD = 0.18
COARSE_CELLS = (24, 18)

GLOVE_PROBABILITY = 0.4
LONG_GLOVE_PROBABILITY = 0.3
LONG_GLOVE_KERNEL_RANGE_PX = (1, 4)
LARGE_HAND_PX = 14  # from palm to wrist; a larger hand's glove is thicker

SLEEVE_PROBABILITY = 0.35
SLEEVE_PROBABILITY_WITH_GLOVES = 0.5
MAX_PATTERN_CONTRAST = 0.25
TYPICAL_RGB_SUM = 300
FOLD_CELLS_RANGE = (6, 40)
FOLD_LOG_STD_RANGE = (0.08, 0.3)
SLEEVE_LOOSENESS_PX = 5
# The wearer's own torso is an ellipse of the same cloth on the bottom edge. Its size is a fraction of the image's.
TORSO_PROBABILITY = 0.4
TORSO_SIZE_RANGE = ((0.4, 0.3), (1.0, 1.3))
TORSO_CENTRE_RANGE = (0.3, 0.7)
TORSO_ROTATION_STD_DEG = 15

# Lengths along the arm are in units of the distance from the palm to the wrist, and start at the wrist.
MIN_PALM_TO_WRIST_PX = 4  # a shorter one gives no direction for the arm
GLOVE_END_RANGE = (0.1, 1)
MAX_CUFF_ROOT = 1.6  # squared, so that most sleeves end near the wrist
SLEEVE_LENGTH = 25  # always past the image's edge
SLEEVE_WIDTH = 1.2
SLEEVE_VERTICAL_BIAS = 0.3

COLUMNS = np.arange(INPUT_SIZE[0], dtype=np.float32)
ROWS = np.arange(INPUT_SIZE[1], dtype=np.float32)[:, None]


def paste_hands(
    example: Example, image: np.ndarray, backgrounds: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return `image` with the example's hands on it. Gloves and sleeves change the example's labels in place."""
    on_hands = example.labels != BACKGROUND
    mask = on_hands.view(np.uint8)
    hands_rgb = example.rgb
    if rng.random() < SHADOW_PROBABILITY:
        image = _cast_shadow(image, mask, rng)
    if rng.random() < SKIN_PROBABILITY:
        hands_rgb = _recolour_skin(hands_rgb, mask, rng)
    if rng.random() < GRIME_PROBABILITY:
        hands_rgb = mottle(hands_rgb, rng, COARSE_CELLS, GRIME_LOG_STD)
    image = paste(hands_rgb, image, on_hands)

    glove = dye(hands_rgb, mask, rng) if rng.random() < GLOVE_PROBABILITY else None
    if glove is not None and _covers_forearms(example, rng):
        kernel = square_kernel(int(rng.integers(*LONG_GLOVE_KERNEL_RANGE_PX)))
        return paste(glove, image, cv2.dilate(mask, kernel) > 0)
    sleeve_probability = SLEEVE_PROBABILITY if glove is None else SLEEVE_PROBABILITY_WITH_GLOVES
    cloth = cloth_texture(backgrounds, rng) if rng.random() < sleeve_probability else None
    if cloth is not None and rng.random() < TORSO_PROBABILITY:
        image = paste(cloth, image, _torso_outline(rng) & ~on_hands)
    return _add_clothing(example, image, glove, cloth, rng)


def _torso_outline(rng: np.random.Generator) -> np.ndarray:
    centre_px = SIZE * (rng.uniform(*TORSO_CENTRE_RANGE), 1)
    axes_px = SIZE * rng.uniform(*TORSO_SIZE_RANGE)
    box = (centre_px.tolist(), axes_px.tolist(), rng.normal(0, TORSO_ROTATION_STD_DEG))
    return cv2.ellipse(np.zeros(INPUT_SIZE[::-1], np.uint8), box, [1], cv2.FILLED) > 0


def _cast_shadow(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shift = np.column_stack([np.eye(2), rng.normal(0, SHADOW_OFFSET_STD_PX, 2)])
    blur_px = rng.integers(*SHADOW_BLUR_RANGE_PX, 2).tolist()
    shadow = cv2.blur(cv2.warpAffine(mask * 255, shift, INPUT_SIZE), blur_px)
    darkened = cv2.convertScaleAbs(image, alpha=rng.uniform(*SHADOW_GAIN_RANGE))
    return blend(darkened, image, shadow)


def _recolour_skin(rgb: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    tint = SKIN_TINT ** rng.normal(SKIN_TINT_POWER_MEAN, SKIN_TINT_POWER_STD)
    new_red = np.clip(rng.lognormal(np.log(SKIN_RED_MEDIAN), SKIN_RED_LOG_STD), *SKIN_RED_LIMITS)
    old_red = cv2.mean(rgb, mask)[0] + SKIN_RED_FLOOR
    gain = min(new_red / old_red, MAX_SKIN_GAIN)
    saturation = saturation_matrix(rng.uniform(*SKIN_SATURATION_RANGE))
    return cv2.transform(rgb, np.diag(tint * gain) @ saturation)


def _covers_forearms(example: Example, rng: np.random.Generator) -> bool:
    """Whether gloves reach as far as the masks do. They must if the wrists are unknown."""
    return rng.random() < LONG_GLOVE_PROBABILITY or bool(np.isnan(example.wrists_px).all())


def cloth_texture(backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """One colour, with a background's brightness as a faint pattern, and with folds."""
    contrast = rng.uniform(0, MAX_PATTERN_CONTRAST)
    tint = np.column_stack([np.full((3, 3), contrast), textures.paint(rng) - TYPICAL_RGB_SUM * contrast])
    fold_cells = (int(rng.integers(*FOLD_CELLS_RANGE)), int(rng.integers(*FOLD_CELLS_RANGE)))
    cloth = cv2.transform(random_crop(backgrounds, rng), tint)
    return mottle(cloth, rng, fold_cells, rng.uniform(*FOLD_LOG_STD_RANGE))


def _add_clothing(
    example: Example, image: np.ndarray, glove: np.ndarray | None, cloth: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """A glove is labelled as hand, and a sleeve as background."""
    glove_end = rng.uniform(*GLOVE_END_RANGE)
    cuff = rng.uniform(0, MAX_CUFF_ROOT) ** 2
    if glove is None and cloth is None:
        return image
    labels = example.labels
    for label, palm_px, wrist_px in zip((LEFT, RIGHT), example.palms_px, example.wrists_px, strict=True):
        direction_px = wrist_px - palm_px
        length_px = np.hypot(*direction_px)
        if np.isnan(length_px) or length_px <= MIN_PALM_TO_WRIST_PX:
            continue
        along_arm = ((COLUMNS - wrist_px[0]) * direction_px[0] + (ROWS - wrist_px[1]) * direction_px[1]) / length_px**2
        arm = (labels == label).view(np.uint8)
        if glove is not None:
            thickness_px = 3 if length_px > LARGE_HAND_PX else 2
            on_glove = (cv2.dilate(arm, square_kernel(thickness_px)) > 0) & (along_arm < glove_end)
            image = paste(glove, image, on_glove)
            labels[on_glove] = label
        if cloth is not None:
            other_hand = RIGHT if label == LEFT else LEFT
            on_sleeve = _sleeve_outline(arm, wrist_px, direction_px) & (along_arm > cuff) & (labels != other_hand)
            image = paste(cloth, image, on_sleeve)
            labels[on_sleeve] = BACKGROUND
    return image


def _sleeve_outline(arm: np.ndarray, wrist_px: np.ndarray, direction_px: np.ndarray) -> np.ndarray:
    """The arm's mask, extended from the wrist to the image's edge and widened a little."""
    length_px = np.hypot(*direction_px)
    vertical_bias_px = np.copysign(SLEEVE_VERTICAL_BIAS, direction_px[1]) * length_px
    end_px = wrist_px + SLEEVE_LENGTH * (direction_px + (0, vertical_bias_px))
    start, end = np.array([wrist_px, end_px]).astype(int).tolist()
    extended = cv2.line(arm.copy(), start, end, [1], int(SLEEVE_WIDTH * length_px))
    return cv2.dilate(extended, square_kernel(SLEEVE_LOOSENESS_PX)) > 0
