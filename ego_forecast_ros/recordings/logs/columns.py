"""Find a CSV log's columns by their names, whatever their order, case and punctuation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.trajectories.types import HAND_NAMES

NS_PER_UNIT = {"": NS_PER_S, "s": NS_PER_S, "ms": 1_000_000, "us": 1_000, "ns": 1}
HEAD_COLUMNS = tuple(f"head_{part}" for part in ("x", "y", "z", "qx", "qy", "qz", "qw"))
BODIES = ("head", *HAND_NAMES)
# These match a name in lower case, with nothing but its letters and digits.
TIME_NAME = re.compile(r"(?:t|time|timestamp|stamp)(?P<unit>s|ms|us|ns)?")
POSITION_NAME = re.compile(r"(head|left|right)(?:palm|hand)?(?:pos|position)?([xyz])m?")
QUATERNION_NAME = re.compile(r"(head)(?:q|quat|rot|rotation|orientation)([xyzw])")
TRACKED_NAME = re.compile(r"(head|left|right)(?:palm|hand)?(?:is)?(?:tracked|valid)")


class Columns(NamedTuple):
    """Indices into a row. A hand that was not recorded has none."""

    time: int
    ns_per_unit: int
    coordinates: dict[str, list[int]]  # by body
    tracked: dict[str, int]  # by body, for those that have a flag


def is_header(cells: Sequence[str]) -> bool:
    return sum(bool(_standard_name(cell)) for cell in cells) > 1


def find_columns(header: Sequence[str]) -> Columns:
    indices: dict[str, int] = {}
    for index, cell in enumerate(header):
        name = _standard_name(cell)
        if name in indices:
            raise EgoForecastError(f"columns {indices[name] + 1} and {index + 1} are both `{name}`; rename one")
        if name:
            indices[name] = index
    wanted = {"head": HEAD_COLUMNS}
    for hand in HAND_NAMES:
        names = tuple(f"{hand}_{axis}" for axis in "xyz")
        if not indices.keys().isdisjoint(names):
            wanted[hand] = names
    missing = [name for names in (["time"], *wanted.values()) for name in names if name not in indices]
    if len(wanted) == 1:
        missing.append("left_x to left_z, or right_x to right_z")
    if missing:
        raise EgoForecastError(f"it lacks the columns {', '.join(missing)}")
    time_name = TIME_NAME.fullmatch(_plain(header[indices["time"]]))
    assert time_name
    return Columns(
        time=indices["time"],
        ns_per_unit=NS_PER_UNIT[time_name["unit"] or ""],
        coordinates={body: [indices[name] for name in names] for body, names in wanted.items()},
        tracked={body: indices[f"{body}_tracked"] for body in wanted if f"{body}_tracked" in indices},
    )


def _standard_name(cell: str) -> str:
    """Empty for a column that is not read."""
    name = _plain(cell)
    if TIME_NAME.fullmatch(name):
        return "time"
    if match := POSITION_NAME.fullmatch(name):
        return f"{match[1]}_{match[2]}"
    if match := QUATERNION_NAME.fullmatch(name):
        return f"{match[1]}_q{match[2]}"
    if match := TRACKED_NAME.fullmatch(name):
        return f"{match[1]}_tracked"
    return ""


def _plain(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())
