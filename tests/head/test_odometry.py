import os
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ego_forecast_ros import Forecaster
from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.head.odometry import Odometry
from ego_forecast_ros.head.open3d_odometry import HybridOdometry
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.recordings.results.run import run
from ego_forecast_ros.recordings.tum import read_tum
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene

from helpers import BIN, call

NO_HANDS = np.zeros((48, 64), bool)


def step(odometry, frame, hands=NO_HANDS):
    estimate = odometry.step(frame.rgb, frame.depth_m, frame.intrinsics, hands)
    return estimate and estimate[0]


def motion_error(first, last, true_first, true_last):
    error = invert(invert(true_first) @ true_last) @ invert(first) @ last
    return np.linalg.norm(error[:3, 3]), np.degrees(np.linalg.norm(cv2.Rodrigues(error[:3, :3])[0]))


def test_it_follows_the_true_head(rendered, results):
    for (_, truth), result in zip(rendered, results, strict=True):
        poses = results[0].world_T_camera, result.world_T_camera, rendered[0][1].world_T_camera, truth.world_T_camera
        metres, degrees = motion_error(*poses)
        assert metres < 0.008
        assert degrees < 0.6
    assert results[-1].pose_covariance.trace() > results[1].pose_covariance.trace() > 0


def test_it_ignores_a_moving_hand_that_fills_most_of_the_view(frames):
    """The "hand" is rigid, richly textured and as far away as the room, so only the mask can rule it out."""
    still, hand = frames[0], NO_HANDS.copy()
    hand[:, 20:] = True
    outcomes = []
    for mask in (hand, NO_HANDS):
        odometry, poses = Odometry(), []
        for shift in range(0, 40, 4):
            rgb, depth_m = still.rgb.copy(), still.depth_m.copy()
            rgb[:, 200:], depth_m[:, 200:] = np.roll(still.rgb, shift, 1)[:, 200:], 2.5
            poses.append(step(odometry, replace(still, rgb=rgb, depth_m=depth_m), mask))
        outcomes.append(not odometry.fault and motion_error(poses[0], poses[-1], np.eye(4), np.eye(4))[0] < 0.001)
    assert outcomes == [True, False]


@pytest.mark.parametrize("fault", ["covered lens", "another room", "noise", "wrong depth"])
def test_it_reports_lost_and_recovers_without_a_jump(frames, fault):
    good = frames[5]
    bad = {
        "covered lens": lambda: replace(good, rgb=np.zeros_like(good.rgb)),
        "another room": lambda: next(iter(Scene(seed=9)))[0],
        "noise": lambda: replace(good, rgb=np.random.default_rng(0).integers(0, 256, good.rgb.shape, np.uint8)),
        "wrong depth": lambda: replace(good, depth_m=good.depth_m * 2),
    }[fault]()
    odometry = Odometry()
    before = [step(odometry, frame) for frame in frames[:5]][-1]
    assert step(odometry, bad) is None
    after = [step(odometry, frame) for frame in frames[6:8]][-1]
    assert np.linalg.norm(after[:3, 3] - before[:3, 3]) < 0.02


def test_a_blank_view_or_no_depth_never_gives_a_pose(frames):
    for blank in ({"rgb": np.full_like(frames[0].rgb, 128)}, {"depth_m": np.zeros_like(frames[0].depth_m)}):
        odometry = Odometry()
        assert [step(odometry, replace(frame, **blank)) for frame in frames[:3]] == [None] * 3


def tracked(frames, odometry):
    return [(step(odometry, f, resize_maps(t.hand_mask > 0, (64, 48)) > 0.1), t.world_T_camera) for f, t in frames]


def test_a_travelling_head_drifts_under_a_centimetre_a_second():
    (first, true_first), *_, (last, true_last) = tracked(trials.play(Scene(4, 1), trials.travelling), Odometry())
    assert np.linalg.norm(true_last[:3, 3] - true_first[:3, 3]) > 0.25
    assert motion_error(first, last, true_first, true_last)[0] < 0.01


def test_a_still_camera_stays_put_for_a_minute_of_sweeping_arms():
    frames = list(trials.play(Scene(21, 2), trials.sweeping))
    poses = tracked((frames + frames[::-1]) * 15, Odometry())
    assert max(np.linalg.norm(pose[:3, 3]) for pose, _ in poses) < 0.005


@pytest.mark.parametrize("kind", [Odometry, HybridOdometry])
@pytest.mark.parametrize("level", [5, 180], ids=["covered lens", "blank table"])
def test_grain_alone_never_gives_a_pose(frames, kind, level):
    odometry, rng, depth_m = kind(), np.random.default_rng(0), np.full((480, 640), 0.6, np.float32)
    for _ in range(4):
        rgb = rng.normal(level, 4, (480, 640, 3)).clip(0, 255).astype(np.uint8)
        assert step(odometry, replace(frames[0], rgb=rgb, depth_m=depth_m)) is None


def test_open3d_follows_the_head_and_is_lost_in_another_room():
    frames, forecaster = (
        list(trials.play(Scene(4, 0.2, size=(320, 240)), trials.travelling)),
        Forecaster(odometry="open3d"),
    )
    poses = [forecaster.track(frame).world_T_camera for frame, _ in frames]
    assert motion_error(poses[0], poses[-1], frames[0][1].world_T_camera, frames[-1][1].world_T_camera)[0] < 0.01
    elsewhere = Scene(9, size=(320, 240)).render(len(frames), trials.RESTING)[0]
    assert forecaster.track(elsewhere).world_T_camera is None


def test_evo_reads_the_exported_poses(frames, results, tmp_path):
    run(Forecaster("cpu"), frames[:8], tmp_path)
    assert "8 poses" in call(BIN / "evo_traj", "tum", tmp_path / "poses.tum", env=os.environ | {"HOME": str(tmp_path)})
    for (stamp_ns, pose), result in zip(read_tum(tmp_path / "poses.tum"), results[:8], strict=True):
        assert stamp_ns == result.stamp_ns
        np.testing.assert_allclose(pose, result.world_T_camera, atol=1e-5)
