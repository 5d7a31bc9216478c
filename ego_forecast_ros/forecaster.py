"""The whole pipeline, one frame at a time."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import from_shares
from ego_forecast_ros.geometry.poses import Estimate, invert, transform
from ego_forecast_ros.hands.bridge import DepthBridge, palm_spread
from ego_forecast_ros.hands.depth import palms_in_camera
from ego_forecast_ros.hands.finder import HandFinder, Hands
from ego_forecast_ros.hands.grid import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.masks.forecaster import MaskForecaster, MaskInputs
from ego_forecast_ros.odometry.hybrid import HybridOdometry
from ego_forecast_ros.odometry.tracker import Odometry
from ego_forecast_ros.picture import Picture
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.robot.anchor import Anchor
from ego_forecast_ros.robot.marker import Marker, read_marker
from ego_forecast_ros.robot.placing import moved, pose_spread
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.runtimes.weights import MODEL_NAMES, SHIPPED_MODELS, Models
from ego_forecast_ros.settings import DEFAULT_DEVICE, ODOMETRIES, check_choice
from ego_forecast_ros.stopwatch import Helper, Stopwatch
from ego_forecast_ros.trajectories.forecaster import ImageForecaster, TrajectoryForecaster
from ego_forecast_ros.trajectories.types import TrackState, Trajectories

NO_PALMS = np.full((2, 3), np.nan)
IN_IMAGE, IN_WORLD = "2D trajectories and masks", "3D trajectories"
Masks = TypeVar("Masks")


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
        self._helper = Helper()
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
        tracking, masks = self._step(frame, self._masks.forecast)
        return Result(**vars(tracking), future_masks=masks)

    def track(self, frame: Frame) -> Tracking:
        """The first half of a step: hands, head pose and trajectories."""
        return self._step(frame, lambda _: None)[0]

    def forecast_masks(self, tracking: Tracking) -> Result:
        """The second half of a step. It may skip frames, and may run in a thread of its own."""
        watch, masks = Stopwatch(), self._masks.forecast(tracking.mask_inputs)
        time_ms, stages_ms = watch.finish()["total"], tracking.stages_ms
        stages_ms = stages_ms | {stage: stages_ms[stage] + time_ms for stage in (IN_IMAGE, "total")}
        return Result(**vars(replace(tracking, stages_ms=stages_ms)), future_masks=masks)

    def _step(self, frame: Frame, then: Callable[[MaskInputs], Masks]) -> tuple[Tracking, Masks]:
        """A second core does what it can beside the segmenter, and then the image's forecasts beside the world's."""
        watch, depth_m, intrinsics = Stopwatch(), frame.depth_m, frame.intrinsics
        picture, begun = self.device.frames.picture(frame), dict[str, Future[Any]]()

        def begin(grey: np.ndarray) -> None:
            if depth_m is not None and intrinsics and not self._external:
                work = partial(self._odometry.begin, frame.rgb, depth_m, intrinsics, self._last_hands)
                begun["odometry"] = self._helper.start(watch, "odometry", work)
            begun["flow"] = self._helper.start(watch, IN_IMAGE, partial(self._masks.flow.step, frame.stamp_ns, grey))
            begun["learning"] = self._helper.start(watch, IN_WORLD, self.trajectories.catch_up)

        def in_image() -> tuple[MaskInputs, Masks]:
            offsets = self._image_palms.step(frame.stamp_ns, hands.palms, picture)
            inputs = self._masks.gather(frame.stamp_ns, picture, hands, offsets, begun["flow"].result())
            return inputs, then(inputs)

        hands = self._hands.step(frame, picture, begin)
        watch.lap("hands")

        palms_px = from_shares(hands.palms, frame.size)
        palms_camera_m, bridged_s, self._last_hands = NO_PALMS.copy(), np.zeros(2), hands.anyones
        if depth_m is not None and intrinsics:
            measured_m = palms_in_camera(palms_px, hands.mask(INPUT_SIZE), depth_m, intrinsics)
            palms_camera_m, bridged_s = self._bridge.step(frame.stamp_ns, palms_px, measured_m, intrinsics)
        watch.lap("palms")
        imaged = self._helper.start(watch, IN_IMAGE, in_image)

        odometry = frame.head if self._external else None
        if "odometry" in begun:
            watch.wait(begun["odometry"])
            odometry = self._odometry.finish(hands.anyones)
        camera = self.anchor.step(frame, odometry.pose if odometry else None) if self.anchor else odometry
        watch.lap("odometry")

        watch.wait(begun["learning"])
        ahead = self._in_world(frame.stamp_ns, picture, hands, odometry, camera, palms_camera_m, bridged_s)
        watch.lap(IN_WORLD)

        hand_mask = hands.mask(frame.size)
        inputs, masks = imaged.result()
        tracking = Tracking(
            stamp_ns=frame.stamp_ns,
            hand_mask=hand_mask,
            palms_px=palms_px,
            palms_camera_m=palms_camera_m,
            palms_m=_seen_from(camera, palms_camera_m),
            future_palms_px=palms_px[:, None] + inputs.palm_offsets * frame.size,
            world_T_camera=camera.pose if camera else None,
            pose_covariance=camera.covariance if camera else None,
            odometry=odometry,
            trajectories=replace(ahead, states=tuple(map(_state, ahead.states, palms_px, palms_camera_m, bridged_s))),
            mask_inputs=inputs,
            stages_ms=watch.finish(),
        )
        return tracking, masks

    def _in_world(
        self,
        stamp_ns: int,
        picture: Picture,
        hands: Hands,
        odometry: Estimate | None,
        camera: Estimate | None,
        palms_camera_m: np.ndarray,
        bridged_s: np.ndarray,
    ) -> Trajectories:
        """Tracks stay in the odometry's frame, so that an anchor's corrections never look like motion."""
        odom_T_camera = odometry.pose if odometry else None
        ahead = self.trajectories.step(stamp_ns, odom_T_camera, _seen_from(odometry, palms_camera_m), picture)
        if not (camera and odometry):
            return Trajectories((TrackState.NOT_ANCHORED,) * 2) if odometry else ahead
        ahead = moved(ahead, camera.pose @ invert(odometry.pose)) if self.anchor else ahead
        spread_m2 = palm_spread(palms_camera_m @ camera.pose[:3, :3].T, bridged_s, hands.palms)[:, None]
        if self.anchor or self._external:
            spread_m2 = spread_m2 + pose_spread(ahead.positions_m, camera)
        return replace(ahead, covariances_m2=ahead.covariances_m2 + spread_m2)


def _seen_from(camera: Estimate | None, palms_camera_m: np.ndarray) -> np.ndarray:
    return transform(camera.pose, palms_camera_m) if camera else NO_PALMS.copy()


def _state(state: TrackState, palm_px: np.ndarray, palm_m: np.ndarray, bridged_s: float) -> TrackState:
    if np.isnan(palm_m[0]):
        return TrackState.NOT_SEEN if np.isnan(palm_px[0]) else TrackState.NO_DEPTH
    return TrackState.BRIDGED if bridged_s and state == TrackState.FORECAST else state
