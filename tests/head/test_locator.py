"""TF lookups against known motion."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import Cause, EgoForecastError, Estimate
from ego_forecast_ros.geometry.poses import interpolate, invert, pose_from, quaternion_from_rotation
from ego_forecast_ros.geometry.poses import rotation_from_vector as turned
from ego_forecast_ros.head import tf_buffer
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.head.pose_topic import PoseTopic
from ego_forecast_ros.head.tf_buffer import TfBuffer, follow
from ego_forecast_ros.settings import NO_MOUNT

from helpers import at

MOUNT = at(0.1, 0, 0.05, yaw_rad=0.4)


def ns(time_s):
    return 10**9 + round(time_s * 1e9)


def numbers(pose):
    return (*pose[:3, 3].tolist(), *quaternion_from_rotation(pose[:3, :3]).tolist())


def head(time_s):
    return at(0.3 * time_s, 1, 1.6, yaw_rad=0.5 * time_s)


def base(time_s):
    return at(2 - time_s, yaw_rad=-0.2 * time_s)


def tool(time_s):
    return at(0.5, 0, 1 + 0.4 * time_s)


def publish(locator, parent, child, motion, until_s=1.0, rate_hz=100):
    for time_s in np.arange(0, until_s + 1e-9, 1 / rate_hz):
        locator.buffer.add_moving(parent, child, ns(time_s), numbers(motion(time_s)))


def cell(target="base_link", fixed="", poses=None, marker="", **changes):
    """A mobile robot with a tool, and a wearer in motion capture."""
    locator = Locator(target, fixed, poses, marker, "ego_odom")
    locator.zone_frames = {"tool0", "base_link"}
    locator.buffer.add_static("head", "optical", numbers(MOUNT))
    for parent, child, motion in (("room", "head", head), ("room", "base_link", base), ("base_link", "tool0", tool)):
        publish(locator, parent, child, **{"motion": motion} | changes.get(child, {}))
    return locator


def causes(locator, time_s):
    return [fault.cause for fault in locator.locate(ns(time_s), "optical")[1].faults]


def test_the_head_is_tracked_where_nothing_moves_and_the_rest_is_placed_at_the_stamp():
    camera, placement = cell().locate(ns(0.505), "optical")
    assert (placement.world, placement.faults, placement.brings_head) == ("room", (), True)
    assert_allclose(camera.pose, head(0.505) @ MOUNT, atol=1e-9)
    assert_allclose(placement.target_T_world, invert(base(0.505)), atol=1e-9)
    link = placement.links["tool0"]
    assert_allclose(link.world_T_frame, base(0.505) @ tool(0.505), atol=1e-9)
    assert_allclose(link.velocity_m_s, [-1.01, -0.1, 0.4], atol=0.005)
    assert_allclose(link.angular_velocity_rad_s, [0, 0, -0.2], atol=1e-6)


@pytest.mark.parametrize("child", ["head", "base_link", "tool0"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"until_s": -1}, Cause.NO_TRANSFORM),
        ({"until_s": 0.45}, Cause.STALE_TRANSFORM),
        ({"rate_hz": 2.5}, Cause.STALE_TRANSFORM),
        ({"motion": lambda time_s: at(0.15 * (time_s > 0.48))}, Cause.TRANSFORM_JUMPED),
        ({"motion": lambda time_s: at(yaw_rad=0.5 * (time_s > 0.48))}, Cause.TRANSFORM_JUMPED),
        ({"motion": lambda time_s: at(np.nan if 0.47 < time_s < 0.49 else 0)}, Cause.TRANSFORM_JUMPED),
    ],
)
def test_a_missing_stale_or_jumping_edge_is_named_and_places_no_zone(child, change, cause):
    camera, placement = cell(**{child: change}).locate(ns(0.505), "optical")
    (fault,) = placement.faults
    assert fault.cause == cause
    assert not placement.links
    assert (placement.target_T_world is not None) == (child == "tool0")
    assert camera is None or child != "head"


def test_a_jump_between_two_slow_images_is_seen_once():
    locator = cell(head={"motion": lambda time_s: at(0.15 * (time_s > 0.32))})
    assert [causes(locator, time_s) for time_s in (0.3, 0.6, 0.9)] == [[], [Cause.TRANSFORM_JUMPED], []]


def test_a_new_mount_or_a_new_root_is_a_jump_and_a_repeated_one_is_not():
    locator = cell()
    assert not causes(locator, 0.3)
    locator.buffer.add_static("head", "optical", numbers(MOUNT))
    assert not causes(locator, 0.33)
    locator.buffer.add_static("head", "optical", numbers(at(0.12)))
    assert [causes(locator, time_s) for time_s in (0.36, 0.4)] == [[Cause.TRANSFORM_JUMPED], []]
    locator.buffer.add_static("site", "room", numbers(at(0.02)))
    assert causes(locator, 0.43) == [Cause.TRANSFORM_JUMPED]


def test_a_slow_edge_that_stands_still_is_interpolated():
    assert not causes(cell(base_link={"motion": lambda _: at(1), "rate_hz": 1}), 0.5)


def test_an_image_waits_only_for_an_edge_that_is_still_coming():
    locator = cell(tool0={"until_s": 0.3})
    assert [locator.is_awaited(ns(time_s), "optical") for time_s in (0.3, 0.32, 0.9)] == [False, True, False]


def test_hands_are_tracked_in_odom_so_that_the_map_s_corrections_do_not_move_them():
    locator = cell(target="map")
    locator.buffer.add_static("robot/odom", "room", numbers(at(1)))
    publish(locator, "map", "robot/odom", lambda time_s: at(0.1 * time_s))
    camera, placement = locator.locate(ns(0.5), "optical")
    assert placement.world == "robot/odom"
    assert_allclose(placement.target_T_world @ camera.pose, at(1.05) @ head(0.5) @ MOUNT, atol=1e-9)


@pytest.mark.parametrize("fixed", ["", "tag"])
def test_a_tree_that_hangs_from_the_camera_needs_a_fixed_frame(fixed):
    locator = Locator("tag", fixed, None, "", "ego_odom")
    locator.buffer.add_static("camera_link", "optical", numbers(MOUNT))
    publish(locator, "optical", "tag", lambda time_s: invert(head(time_s)))
    camera, placement = locator.locate(ns(0.5), "optical")
    if fixed:
        assert_allclose(camera.pose, head(0.5), atol=1e-9)
    else:
        assert camera is None
        assert "fixed_frame:=" in placement.faults[0].message


def test_poses_in_a_moving_frame_are_carried_to_one_that_stands_still():
    poses = PoseTopic("/head", NO_MOUNT)
    poses.add("base_link", ns(0.5), Estimate(at(1), np.diag([4.0, 0, 0, 0, 0, 0])))
    camera, placement = cell(poses=poses).locate(ns(0.5), "optical")
    assert placement.world == "room"
    assert_allclose(camera.pose, base(0.5) @ at(1), atol=1e-9)
    assert_allclose(camera.covariance[:3, :3], 4 * np.outer(base(0.5)[:3, 0], base(0.5)[:3, 0]), atol=1e-9)


def test_a_small_jump_in_fast_poses_is_seen_between_two_images():
    poses = PoseTopic("/head", NO_MOUNT)
    for time_s in np.arange(0, 1, 0.002):
        poses.add("room", ns(time_s), Estimate(at(0.1 * (time_s > 0.31))))
    locator = cell(poses=poses)
    assert [causes(locator, time_s) for time_s in (0.3, 0.333, 0.5, 0.533)] == [[], [Cause.POSE_LOST], [], []]


def test_with_a_marker_tf_only_carries_the_result_on():
    camera, placement = cell(marker="room", head={"until_s": -1}).locate(ns(0.5), "optical")
    assert (camera, placement.world, placement.brings_head, placement.faults) == (None, "room", False, ())
    assert_allclose(placement.target_T_world, invert(base(0.5)), atol=1e-9)
    with pytest.raises(EgoForecastError, match="fixed_frame has no effect"):
        cell(marker="room", fixed="room")


def test_a_loop_ends_and_a_flood_of_names_is_bounded(monkeypatch):
    monkeypatch.setattr(tf_buffer, "MAX_MOVING_EDGES", 5)
    locator = Locator("base_link", "", None, "", "ego_odom")
    for parent, child in pairwise(["optical", "a", "b", "optical"]):
        locator.buffer.add_static(parent, child, numbers(at()))
    assert causes(locator, 0) == [Cause.NO_TRANSFORM]
    for index in range(20):
        locator.buffer.add_moving("room", f"object{index}", ns(index), numbers(at()))
    assert [len(locator.buffer.lineage(f"object{index}")) for index in range(20)] == [1] * 15 + [2] * 5


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_any_tree_gives_the_product_of_its_interpolated_edges(seed):
    rng = np.random.default_rng(seed)
    buffer = TfBuffer()
    root_T_frames = [np.eye(4)]
    for child in range(1, 9):
        parent = rng.integers(child)
        first = pose_from(turned(rng.normal(0, 2, 3)), rng.normal(0, 1, 3))
        last = first @ pose_from(turned(rng.uniform(-1, 1, 3)), rng.uniform(-0.2, 0.2, 3))
        buffer.add_moving(str(parent), str(child), ns(0), numbers(first))
        buffer.add_moving(str(parent), str(child), ns(0.1), numbers(last))
        root_T_frames.append(root_T_frames[parent] @ interpolate(first, last, 0.3))
    start, *ends = rng.integers(9, size=5)
    poses = follow(str(start), buffer.route(str(start), map(str, ends)), [ns(0.03)], ns(0))
    for end in ends:
        assert_allclose(poses[str(end)][0], invert(root_T_frames[start]) @ root_T_frames[end], atol=1e-7)
