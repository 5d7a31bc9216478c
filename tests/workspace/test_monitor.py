"""The zones against a body of known geometry. The camera is at the origin and looks along +z, with +y down."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import BodyPart, Cause, Estimate, TrackState, Trajectories, ZoneMonitor, ZoneState
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector, transform
from ego_forecast_ros.support.faults import Fault
from ego_forecast_ros.support.placement import Link
from ego_forecast_ros.support.timing import OFFSETS_S
from ego_forecast_ros.trajectories.types import REGION_SIGMAS
from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.monitor import forecast_faults
from ego_forecast_ros.workspace.zones import Workspace, Zone

from helpers import at, stamp

PALMS_M = np.array([[-0.2, 0.25, 0.4], [0.2, 0.25, 0.55]])
NOWHERE = np.full((2, 3), np.nan)
UNSEEN = Trajectories((TrackState.NOT_SEEN,) * 2)
HANDS = [BodyPart.LEFT, BodyPart.RIGHT]


def forecast(palms_m=PALMS_M, right_m_s=(0, 0, 0), sigma_m=0.01):
    positions_m = palms_m[:, None] + np.array([[0, 0, 0], right_m_s])[:, None] * OFFSETS_S[:, None]
    return Trajectories((TrackState.FORECAST,) * 2, positions_m, np.tile(sigma_m**2 * np.eye(3), (2, 30, 1, 1)))


def ball(centre_m, radius_m=0.01):
    return Zone("ball", at(*centre_m), np.zeros(3), radius_m)


def wall(z_m):
    """A turned box whose near face is at `z_m`."""
    return Zone("wall", at(0, 0, z_m + 0.1, yaw_rad=0.3), np.array([4, 4, 0.2]))


def watching(*zones, **options):
    return ZoneMonitor(Workspace("robot", list(zones), **options))


def body_of(trajectories):
    return BodyTracker().fit(0, np.eye(4), PALMS_M, trajectories)


@given(st.sampled_from(BodyPart), st.floats(0, 1), st.tuples(*[st.floats(-1, 1)] * 3))
def test_a_zone_anywhere_in_a_capsule_is_occupied_by_that_part(part, fraction, direction):
    body = body_of(forecast())
    start_m, end_m = body.ends_m[part]
    offset_m = 0.999 * body.radii_m[part] * np.divide(direction, max(np.linalg.norm(direction), 1))
    zone = ball(start_m + fraction * (end_m - start_m) + offset_m, radius_m=0)
    summary = watching(zone).step(0, np.eye(4), PALMS_M, forecast()).summary(0)
    assert summary.state == ZoneState.OCCUPIED
    assert part in summary.parts
    assert (summary.probability, summary.earliest_s) == (1, 0)


def test_a_forearm_occupies_a_zone_that_neither_hand_is_near():
    wrist_m, elbow_m = body_of(forecast()).ends_m[BodyPart.RIGHT_FOREARM]
    report = watching(ball(0.4 * wrist_m + 0.6 * elbow_m)).step(0, np.eye(4), PALMS_M, forecast())
    assert report.summary(0).parts == [BodyPart.RIGHT_FOREARM]
    assert_array_equal(report.states[0, HANDS], ZoneState.CLEAR)


def test_hand_radius_counts_in_every_direction_from_the_palm():
    zone = ball(PALMS_M[1] + (0, -0.24, 0))
    states = [watching(zone, hand_radius_m=r).step(0, np.eye(4), PALMS_M, forecast()).states[0, 1] for r in (0.1, 0.25)]
    assert states == [ZoneState.CLEAR, ZoneState.OCCUPIED]


@pytest.mark.parametrize(
    ("gap_m", "speed_m_s", "state", "probability", "earliest_s"),
    [
        (0.4, 0, "CLEAR", 0, np.inf),
        (0.4, 0.8, "PREDICTED", 1, 0.467),
        (0.4, 0.4, "PREDICTED", 0.5, 0.933),
        (-0.05, -1, "OCCUPIED", 1, 0),
    ],
)
def test_a_zone_reports_a_known_approach(gap_m, speed_m_s, state, probability, earliest_s):
    """The sphere around the palm is made larger than the fingers' reach, so that it arrives first."""
    monitor = watching(wall(PALMS_M[1, 2] + 0.25 + gap_m), ball((3, 0, 0), 0.3), hand_radius_m=0.25)
    report = monitor.step(0, np.eye(4), PALMS_M, forecast(right_m_s=(0, 0, speed_m_s)))
    assert report.states[0, HANDS].tolist() == [ZoneState.CLEAR, ZoneState[state]]
    assert report.summary(1).state == ZoneState.CLEAR
    assert report.probabilities[0, BodyPart.RIGHT] == pytest.approx(probability, abs=0.06)
    assert report.earliest_s[0, BodyPart.RIGHT] == pytest.approx(earliest_s, abs=0.002)


