"""Drawing and blending operations for the augmentations, on images of the segmenter's input size."""

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.scene import textures

SIZE = np.array(INPUT_SIZE)
BLOB_SIDE_RANGE = (0.08, 1)  # as fractions of the largest
ELLIPSE_PROBABILITY = 0.5
UNIT_GAIN_LEVEL = 100  # gains are stored as bytes, on this scale


def square_kernel(side_px: int) -> np.ndarray:
    return np.ones((side_px, side_px), np.uint8)


def remove_thin_parts(mask: np.ndarray, width_px: int) -> np.ndarray:
    """The morphological opening of a boolean mask: only its parts that are at least this wide."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, square_kernel(width_px)) > 0


def random_blob(rng: np.random.Generator, centre_px: np.ndarray, largest_px: float) -> np.ndarray:
    """An alpha mask, from 0 to 255, of a rotated ellipse or rectangle."""
    sides_px = rng.uniform(*BLOB_SIDE_RANGE, 2) * largest_px
    angle_deg = rng.uniform(0, 180)
    box = (centre_px.tolist(), sides_px.tolist(), angle_deg)
    alpha = np.zeros(INPUT_SIZE[::-1], np.uint8)
    if rng.random() < ELLIPSE_PROBABILITY:
        return cv2.ellipse(alpha, box, [255], cv2.FILLED, cv2.LINE_AA)
    return cv2.fillConvexPoly(alpha, cv2.boxPoints(box).astype(np.int32), [255], cv2.LINE_AA)


def blend(front: np.ndarray, back: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """`alpha` runs from 0 to 255."""
    weight = alpha * np.float32(1 / 255)
    return cv2.blendLinear(front, back, weight, 1 - weight)


def paste(front: np.ndarray, back: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Show `front` inside a boolean mask, with a soft edge."""
    alpha = cv2.blur(mask.view(np.uint8) * np.uint8(255), (3, 3))
    return blend(front, back, alpha)


def saturation_matrix(amount: float) -> np.ndarray:
    """A colour transform: 0 gives grey, and 1 changes nothing."""
    return amount * np.eye(3) + (1 - amount) / 3


def mottle(rgb: np.ndarray, rng: np.random.Generator, cells: tuple[int, int], log_std: float) -> np.ndarray:
    """Lighten and darken smoothly, with a random gain for each of (columns, rows) cells."""
    columns, rows = cells
    gains = np.exp(rng.normal(0, log_std, (rows, columns, 1)).repeat(3, axis=2))
    levels = cv2.resize(textures.to_bytes(UNIT_GAIN_LEVEL * gains), INPUT_SIZE)
    return cv2.multiply(rgb, levels, scale=1 / UNIT_GAIN_LEVEL)
