"""What is wrong, gathered between two reports and logged once for each episode."""

import threading
from typing import NamedTuple

from ego_forecast_ros.messages.build import ERROR, WARN
from ego_forecast_ros.support.faults import Cause, Fault

# These leave the robot without a forecast that it can trust. Every other cause is a warning.
ERROR_CAUSES = (
    Cause.STALE,
    Cause.REPEATED_COLOUR,
    Cause.REPEATED_DEPTH,
    Cause.LENS_COVERED,
    Cause.POSE_LOST,
    Cause.POSE_NOT_RECOVERED,
    Cause.WRONG_FRAME,
    Cause.NO_TRANSFORM,
    Cause.STALE_TRANSFORM,
    Cause.TRANSFORM_JUMPED,
)
EPISODE_GAP_S = 5.0  # a cause that returns sooner than this is flickering, and is not logged again


class Problem(NamedTuple):
    """One of the step's faults, or something that only the node can know."""

    level: int  # DiagnosticStatus's WARN or ERROR
    cause: str
    message: str
    logged: bool = True  # false if it was logged as it happened, or may only mean that discovery is not complete

    @staticmethod
    def of(fault: Fault) -> "Problem":
        return Problem(ERROR if fault.cause in ERROR_CAUSES else WARN, fault.cause.value, fault.message)

    def __str__(self) -> str:
        return f"{self.cause}: {self.message}"


class Problems:
    """Keeps the latest problem of each cause until it is reported, however briefly it lasted. Any thread may `add`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_cause: dict[str, Problem] = {}

    def add(self, problem: Problem) -> None:
        with self._lock:
            self._by_cause[problem.cause] = problem

    def take(self) -> list[Problem]:
        """All since the last call, the gravest first."""
        with self._lock:
            problems = list(self._by_cause.values())
            self._by_cause.clear()
        return sorted(problems, key=lambda problem: problem.level, reverse=True)


class Episodes:
    def __init__(self) -> None:
        self._last_seen_s: dict[str, float] = {}

    def begins(self, cause: str, now_s: float) -> bool:
        """Record that a cause is present, and return whether that starts a new episode."""
        last_seen_s = self._last_seen_s.get(cause)
        self._last_seen_s[cause] = now_s
        return last_seen_s is None or now_s - last_seen_s > EPISODE_GAP_S
