import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ego_forecast_ros import Forecaster, Intrinsics, TrackState
from ego_forecast_ros.hands.near import NearRangeEstimator, apparent_log_depth
from ego_forecast_ros.hands.palm_error import palm_covariances
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.trajectories.types import CHI2_95, squared_mahalanobis

from helpers import stamp

MIN_RANGE_M = 0.45


def approaching(time_s):
    """The right hand rests, and then comes two fifths of the way to the camera."""
    fraction = 0.4 * np.clip((time_s - 0.4) / 0.8, 0, 1)
    to_head_m = trials.RESTING.world_T_head[:3, 3] - trials.REST_M[1]
    return trials.RESTING._replace(palms_m=trials.REST_M + np.outer([0, fraction], to_head_m))


def test_a_palm_inside_the_minimum_range_is_still_forecast_with_a_wider_region():
    forecaster = Forecaster("cpu")
    results = []
    for frame, truth in trials.play(Scene(4, 1.8, size=(320, 240), rate_hz=15), approaching):
        depth_m = np.where(frame.depth_m < MIN_RANGE_M, np.float32(0), frame.depth_m)
        results.append(forecaster.track(replace(frame, depth_m=depth_m)))
        true_m = (np.linalg.inv(truth.world_T_camera) @ [*truth.palms_m[1], 1])[:3]
    assert true_m[2] < MIN_RANGE_M - 0.05
    assert all(result.trajectories.states[1].has_forecast for result in results[5:])
    last = results[-1]
    assert last.trajectories.states == (TrackState.FORECAST, TrackState.TOO_NEAR)
    assert last.palms_camera_m[1, 2] == pytest.approx(true_m[2], rel=0.15)
    covariances_m2 = last.trajectories.covariances_m2[:, 0]
    assert covariances_m2[1].trace() > 2 * covariances_m2[0].trace()
    error_m = last.world_T_camera[:3, :3] @ (last.palms_camera_m[1] - true_m)
    assert squared_mahalanobis(error_m, covariances_m2[1]) < CHI2_95[3]


def test_a_size_is_judged_by_angle_whatever_the_images_size_and_border():
    def log_depth(centre_px, scale):
        mask = cv2.circle(np.zeros((192, 256), np.uint8), centre_px, 24, [2], cv2.FILLED)
        camera = Intrinsics(180 * scale, 180 * scale, 128 * scale, 96 * scale)
        return apparent_log_depth(mask, 2, scale * np.array(centre_px), (256 * scale, 192 * scale), camera)

    assert log_depth((128, 96), 4) == pytest.approx(log_depth((128, 96), 1), abs=0.02)
    assert log_depth((128, 186), 1) == pytest.approx(log_depth((128, 96), 1), abs=0.06)


def test_calibration_removes_the_error_of_an_unusual_hand():
    calibrated = NearRangeEstimator()
    for index in range(300):
        calibrated.follow(stamp(index), 0.5)
        calibrated.calibrate(stamp(index), math.log(0.8 * 0.5), 0.5)
    later = calibrated.estimate(stamp(600), math.log(0.8 * 0.3), MIN_RANGE_M)
    uncalibrated = NearRangeEstimator().estimate(stamp(600), math.log(0.8 * 0.3), MIN_RANGE_M)
    assert later.depth_m == pytest.approx(0.3, rel=0.02)
    assert uncalibrated.depth_m == pytest.approx(0.24)
    assert later.relative_error < uncalibrated.relative_error


def test_a_mask_that_leaks_just_as_depth_ends_barely_moves_the_estimate():
    estimator = NearRangeEstimator()
    for index in range(0, 30, 3):
        estimator.follow(stamp(index), 0.5)
        estimator.calibrate(stamp(index), math.log(0.5 if index < 20 else 0.4), 0.5)
    assert estimator.estimate(stamp(45), math.log(0.5), 0.6).depth_m == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize(("apparent_m", "nearest_m"), [(0.6, 0.3), (0.3, math.nan), (math.nan, 0.45), (1.5, 3.0)])
def test_there_is_no_estimate_unless_nearness_explains_the_missing_depth(apparent_m, nearest_m):
    assert NearRangeEstimator().estimate(stamp(0), math.log(apparent_m), nearest_m) is None


def test_a_stretched_arms_palm_is_less_certain_along_the_ray_only():
    bent, stretched = palm_covariances(np.array([[0, 0, 0.5], [0, 0, 0.75]]), np.zeros(2), np.zeros((2, 2)))
    assert stretched[2, 2] > 2 * bent[2, 2]
    assert np.allclose(stretched[:2, :2], bent[:2, :2])
