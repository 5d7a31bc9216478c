"""Brush strokes on pictures of the segmenter's size."""

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.scene import textures

SIZE = np.array(INPUT_SIZE)


def blob(rng: np.random.Generator, centre_px: np.ndarray, largest_px: float) -> np.ndarray:
    mask = np.zeros(INPUT_SIZE[::-1], np.uint8)
    box = (centre_px.tolist(), (rng.uniform(0.08, 1, 2) * largest_px).tolist(), rng.uniform(0, 180))
    if rng.random() < 0.5:
        return cv2.ellipse(mask, box, [255], -1, cv2.LINE_AA)
    return cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), [255], cv2.LINE_AA)


def blend(front: np.ndarray, back: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    weight = alpha * np.float32(1 / 255)
    return cv2.blendLinear(front, back, weight, 1 - weight)


def paste(front: np.ndarray, back: np.ndarray, where: np.ndarray) -> np.ndarray:
    return blend(front, back, cv2.blur(where.view(np.uint8) * np.uint8(255), (3, 3)))


def saturation(amount: float) -> np.ndarray:
    return amount * np.eye(3) + (1 - amount) / 3


def mottle(rgb: np.ndarray, rng: np.random.Generator, cells: tuple[int, int], spread: float) -> np.ndarray:
    """Lighten and darken smoothly, with about one patch per cell."""
    light = textures.to_bytes(100 * np.exp(rng.normal(0, spread, (*cells[::-1], 1)).repeat(3, 2)))
    return cv2.multiply(rgb, cv2.resize(light, INPUT_SIZE), scale=1 / 100)
