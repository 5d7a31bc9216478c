from dataclasses import replace

import numpy as np
import pytest

from ego_forecast_ros.geometry.poses import pose_from
from ego_forecast_ros.head import keyframe_map
from ego_forecast_ros.head.odometry import Odometry
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.canvas import Panel
from ego_forecast_ros.scene.disturbances import blank_wall, carried_board, conveyor, covered_lens, stepping
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.faults import Cause

START_S, END_S = 0.85, 1.85  # of a break that hides nearly all of the walk's step
BREAK = range(26, 56)
NO_HANDS = np.zeros((48, 64), bool)


def during_the_break(**changes):
    return lambda time_s, frame, _truth: replace(frame, **changes) if START_S <= time_s < END_S else frame


def restamped(clip, first_ns=10**9):
    return [(replace(f, stamp_ns=first_ns + n * 10**9 // 30), truth) for n, (f, truth) in enumerate(clip)]


def assert_recovered(outcome):
    outcome.assert_honest()
    assert outcome.errors_m[outcome.trusted].max() < 0.015
    assert outcome.trusted[-4:].all()


@pytest.mark.parametrize(
    "change",
    [covered_lens(START_S, END_S), blank_wall(START_S, END_S), during_the_break(depth_m=None)],
    ids=["covered lens", "blank wall", "no depth"],
)
def test_the_pose_is_recovered_from_45_cm_away(follow, walk, change):
    outcome = follow(walk, change)
    assert all(outcome.causes[index] == [Cause.POSE_LOST] for index in BREAK)
    assert_recovered(outcome)


@pytest.mark.parametrize("later_ns", [3 * 10**9, 10**8], ids=["a gap", "stamps that go back"])
def test_the_pose_is_recovered_after_a_break_in_the_stamps(follow, walk, later_ns):
    assert_recovered(follow(walk[:10] + restamped(walk[56:], later_ns)))


def test_the_pose_is_recovered_with_another_camera(follow, walk):
    scene = trials.with_marker(Scene(11, size=(424, 240)), trials.MARKER)
    outcome = follow(walk[:5] + [scene.render(index, stepping((0, 0, 0), 0, 1)(0)) for index in range(5, 11)])
    assert outcome.causes[5] == [Cause.POSE_LOST]
    assert_recovered(outcome)


@pytest.mark.parametrize("stream", ["rgb", "depth_m"])
@pytest.mark.parametrize("buffers", [1, 3])
def test_a_frozen_stream_does_not_corrupt_the_pose(follow, walk, stream, buffers):
    """It freezes in mid-step, and counts as live for a few frames more."""

    def frozen(time_s, frame, _truth):
        index = round(time_s * 30)
        return replace(frame, **{stream: getattr(walk[37 - index % buffers][0], stream)}) if 38 <= index < 56 else frame

    outcome = follow(walk, frozen)
    outcome.assert_honest()
    assert np.nanmax(outcome.errors_m[38:44]) > 0.04  # the head did move while its pose was held
    assert outcome.trusted[-1]
    assert outcome.errors_m[-1] < 0.015


def test_a_passing_hand_costs_a_moment(follow, standing):
    assert (~follow(standing[:20], covered_lens(0.2, 0.4)).trusted).sum() <= 7


@pytest.mark.parametrize("odometry", ["features", "open3d"])
def test_another_room_is_not_trusted_and_coming_back_is_no_motion(follow, standing, odometry):
    elsewhere = list(trials.play(Scene(9, 0.1, size=(320, 240)), lambda _: trials.RESTING))
    outcome = follow(restamped(standing[:2] + elsewhere + standing[2:5]), odometry=odometry)
    lost, unrecovered = [Cause.POSE_LOST], [Cause.POSE_NOT_RECOVERED]
    assert outcome.causes == [[], [], lost, unrecovered, unrecovered, lost, [], []]
    assert outcome.sigmas_m[3] > 0.1
    assert outcome.errors_m[-1] < 0.005


def test_there_is_no_pose_in_the_frame_of_a_recovery(follow, walk, monkeypatch):
    """The search is made to fail at first, so that tracking resumes in the wrong place."""
    relocalise, calls = keyframe_map.KeyframeMap.relocalise, []

    def late(*arguments):
        calls.append(None)
        return relocalise(*arguments) if len(calls) > 2 else None

    monkeypatch.setattr(keyframe_map.KeyframeMap, "relocalise", late)
    outcome = follow(walk, covered_lens(START_S, END_S))
    recovered = 56 + outcome.trusted[56:].argmax()
    assert outcome.errors_m[recovered - 2] > 0.4
    assert outcome.causes[recovered - 2] == [Cause.POSE_NOT_RECOVERED]
    assert outcome.heads[recovered - 1].in_odometry is None
    assert_recovered(outcome)


@pytest.mark.parametrize(
    "thing",
    [carried_board(0.6, 0.45, lifted_s=-1), conveyor(0.15, 0.9, start_s=START_S)],
    ids=["board", "belt"],
)
def test_the_pose_is_not_recovered_on_a_thing_that_moved_during_the_break(follow, walk, thing):
    outcome = follow(walk, thing, covered_lens(START_S, END_S))
    outcome.assert_honest()
    assert outcome.errors_m[outcome.trusted].max() < 0.02


def test_the_pose_is_not_recovered_on_repeated_texture(follow):
    """The table has identical tiles of 10 cm, and the wearer, looking straight down, moves by two of them."""
    scene = Scene(2, size=(320, 240))
    tile = np.random.default_rng(0).integers(0, 255, (5, 5, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    tiles = Panel(np.array([-1, 0.8, -1.0]), np.array([2.0, 0, 0]), np.array([0, 0, 2.0]), np.tile(tile, (20, 20, 1)))
    scene.room.panels[:], scene.room.limbs[:] = [tiles], []
    down = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
    postures = [
        trials.RESTING._replace(world_T_head=pose_from(down, (x_m, 1.4, 0)), palms_m=np.full((2, 3), np.nan))
        for x_m in [0] * 8 + [0.2] * 4
    ]
    outcome = follow([scene.render(*pair) for pair in enumerate(postures)], covered_lens(0.09, 0.26))
    assert outcome.trusted[:3].all()
    assert outcome.causes[8:] == [[Cause.POSE_NOT_RECOVERED]] * 4


def test_the_covariance_stays_bounded_while_the_wearer_walks_to_and_fro(follow, walk):
    there = walk[26:58]
    outcome = follow(restamped((there + there[-2:0:-1]) * 4), _with_new_noise)
    assert outcome.trusted.all()
    assert outcome.errors_m.max() < 0.01
    assert outcome.sigmas_m[-62:].max() < 1.3 * outcome.sigmas_m[:62].max()


def _with_new_noise(time_s, frame, _truth):
    """So that a frame that is played again does not count as a repeat."""
    index = round(time_s * 30)
    rgb = frame.rgb ^ np.random.default_rng(index).integers(0, 2, frame.rgb.shape, np.uint8)
    return replace(frame, rgb=rgb, depth_m=frame.depth_m * (1 + 1e-6 * index))


def test_the_map_is_bounded(walk, monkeypatch):
    monkeypatch.setattr(keyframe_map, "MAX_KEYFRAMES", 2)
    odometry = Odometry()
    for frame, _ in walk[26:]:
        assert odometry.step(frame.rgb, frame.depth_m, frame.intrinsics, NO_HANDS)
    assert len(odometry._map) == 2
