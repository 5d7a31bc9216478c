"""The whole pipeline, one frame at a time."""

from dataclasses import replace

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import from_shares
from ego_forecast_ros.geometry.poses import transform
from ego_forecast_ros.hands.depth import palms_in_camera
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.masks.forecaster import MaskForecaster
from ego_forecast_ros.odometry.tracker import Odometry
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.runtimes.weights import MODEL_NAMES, SHIPPED_MODELS, Models
from ego_forecast_ros.settings import DEFAULT_DEVICE
from ego_forecast_ros.trajectories.forecaster import ImageForecaster, TrajectoryForecaster
from ego_forecast_ros.trajectories.types import TrackState


class Forecaster:
    """Forecast the wearer's hands. Nothing looks ahead, and the same frames give the same results.

    `device` is "auto", "cpu" or "cuda". `models` is a trained folder or an authors' USST checkpoint; the shipped
    weights fill in for whatever it lacks.
    """

    def __init__(self, device: str = DEFAULT_DEVICE, models: Models = None) -> None:
        networks, self.device = load_networks(MODEL_NAMES, device, models)
        self.weights = {name: network.weights for name, network in zip(MODEL_NAMES, networks, strict=True)}
        segmenter, usst, usst_image, egogan = networks
        self._hands = HandFinder(segmenter)
        self._odometry = Odometry()
        self._trajectories = TrajectoryForecaster(network=usst)
        self._image_palms = ImageForecaster(usst_image)
        self._masks = MaskForecaster(egogan)

    def __str__(self) -> str:
        """The device, and any weights that are not the shipped ones."""
        own = [f"{name} is {w}" for name, w in self.weights.items() if w.state_path.parent != SHIPPED_MODELS]
        return "; ".join([str(self.device), *own])

    def step(self, frame: Frame) -> Result:
        return self.forecast_masks(self.track(frame))

    def track(self, frame: Frame) -> Tracking:
        """The first half of a step: hands, head pose and trajectories."""
        hands = self._hands.step(frame)
        hand_mask = hands.mask(frame.size)
        palms_px = from_shares(hands.palms, frame.size)
        palm_offsets = self._image_palms.step(frame.stamp_ns, hands.palms, frame.rgb)

        palms_camera_m, pose = np.full((2, 3), np.nan), None
        if frame.depth_m is not None and frame.intrinsics is not None:
            palms_camera_m = palms_in_camera(palms_px, hand_mask, frame.depth_m, frame.intrinsics)
            pose = self._odometry.step(frame.rgb, frame.depth_m, frame.intrinsics, hands.probabilities.sum(0) > 0)
        world_T_camera, pose_covariance = pose or (None, None)
        palms_m = np.full((2, 3), np.nan) if world_T_camera is None else transform(world_T_camera, palms_camera_m)

        trajectories = self._trajectories.step(frame.stamp_ns, world_T_camera, palms_m, frame.rgb)
        states = tuple(
            TrackState.NOT_SEEN if np.isnan(px[0]) else TrackState.NO_DEPTH if np.isnan(camera_m[0]) else state
            for px, camera_m, state in zip(palms_px, palms_camera_m, trajectories.states, strict=True)
        )
        return Tracking(
            stamp_ns=frame.stamp_ns,
            hand_mask=hand_mask,
            palms_px=palms_px,
            palms_camera_m=palms_camera_m,
            palms_m=palms_m,
            future_palms_px=palms_px[:, None] + palm_offsets * frame.size,
            world_T_camera=world_T_camera,
            pose_covariance=pose_covariance,
            trajectories=replace(trajectories, states=states),
            mask_inputs=self._masks.gather(frame, hands, palm_offsets),
        )

    def forecast_masks(self, tracking: Tracking) -> Result:
        """The second half of a step. It may skip frames, and may run in a thread of its own."""
        return Result(**vars(tracking), future_masks=self._masks.forecast(tracking.mask_inputs))
