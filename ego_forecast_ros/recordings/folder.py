"""Read an RGB-D folder: `rgb/` and `depth/` images named by their time in seconds, and `camera.json`."""

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.images.compressed import decode_file
from ego_forecast_ros.recordings.pairing import Pair, Pairer
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.support.timing import NS_PER_S

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
MAX_TIME_S = 2**31 - 1  # the most that a ROS stamp holds
MAX_DEPTH_SCALE_M = 0.01  # a larger value is probably in units per metre, such as 1000


class Camera(NamedTuple):
    """The contents of `camera.json`."""

    intrinsics: Intrinsics
    depth_scale_m: float
    size: tuple[int, int] | None


def read_folder(folder: Path, report: Report) -> Iterator[Frame]:
    if not (folder / "rgb").is_dir():
        raise EgoForecastError(f"{folder} is neither a bag (no .mcap, .db3 or .bag) nor an RGB-D folder (no rgb/)")
    colour_images = _stamped_images(folder / "rgb")
    if not (folder / "depth").is_dir():
        for stamp_ns, path in colour_images:
            yield from report.attempt(_read_colour_frame, stamp_ns, path)
        return

    camera = read_camera(folder / "camera.json")
    depth_images = _stamped_images(folder / "depth")
    if not depth_images:
        raise EgoForecastError(f"{folder / 'depth'} holds no images; remove it to forecast from colour alone")
    images = [(stamp_ns, False, path) for stamp_ns, path in colour_images]
    images += [(stamp_ns, True, path) for stamp_ns, path in depth_images]
    pairer: Pairer[Path] = Pairer()
    for stamp_ns, is_depth, path in sorted(images):
        pair = pairer.add(stamp_ns, path, is_depth)
        if pair:
            yield from report.attempt(_read_rgbd_frame, pair, camera)
    pairer.finish(report)


def read_camera(path: Path) -> Camera:
    try:
        values = json.loads(path.read_bytes())
        fx, fy, cx, cy = (float(values[key]) for key in ("fx", "fy", "cx", "cy"))
        intrinsics = Intrinsics(fx, fy, cx, cy, values.get("distortion", ()))
        depth_scale_m = float(values["depth_scale_m"])
        if not 0 < depth_scale_m <= MAX_DEPTH_SCALE_M:
            raise ValueError(f"depth_scale_m is {depth_scale_m}; it is metres per unit, 0.001 for millimetres")
        if not values.get("depth_registered_to_color", True):
            raise ValueError("depth must be registered (aligned) to colour")
        size = (int(values["width"]), int(values["height"])) if "width" in values else None
    except KeyError as error:
        raise EgoForecastError(f"{path} lacks {error}") from error
    except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise EgoForecastError(f"cannot use {path}: {error}") from error
    return Camera(intrinsics, depth_scale_m, size)


def _stamped_images(folder: Path) -> list[tuple[int, Path]]:
    """Return each image's stamp and path, in time order."""
    images = []
    for path in folder.iterdir():
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("."):
            images.append((_stamp_from_name(path), path))
    return sorted(images)


def _stamp_from_name(path: Path) -> int:
    # The decimal point is required, because a whole number may be a frame's index.
    whole, _, fraction = path.stem.partition(".")
    if not (whole.isdecimal() and fraction.isdecimal()) or int(whole) > MAX_TIME_S:
        raise EgoForecastError(f"{path} must be named by its time in seconds, such as 12.033{path.suffix}")
    return int(Decimal(path.stem) * NS_PER_S)


def _read_colour_frame(stamp_ns: int, path: Path) -> Frame:
    return Frame(stamp_ns, _read_rgb(path))


def _read_rgbd_frame(pair: Pair[Path], camera: Camera) -> Frame:
    depth = _read_image(pair.depth, cv2.IMREAD_UNCHANGED)
    if depth.dtype != np.uint16 or depth.ndim != 2:
        raise EgoForecastError(f"{pair.depth} must be a 16-bit, one-channel PNG")
    depth_m = depth * np.float32(camera.depth_scale_m)
    frame = Frame(pair.stamp_ns, _read_rgb(pair.colour), depth_m, camera.intrinsics)
    if camera.size is not None and frame.size != camera.size:
        raise EgoForecastError(f"{pair.colour} is {frame.size}, but camera.json calibrates {camera.size}")
    return frame


def _read_rgb(path: Path) -> np.ndarray:
    return cv2.cvtColor(_read_image(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def _read_image(path: Path, flags: int) -> np.ndarray:
    return decode_file(path.read_bytes(), flags, str(path))
