"""The small image that `paper` USST reads."""

import cv2
import numpy as np

IMAGE_PX = 64


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    return cv2.resize(rgb, (IMAGE_PX, IMAGE_PX), interpolation=cv2.INTER_NEAREST)
