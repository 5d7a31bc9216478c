"""Forecast palms with USST: in the world, and in the image."""

import math

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_stamp
from ego_forecast_ros.runtimes.select import Network, load_networks
from ego_forecast_ros.runtimes.weights import Models
from ego_forecast_ros.settings import DEFAULT_DEVICE
from ego_forecast_ros.timing import NS_PER_S
from ego_forecast_ros.trajectories.features import PAST_STEPS
from ego_forecast_ros.trajectories.paper import PaperPredictor
from ego_forecast_ros.trajectories.realtime import RealtimePredictor
from ego_forecast_ros.trajectories.types import TrackState, Trajectories
from ego_forecast_ros.windows import Window

# No hand is this fast: a palm that is belongs to another hand, or to a glitch.
MAX_SPEED_M_S, MAX_SPEED_IMAGES_S = 8.0, 7.0
JUMP_SLACK = 0.04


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


def _predictor(network: Network) -> RealtimePredictor | PaperPredictor:
    return PaperPredictor(network) if network.weights.preset == "paper" else RealtimePredictor(network)


class TrajectoryForecaster:
    """Forecast both palms from any source of head poses and palm positions, such as a headset."""

    def __init__(self, device: str = DEFAULT_DEVICE, models: Models = None, *, network: Network | None = None) -> None:
        self._usst = _predictor(network or load_networks(["usst"], device, models)[0][0])
        self._history = _History(MAX_SPEED_M_S)

    def step(
        self, stamp_ns: int, world_T_camera: np.ndarray | None, palms_m: np.ndarray, rgb: np.ndarray | None = None
    ) -> Trajectories:
        """Take the camera's optical frame (4, 4) and the palms (2, 3) in one world frame; NaN or None is unknown.

        Only the `paper` preset reads `rgb`.
        """
        check_stamp(stamp_ns)
        palms_m = np.array(palms_m, np.float64)
        if palms_m.shape != (2, 3):
            raise EgoForecastError(f"palms_m must be (2, 3), left then right, got {palms_m.shape}")
        pose = _checked_pose(world_T_camera)
        if pose is None:
            self._history.clear()
            self._usst.forget_world()
            return Trajectories((TrackState.ODOMETRY_LOST,) * 2)
        palms_m[~np.isfinite(palms_m).all(1)] = np.nan
        self._history.push(stamp_ns, np.vstack([palms_m, pose[:3].T]))
        rows = self._history.sample()
        ready, positions_m, covariances_m2 = self._usst.in_world(stamp_ns, rows[:, 2:].swapaxes(1, 2), rows[:, :2], rgb)
        states = tuple(
            TrackState.FORECAST if made else TrackState.NOT_SEEN if np.isnan(palm_m[0]) else TrackState.WARMING_UP
            for made, palm_m in zip(ready, palms_m, strict=True)
        )
        return Trajectories(states, positions_m, covariances_m2)


class ImageForecaster:
    """USST's 2D variant: where the palms will be in the future images. Needs no depth."""

    def __init__(self, network: Network) -> None:
        self._usst = _predictor(network)
        self._history = _History(MAX_SPEED_IMAGES_S)

    def step(self, stamp_ns: int, palms: np.ndarray, rgb: np.ndarray | None = None) -> np.ndarray:
        """Map palms (2, 2) to offsets (2, 30, 2), all in shares of the image's width and height."""
        self._history.push(stamp_ns, palms)
        return self._usst.in_image(stamp_ns, self._history.sample(), rgb)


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
