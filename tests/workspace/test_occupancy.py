"""The camera is at the origin and looks along +z, with +y down."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ego_forecast_ros import BodyPart, Estimate, TrackState, Trajectories
from ego_forecast_ros.geometry.poses import unit
from ego_forecast_ros.support.timing import OFFSETS_S
from ego_forecast_ros.trajectories.types import REGION_SIGMAS
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.occupancy import MAX_VOXELS_PER_SIDE, VOXEL_M, Balls, occupied_space, voxel_centres_m
from ego_forecast_ros.workspace.zones import Workspace

PALMS_M = np.array([[-0.2, 0.25, 0.4], [0.2, 0.25, 0.4]])
SIGMAS_M = np.array([0.01, 0.04, 0.01])
CAMERA = Estimate(np.eye(4))
WORKSPACE = Workspace("", [])
DIRECTIONS = unit(np.random.default_rng(0).normal(size=(200, 3)))


def reaching(velocity_m_s=(0, 0, 1)):
    positions_m = PALMS_M[:, None] + np.array([[0, 0, 0], velocity_m_s])[:, None] * OFFSETS_S[:, None]
    return Trajectories((TrackState.FORECAST,) * 2, positions_m, np.tile(np.diag(SIGMAS_M**2), (2, 30, 1, 1)))


def space(trajectories, look_ahead_s, palms_m=PALMS_M, camera=CAMERA, **changes):
    body = BodyTracker().fit(0, camera.pose, palms_m, trajectories)
    return body, occupied_space(camera, replace(body, **changes), trajectories, WORKSPACE, look_ahead_s)


def holds(balls, points_m):
    distances_m = np.linalg.norm(np.reshape(points_m, (-1, 1, 3)) - balls.centres_m, axis=2)
    return (distances_m <= balls.radii_m + 1e-6).any(1)


@given(st.tuples(*[st.floats(-2, 2)] * 3), st.integers(1, 30), st.floats(0, 1))
def test_it_holds_every_capsule_and_each_palms_region_until_the_look_ahead(velocity_m_s, steps, fraction):
    trajectories = reaching(velocity_m_s)
    body, balls = space(trajectories, steps / 30)
    for part in BodyPart:
        start_m, end_m = body.ends_m[part]
        assert holds(balls, start_m + fraction * (end_m - start_m) + body.radii_m[part] * DIRECTIONS).all()
    region_m = REGION_SIGMAS * SIGMAS_M * DIRECTIONS + WORKSPACE.hand_radius_m * DIRECTIONS
    assert holds(balls, trajectories.positions_m[1, round(fraction * (steps - 1))] + region_m).all()


def test_it_ends_at_the_look_ahead():
    in_one_second_m = reaching().positions_m[1, -1]
    assert holds(space(reaching(), 1)[1], in_one_second_m).all()
    assert not holds(space(reaching(), 0.3)[1], in_one_second_m).any()


def test_an_arm_without_a_forecast_so_far_ahead_is_all_of_its_reach():
    short = reaching()
    short.positions_m[:, 10:] = np.nan
    unseen = Trajectories((TrackState.NOT_SEEN,) * 2)
    fingertips_m = (WORKSPACE.reach_m + 0.14) * DIRECTIONS
    assert not holds(space(short, 0.3)[1], fingertips_m).any()
    for _, balls in (space(short, 0.5), space(unseen, 0, np.full((2, 3), np.nan))):
        assert holds(balls, fingertips_m).all()
        assert not holds(balls, 1.2 * fingertips_m).any()


def test_it_holds_what_is_seen_outside_the_capsules_and_grows_with_the_poses_error():
    tool_m = np.array([[0.7, 0.25, 0.4], [0.8, 0.25, 0.4]])
    assert not holds(space(reaching(), 0)[1], tool_m).any()
    assert holds(space(reaching(), 0, outliers_m=(tool_m, np.zeros((0, 3))))[1], tool_m).all()
    assert holds(space(reaching(), 0, camera=Estimate(np.eye(4), np.diag([0.04] * 3 + [0] * 3)))[1], tool_m).all()


@given(st.tuples(*[st.floats(-50, 50)] * 3), st.floats(0.001, 0.5), st.floats(0, 1))
def test_the_voxels_fill_a_ball_and_little_more(centre_m, radius_m, fraction):
    voxels_m = voxel_centres_m(Balls(np.array([centre_m]), np.array([radius_m])))
    inside_m = centre_m + fraction * radius_m * DIRECTIONS[:20]
    assert (abs(inside_m[:, None] - voxels_m).max(2).min(1) <= VOXEL_M / 2 + 1e-9).all()
    assert np.linalg.norm(voxels_m - centre_m, axis=1).max() <= radius_m + VOXEL_M * 3**0.5 / 2 + 1e-9


def test_a_huge_space_has_a_bounded_cloud():
    assert 1000 < len(voxel_centres_m(Balls(np.zeros((1, 3)), np.array([500.0])))) < MAX_VOXELS_PER_SIDE**3
