"""Forecast hand masks with EgoGAN."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.hands.finder import Hands
from ego_forecast_ros.masks.features import PastFeatures, assemble
from ego_forecast_ros.masks.paper_inputs import (
    PAPER_FRAMES,
    PAPER_SPAN_STEPS,
    fit_frame,
    normalise_video,
    split_by_hand,
)
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.timing import MASK_HORIZONS_S, NS_PER_S, STEP_HZ, continues

PAPER_AGES_NS = (np.linspace(PAPER_SPAN_STEPS - 1, 0, PAPER_FRAMES) * NS_PER_S / STEP_HZ).astype(np.int64)
SAME_HORIZON_S = 0.02


class MaskInputs(NamedTuple):
    stamp_ns: int
    hands: Hands
    palm_offsets: np.ndarray
    images: Sequence[np.ndarray] = ()  # for the `paper` preset, whose features cannot be cached


class MaskForecaster:
    """`gather` must see every frame. `forecast` shares no state with it, and may skip frames."""

    def __init__(self, egogan: Network) -> None:
        if egogan.weights.config["head_motion"] == "given":
            raise EgoForecastError(f"{egogan.weights} needs the true future head motion, so only `evaluate` can run it")
        self._egogan, self._horizons_s = egogan, egogan.weights.config["horizons_s"]
        self._images: deque[tuple[int, np.ndarray]] = deque()
        self._past = PastFeatures()

    def gather(self, frame: Frame, hands: Hands, palm_offsets: np.ndarray) -> MaskInputs:
        if self._egogan.weights.preset == "realtime":
            return MaskInputs(frame.stamp_ns, hands, palm_offsets)
        image, images = fit_frame(frame.rgb), self._images
        if images and not (continues(images[-1][0], frame.stamp_ns) and images[-1][1].shape == image.shape):
            images.clear()
        images.append((frame.stamp_ns, image))
        while len(images) > 1 and images[1][0] <= frame.stamp_ns - PAPER_AGES_NS[0]:
            images.popleft()
        ages_ns = np.array([frame.stamp_ns - stamp_ns for stamp_ns, _ in images])
        nearest = abs(ages_ns - PAPER_AGES_NS[:, None]).argmin(1)
        return MaskInputs(frame.stamp_ns, hands, palm_offsets, [images[n][1] for n in nearest])

    def forecast(self, inputs: MaskInputs) -> np.ndarray:
        """Return probabilities (3, 2, h, w), by horizon and hand; NaN at a horizon that the model lacks."""
        if inputs.images:
            either = self._egogan(normalise_video(np.array(inputs.images))[None])[0][0, :, 0]
            masks = split_by_hand(either, inputs.hands.probabilities)
        else:
            past = self._past.step(inputs.stamp_ns, inputs.hands)
            masks = self._egogan(assemble(past, inputs.palm_offsets, self._egogan.weights.config)[None])[0][0]
        return at_horizons(masks, self._horizons_s, MASK_HORIZONS_S)


def at_horizons(masks: np.ndarray, known_s: Sequence[float], wanted_s: Sequence[float]) -> np.ndarray:
    gaps_s = abs(np.subtract.outer(wanted_s, known_s))
    picked = masks[gaps_s.argmin(1)]
    picked[gaps_s.min(1) > SAME_HORIZON_S] = np.nan
    return picked
