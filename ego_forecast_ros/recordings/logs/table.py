"""A log as CSV, with a row for each sample and named columns."""

import csv
import json
import math
from array import array
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from ego_forecast_ros.errors import EgoForecastError, brief
from ego_forecast_ros.geometry.poses import pose_from_numbers
from ego_forecast_ros.recordings.logs.columns import BODIES, HEAD_COLUMNS, Columns, find_columns, is_header
from ego_forecast_ros.recordings.logs.raw import MAX_SAMPLES, MAX_TIME_S, TIME_OUT_OF_RANGE, RawLog
from ego_forecast_ros.support.timing import NS_PER_S

DELIMITERS = ",;\t"
MAX_TITLE_LINES = 100  # above the header
MAX_LINE_LENGTH = 100_000  # a row of every joint of both hands is a tenth of this
MISSING_CELLS = {"", "na", "n/a", "#n/a", "null", "none"}
FLAGS = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}
WIDTHS = dict(zip(BODIES, (len(HEAD_COLUMNS), 3, 3), strict=True))  # how many numbers each body has


def read_table(path: Path) -> RawLog:
    try:
        with path.open("rb") as start:
            encoding = json.detect_encoding(start.read(4))
        with path.open(encoding=encoding, errors="replace", newline="") as file:
            return _read(file)
    except (OSError, csv.Error, EgoForecastError) as error:
        raise EgoForecastError(f"{path} is not a log of tracked hands: {brief(error)}") from error


def _read(file: TextIO) -> RawLog:
    lines = _lines(file)
    header_number, header, delimiter = _find_header(lines)
    columns = find_columns(header)
    last_index = max(columns.time, *columns.tracked.values(), *map(max, columns.coordinates.values()))
    stamps_ns = array("q")
    numbers = array("d")
    short_line = 0
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in rows:
        line_number = header_number + rows.line_num
        if not "".join(cells).strip() or cells[0].startswith("# ") or cells == header:
            continue
        if short_line:
            raise EgoForecastError(f"line {short_line} has fewer cells than the header")
        if len(cells) <= last_index:
            short_line = line_number
            continue
        if "".join(cells[len(header) :]).strip():
            raise EgoForecastError(f"line {line_number} has more cells than the header; are its decimals commas?")
        if len(stamps_ns) == MAX_SAMPLES:
            raise EgoForecastError(f"it is over the limit of {MAX_SAMPLES} rows")
        try:
            stamps_ns.append(_stamp_ns(cells[columns.time], columns.ns_per_unit))
            numbers.extend(_coordinates(cells, columns))
        except EgoForecastError as error:
            raise EgoForecastError(f"line {line_number}: {error}") from error
    heads, palms_m = np.hsplit(np.reshape(numbers, (-1, sum(WIDTHS.values()))), [WIDTHS["head"]])
    return RawLog(np.array(stamps_ns), _poses(heads), palms_m.reshape(-1, 2, 3), is_cut_short=bool(short_line))


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise EgoForecastError(f"a line is over the limit of {MAX_LINE_LENGTH} characters")
        yield line


def _find_header(lines: Iterator[str]) -> tuple[int, list[str], str]:
    """Return its line number, its cells and their delimiter."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), start=1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if is_header(cells):
                return number, cells, delimiter
    raise EgoForecastError(f"no line names its columns: time_s, {', '.join(HEAD_COLUMNS)}, left_x and so on to right_z")


def _stamp_ns(cell: str, ns_per_unit: int) -> int:
    try:
        stamp_ns = Decimal(_with_decimal_point(cell)) * ns_per_unit  # a float would lose the nanoseconds
        is_in_range = abs(stamp_ns) <= MAX_TIME_S * NS_PER_S
    except ArithmeticError:
        raise EgoForecastError(f"the time {cell[:40]!r} is not a number") from None
    if not is_in_range:
        raise EgoForecastError(TIME_OUT_OF_RANGE)
    return round(stamp_ns)


def _coordinates(cells: list[str], columns: Columns) -> Iterator[float]:
    for body, width in WIDTHS.items():
        is_flagged_lost = body in columns.tracked and not _flag(cells[columns.tracked[body]])
        if is_flagged_lost or body not in columns.coordinates:
            yield from [math.nan] * width
        else:
            yield from (_number(cells[index]) for index in columns.coordinates[body])


def _number(cell: str) -> float:
    try:
        return float(_with_decimal_point(cell))
    except ValueError:
        if cell.strip().lower() in MISSING_CELLS:
            return math.nan
        raise EgoForecastError(f"{cell[:40]!r} is not a number") from None


def _flag(cell: str) -> bool:
    word = _with_decimal_point(cell).strip().lower()
    if word not in FLAGS and word not in MISSING_CELLS:
        raise EgoForecastError(f"a tracked flag must be 1, 0, true or false, got {cell[:40]!r}")
    return FLAGS.get(word, False)


def _with_decimal_point(cell: str) -> str:
    """Loggers and spreadsheets write a decimal comma in many locales."""
    return cell.replace(",", ".")


def _poses(heads: np.ndarray) -> np.ndarray:
    poses = np.empty((len(heads), 4, 4))
    for index, xyz_xyzw in enumerate(heads):
        pose = pose_from_numbers(xyz_xyzw)
        poses[index] = np.nan if pose is None else pose
    return poses
