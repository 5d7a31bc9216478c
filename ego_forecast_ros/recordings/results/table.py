"""Forecasts as CSV, one row for each frame and hand."""

import numpy as np

from ego_forecast_ros.result import Result
from ego_forecast_ros.support.timing import to_steps
from ego_forecast_ros.trajectories.types import HAND_NAMES, mean_radii_m

FORMAT_VERSION = 1
HORIZONS_MS = (100, 500, 1000)
STEPS = np.array(to_steps([ms / 1000 for ms in HORIZONS_MS])) - 1
AHEAD = (f"{name}_{ms}ms" for ms in HORIZONS_MS for name in ("x_m", "y_m", "z_m", "radius_m", "u_px", "v_px"))
HEADER = ",".join(["format_version", "stamp_ns", "hand", "state", "x_m", "y_m", "z_m", "u_px", "v_px", *AHEAD]) + "\n"


def table_rows(result: Result) -> str:
    ahead, lines = result.trajectories, []
    for hand, (name, state) in enumerate(zip(HAND_NAMES, ahead.states, strict=True)):
        radii_m = mean_radii_m(ahead.covariances_m2[hand, STEPS])
        future = np.column_stack([ahead.positions_m[hand, STEPS], radii_m, result.future_palms_px[hand, STEPS]])
        numbers = np.concatenate([result.palms_m[hand], result.palms_px[hand], future.ravel()]).tolist()
        cells = (f"{number:.4f}".replace("nan", "") for number in numbers)
        lines.append(",".join([str(FORMAT_VERSION), str(result.stamp_ns), name, state.label, *cells]) + "\n")
    return "".join(lines)
