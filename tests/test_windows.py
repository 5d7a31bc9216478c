import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros.windows import Window

from support import stamp

AGES = np.array([30, 10, 1, 0])


@given(st.lists(st.integers(1_000_000, 300_000_000), min_size=1, max_size=80), st.sampled_from([0, 18 * 10**17]))
def test_a_straight_line_is_sampled_exactly_at_any_rate(periods_ns, epoch_ns):
    window = Window(AGES, hold_oldest=True)
    times_ns = np.cumsum(periods_ns)
    for time_ns in times_ns.tolist():
        window.push(epoch_ns + time_ns, np.array([time_ns / 1e9]))
    assert_allclose(window.sample()[:, 0], np.maximum(times_ns[-1] / 1e9 - AGES / 30, times_ns[0] / 1e9), atol=1e-6)


@pytest.mark.parametrize("next_index", [60, 39, 5], ids=["gap", "repeat", "rewind"])
def test_no_window_spans_a_break(next_index):
    window = Window(AGES)
    for index in [*range(40), next_index]:
        window.push(stamp(index), np.array([float(index)]))
    assert_array_equal(window.sample()[:, 0], [np.nan, np.nan, np.nan, next_index])


def test_a_missing_value_does_not_spread_to_its_neighbours():
    window = Window(np.arange(3)[::-1])
    for index, value in enumerate([1.0, np.nan, 3.0]):
        window.push(stamp(index), np.array([value]))
    assert_array_equal(window.sample()[:, 0], [1, np.nan, 3])


def test_memory_is_bounded():
    window = Window(AGES)
    for index in range(5000):
        window.push(stamp(index), np.zeros(1))
        assert len(window.rows) < 100
