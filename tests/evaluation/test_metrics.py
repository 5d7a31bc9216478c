import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros.evaluation.metrics import MaskCounts, ade, count_pixels, displacement_errors, fde, mask_scores
from ego_forecast_ros.masks.features import MASK_THRESHOLD

SEEDS = st.integers(0, 1000)


def test_ade_and_fde_of_a_path_that_veers_off():
    actual_m = np.zeros((4, 3))
    predicted_m = np.arange(1, 5)[:, None] * [0.03, 0.04, 0]
    errors_m = displacement_errors(predicted_m, actual_m)
    assert ade(errors_m) == pytest.approx(0.125)
    assert fde(errors_m) == pytest.approx(0.2)


@given(SEEDS)
def test_pooled_sums_give_the_mean_over_the_known_outcomes(seed):
    rng = np.random.default_rng(seed)
    errors = rng.random((20, 6))
    known = rng.random(errors.shape) < 0.7
    sums = (errors * known).sum(0)
    assert ade(sums, known.sum(0)) == pytest.approx(errors[known].mean())
    assert fde(sums, known.sum(0)) == pytest.approx(errors[known[:, -1], -1].mean())


def test_mask_scores_on_counts_known_by_hand():
    actual = np.zeros((10, 10), bool)
    actual[:4] = True
    predicted = np.zeros((2, 10, 10), bool)  # the second forecast is empty
    predicted[0, 3:5] = True
    precision, recall, f1 = mask_scores(count_pixels(predicted, actual))
    assert_allclose(precision, [50, np.nan])
    assert_allclose(recall, [25, 0])
    assert_allclose(f1, [100 / 3, 0])


def test_mask_protocols_on_counts_known_by_hand():
    truth = np.zeros((1, 10, 10))
    truth[0, :4] = 1
    truth[0, 4] = 0.02  # a hand only to the paper
    forecast = np.zeros((1, 10, 10))
    forecast[0, :2] = 0.9
    forecast[0, 2:5] = 0.2
    counts = MaskCounts(horizons=1)
    counts.add(forecast, truth)
    counts.add(forecast, 0 * truth)  # a false alarm on an empty frame
    assert counts.paper()[0] == pytest.approx({"precision": 100, "recall": 100, "f1": 100, "threshold": 0.025})
    assert counts.strict()[0] == pytest.approx({"precision": 50, "recall": 50, "f1": 50, "threshold": 0.35})


@given(SEEDS)
def test_the_strict_protocol_agrees_with_counting_pixels(seed):
    forecast, truth = np.random.default_rng(seed).random((2, 1, 12, 16))
    counts = MaskCounts(horizons=1)
    counts.add(forecast, truth)
    expected = mask_scores(count_pixels(forecast[0] >= MASK_THRESHOLD, truth[0] > 0.5))
    assert counts.strict()[0] == pytest.approx(expected._asdict() | {"threshold": MASK_THRESHOLD})
