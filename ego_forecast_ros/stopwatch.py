"""Time the stages of a step."""

from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.laps_ms: dict[str, float] = {}
        self._lap_s = perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last lap towards `stage`."""
        before_s, self._lap_s = self._lap_s, perf_counter()
        self.laps_ms[stage] = self.laps_ms.get(stage, 0) + 1000 * (self._lap_s - before_s)
