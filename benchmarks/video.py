"""The 2D forecast and the future masks on the model-labelled test clips, beside baselines. Usage: video.py DATA"""

import sys
from pathlib import Path

import numpy as np

from ego_forecast_ros import Forecaster, open_recording
from ego_forecast_ros.evaluation.masks import MaskTally
from ego_forecast_ros.evaluation.moments import on_grid
from ego_forecast_ros.evaluation.report.tables import table
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import MASK_HORIZON_STEPS
from ego_forecast_ros.trajectories.baselines import extrapolate

if __name__ == "__main__":
    configure_process()
    decays, errors = (0, 0.7, 0.8, 0.9, 0.95, 1), []
    tally, clock_s = MaskTally(), 0
    for path in sorted(Path(sys.argv[1]).glob("video/test/*.npz")):
        with np.load(path) as data:
            labels = dict(zip(data["frame"].tolist(), data["palm_px"], strict=True))
            masks = dict(zip(labels, map(on_grid, data["mask"]), strict=True))
        forecaster, seen_px = Forecaster(), []
        for n, frame in enumerate(open_recording(path.with_suffix(".mp4"))):
            result = forecaster.step(frame)
            seen_px.append(result.palms_px)
            if n >= 9:
                velocity = (seen_px[n] - seen_px[n - 3]) / 3
                paths = np.array(
                    [result.future_palms_px, *(seen_px[n][:, None] + extrapolate(velocity, d, 30) for d in decays)]
                )
                for step in (step for step in range(30) if n + 1 + step in labels):
                    errors += list(np.linalg.norm(paths[:, :, step] - labels[n + 1 + step], axis=2).T / frame.size[0])
            if n >= 29:
                clock_s, truths = clock_s + 1 / 30, [masks.get(n + step) for step in MASK_HORIZON_STEPS]
                now = on_grid(result.hand_mask)
                tally.add(clock_s, result.future_masks.sum(1), now, np.nan_to_num(velocity / frame.size), truths)
    scores = {"masks": tally.summary()}
    print(
        *aligned(table(scores, "masks", False)),
        *(f"{k}: {np.round(v, 2)}" for k, v in scores["masks"]["calibration"].items()),
        sep="\n",
    )
    errors = np.array(errors)[np.isfinite(errors).all(1)]
    ours, still, *damped, constant = 100 * errors.mean(0)
    print(f"{len(errors)} outcomes; 1 s ADE in % of the width: forecast {ours:.2f}, hold still {still:.2f},")
    print(f"constant velocity {constant:.2f}, best damped velocity {min(damped):.2f}")
