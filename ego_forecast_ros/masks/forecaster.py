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
HORIZON_TOLERANCE_S = 0.02  # less than a frame
STAGE = "masks"


class MaskInputs(NamedTuple):
    hands: Hands
    palm_offsets: np.ndarray
    # On the network's device. These are features, or images for the `paper` preset, which has no per-frame encoder.
    window: Sequence[Any]


class MaskForecaster:
    """`gather` must see every frame. `forecast` has no state, and may skip frames."""

    def __init__(self, egogan: Any) -> None:
        if egogan.weights.config["head_motion"] == "given":
            raise EgoForecastError(f"{egogan.weights} needs the true future head motion, so only `evaluate` can run it")
        self._egogan = egogan
        self._config = egogan.weights.config
        self._is_paper = egogan.weights.preset == "paper"
        self._flow = Flow()
        self._past_features = None if self._is_paper else PastFeatures(egogan.hold)
        self._past_images = RingBuffer(PAPER_AGES_STEPS)
        self._image_size = (0, 0)

    @stage(STAGE)
    def gather(self, stamp_ns: int, picture: Picture, hands: Hands, palm_offsets: np.ndarray) -> MaskInputs:
        """Add a frame to the sliding window, and return all that `forecast` needs."""
        if self._past_features:
            flow = self._flow.step(stamp_ns, hands.grey)
            window = self._past_features.step(stamp_ns, hands, flow)
        else:
            window = self._add_image(stamp_ns, picture)
        return MaskInputs(hands, palm_offsets, window)

    @stage(STAGE)
    def forecast(self, inputs: MaskInputs) -> np.ndarray:
        """Return probabilities (3, 2, h, w), by horizon and hand; NaN at a horizon that the model lacks."""
        current = inputs.hands.probabilities
        if self._is_paper:
            both_hands = self._egogan.live[0](inputs.window)[0]
            masks = split_by_hand(both_hands, current)
        else:
            parts = input_parts(inputs.window, current, inputs.palm_offsets, self._config)
            masks = self._egogan.on_parts(parts)[0][0]
        return at_horizons(masks, self._config["horizons_s"], MASK_HORIZONS_S)

    def _add_image(self, stamp_ns: int, picture: Picture) -> list[Any]:
        size = fitted_size(*picture.size)
        if size != self._image_size:
            self._past_images.clear()
            self._image_size = size
        return self._past_images.add(stamp_ns, picture.shrunk(size).pixels())


def at_horizons(masks: np.ndarray, known_s: Sequence[float], wanted_s: Sequence[float]) -> np.ndarray:
    """From masks at the horizons `known_s`, pick those at `wanted_s`; NaN where there is no such horizon."""
    gaps_s = abs(np.subtract.outer(wanted_s, known_s))
    picked = masks[gaps_s.argmin(1)]
    picked[gaps_s.min(1) > HORIZON_TOLERANCE_S] = np.nan
    return picked
