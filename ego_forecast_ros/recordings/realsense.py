"""Read a RealSense camera, or a recording of its SDK, with depth aligned to colour."""

from collections.abc import Generator
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS
from ego_forecast_ros.settings import CameraSettings

TIMEOUT_MS = 5000
POLL_MS = 200


def load_sdk() -> Any:
    try:
        import pyrealsense2
    except ImportError as error:
        fix = "sudo apt install libusb-1.0-0" if "libusb" in str(error) else "pip install pyrealsense2"
        raise EgoForecastError(f"cannot load the RealSense SDK ({error}); run `{fix}`") from error
    return pyrealsense2


def read_realsense(mode: CameraSettings) -> Generator[Frame, None, None]:
    """Yield frames until a recording ends; a recording is read as fast as it is consumed, with nothing skipped."""
    rs = load_sdk()
    try:
        pipeline = rs.pipeline()
        device = pipeline.start(_configure(rs, mode)).get_device()
        try:
            playback = device.as_playback() if mode.playback else None
            if playback:
                playback.set_real_time(False)
            align, waited_ms = rs.align(rs.stream.color), 0
            while waited_ms < TIMEOUT_MS:
                arrived, frames = pipeline.try_wait_for_frames(POLL_MS)
                waited_ms = 0 if arrived else waited_ms + POLL_MS
                if arrived and frames.get_color_frame() and frames.get_depth_frame():
                    yield _to_frame(align.process(frames))
                elif playback and playback.current_status() == rs.playback_status.stopped:
                    return
            raise RuntimeError(f"no frame arrived in {TIMEOUT_MS // 1000} s")
        finally:
            pipeline.stop()
    except RuntimeError as error:
        raise EgoForecastError(f"RealSense{f' recording {mode.playback}' if mode.playback else ''}: {error}") from error


def _configure(rs: Any, mode: CameraSettings) -> Any:
    config = rs.config()
    if mode.playback:
        config.enable_device_from_file(mode.playback, repeat_playback=False)
        config.enable_stream(rs.stream.color)
        config.enable_stream(rs.stream.depth)
        return config
    serials = [device.get_info(rs.camera_info.serial_number) for device in rs.context().query_devices()]
    if not serials or mode.serial not in ("", *serials):
        raise RuntimeError(f"camera {mode.serial} is not among {serials}" if serials else "no camera is connected")
    config.enable_device(mode.serial or serials[0])
    config.enable_stream(rs.stream.color, mode.width, mode.height, rs.format.rgb8, mode.fps)
    config.enable_stream(rs.stream.depth, mode.width, mode.height, rs.format.z16, mode.fps)
    return config


def _to_frame(frames: Any) -> Frame:
    """Copy the pixels out, because the SDK reuses its buffers."""
    colour, depth = frames.get_color_frame(), frames.get_depth_frame()
    if (layout := colour.profile.format().name) not in COLOUR_ENCODINGS:
        raise RuntimeError(f"colour is {layout}; record it as rgb8")
    rgb: np.ndarray = np.array(colour.get_data()).view(np.uint8).reshape(colour.get_height(), colour.get_width(), -1)
    if (conversion := COLOUR_ENCODINGS[layout][1]) is not None:
        rgb = cv2.cvtColor(rgb, conversion)
    lens = colour.profile.as_video_stream_profile().get_intrinsics()
    # As realsense2_camera does, treat every Brown-Conrady variant as OpenCV's model.
    fisheye = lens.model.name == "kannala_brandt4"
    distortion = lens.coeffs[:4] if fisheye else lens.coeffs if any(lens.coeffs) else ()
    intrinsics = Intrinsics(lens.fx, lens.fy, lens.ppx, lens.ppy, distortion, fisheye)
    depth_m = np.asarray(depth.get_data()) * np.float32(depth.get_units())
    return Frame(round(colour.get_timestamp() * 1e3) * 1000, rgb, depth_m, intrinsics)
