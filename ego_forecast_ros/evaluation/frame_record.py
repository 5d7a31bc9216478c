"""What scoring needs to know of one frame, whether it comes from the step or from a bag of the node's outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics, normalise_px
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.support.faults import Cause
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZONS_S
from ego_forecast_ros.trajectories.types import TrackState

DROPPED = "dropped"  # the state of both hands in a frame that the node never answered
STALE = TrackState.STALE.label  # the state of both hands in a frame whose image is a repeat
FORECAST_STATES = {state.label for state in TrackState if state.has_forecast}
POSE_LOST_STATES = {TrackState.ODOMETRY_LOST.label, TrackState.NOT_ANCHORED.label, STALE}
POSE_FAULTS = {Cause.POSE_LOST, Cause.POSE_NOT_RECOVERED, Cause.POSE_AMBIGUOUS}
PICTURE_WIDTH_PX = 320
HAND_LABELS = (1, 2)  # left and right, in a hand mask
SAMPLES_PER_CELL_SIDE = 4


def _all_nan(*shape: int) -> Callable[[], np.ndarray]:
    return partial(np.full, shape, np.nan)


@dataclass(eq=False)
class FrameRecord:
    """A path holds the current palm and then its 30 forecast steps. NaN means none."""

    stamp_ns: int
    states: tuple[str, ...] = (DROPPED, DROPPED)  # each hand's `TrackState.label`
    paths_m: np.ndarray = field(default_factory=_all_nan(2, 1 + FUTURE_STEPS, 3))
    covariances_m2: np.ndarray = field(default_factory=_all_nan(2, FUTURE_STEPS, 3, 3))
    paths_in_image: np.ndarray = field(default_factory=_all_nan(2, 1 + FUTURE_STEPS, 2))  # normalised
    world_frame: str = ""
    world_T_camera: np.ndarray | None = None
    masks: np.ndarray | None = None  # see `masks_on_grid`
    future_masks: np.ndarray = field(default_factory=_all_nan(len(MASK_HORIZONS_S), *GRID_SIZE[::-1]))  # of either hand
    picture: np.ndarray | None = None  # a small copy of the image, for the report's examples
    picture_intrinsics: Intrinsics | None = None
    stages_ms: dict[str, float] = field(default_factory=dict)
    faults: frozenset[Cause] = frozenset()  # those that the step reported; a bag of outputs has none
    # Ground truth. Without it, the outcome of an earlier forecast is what this frame saw.
    true_palms_m: np.ndarray | None = None
    true_masks: np.ndarray | None = None
    is_unplaced: bool = False  # the truth's world is unknown here, through no fault of the forecaster

    @property
    def is_live(self) -> bool:
        """Whether this frame shows anything new. One that does not has no forecasts, and is no outcome either."""
        return DROPPED not in self.states and STALE not in self.states

    @property
    def lacks_camera_pose(self) -> bool:
        """Whether there is a forecast without the pose that it was made from, as when a recorder missed `odom`."""
        return self.world_T_camera is None and not FORECAST_STATES.isdisjoint(self.states)

    @property
    def is_pose_lost(self) -> bool:
        return Cause.POSE_LOST in self.faults or not POSE_LOST_STATES.isdisjoint(self.states)

    @property
    def has_pose_fault(self) -> bool:
        return self.is_pose_lost or not POSE_FAULTS.isdisjoint(self.faults)

    @property
    def palms_m(self) -> np.ndarray:
        return self.paths_m[:, 0]

    @property
    def palms_in_image(self) -> np.ndarray:
        return self.paths_in_image[:, 0]

    @property
    def outcome_palms_m(self) -> np.ndarray:
        return self.palms_m if self.true_palms_m is None else self.true_palms_m

    @property
    def outcome_masks(self) -> np.ndarray | None:
        return self.masks if self.true_masks is None else self.true_masks

    def set_picture(self, rgb: np.ndarray, intrinsics: Intrinsics | None) -> None:
        height, width = rgb.shape[:2]
        size = PICTURE_WIDTH_PX, max(round(PICTURE_WIDTH_PX * height / width), 1)
        self.picture = cv2.resize(rgb, size)  # without averaging, which would read every pixel of every frame
        self.picture_intrinsics = intrinsics.resized((width, height), size) if intrinsics else None


def record_from_tracking(tracking: Tracking) -> FrameRecord:
    """The part of a record that needs no image."""
    forecast = tracking.trajectories
    states = tuple(state.label for state in forecast.states)
    faults = frozenset(fault.cause for fault in tracking.faults)
    record = FrameRecord(tracking.stamp_ns, states, stages_ms=tracking.stages_ms, faults=faults)
    if record.is_live:  # a frozen picture would make holding still look perfect
        # The `trajectories` topic carries a palm only with its forecast, and both sources must score alike.
        palms_m = np.where(np.isnan(forecast.positions_m[:, 0]), np.nan, tracking.palms_m)
        record.paths_m = np.concatenate([palms_m[:, None], forecast.positions_m], 1)
        record.covariances_m2 = forecast.covariances_m2
        record.world_T_camera = tracking.world_T_camera
    return record


def record_from_result(frame: Frame, result: Result) -> FrameRecord:
    record = record_from_tracking(result)
    if record.is_live:
        paths_px = np.concatenate([result.palms_px[:, None], result.future_palms_px], 1)
        record.paths_in_image = normalise_px(paths_px, frame.size)
        record.masks = masks_on_grid(result.hand_mask)
        record.future_masks = resize_maps(result.future_masks.sum(1), GRID_SIZE)
        record.set_picture(frame.rgb, frame.intrinsics)
    return record


def masks_on_grid(hand_mask: np.ndarray) -> np.ndarray:
    """From a label image of any size, return the fraction (2, 48, 64) of each cell that each hand covers."""
    width, height = GRID_SIZE
    fine_size = SAMPLES_PER_CELL_SIDE * width, SAMPLES_PER_CELL_SIDE * height
    labels = cv2.resize(hand_mask, fine_size, interpolation=cv2.INTER_NEAREST_EXACT)
    samples = np.uint8(SAMPLES_PER_CELL_SIDE**2)  # so that a cell's mean is its count, which bytes hold exactly
    counts = np.array([shrink((labels == label) * samples, GRID_SIZE) for label in HAND_LABELS])
    return counts / np.float32(samples)
