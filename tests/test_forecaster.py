import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import EgoForecastError, Forecaster, Frame, Intrinsics, TrackState
from ego_forecast_ros.drawing.overlay import draw_overlay
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.scene.scene import Scene

from helpers import call, iou, stamp

RGB = np.zeros((48, 64, 3), np.uint8)


def test_masks_and_palms_match_the_rendered_truth(rendered, results):
    overlaps, errors_m = [], []
    for (_, truth), result in zip(rendered, results, strict=True):
        overlaps += [iou(result.hand_mask == label, truth.hand_mask == label) for label in (1, 2)]
        errors_m += [
            *np.linalg.norm(result.palms_camera_m - transform(invert(truth.world_T_camera), truth.palms_m), axis=1)
        ]
    assert np.mean(overlaps) > 0.8
    assert np.median(errors_m) < 0.015
    assert np.max(errors_m) < 0.05


def test_a_reach_under_way_is_forecast_better_than_by_holding_still(results):
    palms_m = np.array([result.palms_m for result in results])
    futures_m = np.array([palms_m[n + 1 : n + 31].swapaxes(0, 1) for n in range(10, 90)])
    forecasts = [result.trajectories for result in results[10:90]]
    miss_m = futures_m - [ahead.positions_m for ahead in forecasts]
    moving = np.linalg.norm(palms_m[10:90] - palms_m[7:87], axis=2) > 0.015
    error_m, still_m = (np.linalg.norm(m[moving], axis=2).mean() for m in (miss_m, futures_m - palms_m[10:90, :, None]))
    assert error_m < 0.9 * still_m
    whitened = np.linalg.solve([ahead.covariances_m2 for ahead in forecasts], miss_m[..., None])[..., 0]
    assert ((miss_m * whitened).sum(3) <= 7.815).mean() > 0.7


def test_future_masks_and_pixels_lead_a_moving_hand(results):
    def centre_px(weights):
        moments = cv2.moments(cv2.resize(weights, (640, 480)))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    alignments = []
    for before, now, later in zip(results, results[3:], results[18:], strict=False):
        for hand in (0, 1):
            travel_px = later.palms_px[hand] - now.palms_px[hand]
            if np.linalg.norm(travel_px) > 40 and np.linalg.norm(now.palms_px[hand] - before.palms_px[hand]) > 12:
                marked = now.future_masks[1, hand] * (now.future_masks[1, hand] >= MASK_THRESHOLD)
                lead_px = centre_px(marked) - centre_px(now.mask_inputs.hands.probabilities[hand])
                alignments.append(
                    [lead_px @ travel_px, (now.future_palms_px[hand, 14] - now.palms_px[hand]) @ travel_px]
                )
    assert len(alignments) > 20
    assert ((np.array(alignments) > 0).mean(0) > 0.75).all()


def test_the_same_frames_give_the_same_results_even_in_reused_buffers(frames, results):
    forecaster, rgb, depth_m = Forecaster("cpu"), frames[0].rgb.copy(), frames[0].depth_m.copy()
    again = []
    for frame in frames[:20]:
        rgb[:], depth_m[:] = frame.rgb, frame.depth_m
        again.append(forecaster.step(replace(frame, rgb=rgb, depth_m=depth_m)))
    for ours, theirs in zip(again, results, strict=False):
        assert_array_equal(ours.trajectories.positions_m, theirs.trajectories.positions_m)
        assert_array_equal(ours.future_masks, theirs.future_masks)


def test_colour_alone_gives_masks_and_pixels(frames, results):
    forecaster = Forecaster("cpu")
    result = [forecaster.step(Frame(frame.stamp_ns, frame.rgb)) for frame in frames[:20]][-1]
    assert result.world_T_camera is None
    assert result.trajectories.states == (TrackState.NO_DEPTH,) * 2
    assert np.isnan(result.trajectories.positions_m).all()
    assert result.future_masks.shape[:2] == (3, 2)
    assert np.isfinite(result.future_palms_px).all()
    assert_allclose(result.future_palms_px, results[19].future_palms_px, atol=1)


def test_a_first_sighting_is_not_forecast_to_move(results):
    assert_allclose(results[0].future_palms_px - results[0].palms_px[:, None], 0, atol=1e-6)


def test_no_hand_is_reported_in_an_empty_room_or_out_of_reach(frames):
    scene = Scene(seed=3)
    empty = scene.render(0, scene.motion.at(0)._replace(palms_m=np.full((2, 3), np.nan)))[0]
    for frame in (empty, replace(frames[0], depth_m=frames[0].depth_m * 5)):
        result = Forecaster("cpu").step(frame)
        assert result.trajectories.states == (TrackState.NOT_SEEN,) * 2
        assert not result.hand_mask.any()
        assert result.future_masks.max() < 0.35


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(32, 900), st.integers(32, 700), st.integers(-3, 20)), min_size=1, max_size=3))
def test_any_run_of_sizes_and_stamps_gives_well_formed_results(frames, changes):
    forecaster, index = Forecaster("cpu"), 0
    for width, height, jump in changes:
        for advance in (jump, 1, 1):
            index, source, size = index + advance, frames[0], (width, height)
            rgb, depth_m = (cv2.resize(a, size, interpolation=cv2.INTER_NEAREST) for a in (source.rgb, source.depth_m))
            depth_m[::7, ::5], depth_m[1::9, ::3] = np.nan, np.inf
            lens = replace(source.intrinsics.resized(source.size, size), cropped=True)  # which allows any shape
            frame = Frame(stamp(index), rgb, depth_m, lens)
            result = forecaster.step(frame)
            assert result.hand_mask.shape == draw_overlay(frame, result).shape[:2] == (height, width)
            assert 0 <= result.future_masks.min() <= result.future_masks.max() <= 1
            valid = [state == TrackState.FORECAST for state in result.trajectories.states]
            assert np.isfinite(result.trajectories.positions_m).all((1, 2)).tolist() == valid


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rgb": RGB / 255}, "uint8"),
        ({"rgb": RGB[..., 0]}, r"\(H, W, 3\)"),
        ({"rgb": RGB[:8]}, "each side"),
        ({"depth_m": np.ones((48, 64), np.uint16)}, "in metres"),
        ({"depth_m": np.ones((24, 32))}, "registered"),
        ({"intrinsics": None}, "needs intrinsics"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(changes, message):
    with pytest.raises(EgoForecastError, match=message):
        replace(Frame(0, RGB, np.ones((48, 64)), Intrinsics(50, 50, 32, 24)), **changes)


def test_inference_imports_no_torch_ros_or_training():
    program = (
        "import sys, numpy, ego_forecast_ros as e;"
        "e.Forecaster('cpu').step(e.Frame(0, numpy.zeros((48, 64, 3), 'u1')));"
        "print([m for m in sys.modules if m in ('torch', 'rclpy', 'ego_forecast_ros.training')])"
    )
    assert call(sys.executable, "-c", program).strip() == "[]"


def test_the_two_halves_make_a_step_even_if_the_second_skips_frames(frames, results):
    forecaster = Forecaster("cpu")
    result = forecaster.forecast_masks([forecaster.track(frame) for frame in frames[:8]][-1])
    assert_array_equal(result.future_masks, results[7].future_masks)
    assert_array_equal(result.trajectories.covariances_m2, results[7].trajectories.covariances_m2)
