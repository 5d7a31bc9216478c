"""The times of a folder's images, from their names or from TUM's lists."""

import re
from decimal import Decimal
from itertools import pairwise
from pathlib import Path, PurePosixPath
from statistics import median_low
from typing import NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.timing import FIRST_STAMP_NS, NS_PER_S

NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
MAX_TIME_S = 2**31 - 1  # the most that a ROS stamp holds
NS_PER_US = 1_000
NS_PER_MS = 1_000_000
MIN_PERIOD_NS = 2 * NS_PER_MS  # no camera is faster, so the step between two names tells their unit
MIN_EPOCH_MS = 10**11  # in 1973; no frame's index is as large
NAMING_FIX = "must be named by its index or its time, such as frame_000012.png or 12.033.png"

Numbers = dict[Path, Decimal]  # each image's index or time


class Timeline(NamedTuple):
    """Maps the numbers in the names to stamps."""

    ns_per_unit: Decimal
    first_number: Decimal = Decimal(0)
    first_ns: int = 0

    def stamped(self, numbers: Numbers) -> list[tuple[int, Path]]:
        """Return each image's stamp and path, in time order."""
        images = []
        for path, number in numbers.items():
            stamp_ns = self.first_ns + int((number - self.first_number) * self.ns_per_unit)
            if stamp_ns // NS_PER_S > MAX_TIME_S:
                raise EgoForecastError(f"{path} {NAMING_FIX}; its number is too large for a time")
            images.append((stamp_ns, path))
        return sorted(images)


def image_numbers(images: list[Path], time_list: Path | None) -> Numbers:
    """The times in the list, if it has every image; otherwise the number that changes from name to name."""
    listed = _read_time_list(time_list) if time_list else {}
    if all(path.name in listed for path in images):
        return {path: listed[path.name] for path in images}

    rows = [NUMBER.findall(path.stem) for path in images]
    for path, row in zip(images, rows, strict=True):
        if not row:
            raise EgoForecastError(f"{path} {NAMING_FIX}")
        if len(row) != len(rows[0]) or _fraction_marks(row) != _fraction_marks(rows[0]):
            raise EgoForecastError(f"{path} is not named like {images[0].name}; each image {NAMING_FIX}")
    columns = list(zip(*rows, strict=True))
    changing = [column for column in columns if len(set(column)) > 1]
    if len(changing) > 1:
        raise EgoForecastError(f"several numbers change in the names in {images[0].parent}; each image {NAMING_FIX}")
    column = changing[0] if changing else columns[-1]
    return dict(zip(images, map(Decimal, column), strict=True))


def timeline_of_times(numbers: Numbers) -> Timeline | None:
    """Return None if the numbers are indices."""
    if any(number.as_tuple().exponent for number in numbers.values()):  # a decimal point means seconds
        return Timeline(Decimal(NS_PER_S))
    step = _typical_step(numbers)
    for ns_per_unit in (1, NS_PER_US):
        if step * ns_per_unit >= MIN_PERIOD_NS:
            return Timeline(Decimal(ns_per_unit))
    if step > 1 and min(numbers.values()) >= MIN_EPOCH_MS:
        return Timeline(Decimal(NS_PER_MS))
    return None


def timeline_of_indices(numbers: Numbers, fps: float) -> Timeline:
    """The typical step between two indices is one frame, so a missing image leaves a gap."""
    ns_per_unit = NS_PER_S / Decimal(fps) / _typical_step(numbers)
    return Timeline(ns_per_unit, min(numbers.values()), FIRST_STAMP_NS)


def _typical_step(numbers: Numbers) -> Decimal:
    steps = [later - earlier for earlier, later in pairwise(sorted(set(numbers.values())))]
    return median_low(steps) if steps else Decimal(1)


def _fraction_marks(row: list[str]) -> list[bool]:
    return ["." in number for number in row]


def _read_time_list(path: Path) -> dict[str, Decimal]:
    """Seconds by file name, from lines of `seconds path`."""
    seconds = {}
    for line in path.read_text("utf-8-sig", errors="replace").splitlines():
        words = line.split(maxsplit=1)
        if len(words) == 2 and NUMBER.fullmatch(words[0]):
            seconds[PurePosixPath(words[1].strip()).name] = Decimal(words[0])
    return seconds
