"""Geometric augmentation: a random zoom, stretch, shift, rotation and mirror, to the segmenter's input size."""

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.training.segmenter.data import LEFT, RIGHT, Example
from ego_forecast_ros.training.segmenter.painting import SIZE

# The largest zoom makes the hands fill about this fraction of the image, within ZOOM_LIMITS.
MAX_HAND_FRACTION = 0.22
MAX_DISTANT_HAND_FRACTION = 0.08
HAND_FRACTION_FLOOR = 0.01  # for images without hands
ZOOM_LIMITS = (1.2, 3)
# The zoom is a power of that largest one. The exponent runs from -ZOOM_OUT to 1, and is skewed towards the low end.
ZOOM_OUT = 0.15
ZOOM_SKEW = 1.3
STRETCH_LOG_MEAN = -0.1
STRETCH_LOG_STD = 0.16
# A wide lens makes the wearer's hands as small as those of someone further away.
WIDE_LENS_PROBABILITY = 0.3
WIDE_LENS_ZOOM_RANGE = (0.55, 1.0)
WIDE_LENS_CENTRE_STD = 0.15  # of the view's width
# A camera that points steeply down has the hands high in its picture.
STEEP_PROBABILITY = 0.4  # among the wide lenses
MAX_STEEP_SHIFT = 0.5  # of the view's height

# Offsets of the view's centre from a hand, in half views.
CENTRE_OFFSET_MEAN = (0, 0.05)
CENTRE_OFFSET_STD = 0.4
MAX_EXTRA_OFFSET = 0.6  # puts the hands high in the image, or partly outside it
EXTRA_OFFSET_PROBABILITY = 0.25
GENTLE_CENTRE_STD = 0.04  # of the image's width
LABEL_STRIDE_PX = 8  # between the hand pixels that stand in for unknown palms
MIRROR_PROBABILITY = 0.5

SWAP_SIDES = np.arange(256, dtype=np.uint8)  # a lookup table for labels
SWAP_SIDES[[LEFT, RIGHT]] = RIGHT, LEFT


def random_view(
    example: Example, rng: np.random.Generator, rotation_deg: float, distant: bool = False, gentle: bool = False
) -> Example:
    """`distant` keeps the hands small, and `gentle` keeps the view centred horizontally."""
    if not distant and rng.random() < WIDE_LENS_PROBABILITY:
        scale, centre_px = _wide_view(example.labels, rng)
    else:
        scale = _random_scale(example.labels, rng, distant)
        centre_px = _random_centre_px(example, SIZE / scale / 2, rng, gentle)
    mirrored = rng.random() < MIRROR_PROBABILITY
    if mirrored:
        scale = scale * (-1, 1)
    linear = cv2.getRotationMatrix2D((0, 0), rotation_deg, 1)[:, :2] * scale
    translation_px = SIZE / 2 - linear @ centre_px
    warp = np.column_stack([linear, translation_px])

    rgb = cv2.warpAffine(example.rgb, warp, INPUT_SIZE, borderMode=cv2.BORDER_REPLICATE)
    labels = cv2.warpAffine(example.labels, warp, INPUT_SIZE, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    palms_px, wrists_px = np.array([example.palms_px, example.wrists_px]) @ linear.T + translation_px
    if mirrored:
        return Example(rgb, cv2.LUT(labels, SWAP_SIDES), palms_px[::-1], wrists_px[::-1])
    return Example(rgb, labels, palms_px, wrists_px)


def _wide_view(labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The scale and the centre of a view that shares the source's bottom edge, so that the arms still enter there."""
    height, width = labels.shape
    zoom = SIZE[1] / height * rng.uniform(*WIDE_LENS_ZOOM_RANGE)
    scale = zoom * np.array([rng.lognormal(STRETCH_LOG_MEAN, STRETCH_LOG_STD), 1])
    view_width_px, view_height_px = SIZE / scale
    centre_px = np.array([rng.normal(width / 2, WIDE_LENS_CENTRE_STD * view_width_px), height - view_height_px / 2])
    if rng.random() < STEEP_PROBABILITY:
        centre_px[1] += rng.uniform(0, MAX_STEEP_SHIFT) * view_height_px  # the arms are stretched down to the edge
    return scale, centre_px


def _random_scale(labels: np.ndarray, rng: np.random.Generator, distant: bool) -> np.ndarray:
    """Output pixels per source pixel, along x and y."""
    hand_fraction = np.count_nonzero(labels) / labels.size + HAND_FRACTION_FLOOR
    max_fraction = MAX_DISTANT_HAND_FRACTION if distant else MAX_HAND_FRACTION
    largest_zoom = np.clip(np.sqrt(max_fraction / hand_fraction), *ZOOM_LIMITS)
    exponent = (1 + ZOOM_OUT) * rng.random() ** ZOOM_SKEW - ZOOM_OUT
    scale_to_fill = (SIZE / labels.shape[::-1]).max()
    zoom = scale_to_fill * largest_zoom**exponent
    stretch = np.exp(rng.normal(STRETCH_LOG_MEAN, STRETCH_LOG_STD))
    return zoom * np.array([stretch, 1])


def _random_centre_px(example: Example, half_view_px: np.ndarray, rng: np.random.Generator, gentle: bool) -> np.ndarray:
    """A point near a hand, in the source image."""
    source_size = np.array(example.labels.shape[::-1])
    source_centre_px = source_size / 2
    targets_px = example.palms_px[np.isfinite(example.palms_px).all(1)]
    if len(targets_px) == 0:
        sparse_labels = example.labels[::LABEL_STRIDE_PX, ::LABEL_STRIDE_PX]
        targets_px = np.vstack([LABEL_STRIDE_PX * np.argwhere(sparse_labels.T), source_centre_px])
    centre_px = rng.choice(targets_px) + rng.normal(CENTRE_OFFSET_MEAN, CENTRE_OFFSET_STD) * half_view_px
    if gentle:
        centre_px[0] = source_size[0] * rng.normal(0.5, GENTLE_CENTRE_STD)

    # Keep the view inside the source, or centre it along an axis on which it does not fit.
    lowest_px = np.minimum(half_view_px, source_centre_px)
    highest_px = np.maximum(source_size - half_view_px, source_centre_px)
    centre_px = np.clip(centre_px, lowest_px, highest_px)
    if not gentle and rng.random() < EXTRA_OFFSET_PROBABILITY:
        centre_px += rng.uniform(-MAX_EXTRA_OFFSET, MAX_EXTRA_OFFSET, 2) * half_view_px
    return centre_px
