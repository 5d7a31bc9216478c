"""The whole pipeline, one frame at a time."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TypeVar

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.hands.palms import PalmLocator
from ego_forecast_ros.head.marker import Marker, read_marker
from ego_forecast_ros.head.tracker import HeadTracker
from ego_forecast_ros.images.liveness import LivenessMonitor
from ego_forecast_ros.masks.forecaster import MaskForecaster
from ego_forecast_ros.networks.weights import MODEL_NAMES, SHIPPED_MODELS, Models
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.settings import DEFAULT_DEVICE, EXTERNAL_ODOMETRY, ODOMETRIES, check_choice
from ego_forecast_ros.support.stopwatch import timed
from ego_forecast_ros.trajectories.forecaster import ImageForecaster, TrajectoryForecaster
from ego_forecast_ros.trajectories.world import WorldForecaster, place_palms
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.monitor import ZoneMonitor, forecast_faults
from ego_forecast_ros.workspace.zones import Workspace, read_zones

Description = TypeVar("Description")


class Forecaster:
    """Forecast the wearer's hands. Nothing looks ahead, and the same frames give the same results.

    `device` is "auto", "cpu" or "cuda". `models` is a trained folder or an authors' USST checkpoint; the shipped
    weights fill in for whatever it lacks. `odometry` is "features", "open3d", or "external" to take each frame's own
    `head`. With `marker`, a YAML file, the world is the robot's frame. `zones`, another YAML file, names places in the
    world to watch. `adapt` learns the wearer from outcomes.
    """

    def __init__(
        self,
        device: str = DEFAULT_DEVICE,
        models: Models = None,
        *,
        odometry: str = ODOMETRIES[0],
        marker: Marker | str | PathLike[str] | None = None,
        zones: Workspace | str | PathLike[str] | None = None,
        adapt: bool = True,
    ) -> None:
        check_choice("odometry", odometry, (*ODOMETRIES, EXTERNAL_ODOMETRY))
        self._odometry = odometry
        self.marker = _load(marker, Marker, read_marker)
        self.workspace = _load(zones, Workspace, read_zones)
        networks, self.device = load_networks(MODEL_NAMES, device, models)
        self._networks = dict(zip(MODEL_NAMES, networks, strict=True))
        self.weights = {name: network.weights for name, network in self._networks.items()}
        self.trajectories = TrajectoryForecaster(adapt=adapt, network=self._networks["usst"])
        self.reset()

    def reset(self) -> None:
        """Start every stage afresh. What was learned of the wearer stays."""
        self._liveness = LivenessMonitor()
        self._hands = HandFinder(self._networks["segmenter"])
        self._palms = PalmLocator()
        self._head = HeadTracker(self._odometry, self.marker)
        self._in_world = WorldForecaster(self.trajectories, add_pose_error=self._head.has_outside_reference)
        self._body = BodyTracker()
        self.watch(self.workspace)
        self._in_image = ImageForecaster(self._networks["usst_image"])
        self._masks = MaskForecaster(self._networks["egogan"])

    def watch(self, zones: Workspace | str | PathLike[str] | None) -> None:
        """Replace the zones, between two steps. If the file is refused, the old ones stay."""
        self.workspace = _load(zones, Workspace, read_zones)
        self._zones = ZoneMonitor(self.workspace) if self.workspace else None

    def step(self, frame: Frame) -> Result:
        return self.forecast_masks(self.track(frame))

    @timed
    def track(self, frame: Frame) -> Tracking:
        """The first half of a step: everything but the future masks."""
        picture = self.device.frames.picture(frame)
        camera = self._liveness.step(frame)
        frame = camera.screened(frame)
        hands = self._hands.step(frame, picture)
        palms = self._palms.step(frame, hands)
        head = self._head.step(frame, hands.all_hands, camera)
        palms_m = place_palms(palms, head.in_world)
        trajectories = self._in_world.step(frame.stamp_ns, picture, camera, palms, head)
        body = self._body.step(frame, hands, head.in_world, palms_m, trajectories)
        links = frame.placement.links if frame.placement else None
        zones = self._zones.check(frame.stamp_ns, head.in_world, body, trajectories, links) if self._zones else None
        evidence = self.trajectories.image_evidence
        palm_offsets = self._in_image.step(frame.stamp_ns, palms.normalised, picture, evidence)
        mask_inputs = self._masks.gather(frame.stamp_ns, picture, hands, palm_offsets, evidence)
        return Tracking(
            stamp_ns=frame.stamp_ns,
            hand_mask=hands.mask(frame.size),
            palms_px=palms.pixels,
            palms_camera_m=palms.in_camera_m,
            palms_m=palms_m,
            future_palms_px=palms.pixels[:, None] + palm_offsets * frame.size,
            world_T_camera=head.in_world.pose if head.in_world else None,
            pose_covariance=head.in_world.covariance if head.in_world else None,
            odometry=head.in_odometry,
            trajectories=trajectories,
            body=body,
            zones=zones,
            faults=(*trajectories.faults, *camera.warnings, *(forecast_faults(trajectories) if zones else ())),
            mask_inputs=mask_inputs,
            stages_ms={},
        )

    @timed
    def forecast_masks(self, tracking: Tracking) -> Result:
        """The second half of a step. It may skip frames, and may run in a thread of its own."""
        assert tracking.mask_inputs, "it must come from `track`"
        return Result(**vars(tracking), future_masks=self._masks.forecast(tracking.mask_inputs))

    def __str__(self) -> str:
        """The device, and any weights that are not the shipped ones."""
        own = [f"{name} is {w}" for name, w in self.weights.items() if w.state_path.parent != SHIPPED_MODELS]
        return "; ".join([str(self.device), *own])


def _load(
    given: Description | str | PathLike[str] | None, kind: type[Description], read: Callable[[Path], Description]
) -> Description | None:
    """A marker or a workspace may be given as an object or as its file."""
    if isinstance(given, kind):
        return given
    return read(Path(given).expanduser()) if given else None  # type: ignore[arg-type]
