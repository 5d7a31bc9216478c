"""How fast a robot may move, from 0 to 1, given its zones. Advisory, and not safety-rated."""

from ego_forecast_ros.settings import RobotSettings
from ego_forecast_ros.support.timing import NS_PER_S, is_contiguous
from ego_forecast_ros.workspace.report import ZoneReport, ZoneState

HYSTERESIS_M = 0.02  # several times the jitter of a measured distance
# A robot that stops for a forecast takes its zones' velocity away, which clears them while the hand is still coming.
HOLD_S = 0.5
RISE_S = 0.3  # from a stop to full speed


class SpeedScale:
    """0 unless every zone is clear, and otherwise in proportion to the wearer's distance from the nearest.

    It falls at once. Once the zones have been clear for a while it rises gradually, and only as far as it would if the
    wearer were a little nearer.
    """

    def __init__(self, settings: RobotSettings) -> None:
        self._settings = settings
        self._stamp_ns: int | None = None
        self._clear_s = 0.0
        self._scale = 0.0

    def step(self, stamp_ns: int, report: ZoneReport | None) -> float:
        """Without a report nothing is known, and the scale is 0."""
        previous_ns = self._stamp_ns
        self._stamp_ns = stamp_ns
        if not is_contiguous(previous_ns, stamp_ns) or report is None or report.states.max() != ZoneState.CLEAR:
            self._clear_s = 0.0
            self._scale = 0.0
            return self._scale

        elapsed_s = (stamp_ns - (previous_ns or 0)) / NS_PER_S
        self._clear_s += elapsed_s
        rising_s = min(elapsed_s, max(self._clear_s - HOLD_S, 0))
        highest = self._scale + rising_s / RISE_S
        distance_m = float(report.distances_m.min())
        held = max(self._scale, self._allowed(distance_m - HYSTERESIS_M))
        self._scale = min(held, self._allowed(distance_m), highest)
        return self._scale

    def _allowed(self, distance_m: float) -> float:
        stop_m, slow_m = self._settings.stop_distance_m, self._settings.slow_distance_m
        if not distance_m > stop_m:
            return 0.0
        return (distance_m - stop_m) / (slow_m - stop_m) if distance_m < slow_m else 1.0
