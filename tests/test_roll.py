"""A camera that is mounted upside down or on its side, against the same rendered scene seen upright."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import Cause, EgoForecastError, Forecaster, Frame, Intrinsics, Roll, ZoneState
from ego_forecast_ros.geometry.poses import invert, pose_from, transform
from ego_forecast_ros.hands import roll_finder
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.workspace.zones import Workspace, Zone

from helpers import iou

TURNED = [Roll.LEFT_SIDE, Roll.UPSIDE_DOWN, Roll.RIGHT_SIDE]
FAR_ZONE = Workspace("ego_odom", [Zone("far", pose_from(np.eye(3), (0, 0, 5)), np.zeros(3), 0.1)])


def mounted(frames, roll):
    return [frame.turned(roll.inverse) for frame in frames]


@given(st.sampled_from(Roll), st.booleans(), st.tuples(st.floats(-0.2, 0.2), st.floats(-0.2, 0.2), st.floats(0.5, 2)))
def test_pictures_pixels_points_and_lenses_turn_alike(roll, fisheye, point_m):
    lens = Intrinsics(50, 60, 33, 21, (0.1, -0.02, 0.01, 0.03), fisheye)
    point_m = np.array([point_m])
    pixel = lens.project(point_m)
    turned_lens = roll.turn_intrinsics(lens, (70, 48))
    assert_allclose(turned_lens.project(roll.turn_points(point_m)), roll.turn_pixels(pixel, (70, 48)), atol=1e-6)
    assert_allclose(transform(roll.turn_pose(np.eye(4)), roll.turn_points(point_m)), point_m)
    image = np.arange(48 * 70, dtype=np.float32).reshape(48, 70)
    column, row = roll.turn_pixels(pixel.round(), (70, 48))[0].astype(int)
    assert roll.turn_image(image)[row, column] == image[round(pixel[0, 1]), round(pixel[0, 0])]


def test_a_camera_on_its_left_side_has_the_floor_at_the_left_of_its_picture():
    assert_allclose(Roll.LEFT_SIDE.turn_points(np.array([-1.0, 0, 0])), (0, 1, 0))


@pytest.mark.parametrize("roll", TURNED)
def test_the_roll_is_found_and_results_stay_in_the_real_frame(rendered, results, roll, caplog):
    forecaster = Forecaster("cpu", zones=FAR_ZONE)
    frames = mounted([frame for frame, _ in rendered[:36]], roll)
    seen = [forecaster.step(frame) for frame in frames]
    assert [result.roll for result in seen[25:]] == [roll] * 11
    assert f"found to be {roll.key}" in caplog.text

    last, upright, back = seen[-1], results[35], roll.inverse
    assert_allclose(last.palms_camera_m, back.turn_points(upright.palms_camera_m), atol=0.01)
    assert_allclose(frames[-1].intrinsics.project(last.palms_camera_m), last.palms_px, atol=0.5)
    assert_allclose(last.future_palms_px[:, 0], last.palms_px, atol=25)
    assert_allclose(last.palms_m, transform(last.world_T_camera, last.palms_camera_m), atol=1e-6)
    assert_allclose(last.odometry.pose, last.world_T_camera)
    # The world is still the camera's first frame, and the body hangs from the head as it does when upright.
    world_T_upright_world = roll.turn_pose(seen[0].world_T_camera) @ invert(results[0].world_T_camera)
    assert_allclose(last.palms_m, transform(world_T_upright_world, upright.palms_m), atol=0.02)
    assert_allclose(last.body.ends_m[-1], transform(world_T_upright_world, upright.body.ends_m[-1]), atol=0.02)
    for hand in (0, 1):
        assert iou(last.hand_mask == hand + 1, np.rot90(upright.hand_mask, -roll) == hand + 1) > 0.9
        rows, columns = np.nonzero(last.future_masks[0, hand] > 0.5)
        centre_px = np.argwhere(last.hand_mask == hand + 1).mean(0)[::-1]
        assert_allclose((columns.mean() / 64, rows.mean() / 48), centre_px / frames[-1].size, atol=0.05)
    assert last.zones.states.max() == ZoneState.CLEAR


def test_segmenting_ahead_changes_no_result_even_as_the_roll_is_found(frames):
    turned = mounted(frames[:24:3], Roll.LEFT_SIDE)
    one_by_one = list(map(Forecaster("cpu").step, turned))
    assert one_by_one[0].roll != one_by_one[-1].roll
    for (_, ahead), expected in zip(Forecaster("cpu").steps(turned), one_by_one, strict=True):
        assert_array_equal(ahead.palms_m, expected.palms_m)
        assert_array_equal(ahead.future_masks, expected.future_masks)
        assert ahead.stages_ms.keys() == expected.stages_ms.keys()


def test_a_set_roll_holds_from_the_first_frame(frames, results):
    forecaster = Forecaster("cpu", roll="right_side")
    assert_array_equal(
        forecaster.step(mounted(frames[:1], Roll.RIGHT_SIDE)[0]).hand_mask, np.rot90(results[0].hand_mask)
    )
    forecaster = Forecaster("cpu", roll="upright")
    assert {forecaster.track(frame).roll for frame in mounted(frames[:24:3], Roll.UPSIDE_DOWN)} == {Roll.UPRIGHT}
    with pytest.raises(EgoForecastError, match="upside_down"):
        Forecaster("cpu", roll="180")


def test_an_upright_camera_is_examined_once(frames, monkeypatch):
    votes = []
    vote = roll_finder.vote_on_roll
    monkeypatch.setattr(roll_finder, "vote_on_roll", lambda *given: votes.append(given) or vote(*given))
    forecaster = Forecaster("cpu")
    assert not any(forecaster.track(frame).faults for frame in frames[:20:2])
    assert len(votes) == 1


def test_no_zone_is_clear_on_forecasts_whose_roll_is_unknown(frames, monkeypatch):
    monkeypatch.setattr(roll_finder, "vote_on_roll", lambda *_: None)
    forecaster = Forecaster("cpu", zones=FAR_ZONE)
    last = [forecaster.track(frame) for frame in frames[:20]][-1]
    assert [fault.cause for fault in last.trajectories.faults] == [Cause.ROLL_UNKNOWN]
    assert (last.zones.states == ZoneState.UNKNOWN).all()


@pytest.mark.parametrize("seat_rad", [0, 1.4, -1.4])
def test_someone_else_at_the_table_does_not_turn_the_picture(seat_rad):
    scene = Scene(seed=5, duration_s=1.5, size=(320, 240), rate_hz=10)
    hands_away = trials.RESTING._replace(palms_m=trials.REST_M + (0, -0.5, 0.45))
    arms = trials.across_the_table(scene.wearer, trials.RESTING, seat_rad)
    forecaster = Forecaster("cpu")
    for frame, _ in trials.play(scene, lambda _: hands_away, lambda _: arms):
        tracking = forecaster.track(frame)
        assert tracking.mask_inputs.hands.all_hands.sum() > roll_finder.MIN_HAND_CELLS
        assert tracking.roll == Roll.UPRIGHT


def test_a_roll_found_from_colour_alone_gives_way_to_one_that_is_seen_for_longer(frames):
    forecaster = Forecaster("cpu")
    colour = [Frame(frame.stamp_ns, frame.rgb) for frame in frames[:24:3]]
    assert [forecaster.track(frame) for frame in mounted(colour, Roll.UPSIDE_DOWN)][-1].roll == Roll.UPSIDE_DOWN
    later = [replace(frame, stamp_ns=(3 + second) * 10**9) for second, frame in enumerate(colour)]
    rolls = [forecaster.track(frame).roll for frame in later]
    assert (rolls[2], rolls[-1]) == (Roll.UPSIDE_DOWN, Roll.UPRIGHT)
