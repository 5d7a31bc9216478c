"""Recorded motion as a head camera would see it, for the benchmarks of trajectories and zones."""

from itertools import groupby

import numpy as np

from ego_forecast_ros import TrajectoryForecaster
from ego_forecast_ros.geometry.poses import interpolate, transform_each, untransform_each
from ego_forecast_ros.scene.recorded import read_motion, still_head
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ

# The simulated camera.
NOISE_M = (0.002, 0.002, 0.004)  # one sigma along its x, y and z
TAN_HALF_VIEW = (1, 0.75)  # 90 by 74 degrees
MIN_DEPTH_M = 0.1
# Where it stands, if a recording has no head.
STILL_HEAD_DISTANCE_M = 0.6
STILL_HEAD_PITCH_RAD = np.pi / 4

MAX_FRAMES = 8 * 60 * STEP_HZ  # of each person
PAUSE_NS = 10 * NS_PER_S  # between recordings, so that no window spans two


def people(folder):
    """The folder's recordings, as one list for each person. A file's name starts with the person's."""
    by_person = groupby(sorted(folder.glob("*.npz")), lambda path: path.name.split("_")[0])
    return [list(paths) for _, paths in by_person]


def read_palms_and_camera(path):
    """The true palms (N, 2, 3) and the camera's poses (N, 4, 4)."""
    palms_m, world_T_camera = read_motion(path)
    if world_T_camera is None:
        world_T_camera = still_head(palms_m, STILL_HEAD_DISTANCE_M, STILL_HEAD_PITCH_RAD, 0)
    return palms_m, world_T_camera


def is_in_view(points_camera_m, tan_half_view):
    return (abs(points_camera_m[..., :2]) < points_camera_m[..., 2:] * tan_half_view).all(-1)


def observe(world_T_camera, palms_m, rng):
    """The palms as the camera measures them: with noise, and NaN when out of view."""
    palms_camera_m = untransform_each(world_T_camera, palms_m)
    is_seen = (palms_camera_m[:, 2] > MIN_DEPTH_M) & is_in_view(palms_camera_m, TAN_HALF_VIEW)
    measured_m = transform_each(world_T_camera, palms_camera_m + rng.normal(0, NOISE_M, (2, 3)))
    return np.where(is_seen[:, None], measured_m, np.nan)


def stream(paths, rate_hz=STEP_HZ, dropped=0.0, clip_frames=None, **options):
    """Yield each of one person's recordings as poses, true palms, seen palms and forecasts (None where not run).

    Rows are at 30 Hz whatever the camera's rate, and the noise in them is the same in every run. `dropped` is the
    fraction of frames that are lost, `clip_frames` cuts each recording short, and `options` go to the forecaster.
    """
    forecaster = TrajectoryForecaster("cpu", **options)
    noise_rng = np.random.default_rng(0)
    timing_rng = np.random.default_rng(1)  # for whatever depends on the rate or on drops
    stride = max(STEP_HZ // rate_hz, 1)
    start_ns = 0
    frames = 0
    for path in paths:
        if frames >= MAX_FRAMES:
            return
        true_m, poses = (rows[:clip_frames] for rows in read_palms_and_camera(path))
        seen_m = np.array([observe(pose, palms_m, noise_rng) for pose, palms_m in zip(poses, true_m, strict=True)])
        forecasts = []
        for index, pose in enumerate(poses):
            stamp_ns = start_ns + index * NS_PER_S // STEP_HZ
            last_two = slice(index - 1, index + 1)
            if rate_hz > STEP_HZ and index > 0 and np.isfinite(poses[last_two]).all():
                halfway_pose = interpolate(*poses[last_two], 0.5)
                halfway_m = observe(halfway_pose, true_m[last_two].mean(0), timing_rng)
                forecaster.step(stamp_ns - NS_PER_S // rate_hz, halfway_pose, halfway_m)
            is_skipped = index % stride != 0 or timing_rng.random() < dropped
            forecasts.append(None if is_skipped else forecaster.step(stamp_ns, pose, seen_m[index]))
        start_ns = stamp_ns + PAUSE_NS
        frames += len(poses)
        yield poses, true_m, seen_m, forecasts
