"""Add to each overlay what then really happened. That takes the next second's frames, so it is only for recordings."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.drawing.canvas import WHITE, Canvas
from ego_forecast_ros.drawing.legend import Key, Mark, draw_legend
from ego_forecast_ros.drawing.overlay import LEGEND, draw_time_marks, forecast_paths_px
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics, denormalise_px, normalise_px
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.result import Result
from ego_forecast_ros.support.faults import Cause
from ego_forecast_ros.support.timing import FUTURE_STEPS, NS_PER_S, STEP_HZ, is_contiguous
from ego_forecast_ros.support.windows import JITTER_NS, resample, true_runs
from ego_forecast_ros.trajectories.types import TrackState

OFFSETS_NS = np.arange(FUTURE_STEPS + 1) * NS_PER_S // STEP_HZ
MAX_HELD = 96  # overlays, which bounds the memory. Above this many frames a second, outcomes end early
DOT_PX = 4
DOT_STEPS = 3  # a dot every tenth of a second
OUTCOME_LEGEND = (Key(Mark.DOTS, WHITE, "what happened"),)

StampedPicture = tuple[int, np.ndarray]


class _Held(NamedTuple):
    stamp_ns: int
    overlay: np.ndarray
    frame_size: tuple[int, int]
    intrinsics: Intrinsics | None
    world_T_camera: np.ndarray | None
    states: tuple[TrackState, ...]
    forecasts_px: np.ndarray
    palms: np.ndarray  # in normalised image coordinates, since the size may change
    palms_m: np.ndarray
    is_adrift: bool  # the pose has not been recovered, and jumps when it is


class Hindsight:
    """Holds each overlay for a second. Every one comes back once, in order, from `add` or from `finish`."""

    def __init__(self) -> None:
        self._held: deque[_Held] = deque()

    def add(self, frame: Frame, result: Result, overlay: np.ndarray) -> list[StampedPicture]:
        """Take a frame's overlay, which is left unchanged, and return the earlier ones whose second has passed."""
        finished = []
        if self._held and not is_contiguous(self._held[-1].stamp_ns, frame.stamp_ns):
            finished = self.finish()
        states = result.trajectories.states
        is_frozen = TrackState.STALE in states  # the picture then does not show where the hands are
        held = _Held(
            stamp_ns=frame.stamp_ns,
            overlay=overlay,
            frame_size=frame.size,
            intrinsics=frame.intrinsics,
            world_T_camera=result.world_T_camera,
            states=states,
            forecasts_px=forecast_paths_px(frame, result),
            palms=np.full((2, 2), np.nan) if is_frozen else normalise_px(result.palms_px, frame.size),
            palms_m=np.full((2, 3), np.nan) if is_frozen else result.palms_m,
            is_adrift=any(fault.cause == Cause.POSE_NOT_RECOVERED for fault in result.faults),
        )
        self._held.append(held)
        while len(self._held) > MAX_HELD or frame.stamp_ns - self._held[0].stamp_ns >= OFFSETS_NS[-1]:
            finished.append(self._draw_oldest())
        return finished

    def finish(self) -> list[StampedPicture]:
        """Return the overlays that are still held, with their outcomes as far as they go."""
        return [self._draw_oldest() for _ in range(len(self._held))]

    def _draw_oldest(self) -> StampedPicture:
        now = self._held[0]
        canvas = Canvas(now.overlay.copy(), now.frame_size)
        for hand in np.flatnonzero(np.isfinite(now.palms[:, 0])).tolist():
            outcome_px = self._outcome_px(hand)
            for seen in true_runs(np.isfinite(outcome_px[:, 0])):
                canvas.line(outcome_px[seen], WHITE, width=1)
            canvas.dots(outcome_px[DOT_STEPS::DOT_STEPS], WHITE, DOT_PX)
        draw_time_marks(canvas, now.forecasts_px)  # again, so that no dot hides them
        draw_legend(canvas.image, OUTCOME_LEGEND, first_cell=len(LEGEND))
        self._held.popleft()
        return now.stamp_ns, canvas.image

    def _outcome_px(self, hand: int) -> np.ndarray:
        """Where the palm was seen at each step (31, 2). Like the forecast, it is in the world if it can be."""
        now = self._held[0]
        if not (now.states[hand].has_forecast and now.intrinsics and now.world_T_camera is not None):
            return denormalise_px(self._at_steps([later.palms[hand] for later in self._held]), now.frame_size)
        palms_m = []
        for later in self._held:
            if later.world_T_camera is None or later.is_adrift != now.is_adrift:  # the world may have moved
                break
            palms_m.append(later.palms_m[hand])
        return now.intrinsics.project(transform(invert(now.world_T_camera), self._at_steps(palms_m)))

    def _at_steps(self, palms: list[np.ndarray]) -> np.ndarray:
        """Resample the palms of the first frames held. NaN where there was none, and after the last."""
        stamps_ns = np.array([held.stamp_ns for held in self._held])[: len(palms)]
        wanted_ns = stamps_ns[0] + OFFSETS_NS
        track = resample(stamps_ns, np.array(palms, float), wanted_ns)
        track[wanted_ns > stamps_ns[-1] + JITTER_NS] = np.nan
        return track
