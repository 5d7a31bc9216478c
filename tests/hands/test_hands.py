from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_forecast_ros import Forecaster, Frame, Intrinsics, TrackState, TrajectoryForecaster
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.hands.finder import HandFinder, Hands
from ego_forecast_ros.hands.identity import Identities
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.arms import Wearer
from ego_forecast_ros.scene.canvas import Limb
from ego_forecast_ros.scene.scene import Scene

from helpers import iou, stamp

SIZE = (320, 240)
NOBODY = np.full((48, 64), -5.0, np.float32)
ARM = np.arange(48 * 64).reshape(48, 64)[18:, 30:40].ravel()  # a blob


def follow(frames):
    """Return each frame's result, and its palms' errors."""
    forecaster, results, errors_m = Forecaster("cpu"), [], []
    for frame, truth in frames:
        results.append(forecaster.track(frame))
        true_m = transform(invert(truth.world_T_camera), truth.palms_m)
        errors_m.append(np.linalg.norm(results[-1].palms_camera_m - true_m, axis=1))
    return results, np.array(errors_m)


@given(st.tuples(*[st.integers(-4, 64)] * 2), st.tuples(st.integers(64, 1000), st.integers(48, 600)))
def test_each_hand_keeps_its_label_wherever_it_is_at_any_size(starts, size):
    regions = np.zeros((2, 48, 64), np.float32)
    for hand, start in enumerate(starts):
        regions[hand, 24 * hand + 2 : 24 * hand + 20, max(start, 0) : start + 4] = 1
    hands = Hands(regions, None, None, 12 * regions.sum(0) - 6, None)
    mask, middle = hands.mask(size), round(size[1] * 23 / 48)
    assert set(np.unique(mask[:middle])) <= {0, 1} and set(np.unique(mask[middle:])) <= {0, 2}
    for label, region in enumerate(regions, start=1):
        assert (mask == label).mean() == pytest.approx(region.mean(), abs=0.008)
        assert (mask == label).any() == region.any()


def test_a_still_palm_is_steady():
    results, errors_m = follow(trials.play(Scene(4, 0.7), lambda _: trials.RESTING))
    assert errors_m.max() < 0.015
    assert np.sqrt(np.var([result.palms_m for result in results], 0).sum(1)).max() < 0.003


def test_crossing_hands_keep_their_sides():
    _, errors_m = follow(trials.play(Scene(4, 4, size=SIZE, rate_hz=15), trials.crossing))
    assert np.isnan(errors_m).mean() < 0.15
    assert np.nanmax(errors_m) < 0.08


def test_a_hand_keeps_its_side_through_an_occlusion():
    def screen(time_s):
        ends_m = trials.REST_M[1] + np.array([[0, 0.15, 0.05], [0.03, 0.12, 0.2]])
        return [Limb(ends_m, (0.09, 0.09), np.array([40, 90, 60]))] * (0.5 < time_s < 0.75)

    results, errors_m = follow(trials.play(Scene(4, 1.2, size=SIZE), lambda _: trials.RESTING, screen))
    assert results[18].trajectories.states == (TrackState.FORECAST, TrackState.NOT_SEEN)
    assert errors_m[24:].max() < 0.02


def test_a_hand_that_leaves_by_the_side_has_no_palm_until_it_returns():
    def posture(time_s):
        return trials.RESTING._replace(
            palms_m=trials.REST_M + np.outer([0, 1], [0.5 * np.sin(np.pi * time_s / 3), 0, 0])
        )

    results, errors_m = follow(trials.play(Scene(4, 3, size=SIZE, rate_hz=15), posture))
    assert np.isnan(errors_m[22, 1])
    assert errors_m[-3:].max() < 0.02
    radii_m = np.array([np.sqrt(7.815 * result.trajectories.covariances_m2[1, 0].trace() / 3) for result in results])
    assert not (errors_m[:, 1] > radii_m).any()


