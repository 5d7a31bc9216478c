"""Images without hands, to paste hands onto. The probabilities and ranges are empirical."""

from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.scene import textures
from ego_forecast_ros.training.segmenter.data import Example
from ego_forecast_ros.training.segmenter.painting import SIZE, blend, random_blob, saturation_matrix, square_kernel

PHOTOS_FOLDER = "backgrounds"
MAX_PHOTO_SIDE_PX = 480
HAND_MARGIN_KERNEL_PX = 25  # hands are erased with a margin, since their masks are not exact
MEDIAN_STRIDE_PX = 8

EXAMPLES_PER_TEXTURE = 4
TEXTURE_SIZE = (384, 288)
WOOD_PROBABILITY = 0.4
MEAN_CLUTTER_COUNT = 30
CLUTTER_SIZE_PX = 150

CROP_CENTRE_RANGE = (0.3, 0.7)
ANY_ROTATION_PROBABILITY = 0.5
ROTATION_STD_DEG = 15  # of the other crops
MAX_ZOOM = 2.8
ZOOM_SKEW = 1.5  # towards small zooms
CHANNEL_SWAP_PROBABILITY = 0.15
SATURATION_RANGE = (0.3, 1.4)
WARM_TINT = np.array([1.1, 0.85, 0.68])  # of wood, cardboard and lamplight, which resemble skin
WARM_TINT_PROBABILITY = 0.25
WARM_TINT_POWER_RANGE = (0.3, 1.3)
GAIN_LOG_MEAN = 0.1
GAIN_LOG_STD = 0.25

# A distractor shows the network that pasted edges and skin colours are not always hands.
DISTRACTOR_PROBABILITY = 0.45
DISTRACTOR_SIZE_PX = 170
SKIN_COLOUR_PROBABILITY = 0.55
SKIN_RED_RANGE = (90, 230)
SKIN_TINT = np.array([1, 0.75, 0.58])
SKIN_TINT_POWER_RANGE = (0.5, 1.5)
SKIN_PATTERN_CONTRAST = 0.1
SKIN_PATTERN_LEVEL = 30  # about what that pattern adds to each channel


def read_photos(folder: Path) -> list[np.ndarray]:
    photos = []
    for path in sorted(folder.rglob("*.jpg")):
        bgr = cv2.imread(str(path))
        if bgr is None:
            raise EgoForecastError(f"cannot read {path} as a picture")
        scale = min(MAX_PHOTO_SIDE_PX / max(bgr.shape), 1)
        size = round(bgr.shape[1] * scale), round(bgr.shape[0] * scale)
        photos.append(cv2.cvtColor(shrink(bgr, size), cv2.COLOR_BGR2RGB))
    return photos


def make_backgrounds(examples: list[Example], rng: np.random.Generator) -> list[np.ndarray]:
    """Return the examples with their hands erased, and some synthetic textures."""
    backgrounds = [_erase_hands(example) for example in examples]
    for _ in range(len(examples) // EXAMPLES_PER_TEXTURE):
        if rng.random() < WOOD_PROBABILITY:
            surface = textures.wood(rng, TEXTURE_SIZE)
        else:
            surface = textures.plaster(rng, TEXTURE_SIZE, textures.paint(rng))
        clutter_count = int(rng.exponential(MEAN_CLUTTER_COUNT))
        backgrounds.append(textures.scatter(rng, surface, clutter_count, CLUTTER_SIZE_PX))
    return backgrounds


def _erase_hands(example: Example) -> np.ndarray:
    """Fill the hands from the upside-down image, or with the median colour where that has hands too."""
    rgb = example.rgb
    near_hands = cv2.dilate(example.labels, square_kernel(HAND_MARGIN_KERNEL_PX))[..., None] > 0
    median_colour = np.median(rgb[::MEDIAN_STRIDE_PX, ::MEDIAN_STRIDE_PX], (0, 1)).astype(np.uint8)
    filling = np.where(near_hands[::-1], median_colour, rgb[::-1])
    return np.where(near_hands, filling, rgb)


def random_crop(backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A rotated, zoomed and recoloured part of one of the backgrounds, at the segmenter's input size."""
    image = backgrounds[rng.integers(len(backgrounds))]
    height, width = image.shape[:2]
    centre_px = rng.uniform(*CROP_CENTRE_RANGE, 2) * (width, height)
    any_rotation = rng.random() < ANY_ROTATION_PROBABILITY
    rotation_deg = rng.uniform(0, 360) if any_rotation else rng.normal(0, ROTATION_STD_DEG)
    zoom = MAX_ZOOM ** (rng.random() ** ZOOM_SKEW)
    warp = cv2.getRotationMatrix2D(centre_px.tolist(), rotation_deg, SIZE[1] / height * zoom)
    warp[:, 2] += SIZE / 2 - centre_px
    image = cv2.warpAffine(image, warp, INPUT_SIZE, borderMode=cv2.BORDER_REFLECT)
    return cv2.transform(image, _random_colour_matrix(rng))


def _random_colour_matrix(rng: np.random.Generator) -> np.ndarray:
    if rng.random() < CHANNEL_SWAP_PROBABILITY:
        matrix = np.eye(3)[rng.permutation(3)]
    else:
        matrix = saturation_matrix(rng.uniform(*SATURATION_RANGE))
    if rng.random() < WARM_TINT_PROBABILITY:
        matrix = np.diag(WARM_TINT ** rng.uniform(*WARM_TINT_POWER_RANGE)) @ matrix
    return matrix * rng.lognormal(GAIN_LOG_MEAN, GAIN_LOG_STD)


def random_backdrop(backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A random crop, often with a distractor pasted onto it."""
    image = random_crop(backgrounds, rng)
    if rng.random() >= DISTRACTOR_PROBABILITY:
        return image
    distractor = random_crop(backgrounds, rng)
    if rng.random() < SKIN_COLOUR_PROBABILITY:
        colour = rng.uniform(*SKIN_RED_RANGE) * SKIN_TINT ** rng.uniform(*SKIN_TINT_POWER_RANGE)
        dye = np.column_stack([np.full((3, 3), SKIN_PATTERN_CONTRAST), colour - SKIN_PATTERN_LEVEL])
        distractor = cv2.transform(distractor, dye)
    return blend(distractor, image, random_blob(rng, rng.random(2) * SIZE, DISTRACTOR_SIZE_PX))
