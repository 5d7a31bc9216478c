"""The errors of our own perception, as training imitates them."""

import numpy as np
import pytest

from ego_forecast_ros.training.usst.batches import _perception_errors

COUNT = 2000


def errors_m(step_m):
    """Of palms half a metre ahead, which travel along x and end in the middle of the view."""
    track_m = np.arange(-47, 1)[:, None, None] * [step_m, 0, 0] + [0, 0, 0.5]
    return _perception_errors(np.tile(track_m, (COUNT, 1, 2, 1)), np.ones(COUNT, int), np.random.default_rng(0))


def test_the_error_grows_with_the_root_of_the_travel_and_the_newest_palm_has_none():
    slow_m, fast_m = errors_m(0.001), errors_m(0.004)
    assert np.nanstd(fast_m[:, 0]) == pytest.approx(2 * np.nanstd(slow_m[:, 0]), rel=0.01)
    assert np.nanmax(abs(errors_m(0))) == 0
    assert not fast_m[:, -1].any()


def test_palms_are_lost_beyond_the_view_and_now_and_then_inside_it():
    lost = np.isnan(errors_m(0.02)[..., 0])
    assert lost[:, :15].all()
    assert 0 < lost[:, 35:].mean() < 0.05
