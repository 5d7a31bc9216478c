from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from ego_forecast_ros import Forecaster, TrackState
from ego_forecast_ros.geometry.poses import transform
from ego_forecast_ros.head.marker import MarkerFinder
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene

from helpers import at, stamp


def test_a_marker_anchors_the_forecasts_and_corrections_are_not_motion():
    """The sheet is absent, present, absent, and then present a centimetre from where it should be."""
    shifted = replace(trials.MARKER, robot_T_marker=at(0.01) @ trials.MARKER.robot_T_marker)
    bare, marked, moved = Scene(4), trials.with_marker(Scene(4), trials.MARKER), trials.with_marker(Scene(4), shifted)
    anchored, plain, rows = Forecaster("cpu", marker=trials.MARKER), Forecaster("cpu"), []
    for index, scene in enumerate([bare] * 4 + [marked] * 8 + [bare] * 24 + [moved] * 4):
        frame, truth = scene.render(index, trials.travelling(index / 120))
        rows.append((anchored.track(frame), plain.track(frame), truth))
    for result, _, _ in rows[:4]:
        assert result.trajectories.states == (TrackState.NOT_ANCHORED,) * 2
        assert result.world_T_camera is None
        assert np.isnan(result.palms_m).all()
    for result, unanchored, truth in rows[7:]:
        assert np.linalg.norm(result.palms_m - truth.palms_m, axis=1).max() < 0.025
        robot_T_odom = result.world_T_camera @ np.linalg.inv(unanchored.world_T_camera)
        assert_allclose(
            result.trajectories.positions_m, transform(robot_T_odom, unanchored.trajectories.positions_m), atol=1e-6
        )
    added_m2 = [(a.trajectories.covariances_m2 - b.trajectories.covariances_m2)[0, 0].trace() for a, b, _ in rows[7:]]
    assert 0 < added_m2[4] < added_m2[28]
    assert rows[-1][0].pose_covariance[3:, 3:].trace() < rows[35][0].pose_covariance[3:, 3:].trace()
    dark = replace(frame, stamp_ns=stamp(40), rgb=0 * frame.rgb, depth_m=0 * frame.depth_m)
    later = [anchored.track(f) for f in (dark, *(bare.render(n, trials.travelling(0.33))[0] for n in (41, 42)))]
    assert later[0].world_T_camera is None
    assert np.linalg.norm(later[-1].world_T_camera[:3, 3] - truth.world_T_camera[:3, 3]) < 0.02


def test_a_marker_of_the_wrong_size_is_not_trusted():
    finder = MarkerFinder(replace(trials.MARKER, size_m=0.15))
    assert finder.find(trials.with_marker(Scene(4), trials.MARKER).render(0, trials.travelling(0))[0]) is None
    assert "but size_m is 0.15" in finder.problem