def test_a_fast_hand_cannot_slip_through_a_small_zone_between_steps():
    zones = [ball(PALMS_M[1] + (x_m, 0, 0), 0.005) for x_m in np.linspace(0.5, 1.5, 21)]
    report = watching(*zones).step(0, np.eye(4), PALMS_M, forecast(right_m_s=(3, 0, 0), sigma_m=0.002))
    assert_array_equal(report.states[:, BodyPart.RIGHT], ZoneState.PREDICTED)


def test_a_walking_wearer_s_trunk_is_predicted():
    monitor = watching(ball(anatomy.TRUNK_M[1] + (1.6, 0, 0), 0.1))
    for index in range(25):
        world_T_camera = at(index / 30)
        palms_m = transform(world_T_camera, PALMS_M)
        report = monitor.step(stamp(index), world_T_camera, palms_m, forecast(palms_m))
    assert report.states[0, BodyPart.TRUNK] == ZoneState.PREDICTED


@given(st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(-100, 100)] * 3))
def test_the_world_s_axes_do_not_matter(rotation_rad, translation_m):
    moved_T_world = pose_from(rotation_from_vector(rotation_rad), translation_m)
    zones = [wall(1.0), ball((0.2, 0.25, 0.6)), ball((0, -0.8, 0))]
    reports = []
    for pose in (np.eye(4), moved_T_world):
        monitor = watching(*(replace(zone, frame_T_zone=pose @ zone.frame_T_zone) for zone in zones))
        palms_m = transform(pose, PALMS_M)
        reports.append(monitor.step(0, pose, palms_m, forecast(palms_m, pose[:3, :3] @ (0, 0, 0.9))))
    assert reports[1].states.max(1).tolist() == [ZoneState.PREDICTED, ZoneState.OCCUPIED, ZoneState.CLEAR]
    assert_allclose(reports[0].earliest_s[:, HANDS], reports[1].earliest_s[:, HANDS], atol=1e-3)


def test_an_unseen_arm_may_be_anywhere_it_could_reach_and_a_lost_pose_is_never_clear():
    monitor = watching(wall(1.2), ball((3, 0, 0), 0.3), hand_radius_m=0.25)
    monitor.step(stamp(0), np.eye(4), PALMS_M, forecast())
    reports = [monitor.step(stamp(n), np.eye(4), NOWHERE, UNSEEN) for n in range(1, 16)]
    assert_allclose([report.earliest_s[0, 1] for report in reports], (0.2 - OFFSETS_S[:15]).clip(0), atol=1e-6)
    assert {tuple(report.states.max(1)) for report in reports} == {(ZoneState.UNKNOWN, ZoneState.CLEAR)}
    assert reports[-1].summary(0).reason == "left hand: not seen; right hand: not seen"
    lost = monitor.step(stamp(16), None, NOWHERE, UNSEEN)
    assert_array_equal(lost.states, ZoneState.UNKNOWN)
    assert lost.summary(1).reason == "pose lost"


def test_where_a_slow_arm_was_is_forgotten_after_a_gap():
    monitor = watching(wall(1.1), hand_speed_m_s=0.1)
    monitor.step(stamp(0), np.eye(4), PALMS_M, forecast())
    assert monitor.step(stamp(1), np.eye(4), NOWHERE, UNSEEN).summary(0).state == ZoneState.CLEAR
    assert monitor.step(stamp(20), np.eye(4), NOWHERE, UNSEEN).summary(0).state == ZoneState.UNKNOWN


