"""Recorded motion as a head camera would see it, for the benchmarks of trajectories and zones."""

from itertools import groupby

import numpy as np

from ego_forecast_ros import TrajectoryForecaster
from ego_forecast_ros.geometry.poses import interpolate, transform_each, untransform_each
from ego_forecast_ros.scene.recorded import read_motion, still_head
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ

NOISE_M, HALF_VIEW = (0.002, 0.002, 0.004), (1, 0.75)
MAX_FRAMES = 8 * 60 * STEP_HZ  # of each person


def people(folder):
    return [list(paths) for _, paths in groupby(sorted(folder.glob("*.npz")), lambda path: path.name.split("_")[0])]


def observe(pose, palms_m, rng):
    local_m = untransform_each(pose, palms_m)
    in_view = (local_m[:, 2] > 0.1) & (abs(local_m[:, :2]) < local_m[:, 2:] * HALF_VIEW).all(1)
    return np.where(in_view[:, None], transform_each(pose, local_m + rng.normal(0, NOISE_M, (2, 3))), np.nan)


def stream(paths, rate_hz=STEP_HZ, dropped=0.0, **options):
    """Yield each of one person's recordings as poses, true palms, seen palms and forecasts (None where not run).

    Rows are at 30 Hz whatever the camera's rate, and the noise in them is the same in every run.
    """
    forecaster, start_ns, frames = TrajectoryForecaster("cpu", **options), 0, 0
    noise, luck = np.random.default_rng(0), np.random.default_rng(1)
    for path in paths:
        if frames >= MAX_FRAMES:
            return
        truth_m, poses = read_motion(path)
        poses = still_head(truth_m, 0.6, np.pi / 4, 0) if poses is None else poses
        seen_m, forecasts = np.array([observe(*row, noise) for row in zip(poses, truth_m, strict=True)]), []
        for n, pose in enumerate(poses):
            stamp_ns = start_ns + n * NS_PER_S // STEP_HZ
            if rate_hz > STEP_HZ and n and np.isfinite(poses[n - 1 : n + 1]).all():
                between = interpolate(poses[n - 1], pose, 0.5)
                palms_m = observe(between, truth_m[n - 1 : n + 1].mean(0), luck)
                forecaster.step(stamp_ns - NS_PER_S // rate_hz, between, palms_m)
            skipped = (rate_hz < STEP_HZ and n % (STEP_HZ // rate_hz)) or luck.random() < dropped
            forecasts.append(None if skipped else forecaster.step(stamp_ns, pose, seen_m[n]))
        start_ns, frames = stamp_ns + 10 * NS_PER_S, frames + len(poses)
        yield poses, truth_m, seen_m, forecasts
