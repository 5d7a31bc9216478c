"""Make a short clip last for ever, for benchmarks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ego_forecast_ros.frame import Frame

DEPTH_STEP_M = np.float32(0.001)


def there_and_back(frames: Sequence[Frame]) -> list[Frame]:
    """The frames forwards and then backwards, which loops without a jump in the motion.

    On the way back each differs by a grey level and a millimetre, so that it is not taken for a frozen camera's.
    """
    return [*frames, *map(_altered, frames[-2:0:-1])]


def _altered(frame: Frame) -> Frame:
    depth_m = None if frame.depth_m is None else frame.depth_m + DEPTH_STEP_M * (frame.depth_m > 0)
    return replace(frame, rgb=frame.rgb ^ 1, depth_m=depth_m)
