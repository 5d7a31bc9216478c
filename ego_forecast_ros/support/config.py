"""Read the YAML files that describe a workspace, strictly."""

import reprlib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError, brief
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector

FORMAT_VERSION = 1
MAX_DISTANCE_M = 1e7  # allows map coordinates such as UTM
MAX_ANGLE_DEG = 360


class Section:
    """A YAML mapping that may hold only `keys`. Every error names `place`, which is the file and the part of it."""

    def __init__(self, values: Any, place: str, *keys: str) -> None:
        if not isinstance(values, dict):
            raise EgoForecastError(f"{place} must be a mapping of {', '.join(keys)}")
        for key in values:
            if key not in keys:
                nearest = get_close_matches(str(key), keys, n=1, cutoff=0)[0]
                raise EgoForecastError(f"{place}: there is no key {_quoted(key)}; the nearest is {nearest!r}")
        self.values = values
        self.place = place

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self.values.get(key, default)
        if value is None:
            raise EgoForecastError(f"{self.place} lacks {key}")
        if type(value) is not kind or value == "":
            raise EgoForecastError(f"{self.place}: {key} must be of type {kind.__name__}, got {_quoted(value)}")
        return value

    def numbers(self, key: str, count: int, low: float, high: float, default: Any = None) -> np.ndarray:
        value = self.values.get(key, default)
        items = value if isinstance(value, list) else [value]
        are_in_range = all(type(item) in (int, float) and low <= item <= high for item in items)
        if len(items) != count or not are_in_range:
            wanted = "a number" if count == 1 else f"{count} numbers"
            limits = f"from {low:g} to {high:g}"
            raise EgoForecastError(f"{self.place}: {key} must be {wanted} {limits}, got {_quoted(value)}")
        return np.array(items, float)

    def number(self, key: str, low: float, high: float, default: float | None = None) -> float:
        return float(self.numbers(key, 1, low, high, default)[0])

    def pose(self) -> np.ndarray:
        """From `position_m` and `rpy_deg`: roll, pitch and yaw about the fixed x, y and z, as in URDF."""
        rpy_deg = self.numbers("rpy_deg", 3, -MAX_ANGLE_DEG, MAX_ANGLE_DEG, default=[0, 0, 0])
        position_m = self.numbers("position_m", 3, -MAX_DISTANCE_M, MAX_DISTANCE_M)
        rotation_vectors_rad = np.diag(np.radians(rpy_deg))
        roll, pitch, yaw = map(rotation_from_vector, rotation_vectors_rad)
        return pose_from(yaw @ pitch @ roll, position_m)


def read_yaml(path: Path, *keys: str) -> Section:
    """Read a file whose top level is a mapping of `keys` and an optional `format_version`."""
    from ego_forecast_ros.support.safe_yaml import load_yaml  # the YAML library is slow to import

    section = Section(load_yaml(path), str(path), "format_version", *keys)
    version = section.get("format_version", int, FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise EgoForecastError(f"{path} has format version {_quoted(version)}, and this release reads {FORMAT_VERSION}")
    return section


def _quoted(value: Any) -> str:
    """A short `repr`, which does not walk the whole of a large value."""
    shortener = reprlib.Repr()
    shortener.maxlevel = 2
    return brief(shortener.repr(value))
