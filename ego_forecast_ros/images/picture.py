"""A frame's colour image, kept on the device that runs the networks."""

from typing import Any

import numpy as np

from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.images.thumbnail import thumbnail


class Picture:
    """An RGB image in main memory. `runtimes.cuda.pictures` has the same interface for one on a GPU."""

    def __init__(self, rgb: Any) -> None:
        self._rgb = rgb

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self._rgb.shape[1], self._rgb.shape[0]

    def shrunk(self, size: tuple[int, int]) -> "Picture":
        return Picture(shrink(self._rgb, size))

    def thumbnail(self) -> "Picture":
        return Picture(thumbnail(self._rgb))

    def pixels(self) -> Any:
        """(H, W, 3) uint8 on the picture's own device, as a network's input."""
        return self._rgb

    def array(self) -> np.ndarray:
        """(H, W, 3) uint8 in main memory."""
        return self._rgb
