"""Read the YAML files that describe a workspace, strictly."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20
MAX_DISTANCE_M = 1e7


class Section:
    """A mapping whose every fault is named with its place."""

    def __init__(self, values: Any, place: str, *keys: str) -> None:
        if not isinstance(values, dict):
            raise EgoForecastError(f"{place} must be a mapping of {', '.join(keys)}")
        for key in values:
            if key not in keys:
                nearest = get_close_matches(str(key), keys, 1, 0)[0]
                raise EgoForecastError(f"{place}: there is no key {key!r}; the nearest is {nearest!r}")
        self.values, self.place = values, place

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self.values.get(key, default)
        if value is None:
            raise EgoForecastError(f"{self.place} lacks {key}")
        if type(value) is not kind or value == "":
            raise EgoForecastError(f"{self.place}: {key} must be of type {kind.__name__}, got {value!r}")
        return value

    def numbers(self, key: str, count: int, low: float, high: float, default: Any = None) -> np.ndarray:
        value = self.values.get(key, default)
        items = value if isinstance(value, list) else [value]
        if len(items) != count or not all(type(item) in (int, float) and low <= item <= high for item in items):
            wanted = "a number" if count == 1 else f"{count} numbers"
            raise EgoForecastError(f"{self.place}: {key} must be {wanted} from {low:g} to {high:g}, got {value!r}")
        return np.array(items, float)

    def number(self, key: str, low: float, high: float, default: float | None = None) -> float:
        return float(self.numbers(key, 1, low, high, default)[0])

    def pose(self) -> np.ndarray:
        """From `position_m` and `rpy_deg`: roll, pitch and yaw about the fixed x, y and z, as in URDF."""
        roll, pitch, yaw = map(
            rotation_from_vector, np.diag(np.radians(self.numbers("rpy_deg", 3, -360, 360, [0] * 3)))
        )
        return pose_from(yaw @ pitch @ roll, self.numbers("position_m", 3, -MAX_DISTANCE_M, MAX_DISTANCE_M))


def read_yaml(path: Path, *keys: str) -> Section:
    from ruamel.yaml import YAML, YAMLError

    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise EgoForecastError(f"it is over the limit of {MAX_FILE_BYTES} bytes")
        values = YAML(typ="safe", pure=True).load(path.read_bytes())
    except (OSError, ValueError, YAMLError, RecursionError) as error:
        raise EgoForecastError(f"cannot read {path}: {error}") from error
    section = Section(values, str(path), "format_version", *keys)
    if (version := section.get("format_version", int, FORMAT_VERSION)) != FORMAT_VERSION:
        raise EgoForecastError(f"{path} has format version {version}, and this release reads {FORMAT_VERSION}")
    return section
