"""Publish each result, the urgent part at once and the slow parts in threads, and withdraw it when it is stale."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.messages.occupancy import OBSTACLE_TOPICS
from ego_forecast_ros.messages.outputs import DRAWING_TOPICS, FUTURE_MASK_TOPICS, Outputs, Place
from ego_forecast_ros.messages.sink import Sink
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.nodes.problems import Problem, Problems
from ego_forecast_ros.nodes.workers import Workers
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S, Throttle
from ego_forecast_ros.trajectories.types import TrackState
from ego_forecast_ros.workspace.zones import Workspace

REPEAT_S = 0.1  # unknown zones are sent this often, so that a late subscriber hears them and RViz's markers last
MAX_UNDRAWN_NS = NS_PER_S // 5  # while frames are waiting; well within the markers' lifetime
STALE_STATES = (TrackState.STALE, TrackState.STALE)
SILENCE = Fault(Cause.STALE, f"there was no new frame to forecast from for {MAX_GAP_S} s")
LATE_RESULT = Fault(Cause.STALE, f"the newest result is over {MAX_GAP_S} s old; the machine or the camera is too slow")


class Job(NamedTuple):
    epoch: int  # how many withdrawals came before it; after one more, the job is void
    place: Place
    frame: Frame | None  # None for tracked hands
    tracking: Tracking
    is_behind: bool  # the next frame was already waiting


def _is_drawn(job: Job, throttle: Throttle) -> bool:
    """Drawings would cost a node that is behind its forecasts, so it then makes only those that the throttle allows."""
    return throttle.allows(time.monotonic_ns()) or not job.is_behind


class ResultPublisher:
    """Once a result is withdrawn, no thread sends any part of it. `place` names the frames until the first result."""

    def __init__(
        self,
        outputs: Outputs,
        sink: Sink,
        forecast_masks: Callable[[Tracking], Result] | None,
        problems: Problems,
        place: Place,
    ) -> None:
        self._outputs = outputs
        self._sink = sink
        self._forecast_masks = forecast_masks
        self._problems = problems

        self._lock = threading.Lock()  # guards the state below, and the topics of `send_tracking`
        self.active = False
        self.states: tuple[TrackState, ...] = STALE_STATES
        self._withdrawn = True
        self._epoch = 0
        self._place = place
        self._published_s = time.monotonic()
        self._zones_expire_s = self._published_s
        self._zones_are_current = False

        # Each slow part has a thread, which takes the newest job and holds its own lock while it sends.
        self._for_obstacles: Mailbox[Job] = Mailbox()
        self._for_masks: Mailbox[Job] = Mailbox()
        self._for_drawings: Mailbox[Job] = Mailbox()
        self._for_overlay: Mailbox[tuple[Job, Result]] = Mailbox()
        self._obstacles_lock = threading.Lock()
        self._masks_lock = threading.Lock()
        self._drawings_lock = threading.Lock()
        self._overlay_lock = threading.Lock()
        self._drawings_throttle = Throttle(MAX_UNDRAWN_NS)
        self._overlay_throttle = Throttle(MAX_UNDRAWN_NS)

    def start(self, workers: Workers) -> None:
        workers.serve(self._for_obstacles, self._send_obstacles)
        workers.serve(self._for_masks, self._send_masks)
        workers.serve(self._for_drawings, self._send_drawings)
        workers.serve(self._for_overlay, self._send_overlay)
        workers.repeat(self._expire_zones)

    @property
    def masks_skipped(self) -> int:
        return self._for_masks.dropped

    def publish(self, place: Place, frame: Frame | None, tracking: Tracking, arrived_s: float, is_behind: bool) -> None:
        """Send the first half of a step, and pass the rest on. `arrived_s` is when its frame reached the node."""
        with self._lock:
            if not self.active:
                return
            self._published_s = time.monotonic()
            self._zones_expire_s = arrived_s + MAX_GAP_S
            if self._published_s > self._zones_expire_s:
                tracking = tracking.with_fault(LATE_RESULT)
            self._outputs.send_tracking(place, frame, tracking)
            self.states = tracking.trajectories.states
            self._withdrawn = False
            self._zones_are_current = tracking.zones is not None
            self._place = place
            job = Job(self._epoch, place, frame, tracking, is_behind)

        for fault in tracking.faults:
            self._problems.add(Problem.of(fault))
        if any(map(self._sink.wanted, OBSTACLE_TOPICS)):
            self._for_obstacles.put(job)
        if frame and any(map(self._sink.wanted, FUTURE_MASK_TOPICS)):
            self._for_masks.put(job)
        if any(map(self._sink.wanted, DRAWING_TOPICS)) and _is_drawn(job, self._drawings_throttle):
            self._for_drawings.put(job)

    def _send_obstacles(self, job: Job) -> None:
        with self._obstacles_lock:
            if job.epoch == self._epoch:
                self._outputs.send_obstacles(job.place, job.tracking)

    def _send_masks(self, job: Job) -> None:
        assert self._forecast_masks and job.frame
        result = self._forecast_masks(job.tracking)  # outside the lock, because a `paper` model takes seconds
        with self._masks_lock:
            if job.epoch != self._epoch:
                return
            self._outputs.send_masks(job.place, job.frame, result)
        if self._sink.wanted("overlay") and _is_drawn(job, self._overlay_throttle):
            self._for_overlay.put((job, result))

    def _send_drawings(self, job: Job) -> None:
        with self._drawings_lock:
            if job.epoch == self._epoch:
                self._outputs.send_drawings(job.place, job.frame, job.tracking)

    def _send_overlay(self, job_and_result: tuple[Job, Result]) -> None:
        job, result = job_and_result
        with self._overlay_lock:
            if job.frame and job.epoch == self._epoch:
                self._outputs.send_overlay(job.place, job.frame, result)

    def activate(self) -> None:
        self.active = True

    def deactivate(self) -> None:
        with self._lock:
            self.active = False
            self._withdraw()

    def withdraw_if_silent(self) -> None:
        """Call this between steps, so that a frame that is still in its step cannot follow the withdrawal."""
        with self._lock:
            if not self._withdrawn and time.monotonic() - self._published_s > MAX_GAP_S:
                self._withdraw()
                self._problems.add(Problem.of(SILENCE))

    def reset(self) -> None:
        """Leave nothing of the old world on any topic, in any queue or in any trail."""
        with self._lock:
            self._withdraw()
            with self._drawings_lock:
                self._outputs.forget_drawings()

    def watch(self, workspace: Workspace | None) -> None:
        """Take other zones, between two steps. They are unknown until the next result, and the forecasts go on."""
        with self._lock, self._drawings_lock, self._obstacles_lock:
            self._void_jobs()
            self._outputs.watch(workspace)
            if self.active:
                self._outputs.send_unknown_zones(self._place_now())

    def _void_jobs(self) -> None:
        with self._masks_lock:
            self._epoch += 1

    def _withdraw(self) -> None:
        self._void_jobs()
        place = self._place_now()
        self._zones_expire_s = time.monotonic()
        self._zones_are_current = False
        self._send_unknown(place)
        if self._withdrawn:
            return
        self._withdrawn = True
        self.states = STALE_STATES
        self._outputs.send_stale_trajectories(place)
        self._send_stale_drawings(place)
        with self._overlay_lock:
            self._outputs.send_blank_overlay(place)

    def _expire_zones(self) -> None:
        """This has a thread of its own, so that zones become unknown on time even if a step hangs."""
        with self._lock:
            remaining_s = self._zones_expire_s - time.monotonic()
            if remaining_s <= 0:
                place = self._place_now()
                self._send_unknown(place)
                if self._withdrawn:
                    self._send_stale_drawings(place)
                if self._zones_are_current:
                    self._zones_are_current = False
                    self._problems.add(Problem.of(LATE_RESULT))
        time.sleep(min(remaining_s, REPEAT_S) if remaining_s > 0 else REPEAT_S)

    def _send_unknown(self, place: Place) -> None:
        self._outputs.send_unknown_zones(place)
        with self._obstacles_lock:
            self._outputs.send_obstacles(place, None)

    def _send_stale_drawings(self, place: Place) -> None:
        with self._drawings_lock:
            self._outputs.send_drawings(place, None, None)

    def _place_now(self) -> Place:
        """The last result's frames, at the present time on the camera's clock."""
        elapsed_ns = round((time.monotonic() - self._published_s) * NS_PER_S)
        return self._place._replace(stamp_ns=self._place.stamp_ns + elapsed_ns)
