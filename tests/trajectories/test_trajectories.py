import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import EgoForecastError, TrackState, TrajectoryForecaster
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector, transform

from helpers import stamp

REST_M = np.array([[-0.2, 0.2, 0.45], [0.15, 0.2, 0.4]])


def reaching(time_s):
    """The left hand rests; the right makes a 30 cm minimum-jerk reach from 1.6 s to 2.6 s."""
    share = np.clip(time_s - 1.6, 0, 1)
    return REST_M + [[0, 0, 0], np.array([0.1, -0.2, 0.2]) * share**3 * (10 - 15 * share + 6 * share**2)]


def forecast(world=None, rate_hz=30, palms=reaching):
    world, forecaster = np.eye(4) if world is None else world, TrajectoryForecaster("cpu")
    for index in range(2 * rate_hz + 1):
        ahead = forecaster.step(stamp(index, rate_hz), world, transform(world, palms(index / rate_hz)))
    return ahead


def test_a_reach_is_continued_and_a_resting_hand_stays():
    ahead = forecast()
    truth_m = np.stack([reaching(2 + offset_s) for offset_s in ahead.offsets_s], 1)
    errors_m = np.linalg.norm(ahead.positions_m - truth_m, axis=2).mean(1)
    assert errors_m[0] < 0.02
    assert errors_m[1] < 0.7 * np.linalg.norm(reaching(2)[1] - truth_m[1], axis=1).mean()
    volumes = np.linalg.det(ahead.covariances_m2)
    assert (np.linalg.eigvalsh(ahead.covariances_m2) > 0).all()
    assert volumes[0, 14] < volumes[1, 14]
    assert (volumes[:, 2] < volumes[:, 29]).all()


@settings(max_examples=8)
@given(st.tuples(*[st.floats(-3, 3)] * 3), st.sampled_from([0, 1, 5e6]))
def test_the_world_frame_does_not_matter(turn, distance_m):
    world = pose_from(rotation_from_vector(np.array(turn)), np.full(3, distance_m))
    plain, moved, rotation = forecast(), forecast(world), world[:3, :3]
    assert_allclose(moved.positions_m, transform(world, plain.positions_m), atol=1e-4, rtol=0)
    assert_allclose(moved.covariances_m2, rotation @ plain.covariances_m2 @ rotation.T, atol=1e-5)


def test_left_and_right_are_mirror_images():
    mirrored = forecast(palms=lambda time_s: reaching(time_s)[::-1] * (-1, 1, 1))
    assert_allclose(mirrored.positions_m[::-1] * (-1, 1, 1), forecast().positions_m, atol=1e-5)


@pytest.mark.parametrize("rate_hz", [15, 60, 90])
def test_the_camera_rate_does_not_change_the_horizons(rate_hz):
    assert np.linalg.norm(forecast(rate_hz=rate_hz).positions_m - forecast().positions_m, axis=2).mean() < 0.01


def test_each_lack_of_a_forecast_has_its_reason():
    forecaster, one_hand = TrajectoryForecaster("cpu"), REST_M * [[np.nan], [1]]
    inputs = [*[(np.eye(4), one_hand)] * 3, (None, one_hand), *[(np.eye(4), one_hand)] * 3, (np.eye(4), one_hand + 0.5)]
    outputs = [forecaster.step(stamp(index), *pair) for index, pair in enumerate(inputs)]
    starting = ["WARMING_UP", "WARMING_UP", "FORECAST"]
    assert [ahead.states[1].name for ahead in outputs] == [*starting, "ODOMETRY_LOST", *starting, "WARMING_UP"]
    assert outputs[2].states[0] == TrackState.NOT_SEEN
    for ahead in outputs:
        expected = [state == TrackState.FORECAST for state in ahead.states]
        assert np.isfinite(ahead.positions_m).any((1, 2)).tolist() == expected
        assert np.isfinite(ahead.covariances_m2).all((1, 2, 3)).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.5, np.eye(4), REST_M), "nanoseconds"),
        ((0, np.eye(3), REST_M), r"\(4, 4\)"),
        ((0, np.diag([1, 1, -1, 1]), REST_M), "right-handed"),
        ((0, pose_from(np.eye(3), np.ones(3)).T, REST_M), "last column"),
        ((0, np.eye(4), REST_M[0]), r"\(2, 3\)"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(EgoForecastError, match=message):
        TrajectoryForecaster("cpu").step(*arguments)
