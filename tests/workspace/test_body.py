"""The body, and the zones as a stage, from rendered and real pixels."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import BodyPart, Estimate, Forecaster, ZoneMonitor, ZoneState, open_recording
from ego_forecast_ros.geometry.poses import transform
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.arms import arm_limbs
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.workspace.body import ARM_PARTS
from ego_forecast_ros.workspace.zones import Workspace, Zone

from helpers import at


def outside_m(body, parts, points_m):
    """How far each point lies outside the nearest of these capsules."""
    along = np.linspace(0, 1, 60)[:, None, None]
    centres_m = body.ends_m[parts, 0] * (1 - along) + body.ends_m[parts, 1] * along
    return np.nanmin(np.linalg.norm(points_m[:, None, None] - centres_m, axis=-1) - body.radii_m[parts], axis=(1, 2))


def points_under(mask, depth_m, intrinsics):
    rows, columns = (3 * index for index in np.nonzero(mask[::3, ::3]))
    return intrinsics.rays(np.column_stack([columns, rows])) * depth_m[rows, columns, None]


def track(forecaster, frame, truth):
    return forecaster.track(replace(frame, head=Estimate(truth.world_T_camera)))


def balls(centres_m, radius_m=0.02):
    return Workspace("world", [Zone(f"{n}", at(*centre), np.zeros(3), radius_m) for n, centre in enumerate(centres_m)])


def test_the_capsules_hold_the_rendered_arms(rendered):
    forecaster, outside = Forecaster("cpu", odometry="external"), []
    for frame, truth in rendered[::6]:
        body = track(forecaster, frame, truth).body
        for side, parts in enumerate(ARM_PARTS):
            surface_m = points_under(truth.hand_mask == side + 1, truth.depth_m, frame.intrinsics)
            outside += [*outside_m(body, parts, transform(truth.world_T_camera, surface_m))]
    assert np.mean(np.less(outside, 0.01)) > 0.95
    assert max(outside) < 0.05


@pytest.mark.parametrize("bare_share", [0.12, 1.0], ids=["sleeved", "bare"])
@pytest.mark.parametrize("palm_m", [(0.3, 0.9, -0.52), (0.05, 0.95, -0.55)])
def test_a_forearm_is_found_in_any_sleeve_and_occupies_its_zone(bare_share, palm_m):
    scene = trials.dressed(Scene(5), bare_share=bare_share)
    posture = trials.RESTING._replace(palms_m=np.array([trials.REST_M[0], palm_m]))
    elbow_m = arm_limbs(scene.wearer, 1, posture.world_T_head, posture.palms_m[1], 0.2, 0.3)[-1].ends_m[0]
    forecaster = Forecaster("cpu", odometry="external", zones=balls([0.3 * np.array(palm_m) + 0.7 * elbow_m]))
    result = track(forecaster, *scene.render(0, posture))
    error_m = np.linalg.norm(result.body.ends_m[BodyPart.RIGHT_FOREARM, 1] - elbow_m)
    assert error_m < min(0.06, result.body.margins_m[BodyPart.RIGHT_FOREARM, 1])
    assert result.zones.summary(0).state == ZoneState.OCCUPIED
    assert BodyPart.RIGHT_FOREARM in result.zones.summary(0).parts


def test_a_forearm_whose_palm_has_no_depth_still_occupies_its_zone():
    frame, truth = trials.dressed(Scene(5), bare_share=1.0).render(0, trials.RESTING)
    surface_m = points_under(truth.hand_mask == 2, truth.depth_m, frame.intrinsics)
    surface_m = transform(truth.world_T_camera, surface_m)
    on_forearm_m = surface_m[abs(np.linalg.norm(surface_m - truth.palms_m[1], axis=1) - 0.14).argmin()]
    forecaster = Forecaster("cpu", odometry="external", zones=balls([on_forearm_m]))
    column, row = track(forecaster, frame, truth).palms_px[1].astype(int)
    frame.depth_m[row - 35 : row + 35, column - 35 : column + 35] = 0
    forecaster.reset()
    result = track(forecaster, frame, truth)
    assert np.isnan(result.palms_m[1]).all()
    assert result.zones.states[0, BodyPart.RIGHT_FOREARM] == ZoneState.OCCUPIED
    assert result.zones.states[0, BodyPart.RIGHT] != ZoneState.CLEAR


def test_the_future_body_follows_the_forecast(results):
    result = results[40]
    travel_m = result.trajectories.positions_m[1] - result.palms_m[1]
    moved_m = result.body.future_ends_m[:, BodyPart.RIGHT] - result.body.ends_m[BodyPart.RIGHT]
    assert_allclose(moved_m, travel_m[:, None].repeat(2, 1), atol=1e-9)


def test_a_reset_forgets_where_the_arms_were(rendered):
    frame, truth = rendered[0]
    ahead_m = transform(truth.world_T_camera, np.array([0, -0.5, 0.8]))
    forecaster = Forecaster("cpu", odometry="external", zones=replace(balls([ahead_m]), hand_speed_m_s=0.1))
    scene = Scene(3)
    no_arms = scene.motion.at(0)._replace(palms_m=np.full((2, 3), np.nan))
    track(forecaster, frame, truth)
    assert track(forecaster, *scene.render(1, no_arms)).zones.summary(0).state == ZoneState.CLEAR
    forecaster.reset()
    assert track(forecaster, *scene.render(2, no_arms)).zones.summary(0).state == ZoneState.UNKNOWN


def test_a_monitor_fed_with_results_agrees_with_the_stage(rendered):
    workspace = balls([rendered[9][1].palms_m[1], (0, 1.3, -0.9)])
    forecaster, monitor = Forecaster("cpu", odometry="external", zones=workspace), ZoneMonitor(workspace)
    for frame, truth in rendered[:10]:
        result = track(forecaster, frame, truth)
        report = monitor.step(result.stamp_ns, result.world_T_camera, result.palms_m, result.trajectories)
    assert_array_equal(report.states.max(1), [ZoneState.OCCUPIED, ZoneState.CLEAR])
    assert_array_equal(result.zones.states.max(1), report.states.max(1))


def test_the_capsules_hold_real_arms(data):
    held = []
    for folder in sorted((data / "rgbd").iterdir()):
        forecaster = Forecaster("cpu", odometry="external")
        for frame in open_recording(folder):
            result = forecaster.track(replace(frame, head=Estimate(np.eye(4))))
            if np.isfinite(result.palms_m[1, 0]):
                on_arm = (result.hand_mask == 2) & (frame.depth_m > 0)
                points_m = points_under(on_arm, frame.depth_m, frame.intrinsics)
                held.append(np.mean(outside_m(result.body, ARM_PARTS[1], points_m) < 0.01))
    assert len(held) >= 20
    assert np.median(held) > 0.9
