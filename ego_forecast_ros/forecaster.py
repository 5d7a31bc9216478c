"""The whole pipeline, one frame at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.hands.palms import PalmLocator
from ego_forecast_ros.hands.roll_finder import RollFinder
from ego_forecast_ros.hands.view import SegmentedView
from ego_forecast_ros.head.marker import Marker, read_marker
from ego_forecast_ros.head.tracker import HeadTracker
from ego_forecast_ros.images.liveness import LivenessMonitor
from ego_forecast_ros.masks.forecaster import MaskForecaster
from ego_forecast_ros.networks.weights import MODEL_NAMES, SHIPPED_MODELS, Models
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.runtimes.select import load_networks, load_on_cpu
from ego_forecast_ros.settings import AUTO_ROLL, DEFAULT_DEVICE, EXTERNAL_ODOMETRY, ODOMETRIES, ROLLS, check_choice
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.stopwatch import timed
from ego_forecast_ros.support.threads import prefetch
from ego_forecast_ros.support.timing import MASK_HORIZONS_S
from ego_forecast_ros.trajectories.forecaster import ImageForecaster, TrajectoryForecaster
from ego_forecast_ros.trajectories.types import Trajectories
from ego_forecast_ros.trajectories.world import WorldForecaster, place_palms
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.monitor import ZoneMonitor, forecast_faults
from ego_forecast_ros.workspace.zones import Workspace, read_zones

Description = TypeVar("Description")
ROLL_UNKNOWN = Fault(Cause.ROLL_UNKNOWN, "it is not yet clear which way up the camera is; show both arms, or set roll")
log = logging.getLogger(__name__)


class Forecaster:
    """Forecast the wearer's hands. Nothing looks ahead, and the same frames give the same results.

    `device` is "auto", "cpu" or "cuda". `models` is a trained folder or an authors' USST checkpoint; the shipped
    weights fill in for whatever it lacks. `odometry` is "features", "open3d", or "external" to take each frame's own
    `head`. With `marker`, a YAML file, the world is the robot's frame. `zones`, another YAML file, names places in the
    world to watch. `adapt` learns the wearer from outcomes. `roll` says how the camera is mounted: "upright",
    "upside_down", "left_side", "right_side", or "auto" to find that from the wearer's arms.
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
        roll: str = AUTO_ROLL,
    ) -> None:
        check_choice("odometry", odometry, (*ODOMETRIES, EXTERNAL_ODOMETRY))
        self._odometry = odometry
        check_choice("roll", roll, ROLLS)
        self._given_roll = None if roll == AUTO_ROLL else Roll[roll.upper()]
        self.marker = _load(marker, Marker, read_marker)
        self.workspace = _load(zones, Workspace, read_zones)
        networks, self.device = load_networks(MODEL_NAMES, device, models)
        self._networks = dict(zip(MODEL_NAMES, networks, strict=True))
        self.weights = {name: network.weights for name, network in self._networks.items()}
        self.trajectories = TrajectoryForecaster(adapt=adapt, network=self._networks["usst"])
        self.reset()

    def step(self, frame: Frame) -> Result:
        return self.forecast_masks(self.track(frame))

    def track(self, frame: Frame) -> Tracking:
        """The first half of a step: everything but the future masks."""
        if not self.device.failover.failure:
            with self.device.failover.guard():
                return self._run_stages(self._segment(frame))
        self._move_to_cpu()
        return self._run_stages(self._segment(frame))

    @timed
    def _segment(self, frame: Frame) -> SegmentedView:
        roll = self._roll.roll
        upright = frame.turned(roll)
        picture = self.device.frames.picture(upright)
        return SegmentedView(frame, roll, upright, picture, self._hands.segment(picture), stages_ms={})

    @timed
    def _run_stages(self, view: SegmentedView) -> Tracking:
        camera = self._liveness.step(view.as_taken)
        view = view.screened(camera)
        frame = view.upright
        hands = self._hands.identify(frame, view.segmentation)
        palms = self._palms.step(frame, hands)
        all_hands = view.unturned(hands.all_hands)
        head = self._head.step(view.as_taken, all_hands, camera).turned(view.roll)
        palms_m = place_palms(palms, head.in_world)
        trajectories = self._doubted(self._in_world.step(view, camera, hands, palms, head))
        evidence = self.trajectories.image_evidence
        palm_offsets = self._in_image.step(frame.stamp_ns, palms.normalised, view.picture, evidence)
        body = self._body.step(frame, hands, head.in_world, palms_m, trajectories)
        links = frame.placement.links if frame.placement else None
        zones = self._zones.check(frame.stamp_ns, head.in_world, body, trajectories, links) if self._zones else None
        mask_inputs = self._masks.gather(frame.stamp_ns, view.picture, hands, palm_offsets, evidence)
        if self._roll.step(view.as_taken, all_hands):
            self._reset_upright_stages()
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
            stages_ms=dict(view.stages_ms),
        ).for_roll(view.roll)

    @timed
    def forecast_masks(self, tracking: Tracking) -> Result:
        """The second half of a step. It may skip frames, and may run in a thread of its own."""
        inputs = tracking.mask_inputs
        assert inputs, "it must come from `track`"
        masks = None
        is_on_failed_gpu = self.device.name == "cpu" and not isinstance(inputs.window[-1], np.ndarray)
        if not is_on_failed_gpu:
            with self.device.failover.guard():
                masks = self._masks.forecast(inputs)
        if masks is None:
            masks = np.full((len(MASK_HORIZONS_S), *inputs.hands.probabilities.shape), np.nan, np.float32)
        fields: dict[str, Any] = vars(tracking) | {"stages_ms": dict(tracking.stages_ms)}
        return Result(**fields, future_masks=tracking.roll.inverse.turn_maps(masks))

    def steps(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Result]]:
        """Yield each frame of a recording with what `step` gives, sooner than a loop would on two cores."""
        return ((frame, self.forecast_masks(tracking)) for frame, tracking in self.tracks(frames))

    def tracks(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Tracking]]:
        """The same for `track`. A second thread reads the frames a few ahead and, on the CPU, segments them."""
        if self.device.name != "cpu":
            yield from ((frame, self.track(frame)) for frame in prefetch(frames))
            return
        for view in prefetch(map(self._segment, frames)):
            is_current = view.roll == self._roll.roll
            yield view.as_taken, self._run_stages(view if is_current else self._segment(view.as_taken))

    def watch(self, zones: Workspace | str | PathLike[str] | None) -> None:
        """Replace the zones, between two steps. If the file is refused, the old ones stay."""
        self.workspace = _load(zones, Workspace, read_zones)
        self._zones = ZoneMonitor(self.workspace) if self.workspace else None

    def reset(self) -> None:
        """Start every stage afresh. What was learned of the wearer stays."""
        self._liveness = LivenessMonitor()
        self._roll = RollFinder(self._given_roll, self._networks["segmenter"], self.device.frames)
        self._head = HeadTracker(self._odometry, self.marker)
        self._reset_upright_stages()

    def _reset_upright_stages(self) -> None:
        """These see the picture turned upright. The head's does not, so the world stays put when the roll is found."""
        self._hands = HandFinder(self._networks["segmenter"], self._networks["verifier"])
        self._palms = PalmLocator()
        self._in_world = WorldForecaster(self.trajectories, add_pose_error=self._head.has_outside_reference)
        self._body = BodyTracker()
        self.watch(self.workspace)
        self._in_image = ImageForecaster(self._networks["usst_image"])
        self._masks = MaskForecaster(self._networks["egogan"])

    def _move_to_cpu(self) -> None:
        """The windows on the GPU are lost. The world, the roll and what was learned of the wearer stay."""
        networks, self.device = load_on_cpu(list(self.weights.values()), self.device.failover.failure)
        self._networks = dict(zip(MODEL_NAMES, networks, strict=True))
        self.trajectories.use_network(self._networks["usst"])
        known_roll = self._roll.roll if self._roll.is_known else None
        self._roll = RollFinder(known_roll, self._networks["segmenter"], self.device.frames)
        self._reset_upright_stages()
        log.warning("%s", self.device)

    def _doubted(self, trajectories: Trajectories) -> Trajectories:
        """Add a fault while the roll is unknown. With fewer than two forecasts, nothing in reach is clear anyway."""
        if self._roll.is_known or not all(state.has_forecast for state in trajectories.states):
            return trajectories
        return replace(trajectories, faults=(*trajectories.faults, ROLL_UNKNOWN))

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
