"""The sizes that the segmenter works at, as (width, height). Frames of any shape are squashed to fit."""

import cv2
import numpy as np

INPUT_SIZE = (256, 192)
GRID_SIZE = (64, 48)


def shrink(image: np.ndarray, size: tuple[int, int] = INPUT_SIZE) -> np.ndarray:
    """Resize by halving, which averages pixels at a fraction of the cost of INTER_AREA, then interpolate."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size)
