"""Faults as CSV, one row for each unbroken run of frames with the same cause."""

import csv
import logging
from typing import IO

from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.timing import is_contiguous

FORMAT_VERSION = 1
COLUMNS = ("format_version", "first_stamp_ns", "last_stamp_ns", "cause", "message")
GAP = Fault(Cause.STALE, "the recording has a gap here, or its stamps go back")
log = logging.getLogger(__name__)


class FaultTable:
    """It also logs each cause, the first time that it occurs."""

    def __init__(self, file: IO[str]) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)
        self._open: dict[Cause, tuple[int, Fault]] = {}
        self._logged: set[Cause] = set()
        self._stamp_ns: int | None = None

    def add(self, tracking: Tracking) -> None:
        current = {fault.cause: fault for fault in tracking.faults}
        for cause in [cause for cause in self._open if cause not in current]:
            self._end(cause)
        if self._stamp_ns is not None and not is_contiguous(self._stamp_ns, tracking.stamp_ns):
            self._log(GAP)
            self._writer.writerow([FORMAT_VERSION, self._stamp_ns, tracking.stamp_ns, GAP.cause.value, GAP.message])
        for cause, fault in current.items():
            self._log(fault)
            self._open.setdefault(cause, (tracking.stamp_ns, fault))
        self._stamp_ns = tracking.stamp_ns

    def close(self) -> None:
        for cause in list(self._open):
            self._end(cause)

    def _end(self, cause: Cause) -> None:
        first_ns, fault = self._open.pop(cause)
        self._writer.writerow([FORMAT_VERSION, first_ns, self._stamp_ns, cause.value, fault.message])

    def _log(self, fault: Fault) -> None:
        if fault.cause not in self._logged:
            self._logged.add(fault.cause)
            log.warning("%s", fault)
