"""Forecasts as CSV, one row for each frame and hand."""

import math

import numpy as np

from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.timing import to_steps
from ego_forecast_ros.trajectories.types import HAND_NAMES, mean_radii_m

FORMAT_VERSION = 1
HORIZONS_MS = (100, 500, 1000)
HORIZON_INDICES = np.array(to_steps([ms / 1000 for ms in HORIZONS_MS])) - 1  # a forecast's first row is step 1
CURRENT_COLUMNS = ("format_version", "stamp_ns", "hand", "state", "x_m", "y_m", "z_m", "u_px", "v_px")
HORIZON_COLUMNS = ("x_m", "y_m", "z_m", "radius_m", "u_px", "v_px")
FUTURE_COLUMNS = tuple(f"{name}_{ms}ms" for ms in HORIZONS_MS for name in HORIZON_COLUMNS)
HEADER = ",".join(CURRENT_COLUMNS + FUTURE_COLUMNS) + "\n"


def table_rows(result: Tracking) -> str:
    return "".join(_row(result, hand) for hand in range(len(HAND_NAMES)))


def _row(result: Tracking, hand: int) -> str:
    trajectories = result.trajectories
    future = np.column_stack(
        [
            trajectories.positions_m[hand, HORIZON_INDICES],
            mean_radii_m(trajectories.covariances_m2[hand, HORIZON_INDICES]),
            result.future_palms_px[hand, HORIZON_INDICES],
        ]
    )
    numbers = np.concatenate([result.palms_m[hand], result.palms_px[hand], future.ravel()])
    cells = [str(FORMAT_VERSION), str(result.stamp_ns), HAND_NAMES[hand], trajectories.states[hand].label]
    cells += ["" if math.isnan(number) else f"{number:.4f}" for number in numbers.tolist()]
    return ",".join(cells) + "\n"
