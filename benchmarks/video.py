"""The 2D forecast and the future masks on the model-labelled test clips, beside baselines. Usage: video.py DATA"""

import sys
from pathlib import Path

import numpy as np

from ego_forecast_ros import Forecaster, open_recording
from ego_forecast_ros.evaluation.baselines import baseline_paths
from ego_forecast_ros.evaluation.frame_record import masks_on_grid
from ego_forecast_ros.evaluation.mask_statistics import MaskStatistics
from ego_forecast_ros.evaluation.metrics import ade, displacement_errors
from ego_forecast_ros.evaluation.report.tables import table
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS, STEP_HZ
from ego_forecast_ros.trajectories.baselines import VELOCITY_SPAN_STEPS

DECAYS = (0, 0.7, 0.8, 0.9, 0.95, 1)  # from holding still to constant velocity; the best of those between is reported
# Scoring starts once the forecasts have this much of a past.
PALM_PAST_FRAMES = 10
MASK_PAST_FRAMES = 30
CLIP_GAP_S = 1  # so that the baselines' recent average starts afresh in each clip


def read_labels(path):
    """The labelled palms and masks, by frame index. Not every frame is labelled."""
    with np.load(path) as data:
        indices = data["frame"].tolist()
        palms_px = dict(zip(indices, data["palm_px"], strict=True))
        masks = dict(zip(indices, map(masks_on_grid, data["mask"]), strict=True))
    return palms_px, masks


def palm_errors(result, velocities_px, true_palms_px, index):
    """Errors (methods, hands, steps) in pixels: the forecast's and then each decay's. NaN where there is no label."""
    unlabelled = np.full((2, 2), np.nan)
    outcomes_px = np.stack([true_palms_px.get(index + step, unlabelled) for step in range(1, FUTURE_STEPS + 1)], 1)
    paths_px = np.array([result.future_palms_px, *baseline_paths(result.palms_px, velocities_px, decays=DECAYS)])
    return displacement_errors(paths_px, outcomes_px)


def score(data):
    """Return the masks' statistics, and the palms' errors (methods, samples, steps) in image widths."""
    statistics = MaskStatistics()
    errors = []
    scored_s = 0
    for path in sorted(data.glob("video/test/*.npz")):
        true_palms_px, true_masks = read_labels(path)
        forecaster = Forecaster()
        seen_px = []
        scored_s += CLIP_GAP_S
        for index, frame in enumerate(open_recording(path.with_suffix(".mp4"))):
            result = forecaster.step(frame)
            seen_px.append(result.palms_px)
            if len(seen_px) < PALM_PAST_FRAMES:
                continue
            # An unknown velocity stays NaN, which leaves that hand's sample out for every method.
            velocities_px = (seen_px[-1] - seen_px[-1 - VELOCITY_SPAN_STEPS]) / VELOCITY_SPAN_STEPS
            errors.append(palm_errors(result, velocities_px, true_palms_px, index) / frame.size[0])
            scored_s += 1 / STEP_HZ
            is_scored = len(seen_px) >= MASK_PAST_FRAMES
            outcomes = [true_masks.get(index + step) if is_scored else None for step in MASK_HORIZON_STEPS]
            velocities = np.nan_to_num(velocities_px / frame.size)
            statistics.add(scored_s, result.future_masks.sum(1), masks_on_grid(result.hand_mask), velocities, outcomes)
    return statistics, np.concatenate(errors, 1)


def print_masks(statistics):
    summary = statistics.summary()
    print(*aligned(table({"masks": summary}, "masks", intervals=False)), sep="\n")
    for name, values in summary["calibration"].items():
        print(f"{name}: {np.round(values, 2)}")


def print_palms(errors):
    is_scored = np.isfinite(errors).all(0)
    sums = np.where(is_scored, errors, 0).sum(1)
    forecast, still, *damped, constant = 100 * ade(sums, is_scored.sum(0))
    print(f"{is_scored.sum()} outcomes; 1 s ADE in % of the width: forecast {forecast:.2f}, hold still {still:.2f},")
    print(f"constant velocity {constant:.2f}, best damped velocity {min(damped):.2f}")


if __name__ == "__main__":
    configure_process()
    mask_statistics, errors = score(Path(sys.argv[1]))
    print_masks(mask_statistics)
    print_palms(errors)
