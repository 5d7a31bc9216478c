"""Forecast hand masks with EgoGAN."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.hands.finder import Hands
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.masks.features import Flow, PastFeatures, input_parts
from ego_forecast_ros.masks.split import split_by_hand
from ego_forecast_ros.networks.egogan_paper_inputs import PAPER_FRAMES, PAPER_SPAN_STEPS, fitted_size
from ego_forecast_ros.support.stopwatch import stage
from ego_forecast_ros.support.timing import MASK_HORIZONS_S
from ego_forecast_ros.support.windows import RingBuffer

PAPER_AGES_STEPS = np.linspace(PAPER_SPAN_STEPS - 1, 0, PAPER_FRAMES)
SAME_HORIZON_S = 0.02
STAGE = "masks"


class MaskInputs(NamedTuple):
    hands: Hands
    palm_offsets: np.ndarray
    window: Sequence[Any]  # where the network runs: features, or for the `paper` preset, which cannot cache any, images


class MaskForecaster:
    """`gather` must see every frame. `forecast` has no state, and may skip frames."""

    def __init__(self, egogan: Any) -> None:
        if egogan.weights.config["head_motion"] == "given":
            raise EgoForecastError(f"{egogan.weights} needs the true future head motion, so only `evaluate` can run it")
        self._egogan, self._config = egogan, egogan.weights.config
        self._paper = egogan.live[0] if egogan.weights.preset == "paper" else None
        self._images, self._size = RingBuffer(PAPER_AGES_STEPS), (0, 0)
        self._flow, self._past = Flow(), None if self._paper else PastFeatures(egogan.hold)

    @stage(STAGE)
    def gather(self, stamp_ns: int, picture: Picture, hands: Hands, palm_offsets: np.ndarray) -> MaskInputs:
        if self._past:
            flow = self._flow.step(stamp_ns, hands.grey)
            return MaskInputs(hands, palm_offsets, self._past.step(stamp_ns, hands, flow))
        if (size := fitted_size(*picture.size)) != self._size:
            self._images.clear()
            self._size = size
        return MaskInputs(hands, palm_offsets, self._images.add(stamp_ns, picture.shrunk(size).pixels()))

    @stage(STAGE)
    def forecast(self, inputs: MaskInputs) -> np.ndarray:
        """Return probabilities (3, 2, h, w), by horizon and hand; NaN at a horizon that the model lacks."""
        current = inputs.hands.probabilities
        if self._paper:
            masks = split_by_hand(self._paper(inputs.window)[0], current)
        else:
            masks = self._egogan.on_parts(input_parts(inputs.window, current, inputs.palm_offsets, self._config))[0][0]
        return at_horizons(masks, self._config["horizons_s"], MASK_HORIZONS_S)


def at_horizons(masks: np.ndarray, known_s: Sequence[float], wanted_s: Sequence[float]) -> np.ndarray:
    gaps_s = abs(np.subtract.outer(wanted_s, known_s))
    picked = masks[gaps_s.argmin(1)]
    picked[gaps_s.min(1) > SAME_HORIZON_S] = np.nan
    return picked
