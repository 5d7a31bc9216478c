"""Read an RGB-D folder: colour images, depth images and a calibration."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.images.compressed import decode_file
from ego_forecast_ros.images.depth_unit import DepthUnit
from ego_forecast_ros.images.raw import RawDepth
from ego_forecast_ros.recordings.camera_file import Camera, read_camera, read_fps, tum_camera
from ego_forecast_ros.recordings.folder_layout import Layout, find_layout, images_in
from ego_forecast_ros.recordings.folder_times import (
    Numbers,
    Timeline,
    image_numbers,
    timeline_of_indices,
    timeline_of_times,
)
from ego_forecast_ros.recordings.frame_rate import DEFAULT_FPS, UNUSED_FPS_NOTE
from ego_forecast_ros.recordings.pairing import Pair, Pairer
from ego_forecast_ros.recordings.report import Report

UNIT_FIX = "set depth_scale_m in camera.json to the metres per unit, 0.001 for millimetres"


def read_folder(folder: Path, report: Report, fps: float | None = None) -> Iterator[Frame]:
    """`fps` is the rate of images that are named by their index."""
    layout = find_layout(folder)
    if layout.colour is None:
        raise EgoForecastError(
            f"{folder} is neither a bag (no .mcap, .db3 or .bag) nor an RGB-D folder (no rgb/ or color/)"
        )
    colour_numbers = image_numbers(images_in(layout.colour), layout.colour_list)
    timeline = _timeline(colour_numbers, layout, fps, report)
    colour_images = timeline.stamped(colour_numbers)
    if layout.depth is None:
        for stamp_ns, path in colour_images:
            yield from report.attempt(_read_colour_frame, stamp_ns, path)
        return

    camera = _camera(folder, layout, report)
    depth_unit = DepthUnit(f"the depth in {layout.depth}", UNIT_FIX, report.note)
    depth_images = timeline.stamped(image_numbers(images_in(layout.depth), layout.depth_list))
    images = [(stamp_ns, False, path) for stamp_ns, path in colour_images]
    images += [(stamp_ns, True, path) for stamp_ns, path in depth_images]
    pairer: Pairer[Path] = Pairer()
    for stamp_ns, is_depth, path in sorted(images):
        pair = pairer.add(stamp_ns, path, is_depth)
        if pair:
            yield from report.attempt(_read_rgbd_frame, pair, camera, depth_unit)
    pairer.finish(report)


def _timeline(numbers: Numbers, layout: Layout, given_fps: float | None, report: Report) -> Timeline:
    timeline = timeline_of_times(numbers)
    if timeline:
        if given_fps:
            report.note(UNUSED_FPS_NOTE)
        return timeline
    stated_fps = read_fps(layout.camera) if layout.camera else None
    fps = given_fps or stated_fps
    if not fps:
        report.note(f"the images have no times, so {DEFAULT_FPS} Hz is assumed; set --fps, or fps in camera.json")
    return timeline_of_indices(numbers, fps or DEFAULT_FPS)


def _camera(folder: Path, layout: Layout, report: Report) -> Camera:
    if layout.camera:
        return read_camera(layout.camera)
    description = folder.resolve().name
    if layout.colour_list:  # its header names the sequence
        description += layout.colour_list.read_text("utf-8", errors="replace")
    camera = tum_camera(description)
    if camera is None:
        raise EgoForecastError(
            f"{folder} has depth but no camera.json; write one with fx, fy, cx, cy and depth_scale_m"
        )
    report.note(f"there is no camera.json, so {camera.source} is used")
    return camera


def _read_colour_frame(stamp_ns: int, path: Path) -> Frame:
    return Frame(stamp_ns, _read_rgb(path))


def _read_rgbd_frame(pair: Pair[Path], camera: Camera, depth_unit: DepthUnit) -> Frame:
    rgb = _read_rgb(pair.colour)
    height, width = rgb.shape[:2]
    camera.check_image(pair.colour, (width, height))
    samples = _read_image(pair.depth, cv2.IMREAD_UNCHANGED)
    if samples.dtype != np.uint16 or samples.ndim != 2:
        raise EgoForecastError(f"{pair.depth} must be a 16-bit, one-channel PNG")
    unit_m = depth_unit.unit_m(RawDepth(samples, camera.depth_scale_m))
    return Frame(pair.stamp_ns, rgb, RawDepth(samples, unit_m).metres(), camera.intrinsics)


def _read_rgb(path: Path) -> np.ndarray:
    return cv2.cvtColor(_read_image(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def _read_image(path: Path, flags: int) -> np.ndarray:
    return decode_file(path.read_bytes(), flags, str(path))
