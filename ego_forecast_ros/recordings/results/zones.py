"""Zone states as CSV, one row for each frame and zone."""

import csv
import math
from typing import IO

from ego_forecast_ros.result import Tracking
from ego_forecast_ros.workspace.zones import Workspace

FORMAT_VERSION = 1
COLUMNS = (
    "format_version",
    "stamp_ns",
    "zone",
    "state",
    "parts",
    "reason",
    "probability",
    "earliest_s",
    "distance_m",
    "plausible_distance_m",
)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class ZoneTable:
    def __init__(self, file: IO[str], workspace: Workspace) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)
        # An apostrophe keeps a spreadsheet from running a name as a formula.
        self._names = [f"'{z.name}" if z.name.startswith(FORMULA_STARTS) else z.name for z in workspace.zones]

    def add(self, tracking: Tracking) -> None:
        if not tracking.zones:
            return
        for index, name in enumerate(self._names):
            summary = tracking.zones.summary(index)
            parts = " ".join(part.key for part in summary.parts)
            distances_m = tracking.zones.distances_m[index], tracking.zones.plausible_distances_m[index]
            values = summary.probability, summary.earliest_s, *distances_m
            figures = ("" if math.isnan(value) else f"{value:.3f}" for value in values)
            self._writer.writerow(
                [FORMAT_VERSION, tracking.stamp_ns, name, summary.state.label, parts, summary.reason, *figures]
            )
