from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import Estimate, Forecaster, TrackState
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.head.anchor import MAX_OUTLIERS, Anchor
from ego_forecast_ros.head.marker import MarkerFinder
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.disturbances import covered_lens
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.faults import Cause

from helpers import at, stamp

ROBOT_T_CAMERA = trials.RESTING.world_T_head
CAMERA_T_MARKER = invert(ROBOT_T_CAMERA) @ trials.MARKER.robot_T_marker
ODOM_T_ROBOT = at(1, -2, 0.5, yaw_rad=0.7)


class Bench:
    """An anchor, a head that is really still, and exact measurements, ten times a second."""

    def __init__(self):
        self.anchor, self.count = Anchor(trials.MARKER), 0
        for _ in range(5):
            self.step()

    def step(self, drift_m=0.0, misread_m=0.0, seen=True):
        """Return the error of the anchored position, and its stated sigma."""
        self.count += 1
        odometry = Estimate(ODOM_T_ROBOT @ at(drift_m) @ ROBOT_T_CAMERA)
        measured = at(misread_m) @ CAMERA_T_MARKER if seen else None
        pose, covariance = self.anchor.step(stamp(self.count, 10), odometry, measured)
        return np.linalg.norm((pose - ROBOT_T_CAMERA)[:3, 3]), covariance[:3, :3].trace() ** 0.5


def test_the_marker_removes_drift():
    bench = Bench()
    unseen = [bench.step(0.018 * n / 200, seen=False) for n in range(1, 201)]
    assert unseen[-1][0] == pytest.approx(0.018)
    assert unseen[-1][1] > unseen[0][1]
    seen = [bench.step(0.018) for _ in range(20)]
    assert seen[0][0] < 0.008
    assert seen[-1][0] < 0.001
    assert seen[-1][1] < unseen[-1][1]
    assert bench.anchor.fault is None


def test_one_misreading_is_gated_out():
    bench = Bench()
    assert bench.step(misread_m=0.2)[0] < 1e-9
    assert bench.step()[0] < 1e-9
    assert bench.anchor.fault is None


def test_a_disagreement_stays_a_fault_while_the_marker_is_out_of_view():
    bench = Bench()
    bench.step(drift_m=0.2)
    for _ in range(30):
        error_m, sigma_m = bench.step(drift_m=0.2, seen=False)
        assert bench.anchor.fault.cause == Cause.POSE_AMBIGUOUS
        assert sigma_m > error_m == pytest.approx(0.2)


def test_a_lasting_disagreement_anchors_again_and_is_trusted_after_a_second():
    bench = Bench()
    errors_m = [bench.step(drift_m=0.2)[0] for _ in range(MAX_OUTLIERS + 1)]
    assert_allclose(errors_m, [0.2] * MAX_OUTLIERS + [0], atol=1e-9)
    faults = [bench.step(drift_m=0.2) and bench.anchor.fault for _ in range(12)]
    assert all(faults[:9])
    assert faults[-1] is None


@pytest.mark.parametrize("speed_m_s", [0.015, 0.05, 0.3])
def test_odometry_that_creeps_is_not_trusted_between_sightings(speed_m_s):
    bench = Bench()
    for n in range(120):
        error_m, sigma_m = bench.step(speed_m_s * n / 10, seen=n < 50)
        assert error_m < max(0.03, 3 * sigma_m)
    assert bench.anchor.fault.cause == Cause.POSE_AMBIGUOUS


def test_a_marker_anchors_the_forecasts_and_corrections_are_not_motion():
    """The sheet is absent, present, absent, and present again."""
    bare, marked = Scene(4), trials.with_marker(Scene(4), trials.MARKER)
    anchored, plain, rows = Forecaster("cpu", marker=trials.MARKER), Forecaster("cpu"), []
    for index, scene in enumerate([bare] * 4 + [marked] * 8 + [bare] * 24 + [marked] * 4):
        frame, truth = scene.render(index, trials.travelling(index / 120))
        rows.append((anchored.track(frame), plain.track(frame), truth))
    for result, _, _ in rows[:4]:
        assert result.trajectories.states == (TrackState.NOT_ANCHORED,) * 2
        assert result.world_T_camera is None
        assert np.isnan(result.palms_m).all()
    for result, unanchored, truth in rows[7:]:
        assert not result.faults
        assert np.linalg.norm(result.palms_m - truth.palms_m, axis=1).max() < 0.025
        robot_T_odom = result.world_T_camera @ np.linalg.inv(unanchored.world_T_camera)
        assert_allclose(
            result.trajectories.positions_m, transform(robot_T_odom, unanchored.trajectories.positions_m), atol=1e-6
        )
    added_m2 = [(a.trajectories.covariances_m2 - b.trajectories.covariances_m2)[0, 0].trace() for a, b, _ in rows[7:]]
    assert 0 < added_m2[4] < added_m2[28]
    assert rows[-1][0].pose_covariance[3:, 3:].trace() < rows[35][0].pose_covariance[3:, 3:].trace()


def rendered_with(seed, markers, indices):
    scene = Scene(seed, size=(320, 240))
    for marker in markers:
        trials.with_marker(scene, marker)
    return [scene.render(index, trials.RESTING) for index in indices]


def test_after_a_break_either_the_map_or_the_marker_restores_the_pose(follow, standing):
    cover = covered_lens(0.1, 0.2)
    same_room = follow(standing[:6] + rendered_with(6, [], range(6, 9)), cover, marker=trials.MARKER)
    assert same_room.trusted[-1]
    assert same_room.errors_m[-1] < 0.02
    clip = standing[:6] + rendered_with(9, [], range(6, 9)) + rendered_with(9, [trials.MARKER], range(9, 14))
    another_room = follow(clip, cover, marker=trials.MARKER)
    assert another_room.causes[8] == [Cause.POSE_NOT_RECOVERED, Cause.NOT_ANCHORED]
    assert another_room.heads[8].in_world is None
    assert another_room.trusted[-1]
    assert another_room.errors_m[-1] < 0.02


def test_a_second_copy_of_the_marker_is_a_fault_even_after_anchoring(follow, standing):
    copy = replace(trials.MARKER, robot_T_marker=at(0.3, 0, -0.05) @ trials.MARKER.robot_T_marker)
    outcome = follow(standing[:3] + rendered_with(6, [trials.MARKER, copy], range(3, 7)), marker=trials.MARKER)
    assert outcome.trusted[2]
    assert "is in view 2 times" in outcome.heads[-1].faults[0].message
    assert outcome.sigmas_m[-1] > 0.1


def test_a_marker_of_the_wrong_size_is_not_trusted(follow, standing):
    wrong = replace(trials.MARKER, size_m=0.15)
    assert MarkerFinder(wrong).find(standing[0][0]) is None
    (fault,) = follow(standing[:2], marker=wrong).heads[-1].faults
    assert fault.cause == Cause.NOT_ANCHORED
    assert "but size_m is 0.15" in fault.message
