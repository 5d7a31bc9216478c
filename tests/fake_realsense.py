"""A stand-in for `pyrealsense2`, whose camera stalls as a real one does: by repeating a stream's last frame."""

import time
from itertools import count
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

SIDE_PX = 32
PERIOD_MS = 1000 / 30
LENS = SimpleNamespace(fx=30, fy=30, ppx=16, ppy=16, coeffs=[0] * 5, model=SimpleNamespace(name="none"))
PROFILE = SimpleNamespace(
    format=lambda: SimpleNamespace(name="rgb8"),
    as_video_stream_profile=lambda: SimpleNamespace(get_intrinsics=lambda: LENS),
)

# Each sensor's modes: the stream, the size and the focal length.
DEPTH_MODES = [("depth", *mode) for mode in ((848, 480, 424), (640, 480, 384), (424, 240, 212), (256, 144, 200))]
D435 = [DEPTH_MODES, [("color", 1920, 1080, 1380), ("color", 640, 480, 610)]]
D405 = [[*DEPTH_MODES, ("color", 640, 480, 384)]]


def frameset(colour_number, depth_number, depth_lag_ms=0.0):
    """Every pixel holds its frame's number, the depth's in millimetres."""
    colour = _frame(colour_number, np.full((SIDE_PX, SIDE_PX, 3), colour_number, np.uint8), 0)
    depth = _frame(depth_number, np.full((SIDE_PX, SIDE_PX), depth_number, np.uint16), depth_lag_ms)
    return SimpleNamespace(get_color_frame=lambda: colour, get_depth_frame=lambda: depth)


def stalling_colour(connection):
    """Five good framesets, numbered apart for each connection, and then only depth advances."""
    first = 10 * connection
    return (frameset(min(number, first + 4), number) for number in count(first))


def sdk(stream, sensors=D435):
    """`stream` is called with the number of each connection, from 1, and returns its framesets."""
    connections = count(1)

    def pipeline():
        framesets = iter(stream(next(connections)))

        def try_wait_for_frames(_timeout_ms):
            time.sleep(PERIOD_MS / 1000)
            arrived = next(framesets, None)
            return arrived is not None, arrived

        started = SimpleNamespace(get_device=lambda: device)
        return MagicMock(try_wait_for_frames=try_wait_for_frames, start=lambda _config: started)

    module = MagicMock(pipeline=pipeline)
    module.stream = SimpleNamespace(color="color", depth="depth")
    module.format = SimpleNamespace(rgb8="rgb8", z16="z16")
    device = MagicMock()
    device.query_sensors.return_value = [_sensor(modes) for modes in sensors]
    device.first_depth_sensor.return_value = device.query_sensors()[0]
    module.context().query_devices.return_value = [device]
    module.align().process = lambda frames: frames
    return module


def _sensor(modes):
    sensor = MagicMock()
    sensor.get_stream_profiles.return_value = [_profile(*mode) for mode in modes]
    has_only_colour = all(stream == "color" for stream, *_ in modes)
    sensor.supports = lambda _option: has_only_colour
    return sensor


def _profile(stream, width, height, focal_px):
    profile = SimpleNamespace(
        stream_type=lambda: stream,
        format=lambda: "rgb8" if stream == "color" else "z16",
        width=lambda: width,
        height=lambda: height,
        fps=lambda: 30,
        get_intrinsics=lambda: SimpleNamespace(fx=focal_px),
        as_video_stream_profile=lambda: profile,
    )
    return profile


def _frame(number, pixels, lag_ms):
    return SimpleNamespace(
        profile=PROFILE,
        get_frame_number=lambda: number,
        get_timestamp=lambda: 1000 + number * PERIOD_MS - lag_ms,
        get_data=lambda: pixels,
        get_height=lambda: SIDE_PX,
        get_width=lambda: SIDE_PX,
        get_units=lambda: 0.001,
    )
