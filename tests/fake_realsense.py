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


def frameset(colour_number, depth_number, depth_lag_ms=0.0):
    """Every pixel holds its frame's number, the depth's in millimetres."""
    colour = _frame(colour_number, np.full((SIDE_PX, SIDE_PX, 3), colour_number, np.uint8), 0)
    depth = _frame(depth_number, np.full((SIDE_PX, SIDE_PX), depth_number, np.uint16), depth_lag_ms)
    return SimpleNamespace(get_color_frame=lambda: colour, get_depth_frame=lambda: depth)


def stalling_colour(connection):
    """Five good framesets, numbered apart for each connection, and then only depth advances."""
    first = 10 * connection
    return (frameset(min(number, first + 4), number) for number in count(first))


def sdk(stream):
    """`stream` is called with the number of each connection, from 1, and returns its framesets."""
    connections = count(1)

    def pipeline():
        framesets = iter(stream(next(connections)))

        def try_wait_for_frames(_timeout_ms):
            time.sleep(PERIOD_MS / 1000)
            arrived = next(framesets, None)
            return arrived is not None, arrived

        return MagicMock(try_wait_for_frames=try_wait_for_frames)

    module = MagicMock(pipeline=pipeline)
    module.context().query_devices.return_value = [MagicMock()]
    module.align().process = lambda frames: frames
    return module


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
