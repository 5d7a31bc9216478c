"""Our own motion file: an .npz of `t`, `hands` and, optionally, `world_T_head` and `axes`."""

from pathlib import Path

import numpy as np

from ego_forecast_ros.recordings.logs.raw import MAX_SAMPLES, RawLog, stamps_from_seconds
from ego_forecast_ros.settings import AXES, check_choice
from ego_forecast_ros.support.npz import open_npz


def read_motion_file(path: Path) -> RawLog:
    with open_npz(path, "a motion recording with `t` and `hands`") as npz:
        stamps_ns = stamps_from_seconds(npz.rows("t", (), MAX_SAMPLES))
        count = len(stamps_ns)
        palms_m = npz.numbers("hands", (count, 2, 3)).astype(np.float64, copy=False)
        world_T_head = None
        if "world_T_head" in npz:
            world_T_head = npz.numbers("world_T_head", (count, 4, 4)).astype(np.float64, copy=False)
        axes = npz.text("axes").lower() if "axes" in npz else None
        if axes is not None:
            check_choice("`axes`", axes, AXES)
        return RawLog(stamps_ns, world_T_head, palms_m, axes)
