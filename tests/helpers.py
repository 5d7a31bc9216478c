"""Helpers that several test files share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from ego_forecast_ros import TrackState, Trajectories
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.recordings.results.video import VideoFile
from ego_forecast_ros.support.timing import OFFSETS_S

REPOSITORY = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def unavailable(reason):
    """Skip, except in CI, where everything must run."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def stamp(index, rate_hz=30):
    return 10**9 + round(index * 1e9 / rate_hz)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def write_video(path, frames):
    video = VideoFile(path)
    for frame in frames:
        video.add(frame.stamp_ns, frame.rgb)
    video.close()
    return path


def write_folder(folder, frames):
    for name in ("rgb", "depth"):
        (folder / name).mkdir(parents=True)
    for frame in frames:
        name = f"{frame.stamp_ns // 10**9}.{frame.stamp_ns % 10**9:09d}.png"
        cv2.imwrite(str(folder / "rgb" / name), frame.rgb[..., ::-1])
        cv2.imwrite(str(folder / "depth" / name), depth_to_mm(frame.depth_m))
    camera = {key: getattr(frames[0].intrinsics, key) for key in ("fx", "fy", "cx", "cy")}
    width, height = frames[0].size
    (folder / "camera.json").write_text(json.dumps(camera | {"depth_scale_m": 0.001, "width": width, "height": height}))
    return folder


def assert_same_depth(actual_m, expected_m):
    np.testing.assert_allclose(actual_m, expected_m, atol=6e-4)


def train(model, data, out, *options):
    return main(["train", model, "--data", str(data), "--out", str(out), *map(str, options)])


def evaluate(dataset, out, *options):
    assert main(["evaluate", str(dataset), "--out", str(out), *map(str, options)]) == 0
    return json.loads((out / "scores.json").read_text())


def row(table, **wanted):
    (found,) = [entry for entry in table if wanted.items() <= entry.items()]
    return found


def report(arguments, out):
    assert main(["evaluate", *map(str, arguments), "--out", str(out)]) == 0
    return json.loads((out / "report.json").read_text())["recordings"]


def at(x=0.0, y=0.0, z=0.0, yaw_rad=0.0):
    return pose_from(rotation_from_vector([0, 0, yaw_rad]), (x, y, z))


def straight(palm_m, velocity_m_s, sigma_m=0.01):
    """The right hand's palms and forecast; the left rests far away."""
    palms_m = np.array([[-9, 0, 0], palm_m], float)
    positions_m = palms_m[:, None] + np.array([[0, 0, 0], velocity_m_s])[:, None] * OFFSETS_S[:, None]
    return palms_m, Trajectories(
        (TrackState.FORECAST,) * 2, positions_m, np.tile(sigma_m**2 * np.eye(3), (2, 30, 1, 1))
    )
