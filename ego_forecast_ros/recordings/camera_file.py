"""A folder's calibration: our `camera.json`, Open3D's intrinsics file, or the TUM benchmark's published values."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError, brief
from ego_forecast_ros.geometry.calibration import check_calibration
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.recordings.frame_rate import check_fps
from ego_forecast_ros.support.config import Section

MAX_DEPTH_SCALE_M = 0.01  # a larger value is probably in units per metre, such as 1000
SHARED_KEYS = ("width", "height", "fps", "note", "distortion", "fisheye", "depth_scale_m", "depth_registered_to_color")
OWN_KEYS = ("fx", "fy", "cx", "cy", *SHARED_KEYS)
# What Open3D's RealSense tools write about the device. None of it affects the frames.
OPEN3D_DEVICE_KEYS = ("device_name", "serial_number", "color_format", "depth_format", "stream_length_usec")
OPEN3D_KEYS = ("intrinsic_matrix", "depth_scale", *OPEN3D_DEVICE_KEYS, *SHARED_KEYS)
OPEN3D_UNITS_PER_M = 1000

TUM_DEPTH_SCALE_M = 1 / 5000
TUM_SIZE = (640, 480)
TUM_LENSES = {
    "freiburg1": Intrinsics(517.3, 516.5, 318.6, 255.3),
    "freiburg2": Intrinsics(520.9, 521.0, 325.1, 249.7),
    "freiburg3": Intrinsics(535.4, 539.2, 320.1, 247.6),
}


class Camera(NamedTuple):
    source: str  # what errors call it
    intrinsics: Intrinsics
    depth_scale_m: float
    size: tuple[int, int] | None

    def check_image(self, path: Path, size: tuple[int, int]) -> None:
        if self.size is not None and size != self.size:
            raise EgoForecastError(f"{path} is {size}, but {self.source} calibrates {self.size}")
        check_calibration(self.intrinsics, size, self.source)


def read_camera(path: Path) -> Camera:
    values = _read_values(path)
    with _naming(path):
        if "intrinsic_matrix" in values:
            values = _from_open3d(values) | values
        fx, fy, cx, cy = (float(values[key]) for key in ("fx", "fy", "cx", "cy"))
        intrinsics = Intrinsics(fx, fy, cx, cy, values.get("distortion", ()), _flag(values, "fisheye", False))
        depth_scale_m = float(values["depth_scale_m"])
        if not 0 < depth_scale_m <= MAX_DEPTH_SCALE_M:
            raise ValueError(f"depth_scale_m is {depth_scale_m}; it is metres per unit, 0.001 for millimetres")
        if not _flag(values, "depth_registered_to_color", True):
            raise ValueError("depth must be registered (aligned) to colour")
        size = (int(values["width"]), int(values["height"])) if "width" in values else None
    return Camera(path.name, intrinsics, depth_scale_m, size)


def read_fps(path: Path) -> float | None:
    values = _read_values(path)
    if "fps" not in values:
        return None
    with _naming(path):
        fps = float(values["fps"])
        check_fps(fps)
    return fps


def tum_camera(description: str) -> Camera | None:
    """The TUM RGB-D benchmark ships no calibration file. A sequence's name says which of three cameras took it."""
    for name, intrinsics in TUM_LENSES.items():
        if name in description.lower():
            return Camera(f"TUM's {name} calibration", intrinsics, TUM_DEPTH_SCALE_M, TUM_SIZE)
    return None


def _read_values(path: Path) -> dict[str, Any]:
    """An unknown key is refused."""
    with _naming(path):
        values = json.loads(path.read_bytes())
    is_open3d = isinstance(values, dict) and "intrinsic_matrix" in values
    return Section(values, str(path), *(OPEN3D_KEYS if is_open3d else OWN_KEYS)).values


def _from_open3d(values: dict[str, Any]) -> dict[str, Any]:
    if "depth_scale" in values and "depth_scale_m" in values:
        raise ValueError("give only one of depth_scale and depth_scale_m")
    fx, _, _, _, fy, _, cx, cy, _ = values["intrinsic_matrix"]  # column-major
    depth_scale_m = 1 / float(values.get("depth_scale", OPEN3D_UNITS_PER_M))
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "depth_scale_m": depth_scale_m}


def _flag(values: dict[str, Any], key: str, default: bool) -> bool:
    value = values.get(key, default)
    if value not in (True, False):
        raise ValueError(f"{key} must be true or false")
    return bool(value)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn whatever a malformed file raises into an error that names it."""
    try:
        yield
    except KeyError as error:
        raise EgoForecastError(f"{path} lacks {error}") from error
    except (OSError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise EgoForecastError(f"cannot use {path}: {brief(error)}") from error
