"""The whole pipeline, one frame at a time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import from_shares
from ego_forecast_ros.geometry.poses import Estimate, invert, transform
from ego_forecast_ros.hands.bridge import DepthBridge, palm_spread
from ego_forecast_ros.hands.depth import palms_in_camera
from ego_forecast_ros.hands.finder import HandFinder, Hands
from ego_forecast_ros.hands.grid import GRID_SIZE
from ego_forecast_ros.masks.forecaster import MaskForecaster
from ego_forecast_ros.odometry.hybrid import HybridOdometry
from ego_forecast_ros.odometry.tracker import Odometry
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.robot.anchor import Anchor
from ego_forecast_ros.robot.marker import Marker, read_marker
from ego_forecast_ros.robot.placing import moved, pose_spread
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.runtimes.weights import MODEL_NAMES, SHIPPED_MODELS, Models
from ego_forecast_ros.settings import DEFAULT_DEVICE, ODOMETRIES, check_choice
from ego_forecast_ros.stopwatch import Stopwatch
from ego_forecast_ros.trajectories.forecaster import ImageForecaster, TrajectoryForecaster
from ego_forecast_ros.trajectories.types import TrackState, Trajectories

NO_PALMS = np.full((2, 3), np.nan)


class Forecaster:
    """Forecast the wearer's hands. Nothing looks ahead, and the same frames give the same results.

    `device` is "auto", "cpu" or "cuda". `models` is a trained folder or an authors' USST checkpoint; the shipped
    weights fill in for whatever it lacks. `odometry` is "features", "open3d", or "external" to take each frame's own
    `head`. With `marker`, a YAML file, the world is the robot's frame. `adapt` learns the wearer from outcomes.
    """

    def __init__(
        self,
        device: str = DEFAULT_DEVICE,
        models: Models = None,
        *,
        odometry: str = ODOMETRIES[0],
        marker: Marker | str | PathLike[str] | None = None,
        adapt: bool = True,
    ) -> None:
        check_choice("odometry", odometry, (*ODOMETRIES, "external"))
        self._external, self._odometry_kind = (
            odometry == "external",
            HybridOdometry if odometry == "open3d" else Odometry,
        )
        self._helper = ThreadPoolExecutor(1, "odometry")
        self.marker = (
            marker if isinstance(marker, Marker) else read_marker(Path(marker).expanduser()) if marker else None
        )
        self._networks, self.device = load_networks(MODEL_NAMES, device, models)
        self.weights = {name: network.weights for name, network in zip(MODEL_NAMES, self._networks, strict=True)}
        self.trajectories = TrajectoryForecaster(adapt=adapt, network=self._networks[1])
        self.reset()

    def __str__(self) -> str:
        """The device, and any weights that are not the shipped ones."""
        own = [f"{name} is {w}" for name, w in self.weights.items() if w.state_path.parent != SHIPPED_MODELS]
        return "; ".join([str(self.device), *own])

    def reset(self) -> None:
        """Start the tracks, the odometry and the anchor afresh. What was learned of the wearer stays."""
        segmenter, _, usst_image, egogan = self._networks
        self._hands, self._bridge = HandFinder(segmenter), DepthBridge()
        self._odometry = self._odometry_kind()
        self._last_hands = np.zeros(GRID_SIZE[::-1], bool)
        self.anchor = Anchor(self.marker) if self.marker else None
        self._image_palms, self._masks = ImageForecaster(usst_image), MaskForecaster(egogan)
        self.trajectories.restart()

    def step(self, frame: Frame) -> Result:
        return self.forecast_masks(self.track(frame))

    def track(self, frame: Frame) -> Tracking:
        """The first half of a step: hands, head pose and trajectories."""
        watch = Stopwatch()
        hands, begun = self._find_hands(frame)
        hand_mask, palms_px = hands.mask(frame.size), from_shares(hands.palms, frame.size)
        watch.lap("hands")
        palm_offsets = self._image_palms.step(frame.stamp_ns, hands.palms, frame.rgb)
        watch.lap("2D trajectories")

        palms_camera_m, bridged_s = NO_PALMS.copy(), np.zeros(2)
        if frame.depth_m is not None and frame.intrinsics is not None:
            measured_m = palms_in_camera(palms_px, hand_mask, frame.depth_m, frame.intrinsics)
            palms_camera_m, bridged_s = self._bridge.step(frame.stamp_ns, palms_px, measured_m, frame.intrinsics)
        watch.lap("palm depth")

        # Tracks stay in the odometry's frame, so that an anchor's corrections never look like motion.
        odometry = self._odometry.finish(hands.anyones) if begun else frame.head if self._external else None
        odom_T_camera = odometry.pose if odometry else None
        camera = self.anchor.step(frame, odom_T_camera) if self.anchor else odometry
        watch.lap("odometry")
        ahead = self.trajectories.step(frame.stamp_ns, odom_T_camera, _seen_from(odometry, palms_camera_m), frame.rgb)
        palms_m = _seen_from(camera, palms_camera_m)
        if camera and odometry:
            ahead = moved(ahead, camera.pose @ invert(odometry.pose)) if self.anchor else ahead
            spread_m2 = palm_spread(palms_m - camera.pose[:3, 3], bridged_s)[:, None]
            if self.anchor or self._external:
                spread_m2 = spread_m2 + pose_spread(ahead.positions_m, camera)
            ahead = replace(ahead, covariances_m2=ahead.covariances_m2 + spread_m2)
        elif odometry:
            ahead = Trajectories((TrackState.NOT_ANCHORED,) * 2)
        watch.lap("3D trajectories")

        return Tracking(
            stamp_ns=frame.stamp_ns,
            hand_mask=hand_mask,
            palms_px=palms_px,
            palms_camera_m=palms_camera_m,
            palms_m=palms_m,
            future_palms_px=palms_px[:, None] + palm_offsets * frame.size,
            world_T_camera=camera.pose if camera else None,
            pose_covariance=camera.covariance if camera else None,
            odometry=odometry,
            trajectories=replace(ahead, states=tuple(map(_state, ahead.states, palms_px, palms_camera_m, bridged_s))),
            mask_inputs=self._masks.gather(frame, hands, palm_offsets),
            stages_ms=watch.laps_ms,
        )

    def forecast_masks(self, tracking: Tracking) -> Result:
        """The second half of a step. It may skip frames, and may run in a thread of its own."""
        watch, masks = Stopwatch(), self._masks.forecast(tracking.mask_inputs)
        watch.lap("future masks")
        return Result(**vars(replace(tracking, stages_ms=tracking.stages_ms | watch.laps_ms)), future_masks=masks)

    def _find_hands(self, frame: Frame) -> tuple[Hands, bool]:
        """Return them, and whether odometry has begun, which it does on another core meanwhile."""
        if self._external or frame.depth_m is None or frame.intrinsics is None:
            return self._hands.step(frame), False
        work, begun = partial(self._odometry.begin, frame.rgb, frame.depth_m, frame.intrinsics, self._last_hands), []
        hands = self._hands.step(frame, lambda: begun.append(self._helper.submit(work)))
        begun[0].result()
        self._last_hands = hands.anyones
        return hands, True


def _seen_from(camera: Estimate | None, palms_camera_m: np.ndarray) -> np.ndarray:
    return transform(camera.pose, palms_camera_m) if camera else NO_PALMS.copy()


def _state(state: TrackState, palm_px: np.ndarray, palm_m: np.ndarray, bridged_s: float) -> TrackState:
    if np.isnan(palm_m[0]):
        return TrackState.NOT_SEEN if np.isnan(palm_px[0]) else TrackState.NO_DEPTH
    return TrackState.BRIDGED if bridged_s and state == TrackState.FORECAST else state
