"""The whole pipeline learns in the image, and its profile carries that."""

import numpy as np
from numpy.testing import assert_array_equal

from ego_forecast_ros import Forecaster, Frame


def play(forecaster, frames):
    forecaster.reset()
    return [forecaster.step(Frame(frame.stamp_ns, frame.rgb)) for frame in frames][-1]


def test_what_is_learned_in_the_image_outlives_a_reset_and_travels_in_the_profile(frames, tmp_path):
    practised, other = Forecaster("cpu"), Forecaster("cpu")
    cold = play(practised, frames[:8])
    play(practised, frames[:90:2])
    practised.trajectories.save_profile(tmp_path / "ann.npz")
    other.trajectories.load_profile(tmp_path / "ann.npz")
    warm, loaded = play(practised, frames[:8]), play(other, frames[:8])
    other.trajectories.reset_profile()
    forgotten = play(other, frames[:8])
    for name in ("future_masks", "future_palms_px"):
        assert not np.allclose(getattr(warm, name), getattr(cold, name), equal_nan=True)
        assert_array_equal(getattr(loaded, name), getattr(warm, name))
        assert_array_equal(getattr(forgotten, name), getattr(cold, name))
