from dataclasses import replace

import cv2
import numpy as np
import pytest

from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.odometry.tracker import Odometry
from ego_forecast_ros.scene.scene import Scene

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
    """The "hand" is rigid and richly textured, so it outvotes the room unless it is masked."""
    still, hand = frames[0], NO_HANDS.copy()
    hand[:, 20:] = True
    drifts_m = []
    for mask in (hand, NO_HANDS):
        odometry, poses = Odometry(), []
        for shift in range(0, 40, 4):
            rgb, depth_m = still.rgb.copy(), still.depth_m.copy()
            rgb[:, 200:], depth_m[:, 200:] = np.roll(still.rgb, shift, 1)[:, 200:], 0.5
            poses.append(step(odometry, replace(still, rgb=rgb, depth_m=depth_m), mask))
        drifts_m.append(motion_error(poses[0], poses[-1], np.eye(4), np.eye(4))[0])
    assert drifts_m[0] < 0.001 < 0.02 < drifts_m[1]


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
