"""Pictures without hands, to paste hands onto."""

from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.scene import textures
from ego_forecast_ros.training.segmenter.data import Example
from ego_forecast_ros.training.segmenter.painting import SIZE, blend, blob, saturation

PHOTOS_FOLDER = "backgrounds"
MAX_PHOTO_SIDE_PX = 480


def read_photos(root: Path) -> list[np.ndarray]:
    photos = []
    for path in sorted((root / PHOTOS_FOLDER).rglob("*.jpg")):
        if (bgr := cv2.imread(str(path))) is None:
            raise EgoForecastError(f"cannot read {path} as a picture")
        scale = min(MAX_PHOTO_SIDE_PX / max(bgr.shape), 1)
        size = round(bgr.shape[1] * scale), round(bgr.shape[0] * scale)
        photos.append(cv2.cvtColor(shrink(bgr, size), cv2.COLOR_BGR2RGB))
    return photos


def make_backgrounds(examples: list[Example], rng: np.random.Generator) -> list[np.ndarray]:
    """Return the examples with their hands covered by another part of the picture, and a quarter as many textures."""
    backgrounds = []
    for rgb, labels, *_ in examples:
        hands = cv2.dilate(labels, np.ones((25, 25), np.uint8)) > 0
        cover = np.where(hands[::-1, :, None], np.median(rgb[::8, ::8], (0, 1)).astype(np.uint8), rgb[::-1])
        backgrounds.append(np.where(hands[..., None], cover, rgb))
    for _ in range(len(examples) // 4):
        size = (384, 288)
        base = textures.wood(rng, size) if rng.random() < 0.4 else textures.plaster(rng, size, textures.paint(rng))
        backgrounds.append(textures.scatter(rng, base, int(rng.exponential(30)), 150))
    return backgrounds


def crop(backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    image = backgrounds[rng.integers(len(backgrounds))]
    centre = rng.uniform(0.3, 0.7, 2) * image.shape[1::-1]
    turn_deg = rng.uniform(0, 360) if rng.random() < 0.5 else rng.normal(0, 15)
    warp = cv2.getRotationMatrix2D(centre.tolist(), turn_deg, SIZE[1] / len(image) * 2.8 ** rng.random() ** 1.5)
    warp[:, 2] = warp[:, 2] + (SIZE / 2 - centre)
    image = cv2.warpAffine(image, warp, INPUT_SIZE, borderMode=cv2.BORDER_REFLECT)
    mix = np.eye(3)[rng.permutation(3)] if rng.random() < 0.15 else saturation(rng.uniform(0.3, 1.4))
    if rng.random() < 0.25:  # wood, cardboard and lamplight
        mix = np.diag(np.array([1.1, 0.85, 0.68]) ** rng.uniform(0.3, 1.3)) @ mix
    return cv2.transform(image, mix * rng.lognormal(0.1, 0.25))


def backdrop(backgrounds: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    image = crop(backgrounds, rng)
    if rng.random() < 0.45:  # pasted edges and skin colours that are not hands
        patch = crop(backgrounds, rng)
        if rng.random() < 0.55:
            colour = rng.uniform(90, 230) * np.array([1, 0.75, 0.58]) ** rng.uniform(0.5, 1.5)
            patch = cv2.transform(patch, np.column_stack([np.full((3, 3), 0.1), colour - 30]))
        image = blend(patch, image, blob(rng, rng.random(2) * SIZE, 170))
    return image
