import numpy as np
import pytest

from ego_forecast_ros.masks.recent_average import CURRENT_WEIGHT, RecentAverageRule

from helpers import stamp

FULL, EMPTY = np.ones((48, 64)), np.zeros((48, 64))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_hand_that_left_fades_over_three_seconds_at_any_rate(stride):
    rule = RecentAverageRule()
    levels = {n: rule.step(stamp(n), FULL if n < 120 else EMPTY).mean() for n in range(0, 220, stride)}
    assert levels[118] == pytest.approx(1)
    assert levels[164] == pytest.approx((1 - CURRENT_WEIGHT) / 2, abs=0.01)
    assert levels[212] == pytest.approx(0)


@pytest.mark.parametrize("index", [-1, 30])
def test_a_jump_in_time_forgets_the_past(index):
    rule = RecentAverageRule()
    rule.step(stamp(0), FULL)
    assert not rule.step(stamp(index), EMPTY).any()
