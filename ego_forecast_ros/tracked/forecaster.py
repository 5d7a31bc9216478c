"""The 3D half of the pipeline, one sample of a headset's tracking at a time."""

from collections.abc import Mapping
from os import PathLike

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_stamp
from ego_forecast_ros.geometry.poses import Estimate, untransform_each
from ego_forecast_ros.networks.weights import SHIPPED_MODELS, Models
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.settings import AXES, DEFAULT_DEVICE, check_choice
from ego_forecast_ros.support.placement import Link
from ego_forecast_ros.support.stopwatch import stage, timed
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.tracked.axes import to_optical
from ego_forecast_ros.tracked.sample import Sample
from ego_forecast_ros.tracked.screening import AxesMonitor, Screen
from ego_forecast_ros.trajectories.forecaster import TrajectoryForecaster
from ego_forecast_ros.trajectories.types import Trajectories
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.monitor import ZoneMonitor
from ego_forecast_ros.workspace.zones import Workspace, read_zones


class TrackedForecaster:
    """Forecast hands that a headset tracks, and watch zones, by the stages of `Forecaster` that need no image.

    `axes` names the head's: "optical", "ros", "openxr" or "unity". None takes them for optical ones that are already
    checked, as a log's are. The other arguments are those of `Forecaster`.
    """

    def __init__(
        self,
        device: str = DEFAULT_DEVICE,
        models: Models = None,
        *,
        axes: str | None,
        zones: Workspace | str | PathLike[str] | None = None,
        adapt: bool = True,
    ) -> None:
        if axes is not None:
            check_choice("axes", axes, AXES)
        self._axes = axes
        self.watch(zones)
        (network,), self.device = load_networks(["usst"], device, models)
        self._weights = network.weights
        if self._weights.preset == "paper":
            raise EgoForecastError(f"{self._weights} reads images, and tracked hands have none; use a realtime model")
        self.trajectories = TrajectoryForecaster(adapt=adapt, network=network)
        self.reset()

    def reset(self) -> None:
        """Start every stage afresh. What was learned of the wearer stays."""
        self._screen = Screen()
        self._axes_monitor = AxesMonitor(self._axes) if self._axes else None
        self.trajectories.restart()
        self._body = BodyTracker()
        self.watch(self.workspace)

    def watch(self, zones: Workspace | str | PathLike[str] | None) -> None:
        """Replace the zones, between two steps. If the file is refused, the old ones stay."""
        if isinstance(zones, str | PathLike):
            zones = read_zones(zones) if zones else None
        self.workspace = zones
        self._zones = ZoneMonitor(self.workspace) if self.workspace else None

    def step(
        self,
        stamp_ns: int,
        world_T_head: np.ndarray | Estimate | None,
        palms_m: np.ndarray,
        links: Mapping[str, Link] | None = None,
    ) -> Tracking:
        """Take the head (4, 4) and the palms (2, 3), left then right, in one world frame. NaN or None is not tracked.

        `links` place the zones' frames. The result's fields in pixels are NaN, and its `hand_mask` is empty.
        """
        return self._track(_as_sample(stamp_ns, world_T_head, palms_m, self._axes or AXES[0]), links)

    @timed
    def _track(self, sample: Sample, links: Mapping[str, Link] | None) -> Tracking:
        sample, fault = self._screen.step(sample)
        if self._axes_monitor and (wrong_axes := self._axes_monitor.step(sample)):
            sample = Sample(sample.stamp_ns, None, np.full((2, 3), np.nan))
            fault = wrong_axes
        stamp_ns, head, palms_m = sample
        pose = head.pose if head else None
        trajectories = self._forecast(stamp_ns, pose, palms_m)
        body = self._body.fit(stamp_ns, pose, palms_m, trajectories)
        zones = self._zones.check(stamp_ns, head, body, trajectories, links) if self._zones else None
        tracking = Tracking(
            stamp_ns=stamp_ns,
            hand_mask=np.zeros((0, 0), np.uint8),
            palms_px=np.full((2, 2), np.nan),
            palms_camera_m=untransform_each(head.pose, palms_m) if head else palms_m,
            palms_m=palms_m,
            future_palms_px=np.full((2, FUTURE_STEPS, 2), np.nan),
            world_T_camera=pose,
            pose_covariance=head.covariance if head else None,
            odometry=head,
            trajectories=trajectories,
            body=body,
            zones=zones,
            faults=(),
            mask_inputs=None,
            stages_ms={},
        )
        return tracking.with_fault(fault) if fault else tracking

    @stage("3D trajectories")
    def _forecast(self, stamp_ns: int, world_T_head: np.ndarray | None, palms_m: np.ndarray) -> Trajectories:
        return self.trajectories.step(stamp_ns, world_T_head, palms_m)

    def __str__(self) -> str:
        """The device, and the weights if they are not the shipped ones."""
        is_shipped = self._weights.state_path.parent == SHIPPED_MODELS
        return str(self.device) if is_shipped else f"{self.device}; usst is {self._weights}"


def _as_sample(stamp_ns: int, world_T_head: np.ndarray | Estimate | None, palms_m: np.ndarray, axes: str) -> Sample:
    check_stamp(stamp_ns)
    if world_T_head is None:
        world_T_head = np.full((4, 4), np.nan)
    head = world_T_head if isinstance(world_T_head, Estimate) else Estimate(world_T_head)
    for name, given, shape in (("world_T_head", head.pose, (4, 4)), ("palms_m", palms_m, (2, 3))):
        if np.shape(given) != shape:
            raise EgoForecastError(f"{name} must be {shape}, got {np.shape(given)}")
    palms_m = np.asarray(palms_m, np.float64)
    if not np.isfinite(head.pose).all():
        return Sample(stamp_ns, None, palms_m)
    pose, palms_m = to_optical(axes, np.asarray(head.pose, np.float64), palms_m)
    return Sample(stamp_ns, head._replace(pose=pose), palms_m)
