"""Resize images, and read them at given pixels."""

import cv2
import numpy as np


def shrinking_sizes(start: tuple[int, int], end: tuple[int, int]) -> list[tuple[int, int]]:
    """Halve, which averages pixels at a fraction of the cost of INTER_AREA, then interpolate what is left."""
    sizes = []
    while start[0] >= 2 * end[0] and start[1] >= 2 * end[1]:
        sizes.append(start := (start[0] // 2, start[1] // 2))
    return sizes if sizes[-1:] == [end] else [*sizes, end]


def shrink(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Always a copy."""
    for step in shrinking_sizes((image.shape[1], image.shape[0]), size):
        image = cv2.resize(image, step)
    return image


def read_at(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The values at the pixels (..., 2) nearest to these, within the image."""
    columns, rows = np.maximum(np.rint(pixels).astype(int), 0).T  # `clip` takes several times as long
    return image[np.minimum(rows, len(image) - 1), np.minimum(columns, image.shape[1] - 1)].T


def to_bytes(probabilities: np.ndarray) -> np.ndarray:
    return (255 * probabilities + 0.5).astype(np.uint8)
