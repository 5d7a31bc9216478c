"""Run `realtime` USST on windows of both palms, oldest first and NaN where unseen."""

import numpy as np

from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.features import MIN_PAST_STEPS, encode, in_newest_camera

IS_LEFT = np.array([True, False])


class RealtimePredictor:
    def __init__(self, network: Network) -> None:
        self._network = network

    def forget_world(self) -> None:
        """Nothing here outlives a window."""

    def in_world(
        self, stamp_ns: int, world_T_camera: np.ndarray, palms_m: np.ndarray, rgb: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From poses (T, 3, 4) and palms (T, 2, 3), return which hands have a forecast, positions and covariances."""
        ready = _ready(palms_m)
        local_m, head = in_newest_camera(world_T_camera[None], palms_m[None])
        offsets_m, factors_m = self._predict(local_m[0], ready, head.astype(np.float32))
        rotation = world_T_camera[-1, :, :3]
        factors_m = rotation @ factors_m
        return ready, palms_m[-1, :, None] + offsets_m @ rotation.T, factors_m @ factors_m.swapaxes(2, 3)

    def in_image(self, stamp_ns: int, palms: np.ndarray, rgb: np.ndarray | None) -> np.ndarray:
        """Return offsets. A hand that is seen but not yet ready holds still."""
        ready = _ready(palms)
        return np.where(ready[:, None, None], self._predict(palms, ready, None)[0], 0 * palms[-1, :, None])

    def _predict(self, palms: np.ndarray, ready: np.ndarray, head: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return both hands' offsets and Cholesky factors; NaN for a hand that is not ready."""
        if not ready.any():
            shape = (2, FUTURE_STEPS, palms.shape[2])
            return np.full(shape, np.nan), np.full((*shape, shape[2]), np.nan)
        own = palms.swapaxes(0, 1).astype(np.float32)
        other = own[::-1].copy()
        own[~ready] = 0
        features, to_input = encode(own, other, IS_LEFT, head)
        offsets, factors, _ = self._network(features)
        to_input[~ready] = np.nan
        return offsets * to_input[:, None], factors * to_input[:, None, :, None]


def _ready(palms: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(palms[..., 0])
    return seen[-1] & (seen.sum(0) >= MIN_PAST_STEPS)
