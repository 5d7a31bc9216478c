from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import Estimate, Forecaster, TrackState
from ego_forecast_ros.head.external import PoseTrack, parse_mount
from ego_forecast_ros.messages.poses import decode_pose
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.disturbances import conveyor
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.faults import Cause

from helpers import at


@given(st.floats(0, 1))
def test_poses_are_interpolated_and_the_mount_applied(fraction):
    track = PoseTrack(parse_mount("0.1, 0, 0, 0, 0, 0, 1"))
    track.add(0, Estimate(at(0)))
    track.add(10**8, Estimate(at(0.2, yaw_rad=1), np.diag([0, 0, 0, 0, 0, 0.01])))
    camera = track.at(round(fraction * 10**8))
    assert_allclose(camera.pose, at(0.2 * fraction, yaw_rad=fraction) @ at(0.1), atol=1e-6)
    assert camera.covariance[:3, :3].trace() == pytest.approx(1e-4 * (round(fraction * 10**8) > 0))


@pytest.mark.parametrize(
    ("later_ns", "later", "asked_ns"),
    [(10**7, at(), 10**7 + 1), (10**7, at(), -1), (10**9, at(), 5), (10**7, None, 5), (10**7, at(1), 5)],
    ids=["too new", "too old", "a gap", "invalid", "a jump"],
)
def test_a_pose_is_withheld_rather_than_guessed(later_ns, later, asked_ns):
    track = PoseTrack()
    track.add(0, Estimate(at()))
    track.add(later_ns, None if later is None else Estimate(later))
    assert track.at(asked_ns) is None


def test_poses_that_say_they_are_lost_are_invalid():
    head = messages.header(0, "map")
    assert decode_pose(messages.odometry(head, "head", Estimate(at(1))))
    for camera in (Estimate(at(np.nan)), Estimate(at(), 9999 * np.eye(6)), Estimate(at(), -np.eye(6))):
        assert decode_pose(messages.odometry(head, "head", camera)) is None
    assert decode_pose(messages.make("geometry_msgs/PoseStamped")) is None


def test_an_external_pose_places_the_palms_and_its_covariance_widens_the_regions(rendered):
    sure, unsure = Forecaster("cpu", odometry="external"), Forecaster("cpu", odometry="external")
    for frame, truth in rendered[:5]:
        result = sure.track(replace(frame, head=Estimate(truth.world_T_camera)))
        wider = unsure.track(replace(frame, head=Estimate(truth.world_T_camera, np.diag([1e-4] * 3 + [0] * 3))))
    assert np.linalg.norm(result.palms_m - truth.palms_m, axis=1).max() < 0.02
    assert_allclose(
        wider.trajectories.covariances_m2[0, 9] - result.trajectories.covariances_m2[0, 9], 1e-4 * np.eye(3), atol=1e-9
    )
    assert sure.track(rendered[5][0]).trajectories.states == (TrackState.ODOMETRY_LOST,) * 2


def with_true_pose(_time_s, frame, truth):
    return replace(frame, head=Estimate(truth.world_T_camera))


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (None, "no pose"),
        (Estimate(at(np.nan)), "rigid"),
        (Estimate(np.zeros((4, 4))), "rigid"),
        (Estimate(trials.RESTING.world_T_head, np.full((6, 6), np.inf)), "covariance"),
        (Estimate(trials.RESTING.world_T_head, np.diag([1e-4] * 5 + [-1e-4])), "covariance"),
        (Estimate(at(0.5) @ trials.RESTING.world_T_head), "jumped"),
        (Estimate(trials.RESTING.world_T_head @ at(yaw_rad=2)), "jumped"),
    ],
)
def test_a_bad_external_pose_is_a_fault(follow, standing, head, words):
    def spoiled(time_s, frame, _truth):
        return replace(frame, head=head) if round(time_s * 30) == 2 else frame

    outcome = follow(standing[:5], with_true_pose, spoiled, odometry="external")
    assert outcome.causes[2] == [Cause.POSE_LOST]
    assert words in outcome.heads[2].faults[0].message
    assert outcome.heads[2].in_world is None
    assert outcome.trusted[[0, 1, 4]].all()


def test_a_tracker_that_repeats_one_pose_while_the_images_move_is_a_fault(follow, walk):
    assert follow(walk, with_true_pose, odometry="external").trusted.all()
    stuck = Estimate(walk[0][1].world_T_camera)
    outcome = follow(walk, lambda _time_s, frame, _truth: replace(frame, head=stuck), odometry="external")
    assert outcome.causes[-1] == [Cause.POSE_AMBIGUOUS]
    assert outcome.errors_m[outcome.trusted].max() < 0.08


def test_a_still_head_with_a_constant_pose_is_no_fault_whatever_moves_in_view(follow, standing):
    def dimmed(time_s, frame, _truth):
        return replace(frame, rgb=frame.rgb // 2) if time_s > 1 else frame

    assert follow(standing, with_true_pose, conveyor(0.2, 0.9, 0), dimmed, odometry="external").trusted.all()
    sweeping = list(trials.play(Scene(21, 1, size=(320, 240)), trials.sweeping))
    assert follow(sweeping, with_true_pose, odometry="external").trusted.all()
