"""Resize images, and read them at given pixels."""

import cv2
import numpy as np

MAX_REMAP_PIXELS = 2**15 - 1  # OpenCV's limit


def shrinking_sizes(start: tuple[int, int], end: tuple[int, int]) -> list[tuple[int, int]]:
    """The sizes to resize through: halve while possible, then interpolate the rest.

    Halving averages pixels as INTER_AREA does, at a fraction of its cost.
    """
    width, height = start
    sizes = []
    while width >= 2 * end[0] and height >= 2 * end[1]:
        width //= 2
        height //= 2
        sizes.append((width, height))
    if end not in sizes:
        sizes.append(end)
    return sizes


def shrink(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height). The result is always a copy."""
    for next_size in shrinking_sizes((image.shape[1], image.shape[0]), size):
        image = cv2.resize(image, next_size)
    return image


def read_at(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """A one-channel image's values at the pixels (..., 2), which are rounded and clamped to its bounds."""
    if not 0 < pixels.size < 2 * MAX_REMAP_PIXELS:
        columns, rows = np.rint(pixels).astype(int).clip(0, np.array(image.shape[::-1]) - 1).T
        return image[rows, columns].T
    # Several times faster than indexing.
    source = image.view(np.uint8) if image.dtype == bool else image
    row = pixels.astype(np.float32).reshape(1, -1, 2)
    values = cv2.remap(source, row, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return values.view(image.dtype).reshape(pixels.shape[:-1])


def to_bytes(probabilities: np.ndarray) -> np.ndarray:
    """Round values from 0 to 1 to the nearest of 0 to 255."""
    return (255 * probabilities + 0.5).astype(np.uint8)
