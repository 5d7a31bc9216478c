import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import Cause, EgoForecastError, TrackState, TrajectoryForecaster, ZoneState
from ego_forecast_ros.tracked.forecaster import TrackedForecaster
from ego_forecast_ros.workspace.zones import Workspace, Zone

from headsets import motion

TIMES_S = np.arange(40) / 60


def sphere(name, centre_m):
    pose = np.eye(4)
    pose[:3, 3] = centre_m
    return Zone(name, pose, np.zeros(3), 0.05)


# On the right hand's way; within reach but away from the body; and across the room.
ZONES = Workspace("room", [sphere("hand", (0.15, 1.15, -0.45)), sphere("up", (0, 2.4, -0.5)), sphere("far", (4, 1, 0))])


def stepped(poses, palms_m, axes="optical"):
    forecaster = TrackedForecaster("cpu", axes=axes, zones=ZONES)
    return [forecaster.step(round(t * 1e9), *sample) for t, *sample in zip(TIMES_S, poses, palms_m, strict=True)]


def zone_states(tracking):
    return [tracking.zones.summary(index).state for index in range(len(ZONES.zones))]


@pytest.mark.parametrize("axes", ["ros", "unity"])
def test_it_gives_the_trajectory_stages_forecast_and_the_zones(axes):
    alone = TrajectoryForecaster("cpu")
    for t, pose, palms_m in zip(TIMES_S, *motion(TIMES_S), strict=True):
        expected = alone.step(round(t * 1e9), pose, palms_m)
    last = stepped(*motion(TIMES_S, axes), axes)[-1]
    assert last.trajectories.states == (TrackState.FORECAST,) * 2
    assert_allclose(last.trajectories.positions_m, expected.positions_m, atol=1e-6)
    assert zone_states(last) == [ZoneState.OCCUPIED, ZoneState.CLEAR, ZoneState.CLEAR]


def test_wrong_axes_never_give_a_forecast_or_a_clear_zone():
    for tracking in stepped(*motion(TIMES_S, "openxr")):
        assert "behind the head" in tracking.faults[0].message
        assert np.isnan(tracking.trajectories.positions_m).all()
        assert zone_states(tracking) == [ZoneState.UNKNOWN] * 3


@pytest.mark.parametrize("filler", ["the last place", 0, np.nan, 50])
def test_a_lost_hand_is_not_taken_for_a_still_one(filler):
    poses, palms_m = motion(TIMES_S)
    palms_m[10:, 0] = palms_m[9, 0] if filler == "the last place" else filler
    last = stepped(poses, palms_m)[-1]
    assert last.trajectories.states == (TrackState.NOT_SEEN, TrackState.FORECAST)
    assert zone_states(last)[1:] == [ZoneState.UNKNOWN, ZoneState.CLEAR]


def test_a_hand_at_rest_that_is_rounded_to_a_millimetre_is_tracked():
    poses, palms_m = motion(TIMES_S)
    palms_m[:, 0] = np.round(palms_m[0, 0] + 0.02 * np.exp(-TIMES_S[:, None] / 0.05), 3)
    assert stepped(poses, palms_m)[-1].trajectories.states == (TrackState.FORECAST,) * 2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda poses, _: poses[-1].fill(np.nan), Cause.POSE_LOST),
        (lambda poses, _: poses[-1, :3, 3].put(0, 0.5), Cause.POSE_LOST),
        (lambda poses, _: poses[20:, 0, 3].fill(0.05) or np.copyto(poses[21:], poses[20]), Cause.POSE_LOST),
        (lambda _, palms_m: np.multiply(palms_m, 1000, out=palms_m), Cause.WRONG_FRAME),
    ],
    ids=["lost", "jumped", "held", "millimetres"],
)
def test_without_a_true_head_every_zone_is_unknown(spoil, cause):
    poses, palms_m = motion(TIMES_S)
    spoil(poses, palms_m)
    last = stepped(poses, palms_m)[-1]
    assert [fault.cause for fault in last.faults] == [cause]
    assert zone_states(last) == [ZoneState.UNKNOWN] * 3


def test_bad_arguments_are_named():
    with pytest.raises(EgoForecastError, match="axes must be one of"):
        TrackedForecaster("cpu", axes="opengl")
    with pytest.raises(EgoForecastError, match=r"palms_m must be \(2, 3\)"):
        TrackedForecaster("cpu", axes="ros").step(1, np.eye(4), np.zeros(3))