def test_a_forecast_that_ends_early_does_not_clear_the_rest_of_the_second():
    short = forecast()
    short.positions_m[:, 16:] = short.covariances_m2[:, 16:] = np.nan
    monitor = watching(wall(1.05), ball((3, 0, 0)), hand_radius_m=0.25)
    assert monitor.step(0, np.eye(4), PALMS_M, forecast()).summary(0).state == ZoneState.CLEAR
    report = monitor.step(0, np.eye(4), PALMS_M, short)
    assert report.states.max(1).tolist() == [ZoneState.UNKNOWN, ZoneState.CLEAR]
    assert report.summary(0).reason == "short forecast"
    assert report.earliest_s[0, BodyPart.RIGHT] == pytest.approx(16 / 30 + 0.25 / 2, abs=1e-3)
    assert [fault.cause for fault in forecast_faults(short)] == [Cause.SHORT_FORECAST]
    assert not forecast_faults(forecast())


@pytest.mark.parametrize("variances", [[0.1**2] * 3 + [0] * 3, [0] * 3 + [0.2**2] * 3], ids=["position", "rotation"])
def test_drift_widens_the_margins(variances):
    monitor, body = watching(wall(0.9)), body_of(forecast())
    assert monitor.check(0, Estimate(np.eye(4)), body, forecast()).summary(0).state == ZoneState.CLEAR
    summary = monitor.check(0, Estimate(np.eye(4), np.diag(variances)), body, forecast()).summary(0)
    assert (summary.state, summary.reason) == (ZoneState.UNKNOWN, "within the margin of error")


def test_a_forecast_with_a_fault_or_gone_stale_clears_nothing():
    monitor = watching(ball((5, 0, 0)))
    faulty = replace(forecast(), faults=(Fault(Cause.POSE_NOT_RECOVERED, ""),))
    assert monitor.step(0, np.eye(4), PALMS_M, faulty).summary(0).reason == "pose not recovered"
    stale = Trajectories((TrackState.STALE,) * 2)
    assert monitor.step(0, np.eye(4), NOWHERE, stale).summary(0).reason == "stale"


