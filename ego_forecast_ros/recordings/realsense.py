"""Read a RealSense camera, or a recording of its SDK, with depth aligned to colour."""

import time
from collections.abc import Generator, Iterator
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.calibration import check_calibration
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS
from ego_forecast_ros.recordings.realsense_modes import depth_mode
from ego_forecast_ros.settings import CameraSettings

POLL_MS = 200
START_TIMEOUT_S = 5.0  # as long as the SDK's own `wait_for_frames` waits
STALL_TIMEOUT_S = 1.0  # three frames at the lowest rate that is accepted
MS_PER_S = 1000
US_PER_MS = 1000
NS_PER_US = 1000
FISHEYE_COEFFICIENTS = 4


def load_sdk() -> Any:
    try:
        import pyrealsense2
    except ImportError as error:
        fix = "sudo apt install libusb-1.0-0" if "libusb" in str(error) else "pip install pyrealsense2"
        raise EgoForecastError(f"cannot load the RealSense SDK ({error}); run `{fix}`") from error
    return pyrealsense2


def read_realsense(settings: CameraSettings) -> Generator[Frame, None, None]:
    """Yield each image once, until a recording ends or a camera stalls. A recording waits for its consumer."""
    rs = load_sdk()
    try:
        pipeline = rs.pipeline()
        device = pipeline.start(_configure(rs, settings)).get_device()
        try:
            if settings.playback:
                framesets = _recorded_framesets(rs, pipeline, device.as_playback())
            else:
                _hold_frame_rate(rs, device)
                framesets = _live_framesets(pipeline, settings.fps)
            align = rs.align(rs.stream.color)
            for frameset in framesets:
                yield _to_frame(align.process(frameset))
        finally:
            pipeline.stop()
    except RuntimeError as error:  # the SDK's one exception
        source = f"RealSense recording {settings.playback}" if settings.playback else "RealSense"
        raise EgoForecastError(f"{source}: {error}") from error


class _FrameNumbers:
    """The SDK fills each frameset with every stream's last frame, so only its number shows that one has stalled."""

    def __init__(self) -> None:
        self._accepted = {"colour": -1, "depth": -1}

    def stalled_streams(self, frameset: Any) -> list[str]:
        """Name the streams with no frame newer than the last accepted. If there are none, accept this frameset."""
        frames = {"colour": frameset.get_color_frame(), "depth": frameset.get_depth_frame()}
        numbers = {name: frame.get_frame_number() if frame else -1 for name, frame in frames.items()}
        stalled = [name for name, number in numbers.items() if number <= self._accepted[name]]
        if not stalled:
            self._accepted = numbers
        return stalled


def _live_framesets(pipeline: Any, fps: int) -> Iterator[Any]:
    """Yield framesets whose colour and depth are both new and of one moment. Raise if those stop coming."""
    numbers = _FrameNumbers()
    has_first_numbers = False
    problem = "no frame arrived"
    timeout_s = START_TIMEOUT_S
    waiting_since_s = time.monotonic()
    while time.monotonic() - waiting_since_s < timeout_s:
        arrived, frameset = pipeline.try_wait_for_frames(POLL_MS)
        if not arrived:
            continue
        stalled = numbers.stalled_streams(frameset)
        if stalled:
            problem = f"there was no new {' or '.join(stalled)} image"
            continue
        if not has_first_numbers:  # nothing shows yet that the streams advance
            has_first_numbers = True
            continue
        skew_ms = abs(frameset.get_color_frame().get_timestamp() - frameset.get_depth_frame().get_timestamp())
        if skew_ms > MS_PER_S / fps:
            problem = f"colour and depth were stamped {skew_ms:.0f} ms apart"
            continue
        yield frameset
        problem = "no frame arrived"
        timeout_s = STALL_TIMEOUT_S
        waiting_since_s = time.monotonic()
    raise RuntimeError(f"{problem} for {timeout_s:g} s")


