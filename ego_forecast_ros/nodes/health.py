"""Count what the forecaster does, and report it on /diagnostics."""

import time
from collections import deque
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState

GRACE_S = 3.0  # discovery may take this long


class Health:
    def __init__(self, node: Node, device: str) -> None:
        self._node, self._device = node, device
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.processed = self.forecast = self.rejected = 0
        self.states: tuple[TrackState, ...] = (TrackState.STALE,) * 2
        self.rejection: str | None = None
        self._steps_ms: deque[float] = deque(maxlen=100)
        self._started_s = self._reported_s = time.monotonic()
        self._reported_count, self._logged = 0, ""

    def count(self, states: tuple[TrackState, ...], step_s: float) -> None:
        self.processed += 1
        self.forecast += TrackState.FORECAST in states
        self.states = states
        self._steps_ms.append(1000 * step_s)

    def report(self, input_problem: str | None, counts: dict[str, int]) -> None:
        now_s, frames = time.monotonic(), self.processed - self._reported_count
        rate_hz = frames / (now_s - self._reported_s)
        self._reported_s, self._reported_count = now_s, self.processed
        problem = self.rejection or input_problem or (None if frames else "colour and depth stamps do not match")
        self.rejection = None
        if problem and problem != self._logged and now_s - self._started_s > GRACE_S:
            self._node.get_logger().warning(problem)
            self._logged = problem
        elif not problem:
            self._logged = ""
        hands = {name: state.label for name, state in zip(HAND_NAMES, self.states, strict=True)}
        degraded = problem or not {TrackState.ODOMETRY_LOST, TrackState.NO_DEPTH}.isdisjoint(self.states)
        values = {
            "device": self._device,
            **hands,
            **counts,
            "rate_hz": f"{rate_hz:.1f}",
            "track_ms": f"{median(self._steps_ms.copy() or [float('nan')]):.1f}",
        }
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if not frames else DiagnosticStatus.WARN if degraded else DiagnosticStatus.OK,
            name=f"{self._node.get_name()}: forecaster",
            hardware_id=self._device,
            message=problem or ", ".join(f"{name}: {label}" for name, label in hands.items()),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
