"""Forecast palms with USST: in the world, and in the image."""

import math
from os import PathLike

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_stamp
from ego_forecast_ros.runtimes.select import Network, load_networks
from ego_forecast_ros.settings import DEFAULT_DEVICE
from ego_forecast_ros.timing import FUTURE_STEPS, NS_PER_S
from ego_forecast_ros.trajectories.features import MIN_PAST_STEPS, PAST_STEPS, encode, in_newest_camera
from ego_forecast_ros.trajectories.types import TrackState, Trajectories
from ego_forecast_ros.windows import Window

# No hand is this fast: a palm that is belongs to another hand, or to a glitch.
MAX_SPEED_M_S, MAX_SPEED_IMAGES_S = 8.0, 7.0
JUMP_SLACK = 0.04
IS_LEFT = np.array([True, False])


class _History(Window):
    """A window whose rows start with the two palms. A palm that jumps loses its past."""

    def __init__(self, max_speed: float) -> None:
        super().__init__(np.arange(PAST_STEPS)[::-1])
        self._max_speed = max_speed
        self._last_seen: dict[int, tuple[int, list[float]]] = {}

    def push(self, stamp_ns: int, row: np.ndarray) -> None:
        super().push(stamp_ns, row)
        for hand, palm in enumerate(row[:2].tolist()):
            if not math.isnan(palm[0]):
                seen_ns, seen = self._last_seen.get(hand, (stamp_ns, palm))
                if math.dist(palm, seen) > JUMP_SLACK + self._max_speed * (stamp_ns - seen_ns) / NS_PER_S:
                    self.rows[:-1, hand] = np.nan
                self._last_seen[hand] = stamp_ns, palm


def _predict(network: Network, palms: np.ndarray, head: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """From palms (T, 2, D), return both hands' offsets and Cholesky factors; NaN for a hand not seen now."""
    own = palms.swapaxes(0, 1).astype(np.float32)
    absent = np.isnan(own[:, -1, 0])
    other = own[::-1].copy()
    own[absent] = 0
    features, to_input = encode(own, other, IS_LEFT, None if head is None else head.astype(np.float32))
    offsets, factors, _ = network(features)
    to_input[absent] = np.nan
    return offsets * to_input[:, None], factors * to_input[:, None, :, None]


class TrajectoryForecaster:
    """Forecast both palms from any source of head poses and palm positions, such as a headset."""

    def __init__(
        self,
        device: str = DEFAULT_DEVICE,
        models_dir: str | PathLike[str] | None = None,
        *,
        network: Network | None = None,
    ) -> None:
        self._network = network or load_networks(["usst"], device, models_dir)[0][0]
        self._history = _History(MAX_SPEED_M_S)

    def step(
        self, stamp_ns: int, world_T_camera: np.ndarray | None, palms_m: np.ndarray, rgb: np.ndarray | None = None
    ) -> Trajectories:
        """Take the camera's optical frame (4, 4) and the palms (2, 3) in one world frame; NaN or None is unknown.

        `rgb` is for a visual branch, which the `realtime` preset does not have.
        """
        check_stamp(stamp_ns)
        palms_m = np.array(palms_m, np.float64)
        if palms_m.shape != (2, 3):
            raise EgoForecastError(f"palms_m must be (2, 3), left then right, got {palms_m.shape}")
        pose = _checked_pose(world_T_camera)
        if pose is None:
            self._history.clear()
            return Trajectories((TrackState.ODOMETRY_LOST,) * 2)
        palms_m[~np.isfinite(palms_m).all(1)] = np.nan
        self._history.push(stamp_ns, np.vstack([palms_m, pose[:3].T]))
        rows = self._history.sample()
        seen = ~np.isnan(rows[:, :2, 0])
        states = tuple(
            TrackState.NOT_SEEN if not now else TrackState.WARMING_UP if count < MIN_PAST_STEPS else TrackState.FORECAST
            for now, count in zip(seen[-1], seen.sum(0), strict=True)
        )
        if TrackState.FORECAST not in states:
            return Trajectories(states)
        local_m, head = in_newest_camera(rows[None, :, 2:].swapaxes(2, 3), rows[None, :, :2])
        offsets_m, factors_m = _predict(self._network, local_m[0], head)
        withheld = [state != TrackState.FORECAST for state in states]
        offsets_m[withheld] = factors_m[withheld] = np.nan
        factors_m = pose[:3, :3] @ factors_m
        return Trajectories(states, palms_m[:, None] + offsets_m @ pose[:3, :3].T, factors_m @ factors_m.swapaxes(2, 3))


class ImageForecaster:
    """USST's 2D variant: where the palms will be in the future images. Needs no depth."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._history = _History(MAX_SPEED_IMAGES_S)

    def step(self, stamp_ns: int, palms: np.ndarray) -> np.ndarray:
        """Map palms (2, 2) to offsets (2, 30, 2), all in shares of the image's width and height from its centre."""
        self._history.push(stamp_ns, palms)
        if np.isnan(palms).all():
            return np.full((2, FUTURE_STEPS, 2), np.nan)
        return _predict(self._network, self._history.sample(), None)[0]


def _checked_pose(world_T_camera: np.ndarray | None) -> np.ndarray | None:
    if world_T_camera is None:
        return None
    pose = np.asarray(world_T_camera, np.float64)
    if pose.shape != (4, 4):
        raise EgoForecastError(f"world_T_camera must be (4, 4), got {pose.shape}")
    if not np.isfinite(pose).all():
        return None
    rotation = pose[:3, :3]
    if (
        abs(rotation @ rotation.T - np.eye(3)).max() > 0.05
        or np.linalg.det(rotation) < 0
        or abs(pose[3, :3]).max() > 1e-6
    ):
        raise EgoForecastError("world_T_camera must be a right-handed rotation with the translation in its last column")
    return pose
