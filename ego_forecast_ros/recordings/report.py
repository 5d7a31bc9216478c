"""What a recording lacked, so that whoever reads it can say so."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame

MAX_FIRST_FAILURES = 30  # with no good frame among this many, the fault is the recording's and not one image's
log = logging.getLogger(__name__)


@dataclass
class Report:
    name: str
    notes: list[str] = field(default_factory=list)
    partial: bool = False  # part of the recording is lost
    quiet: bool = False
    _good: int = 0
    _bad: int = 0
    _failure: EgoForecastError | None = None

    def note(self, text: str, partial: bool = False) -> None:
        self.notes.append(text)
        self.partial |= partial
        if not self.quiet:
            log.warning("%s: %s", self.name, text)

    def attempt(self, decode: Callable[..., Frame], *arguments: Any) -> Iterator[Frame]:
        """Yield the frame, or count it as unusable."""
        try:
            frame = decode(*arguments)
        except EgoForecastError as error:
            self._bad, self._failure = self._bad + 1, self._failure or error
            if not self._good and self._bad >= MAX_FIRST_FAILURES:
                raise
        else:
            self._good += 1
            yield frame

    def finish(self) -> None:
        failure, self._failure = self._failure, None
        if failure and not self._good:
            raise failure
        if failure:
            self.note(f"{self._bad} of {self._good + self._bad} frames were skipped; the first: {failure}")
