import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros.evaluation.metrics import count_pixels, mask_scores
from ego_forecast_ros.images.evidence import ImageEvidence
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.masks.mixer import MaskMixer

from helpers import stamp

HORIZONS = np.array([1, 15, 30])
SWEEP_STEPS = 100


def hand(left, width=12):
    masks = np.zeros((2, 48, 64), np.float32)
    masks[1, 20:, left : left + width] = 1
    return masks


def sweeping(step):
    return hand(round(26 + 20 * np.sin(2 * np.pi * step / SWEEP_STEPS)))


def play(truth, network, steps, evidence):
    """Return the F1 of the mixture and of the mask left in place, over the last sweep."""
    mixer, counts = MaskMixer(), np.zeros((2, 3, 3))
    average = np.mean([truth(step) for step in range(SWEEP_STEPS)], 0)
    for step in steps:
        from_network = np.array([network(step + ahead) for ahead in HORIZONS])
        mixed = mixer.step(stamp(step), from_network, truth(step), average, evidence)
        if step >= steps[-1] - SWEEP_STEPS:
            future = np.array([truth(step + ahead).any(0) for ahead in HORIZONS])
            counts += [count_pixels(marked, future) for marked in (mixed.sum(1) >= MASK_THRESHOLD, truth(step).any(0))]
    return mask_scores(counts).f1


@pytest.mark.parametrize("stride", [1, 2])
def test_a_network_that_is_right_but_timid_comes_to_be_believed(stride):
    def timid(step):
        return 0.3 * sweeping(step)

    steps = range(0, 1200, stride)
    assert play(sweeping, timid, steps[-60:], None)[0, 1:].max() < 60
    assert play(sweeping, timid, steps, ImageEvidence())[0, 1:].min() > 95


def test_a_network_that_is_wrong_does_no_worse_than_the_mask_left_in_place():
    def finger(_):
        return hand(30, width=2)

    def wrong(_):
        return hand(2)

    assert play(finger, wrong, range(10), None)[0].max() < 50
    assert_allclose(play(finger, wrong, range(900), ImageEvidence()), 100)


def test_a_mixture_that_has_been_behind_marks_exactly_the_current_mask():
    evidence = ImageEvidence(mask_overlaps=np.array([[500.0] * 3, [400, 900, 900]]), mask_areas=np.full((2, 3), 1000.0))
    both_hands_far_off = np.tile(hand(2)[1] / 2, (3, 2, 1, 1))
    mixed = MaskMixer().step(0, both_hands_far_off, hand(40), hand(40), evidence)
    assert (mixed[0].sum(0) >= MASK_THRESHOLD)[hand(2)[1] > 0].all()
    assert ((mixed[1:].sum(1) >= MASK_THRESHOLD) == hand(40).any(0)).all()


def test_nothing_is_learned_across_a_gap_or_from_an_empty_view():
    evidence = ImageEvidence()
    play(sweeping, sweeping, [*range(25), *range(60, 85)], evidence)
    assert not evidence.mask_evidence.any()
    play(sweeping, sweeping, range(40), evidence)
    learned, mixer, empty = evidence.mask_evidence, MaskMixer(), hand(0, width=0)
    for step in range(40):
        assert not mixer.step(stamp(step), np.array([empty] * 3), empty, empty, evidence).any()
    assert learned.any()
    assert evidence.mask_evidence is learned


@settings(max_examples=15)
@given(st.lists(st.integers(-2, 12), min_size=20, max_size=40))
def test_any_stamps_and_masks_give_probabilities(advances):
    rng, mixer, evidence = np.random.default_rng(0), MaskMixer(), ImageEvidence()
    for step in np.cumsum(advances).tolist():
        masks = rng.random((5, 2, 48, 64), np.float32) ** rng.integers(1, 9)
        mixed = mixer.step(stamp(step), masks[:3], masks[3], masks[4], evidence)
        assert 0 <= mixed.min() <= mixed.max() <= 1