@pytest.mark.parametrize("own_hands", [True, False])
def test_hands_across_the_table_are_not_the_wearers(own_hands):
    scene = Scene(4, 0.3, size=SIZE)
    arms = trials.across_the_table(Wearer.random(np.random.default_rng(1)), trials.RESTING, nearer_m=0.03, label=4)
    posture = trials.RESTING._replace(palms_m=trials.REST_M * (1 if own_hands else np.nan))
    for frame, truth in trials.play(scene, lambda _: posture, lambda _: arms):
        result, theirs = Forecaster("cpu").track(frame), truth.hand_mask == 4
        assert theirs.sum() > 500
        assert result.hand_mask[theirs].astype(bool).mean() < 0.02
        ignored = cv2.resize(result.mask_inputs.hands.all_hands.view(np.uint8), SIZE)
        assert ignored[theirs].mean() > 0.8  # by the odometry
        assert np.isfinite(result.palms_px).all() == np.isfinite(result.palms_px).any() == own_hands


@pytest.mark.parametrize("dress", [{"skin": np.array([85, 55, 42])}, {"glove": np.array([50, 110, 210])}])
def test_dark_skin_and_gloves_are_found(dress):
    frame, truth = trials.dressed(Scene(4), **dress).render(0, trials.RESTING)
    assert iou(Forecaster("cpu").track(frame).hand_mask > 0, truth.hand_mask > 0) > 0.8


@pytest.mark.parametrize("behind_m", [0, 1.0], ids=["a hole", "the wall"])
def test_a_palm_without_depth_is_bridged_briefly_and_says_so(behind_m):
    forecaster, results = Forecaster("cpu"), []
    for index, (frame, truth) in enumerate(trials.play(Scene(4, 0.7, size=SIZE), lambda _: trials.RESTING)):
        if index >= 6:
            frame = replace(frame, depth_m=np.where(truth.hand_mask == 2, behind_m * (index < 9), frame.depth_m))
        results.append(forecaster.track(frame))
    states = [result.trajectories.states[1].name for result in results[5:]]
    assert states == ["FORECAST", *["BRIDGED"] * 7, *["NO_DEPTH"] * 8]
    assert np.linalg.norm(results[12].palms_m[1] - results[5].palms_m[1]) < 0.01
    spreads_m2 = [results[n].trajectories.covariances_m2[1, 0].trace() for n in (5, 7, 12)]
    assert spreads_m2 == sorted(spreads_m2)


def test_an_arm_beyond_reach_is_neither_the_wearers_nor_part_of_the_room():
    logits = np.stack([NOBODY] * 4)  # the network takes it for the wearer's
    logits[0, 30:, 30:40] = 8
    frame = Frame(0, np.zeros((48, 64, 3), np.uint8), np.full((48, 64), 2, np.float32), Intrinsics(50, 50, 32, 24))
    hands = HandFinder(lambda _: [logits[None]], lambda *_: [NOBODY[None]]).step(frame)
    assert not hands.mask(SIZE).any()
    assert np.array_equal(hands.all_hands, logits[0] > 0)


def test_a_few_wrong_frames_do_not_change_a_hands_side():
    identities = Identities()
    sides = [5] * 8 + [-5] * 2 + [5] * 4 + [-5] * 8
    labels = [identities.step(stamp(n), [ARM], 0 * NOBODY + side, NOBODY).certain.max() for n, side in enumerate(sides)]
    assert labels[:16] == [2] * 16
    assert labels[-1] == 1


@pytest.mark.parametrize(("confidence", "expected"), [(1.5, {0, 2}), (6, {0, 1, 2})], ids=["one arm", "two hands"])
def test_a_blob_is_split_only_if_the_network_is_sure_of_both_sides(confidence, expected):
    sides = np.full_like(NOBODY, confidence)
    sides[38:] = -confidence
    assert set(np.unique(Identities().step(stamp(0), [ARM], sides, NOBODY).certain)) == expected


@pytest.mark.parametrize("after", ["swapped", "relabelled", "jumped"])
def test_two_hands_are_never_spliced_into_one_history(after):
    forecaster, palms_m = TrajectoryForecaster("cpu"), np.array([[-0.05, 0.2, 0.4], [0.05, 0.2, 0.4]])
    for index in range(20):
        forecaster.step(stamp(index), np.eye(4), palms_m)
    changed_m = {"swapped": palms_m[::-1], "relabelled": [[np.nan] * 3, palms_m[0]], "jumped": palms_m + 0.12}[after]
    assert forecaster.step(stamp(20), np.eye(4), changed_m).states[1] == TrackState.WARMING_UP
