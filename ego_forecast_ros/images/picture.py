"""A frame's colour, held where the networks run."""

from typing import Any

import numpy as np

from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.images.thumbnail import thumbnail


class Picture:
    """In main memory. `runtimes.cuda.pictures` has the same on a GPU."""

    def __init__(self, rgb: Any) -> None:
        self._rgb = rgb

    @property
    def size(self) -> tuple[int, int]:
        return self._rgb.shape[1], self._rgb.shape[0]

    def shrunk(self, size: tuple[int, int]) -> "Picture":
        return Picture(shrink(self._rgb, size))

    def thumbnail(self) -> "Picture":
        return Picture(thumbnail(self._rgb))

    def pixels(self) -> Any:
        """(H, W, 3) bytes, for a network."""
        return self._rgb

    def array(self) -> np.ndarray:
        return self._rgb