def _recorded_framesets(rs: Any, pipeline: Any, playback: Any) -> Iterator[Any]:
    playback.set_real_time(False)
    numbers = _FrameNumbers()
    waited_ms = 0
    while waited_ms < START_TIMEOUT_S * MS_PER_S:
        arrived, frameset = pipeline.try_wait_for_frames(POLL_MS)
        if arrived:
            waited_ms = 0
            if not numbers.stalled_streams(frameset):
                yield frameset
        elif playback.current_status() == rs.playback_status.stopped:
            return
        else:
            waited_ms += POLL_MS
    raise RuntimeError(f"no frame arrived for {START_TIMEOUT_S:g} s")


def _configure(rs: Any, settings: CameraSettings) -> Any:
    config = rs.config()
    if settings.playback:
        config.enable_device_from_file(settings.playback, repeat_playback=False)
        config.enable_stream(rs.stream.color)
        config.enable_stream(rs.stream.depth)
        return config
    serial, device = _find_device(rs, settings.serial)
    depth = depth_mode(rs, device, settings)
    config.enable_device(serial)
    config.enable_stream(rs.stream.color, settings.width, settings.height, rs.format.rgb8, settings.fps)
    config.enable_stream(rs.stream.depth, depth.width(), depth.height(), rs.format.z16, settings.fps)
    return config


def _find_device(rs: Any, wanted: str) -> tuple[str, Any]:
    """The camera with the wanted serial number, or the first if `wanted` is empty, and its number."""
    devices = {device.get_info(rs.camera_info.serial_number): device for device in rs.context().query_devices()}
    if not devices:
        raise RuntimeError("no camera is connected")
    if wanted and wanted not in devices:
        raise RuntimeError(f"camera {wanted} is not among {list(devices)}")
    serial = wanted or next(iter(devices))
    return serial, devices[serial]


def _hold_frame_rate(rs: Any, device: Any) -> None:
    """With auto-exposure priority, a dim room lengthens the exposure, which slows the stream and blurs the hands."""
    for sensor in device.query_sensors():
        if sensor.supports(rs.option.auto_exposure_priority):
            sensor.set_option(rs.option.auto_exposure_priority, 0)


def _to_frame(frameset: Any) -> Frame:
    colour = frameset.get_color_frame()
    depth = frameset.get_depth_frame()
    # The SDK's stamps are float milliseconds, which hold no more than microseconds at today's dates.
    stamp_ns = round(colour.get_timestamp() * US_PER_MS) * NS_PER_US
    depth_m = np.asarray(depth.get_data()) * np.float32(depth.get_units())
    intrinsics = _to_intrinsics(colour)
    check_calibration(intrinsics, (colour.get_width(), colour.get_height()), "the RealSense's own calibration")
    return Frame(stamp_ns, _to_rgb(colour), depth_m, intrinsics)


def _to_rgb(colour: Any) -> np.ndarray:
    """Copy the pixels out, because the SDK reuses its buffers."""
    encoding = colour.profile.format().name
    if encoding not in COLOUR_ENCODINGS:
        raise RuntimeError(f"colour is {encoding}; record it as rgb8")
    pixels = np.array(colour.get_data()).view(np.uint8).reshape(colour.get_height(), colour.get_width(), -1)
    _, conversion = COLOUR_ENCODINGS[encoding]
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _to_intrinsics(colour: Any) -> Intrinsics:
    """As realsense2_camera does, treat every Brown-Conrady variant as OpenCV's model."""
    lens = colour.profile.as_video_stream_profile().get_intrinsics()
    if lens.model.name == "kannala_brandt4":
        return Intrinsics(lens.fx, lens.fy, lens.ppx, lens.ppy, lens.coeffs[:FISHEYE_COEFFICIENTS], fisheye=True)
    distortion = lens.coeffs if any(lens.coeffs) else ()
    return Intrinsics(lens.fx, lens.fy, lens.ppx, lens.ppy, distortion)