@pytest.mark.parametrize("field", ["positions_m", "covariances_m2"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_forecast_with_an_invalid_step_clears_nothing_within_reach(field, value):
    broken = forecast()
    getattr(broken, field)[1, 3] = value
    assert watching(wall(1.0)).step(0, np.eye(4), PALMS_M, broken).summary(0).state == ZoneState.UNKNOWN


def test_a_zone_reports_the_distance_now_and_the_least_that_is_plausible():
    monitor = watching(wall(PALMS_M[1, 2] + 0.25 + 0.9), ball(PALMS_M[1]), hand_radius_m=0.25)
    report = monitor.step(stamp(0), np.eye(4), PALMS_M, forecast(right_m_s=(0, 0, 0.5), sigma_m=0.02))
    assert_allclose(report.distances_m, [0.9, 0], atol=1e-4)
    between_steps_m = np.hypot(0.25, 2 * 0.5 / 30) - 0.25  # every fourth step is tested
    expected_m = 0.9 - 0.5 - REGION_SIGMAS * 0.02 - between_steps_m
    assert_allclose(report.plausible_distances_m, [expected_m, 0], atol=1e-4)
    unseen = monitor.step(stamp(1), np.eye(4), NOWHERE, UNSEEN)
    assert unseen.plausible_distances_m[0] == pytest.approx(1.7 - 1.25, abs=1e-4)  # the wall, less the reach
    lost = monitor.step(stamp(2), None, NOWHERE, UNSEEN)
    assert np.isnan(lost.distances_m).all()
    assert_array_equal(lost.plausible_distances_m, 0)


def on_tool(zone):
    return replace(zone, frame="tool0")


@pytest.mark.parametrize(("speed_m_s", "state", "earliest_s"), [(0, "CLEAR", np.inf), (-1, "PREDICTED", 0.6)])
def test_a_zone_on_a_link_comes_at_its_own_velocity(speed_m_s, state, earliest_s):
    links = {"tool0": Link(at(*PALMS_M[1] + (0, 0, 0.87)), np.array([0, 0, speed_m_s]))}
    monitor = watching(on_tool(ball((0, 0, 0))), hand_radius_m=0.25)
    report = monitor.step(0, np.eye(4), PALMS_M, forecast(), links)
    assert report.states[0, BodyPart.RIGHT] == ZoneState[state]
    assert report.earliest_s[0, BodyPart.RIGHT] == pytest.approx(earliest_s, abs=0.002)
    assert report.distances_m[0] == pytest.approx(0.61, abs=1e-4)


def test_a_zone_that_is_leaving_may_also_stop():
    links = {"tool0": Link(at(*PALMS_M[1] + (0, 0, 0.6)), np.array([0, 0, 2.0]))}
    report = watching(on_tool(ball((0, 0, 0)))).step(0, np.eye(4), PALMS_M, forecast(right_m_s=(0, 0, 0.7)), links)
    assert report.summary(0).state == ZoneState.PREDICTED


@pytest.mark.parametrize(("turn_rad_s", "state"), [(2, "PREDICTED"), (-2, "CLEAR")])
def test_a_turning_link_swings_its_zone_along_the_arc(turn_rad_s, state):
    """The joint is 1.5 m beyond the palm, and the zone a quarter turn before it. Its tangent passes far off."""
    links = {"tool0": Link(at(*PALMS_M[1] + (0, 0, 1.5)), np.zeros(3), np.array([0, turn_rad_s, 0]))}
    report = watching(on_tool(ball((1.5, 0, 0)))).step(0, np.eye(4), PALMS_M, forecast(), links)
    assert report.states[0, BodyPart.RIGHT] == ZoneState[state]


@given(st.floats(0.3, 3), st.floats(0.2, 0.95))
def test_no_moving_zone_slips_past_a_hand(speed_m_s, meeting_s):
    links = {"tool0": Link(at(*PALMS_M[1] + (speed_m_s * meeting_s, 0, 0)), np.array([-speed_m_s, 0, 0]))}
    report = watching(on_tool(ball((0, 0, 0), 0))).step(0, np.eye(4), PALMS_M, forecast(sigma_m=0.001), links)
    assert report.states[0, BodyPart.RIGHT] >= ZoneState.PREDICTED


def test_a_zone_that_comes_to_where_an_unseen_arm_was_is_unknown():
    monitor = watching(on_tool(wall(0)), hand_speed_m_s=0.1)
    monitor.step(stamp(0), np.eye(4), PALMS_M, forecast(), {"tool0": Link(at(z=1.1))})
    states = [
        monitor.step(stamp(index), np.eye(4), NOWHERE, UNSEEN, {"tool0": Link(at(z=z_m))}).states[0, BodyPart.RIGHT]
        for index, z_m in ((1, 1.1), (2, 0.7))
    ]
    assert states == [ZoneState.CLEAR, ZoneState.UNKNOWN]


@pytest.mark.parametrize("links", [None, {}, {"tool0": Link(at(np.nan))}, {"tool0": Link(at(9), np.full(3, np.inf))}])
def test_a_zone_whose_frame_is_not_placed_is_never_clear(links):
    summary = watching(on_tool(ball((5, 0, 0)))).step(0, np.eye(4), PALMS_M, forecast(), links).summary(0)
    assert (summary.state, summary.reason) == (ZoneState.UNKNOWN, "no transform")


@given(st.floats(0.2, 1.1), st.integers(1, 29), st.floats(0, 2 * np.pi))
def test_a_zone_that_the_hand_grazes_between_two_tested_steps_is_not_clear(speed_m_s, step, around_rad):
    trajectories = forecast(right_m_s=(speed_m_s, 0, 0), sigma_m=1e-4)
    offset_m = 0.2999 * np.array([0, np.cos(around_rad), np.sin(around_rad)])
    zone = ball(trajectories.positions_m[1, step] + offset_m, radius_m=0)
    monitor = watching(zone, hand_radius_m=0.3)  # so that no other part of the hand reaches as far
    assert monitor.step(0, np.eye(4), PALMS_M, trajectories).states[0, BodyPart.RIGHT] != ZoneState.CLEAR
