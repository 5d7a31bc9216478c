"""The whole pipeline, one frame at a time."""

from dataclasses import replace
from os import PathLike

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import transform
from ego_forecast_ros.hands.depth import palms_in_camera
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.masks.forecaster import MaskForecaster
from ego_forecast_ros.odometry.tracker import Odometry
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.runtimes.weights import MODEL_NAMES
from ego_forecast_ros.settings import DEFAULT_DEVICE
from ego_forecast_ros.trajectories.forecaster import ImageForecaster, TrajectoryForecaster
from ego_forecast_ros.trajectories.types import TrackState


class Forecaster:
    """Forecast the wearer's hands. Nothing looks ahead, and the same frames give the same results.

    `device` is "auto", "cpu" or "cuda". Weights in `models_dir` replace the shipped ones of the same name.
    """

    def __init__(self, device: str = DEFAULT_DEVICE, models_dir: str | PathLike[str] | None = None) -> None:
        (segmenter, usst, usst_image, egogan), self.device = load_networks(MODEL_NAMES, device, models_dir)
        self._hands = HandFinder(segmenter)
        self._odometry = Odometry()
        self._trajectories = TrajectoryForecaster(network=usst)
        self._image_palms = ImageForecaster(usst_image)
        self._masks = MaskForecaster(egogan)

    def step(self, frame: Frame) -> Result:
        return self.forecast_masks(self.track(frame))

    def track(self, frame: Frame) -> Tracking:
        """The first half of a step: hands, head pose and trajectories."""
        hands = self._hands.step(frame)
        hand_mask = hands.mask(frame.size)
        palms_px = (hands.palms + 0.5) * frame.size - 0.5
        future_palms_px = palms_px[:, None] + self._image_palms.step(frame.stamp_ns, hands.palms) * frame.size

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
            future_palms_px=future_palms_px,
            world_T_camera=world_T_camera,
            pose_covariance=pose_covariance,
            trajectories=replace(trajectories, states=states),
            hands=hands,
        )

    def forecast_masks(self, tracking: Tracking) -> Result:
        """The second half of a step. A caller short of time may skip it for some frames."""
        palm_offsets = (tracking.future_palms_px - tracking.palms_px[:, None]) / tracking.hand_mask.shape[::-1]
        return Result(**vars(tracking), future_masks=self._masks.step(tracking.stamp_ns, tracking.hands, palm_offsets))
