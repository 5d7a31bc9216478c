"""Forecast hand masks with EgoGAN."""

import numpy as np

from ego_forecast_ros.hands.finder import Hands
from ego_forecast_ros.masks.features import PAST_AGES_STEPS, FrameEncoder, assemble
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.windows import Window


class MaskForecaster:
    def __init__(self, egogan: Network) -> None:
        self._egogan, self._encoder = egogan, FrameEncoder()
        self._window = Window(PAST_AGES_STEPS, hold_oldest=True)

    def step(self, stamp_ns: int, hands: Hands, palm_offsets: np.ndarray) -> np.ndarray:
        """Return probabilities (3, 2, 48, 64), by horizon and hand. Frames may be skipped."""
        self._window.push(stamp_ns, self._encoder.step(stamp_ns, hands))
        return self._egogan(assemble(self._window.sample(), palm_offsets)[None])[0][0]
