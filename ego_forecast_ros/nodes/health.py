"""Report on /diagnostics and in the log."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from ego_forecast_ros.messages.build import ERROR, OK, WARN
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.nodes.problems import Episodes, Problem, Problems

QUEUE_DEPTH = 10
MAX_STAMP_LEAD_S = 0.02  # no image comes from the future, so this only allows for imperfect synchronisation
MAX_STAMP_LAG_S = 0.3  # a forecast much older than this has expired on arrival


class Status(NamedTuple):
    """What is reported besides the problems."""

    summary: str = ""  # the message while nothing is wrong
    device: str = ""
    values: Mapping[str, object] = {}
    stamp_age_s: float | None = None  # None leaves the clock unchecked


class Health:
    def __init__(self, node: Node) -> None:
        self.problems = Problems()
        self._node = node
        self._name = node.get_fully_qualified_name().lstrip("/")
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", QUEUE_DEPTH)
        self._episodes = Episodes()

    def report(self, status: Status) -> None:
        """Publish the status with every problem since the last report."""
        statuses = [self._forecaster_status(status)]
        if status.stamp_age_s is not None:
            statuses.append(self._clock_status(status.stamp_age_s))
        header = messages.header(self._node.get_clock().now().nanoseconds, "")
        self._publisher.publish(messages.statuses(header, statuses))

    def _forecaster_status(self, status: Status) -> Any:
        problems = self.problems.take()
        for problem in problems:
            self._log(problem)
        level = max((problem.level for problem in problems), default=OK)
        message = " | ".join(map(str, problems)) or status.summary
        values = {"causes": ", ".join(problem.cause for problem in problems), **status.values}
        return messages.status(level, f"{self._name}: forecaster", message, values, status.device)

    def _clock_status(self, age_s: float) -> Any:
        name = f"{self._name}: clock"
        values = {"stamp_age_s": f"{age_s:.3f}"}
        if -MAX_STAMP_LEAD_S <= age_s <= MAX_STAMP_LAG_S:
            return messages.status(OK, name, "in step", values)
        direction = "behind" if age_s > 0 else "ahead of"
        message = (
            f"the camera's stamps are {abs(age_s):.2f} s {direction} this machine's clock; synchronise the clocks "
            "(chrony or PTP), or for a bag, play it with --clock and set use_sim_time:=true"
        )
        self._log(Problem(WARN, "clock", message))
        return messages.status(WARN, name, message, values)

    def _log(self, problem: Problem) -> None:
        if not problem.logged or not self._episodes.begins(problem.cause, time.monotonic()):
            return
        if problem.level == ERROR:  # rclpy allows one severity for each line that logs
            self._node.get_logger().error(str(problem))
        else:
            self._node.get_logger().warning(str(problem))
