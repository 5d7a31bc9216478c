"""Read an RGB-D folder: `rgb/` and `depth/` images named by their time in seconds, and `camera.json`."""

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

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


def read_folder(folder: Path, report: Report) -> Iterator[Frame]:
    if not (folder / "rgb").is_dir():
        raise EgoForecastError(f"{folder} is neither a bag (no .mcap, .db3 or .bag) nor an RGB-D folder (no rgb/)")
    colours = _stamped_images(folder / "rgb")
    if not (folder / "depth").is_dir():
        for colour in colours:
            yield from report.attempt(lambda stamp_ns, path: Frame(stamp_ns, _read_rgb(path)), *colour)
        return
    intrinsics, depth_scale_m, size = _read_camera(folder / "camera.json")
    depths = _stamped_images(folder / "depth")
    if not depths:
        raise EgoForecastError(f"{folder / 'depth'} holds no images; remove it to forecast from colour alone")

    def decode(pair: Pair[Path]) -> Frame:
        depth = _read(pair.depth, cv2.IMREAD_UNCHANGED)
        if depth.dtype != np.uint16 or depth.ndim != 2:
            raise EgoForecastError(f"{pair.depth} must be a 16-bit, one-channel PNG")
        frame = Frame(pair.stamp_ns, _read_rgb(pair.colour), depth * np.float32(depth_scale_m), intrinsics)
        if size not in (None, frame.size):
            raise EgoForecastError(f"{pair.colour} is {frame.size}, but camera.json calibrates {size}")
        return frame

    pairer: Pairer[Path] = Pairer()
    events = [(t, False, path) for t, path in colours] + [(t, True, path) for t, path in depths]
    for stamp_ns, is_depth, path in sorted(events):
        if pair := pairer.add(stamp_ns, path, is_depth):
            yield from report.attempt(decode, pair)
    pairer.finish(report)


def _stamped_images(folder: Path) -> list[tuple[int, Path]]:
    images = [p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith(".")]
    for path in images:
        whole, point, fraction = path.stem.partition(".")
        if not (point and whole.isdecimal() and fraction.isdecimal()):  # a bare number may be a frame count
            raise EgoForecastError(f"{path} must be named by its time in seconds, such as 12.033{path.suffix}")
    return sorted((int(Decimal(path.stem) * NS_PER_S), path) for path in images)


def _read_camera(path: Path) -> tuple[Intrinsics, float, tuple[int, int] | None]:
    try:
        camera = json.loads(path.read_bytes())
        fx, fy, cx, cy = (float(camera[key]) for key in ("fx", "fy", "cx", "cy"))
        intrinsics = Intrinsics(fx, fy, cx, cy, camera.get("distortion", ()))
        depth_scale_m = float(camera["depth_scale_m"])
        if not 0 < depth_scale_m <= 0.01:
            raise ValueError(f"depth_scale_m is {depth_scale_m}; it is metres per unit, 0.001 for millimetres")
        if not camera.get("depth_registered_to_color", True):
            raise ValueError("depth must be registered (aligned) to colour")
        return intrinsics, depth_scale_m, (int(camera["width"]), int(camera["height"])) if "width" in camera else None
    except KeyError as error:
        raise EgoForecastError(f"{path} lacks {error}") from error
    except (OSError, ValueError, TypeError) as error:
        raise EgoForecastError(f"cannot use {path}: {error}") from error


def _read_rgb(path: Path) -> np.ndarray:
    return cv2.cvtColor(_read(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def _read(path: Path, flags: int) -> np.ndarray:
    return decode_file(path.read_bytes(), flags, str(path))
