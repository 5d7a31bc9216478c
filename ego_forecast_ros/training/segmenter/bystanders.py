"""Pictures of other people, which teach the segmenter whose hands and faces are not the wearer's.

They need no labels, since nothing in them is the wearer's. The probabilities and ranges are empirical.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.training.segmenter.backgrounds import read_photos
from ego_forecast_ros.training.segmenter.painting import SIZE, blend, remove_thin_parts, saturation_matrix

CLIPS_FOLDER = "bystanders/train"
PHOTOS_FOLDER = "people"
CLIP_STRIDE = 4
MAX_FRAMES_PER_CLIP = 120

# Skin, by its chroma. This only steers the view and the recolouring, so it does no harm that wood passes too.
MIN_SKIN_YCRCB = np.array([20, 134, 77])
MAX_SKIN_YCRCB = np.array([255, 175, 127])
MIN_SKIN_WIDTH_PX = 3
SKIN_STRIDE_PX = 4
SKIN_BLUR_PX = (7, 7)

# The largest zoom makes skin fill about this fraction of the image, within the limits.
MAX_SKIN_FRACTION = 0.12
SKIN_FRACTION_FLOOR = 0.005
LARGEST_ZOOM_LIMITS = (1.0, 2.2)
MIN_RELATIVE_ZOOM = 0.55
STRETCH_LOG_MEAN = -0.1
STRETCH_LOG_STD = 0.13
ROTATION_STD_DEG = 8
LARGE_ROTATION_STD_DEG = 35
LARGE_ROTATION_PROBABILITY = 0.2
CENTRING_WEIGHT = 1 / 3  # of the picture's centre, against a random point on the skin
POSITION_RANGE = ((0.15, 0.1), (0.85, 0.7))  # of that point in the result, as fractions of its size

TABLE_PROBABILITY = 0.3  # that the lower part of the person is hidden
TABLE_EDGE_RANGE = (0.55, 0.95)
FEATHER_RANGE_PX = (1, 16)

NEW_COLOURS_PROBABILITY = 0.6
TINT_LOG_STD = 0.25
GAIN_LOG_MEAN = 0.1
GAIN_LOG_STD = 0.3
INVERSION_PROBABILITY = 0.15  # makes dark clothes pale
CLUTTER_PROBABILITY = 0.35
CLUTTER_WEIGHT_RANGE = (0.2, 0.5)
SKIN_TINT = np.array([1, 0.88, 0.8])  # raised to a random power, to make the skin more or less red
SKIN_TINT_POWER_MEAN = 0.2
SKIN_TINT_POWER_STD = 0.6
SKIN_SATURATION_RANGE = (0.7, 1.4)


class Person(NamedTuple):
    rgb: np.ndarray
    skin: np.ndarray  # 255 on skin and 0 elsewhere


def read_people(root: Path) -> list[list[Person]]:
    """Return the pictures by source: the clips are one, and each folder of photos is another."""
    frames = []
    for path in sorted((root / CLIPS_FOLDER).glob("*")):
        clip = [frame.rgb for index, frame in enumerate(read_video(path)) if index % CLIP_STRIDE == 0]
        frames += clip[:: len(clip) // MAX_FRAMES_PER_CLIP + 1]
    photos = [read_photos(folder) for folder in sorted((root / PHOTOS_FOLDER).glob("*"))]
    return [[Person(rgb, _find_skin(rgb)) for rgb in source] for source in (frames, *photos) if source]


def paste_person(person: Person, image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return `image` with a random view of the person's picture on it, and the mask of what that covers."""
    warp = _random_warp(person, rng)
    rgb = cv2.warpAffine(person.rgb, warp, INPUT_SIZE, borderMode=cv2.BORDER_REPLICATE)
    skin = cv2.warpAffine(person.skin, warp, INPUT_SIZE, flags=cv2.INTER_NEAREST)
    alpha = cv2.warpAffine(np.full_like(person.skin, 255), warp, INPUT_SIZE, flags=cv2.INTER_NEAREST)
    rgb = blend(_recolour_skin(rgb, rng), _recolour_rest(rgb, image, rng), cv2.blur(skin, SKIN_BLUR_PX))
    if rng.random() < TABLE_PROBABILITY:
        alpha[int(rng.uniform(*TABLE_EDGE_RANGE) * SIZE[1]) :] = 0
    feather_px = int(rng.integers(*FEATHER_RANGE_PX))
    return blend(rgb, image, cv2.blur(alpha, (feather_px, feather_px))), alpha > 0


def _find_skin(rgb: np.ndarray) -> np.ndarray:
    has_skin_colour = cv2.inRange(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), MIN_SKIN_YCRCB, MAX_SKIN_YCRCB) > 0
    return remove_thin_parts(has_skin_colour, MIN_SKIN_WIDTH_PX) * np.uint8(255)


def _random_warp(person: Person, rng: np.random.Generator) -> np.ndarray:
    """An affine transform (2, 3) that brings some of the person's skin into view."""
    source_size = np.array(person.skin.shape[::-1])
    coarse_skin = person.skin[::SKIN_STRIDE_PX, ::SKIN_STRIDE_PX] > 0
    skin_fraction = coarse_skin.mean() + SKIN_FRACTION_FLOOR
    largest_zoom = np.clip(np.sqrt(MAX_SKIN_FRACTION / skin_fraction), *LARGEST_ZOOM_LIMITS)
    zoom = largest_zoom * MIN_RELATIVE_ZOOM ** rng.random()
    mirror = rng.choice([-1, 1])
    stretch = rng.lognormal(STRETCH_LOG_MEAN, STRETCH_LOG_STD)
    scale = zoom * SIZE[1] / source_size[1] * np.array([mirror * stretch, 1])
    rotation_std_deg = LARGE_ROTATION_STD_DEG if rng.random() < LARGE_ROTATION_PROBABILITY else ROTATION_STD_DEG
    linear = cv2.getRotationMatrix2D((0, 0), rng.normal(0, rotation_std_deg), 1)[:, :2] * scale

    subject_px = source_size / 2
    if coarse_skin.any():
        on_skin_px = SKIN_STRIDE_PX * rng.choice(np.argwhere(coarse_skin.T))
        subject_px = CENTRING_WEIGHT * subject_px + (1 - CENTRING_WEIGHT) * on_skin_px
    target_px = SIZE * rng.uniform(*POSITION_RANGE)
    return np.column_stack([linear, target_px - linear @ subject_px])


def _recolour_skin(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    tint = SKIN_TINT ** rng.normal(SKIN_TINT_POWER_MEAN, SKIN_TINT_POWER_STD)
    gain = rng.lognormal(GAIN_LOG_MEAN, GAIN_LOG_STD)
    return cv2.transform(rgb, np.diag(tint * gain) @ saturation_matrix(rng.uniform(*SKIN_SATURATION_RANGE)))


def _recolour_rest(rgb: np.ndarray, clutter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Other clothes and walls, which make many people out of a few."""
    if rng.random() < NEW_COLOURS_PROBABILITY:
        gains = rng.lognormal(0, TINT_LOG_STD, 3) * rng.lognormal(GAIN_LOG_MEAN, GAIN_LOG_STD)
        rgb = cv2.transform(rgb, np.diag(gains)[rng.permutation(3)])
    if rng.random() < INVERSION_PROBABILITY:
        rgb = cv2.bitwise_not(rgb)
    if rng.random() < CLUTTER_PROBABILITY:
        weight = rng.uniform(*CLUTTER_WEIGHT_RANGE)
        rgb = cv2.addWeighted(rgb, 1 - weight, clutter, weight, 0)
    return rgb
