"""Run `paper` USST on sliding windows, embedding each frame once."""

from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.networks.usst_paper_inputs import Targets, observed_count
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.support.windows import RingBuffer, fill_gaps
from ego_forecast_ros.trajectories.calibration import ErrorCalibration

MIN_SEEN_SHARE = 0.8  # of the observed frames; the rest are interpolated


class PaperPredictor:
    """The same calls as `RealtimePredictor`. Steps beyond the horizon that the model was trained for are NaN."""

    adapter = None

    def __init__(self, network: Any) -> None:
        config = network.weights.config
        self._weights, (self._embed, self._forecast) = network.weights, network.live
        self._targets = Targets(config["target"], config["normalisation"])
        self._length, self._observed = config["steps"], observed_count(config["steps"])
        self._embeddings = RingBuffer(np.arange(self._observed)[::-1])
        self._calibration = ErrorCalibration()

    def forget(self, hand: int) -> None:
        self._calibration.forget_pending(hand)

    def in_world(
        self, stamp_ns: int, world_T_camera: np.ndarray, palms_m: np.ndarray, picture: Picture | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Points in future cameras are placed as if the head held still.
        positions_m = self._predict(stamp_ns, palms_m, picture, self._targets.reference(self._extend(world_T_camera)))
        return ~np.isnan(positions_m[:, 0, 0]), positions_m, self._calibration.step(stamp_ns, palms_m[-1], positions_m)

    def in_image(self, stamp_ns: int, palms: np.ndarray, picture: Picture | None) -> np.ndarray:
        return self._predict(stamp_ns, palms, picture, None) - palms[-1, :, None]

    def _predict(
        self, stamp_ns: int, palms: np.ndarray, picture: Picture | None, reference: np.ndarray | None
    ) -> np.ndarray:
        if picture is None:
            raise EgoForecastError(f"{self._weights} needs each frame's rgb")
        embeddings = self._embeddings.add(stamp_ns, self._embed.keep(picture.thumbnail().pixels()))
        seen = ~np.isnan(palms[-self._observed :, :, 0])
        hands = np.flatnonzero(seen[-1] & (seen.mean(0) >= MIN_SEEN_SHARE))
        future = np.full((2, FUTURE_STEPS, palms.shape[2]), np.nan)
        if len(hands):
            # One row of embeddings serves both hands, and a lone hand fills both places.
            points = [self._targets.encode(self._extend(palms[:, hand]), reference) for hand in hands]
            tracks = self._forecast(embeddings, np.array([points[0], points[-1]], np.float32))[0]
            for hand, track in zip(hands, tracks, strict=False):
                future[hand, : self._length - self._observed] = self._targets.decode(track, reference)[self._observed :]
        return future

    def _extend(self, rows: np.ndarray) -> np.ndarray:
        """The observed rows, without gaps, then the last of them held to the model's length."""
        return fill_gaps(rows[-self._observed :])[np.minimum(np.arange(self._length), self._observed - 1)]
