"""Count what the forecaster does, and report it on /diagnostics."""

import math
import time
from collections import deque
from dataclasses import asdict
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from ego_forecast_ros.messages.build import ERROR, OK, WARN
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.trajectories.adaptation import Skill
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState

GRACE_S = 4.0  # Fast DDS's defaults: up to 3 s to find a driver, and 1 s more for its topics
MAX_STAMP_LEAD_S, MAX_STAMP_LAG_S = 0.02, 0.3


class Health:
    def __init__(self, node: Node, device: str, check_clock: bool) -> None:
        self._node, self._device, self._check_clock = node, device, check_clock
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.processed = self.forecast = self.rejected = 0
        self.states: tuple[TrackState, ...] = (TrackState.STALE,) * 2
        self.rejection: str | None = None
        self._steps_ms: deque[float] = deque(maxlen=100)
        self._ages_s: deque[float] = deque(maxlen=30)
        self._started_s = self._reported_s = time.monotonic()
        self._reported_count = 0
        self._logged: dict[str, str] = {}

    def count(self, stamp_ns: int, states: tuple[TrackState, ...], step_s: float) -> None:
        self.processed += 1
        self.forecast += any(state.has_forecast for state in states)
        self.states = states
        self._steps_ms.append(1000 * step_s)
        self._ages_s.append((self._node.get_clock().now().nanoseconds - stamp_ns) / NS_PER_S)

    def report(self, input_problem: str | None, counts: dict[str, int], skill: Skill | None) -> None:
        now_s, frames = time.monotonic(), self.processed - self._reported_count
        rate_hz = frames / (now_s - self._reported_s)
        self._reported_s, self._reported_count = now_s, self.processed
        problem = self.rejection or input_problem or (None if frames else "colour and depth stamps do not match")
        self.rejection = None
        hands = {name: state.label for name, state in zip(HAND_NAMES, self.states, strict=True)}
        degraded = problem or not {TrackState.ODOMETRY_LOST, TrackState.NO_DEPTH}.isdisjoint(self.states)
        values = {
            "device": self._device,
            **hands,
            **counts,
            "rate_hz": f"{rate_hz:.1f}",
            "track_ms": f"{median(self._steps_ms.copy() or [math.nan]):.1f}",
            **{name: round(value, 4) for name, value in (asdict(skill) if skill else {}).items()},
        }
        summary, name = ", ".join(f"{name}: {label}" for name, label in hands.items()), self._name()
        level = ERROR if not frames else WARN if degraded else OK
        statuses = [messages.status(level, f"{name}: forecaster", problem or summary, values, self._device)]
        self._log("input", problem)
        if self._check_clock and self._ages_s:
            age_s = median(self._ages_s.copy())
            problem, values = _clock_problem(age_s), {"stamp_age_s": f"{age_s:.3f}"}
            statuses.append(messages.status(WARN if problem else OK, f"{name}: clock", problem or "in step", values))
            self._log("clock", problem)
        self._publisher.publish(
            messages.statuses(messages.header(self._node.get_clock().now().nanoseconds, ""), statuses)
        )

    def _name(self) -> str:
        return str(self._node.get_fully_qualified_name()).lstrip("/")

    def _log(self, subject: str, problem: str | None) -> None:
        """Once for each problem, whatever its figures do meanwhile."""
        gist = "".join(character for character in problem or "" if not character.isdigit())
        if not problem or time.monotonic() - self._started_s > GRACE_S:
            if problem and gist != self._logged.get(subject):
                self._node.get_logger().warning(problem)
            self._logged[subject] = gist


def _clock_problem(age_s: float) -> str | None:
    if -MAX_STAMP_LEAD_S <= age_s <= MAX_STAMP_LAG_S:
        return None
    return (
        f"the camera's stamps are {abs(age_s):.2f} s {'behind' if age_s > 0 else 'ahead of'} this machine's clock; "
        "synchronise the clocks (chrony or PTP), or for a bag, play it with --clock and set use_sim_time:=true"
    )
