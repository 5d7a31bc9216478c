import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros.support.windows import JITTER_NS, RingBuffer, Window

from helpers import stamp

AGES = np.array([30, 10, 1, 0])


@given(st.lists(st.integers(1_000_000, 300_000_000), min_size=1, max_size=80), st.sampled_from([0, 18 * 10**17]))
def test_a_straight_line_is_sampled_exactly_at_any_rate(periods_ns, epoch_ns):
    window = Window(AGES)
    times_ns = np.cumsum(periods_ns)
    for time_ns in times_ns.tolist():
        window.push(epoch_ns + time_ns, np.array([time_ns / 1e9]))
    wanted_s, first_s = times_ns[-1] / 1e9 - AGES / 30, times_ns[0] / 1e9
    expected_s = np.where(wanted_s < first_s - JITTER_NS / 1e9, np.nan, np.maximum(wanted_s, first_s))
    assert_allclose(window.sample()[:, 0], expected_s, atol=1e-6)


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


def test_a_reel_gives_the_very_items_nearest_to_each_age():
    reel, items = RingBuffer(AGES), [np.zeros(3) for _ in range(50)]
    for index, item in enumerate(items):
        nearest = reel.add(stamp(index, 20), item)
    assert all(a is items[n] for a, n in zip(nearest, (29, 42, 48, 49), strict=True))
