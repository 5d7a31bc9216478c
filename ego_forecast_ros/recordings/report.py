"""What a recording lacked, so that whoever reads it can say so."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.images.depth_unit import DepthUnitError

MAX_INITIAL_FAILURES = 30  # with no good frame among this many, the whole recording is unusable
log = logging.getLogger(__name__)


@dataclass
class Report:
    name: str
    notes: list[str] = field(default_factory=list)
    partial: bool = False  # part of the recording is lost
    quiet: bool = False  # keep the notes without logging them
    _decoded: int = 0
    _failed: int = 0
    _first_error: EgoForecastError | None = None

    def note(self, text: str, partial: bool = False) -> None:
        self.notes.append(text)
        self.partial |= partial
        if not self.quiet:
            log.warning("%s: %s", self.name, text)

    def attempt(self, decode: Callable[..., Frame], *arguments: Any) -> Iterator[Frame]:
        """Yield the decoded frame, or count it as unusable and yield nothing."""
        try:
            frame = decode(*arguments)
        except EgoForecastError as error:
            self._failed += 1
            self._first_error = self._first_error or error
            may_recover = isinstance(error, DepthUnitError)  # the recording may begin with a distant view
            if not self._decoded and self._failed >= MAX_INITIAL_FAILURES and not may_recover:
                raise
        else:
            self._decoded += 1
            yield frame

    def finish(self) -> None:
        """Note the frames that failed to decode, or raise if all of them did."""
        error = self._first_error
        if error is None:
            return
        self._first_error = None  # so that a second call adds nothing
        if not self._decoded:
            raise error
        total = self._decoded + self._failed
        self.note(f"{self._failed} of {total} frames were skipped; the first: {error}", partial=True)
