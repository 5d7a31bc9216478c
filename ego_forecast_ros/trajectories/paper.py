"""Run `paper` USST on sliding windows, embedding each frame once."""

from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.calibration import ErrorCalibration
from ego_forecast_ros.trajectories.paper_inputs import Targets, normalise_images, observed_count, thumbnail
from ego_forecast_ros.windows import Window, fill_gaps

MIN_SEEN_SHARE = 0.8  # of the observed frames; the rest are interpolated


class PaperPredictor:
    """The same calls as `RealtimePredictor`. Steps beyond the horizon that the model was trained for are NaN."""

    adapter = None

    def __init__(self, network: Any) -> None:
        config = network.weights.config
        self._network, self._targets = network, Targets(config["target"], config["normalisation"])
        self._length, self._observed = config["steps"], observed_count(config["steps"])
        self._embeddings = Window(np.arange(self._observed)[::-1], hold_oldest=True)
        self._calibration = ErrorCalibration()

    def forget(self, hand: int) -> None:
        self._calibration.forget_pending(hand)

    def in_world(
        self, stamp_ns: int, world_T_camera: np.ndarray, palms_m: np.ndarray, rgb: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Points in future cameras are placed as if the head held still.
        positions_m = self._predict(stamp_ns, palms_m, rgb, self._targets.reference(self._extend(world_T_camera)))
        return ~np.isnan(positions_m[:, 0, 0]), positions_m, self._calibration.step(stamp_ns, palms_m[-1], positions_m)

    def in_image(self, stamp_ns: int, palms: np.ndarray, rgb: np.ndarray | None) -> np.ndarray:
        return self._predict(stamp_ns, palms, rgb, None) - palms[-1, :, None]

    def _predict(
        self, stamp_ns: int, palms: np.ndarray, rgb: np.ndarray | None, reference: np.ndarray | None
    ) -> np.ndarray:
        if rgb is None:
            raise EgoForecastError(f"{self._network.weights} needs each frame's rgb")
        self._embeddings.push(stamp_ns, self._network.embed(normalise_images(thumbnail(rgb)[None]))[0])
        seen = ~np.isnan(palms[-self._observed :, :, 0])
        hands = np.flatnonzero(seen[-1] & (seen.mean(0) >= MIN_SEEN_SHARE))
        future = np.full((2, FUTURE_STEPS, palms.shape[2]), np.nan)
        if len(hands):
            points = [self._targets.encode(self._extend(palms[:, hand]), reference) for hand in hands]
            # One row of embeddings serves both hands.
            inputs = self._embeddings.sample()[None], np.array(points, np.float32), np.full(len(hands), self._observed)
            for hand, track in zip(hands, self._network(*inputs)[0], strict=True):
                future[hand, : self._length - self._observed] = self._targets.decode(track, reference)[self._observed :]
        return future

    def _extend(self, rows: np.ndarray) -> np.ndarray:
        """The observed rows, without gaps, then the last of them held to the model's length."""
        return fill_gaps(rows[-self._observed :])[np.minimum(np.arange(self._length), self._observed - 1)]
