import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import Intrinsics
from ego_forecast_ros.hands.depth import HALF_THICKNESS_M, palms_in_camera

CAMERA = Intrinsics(500, 500, 320, 240)
PALMS_PX = np.array([[np.nan, np.nan], [320, 240]])
MASK = np.zeros((480, 640), np.uint8)
MASK[200:, 300:345] = 2
WALL_M = 0.9


@given(st.floats(0.15, 0.8), st.floats(0, 0.35), st.sampled_from([0, np.nan, np.inf, -np.inf]), st.integers(0, 99))
def test_holes_and_background_at_the_edge_do_not_move_the_palm(hand_m, hole_share, hole, seed):
    depth_m = np.full(MASK.shape, WALL_M, np.float32)
    depth_m[200:, 305:340] = hand_m
    depth_m[np.random.default_rng(seed).random(MASK.shape) < hole_share] = hole
    palms_m = palms_in_camera(PALMS_PX, MASK, depth_m, CAMERA)
    assert_allclose(palms_m, [[np.nan] * 3, [0, 0, hand_m + HALF_THICKNESS_M]], atol=1e-4)


@pytest.mark.parametrize("hand_m", [0, 3.0], ids=["inside the minimum range", "out of reach"])
def test_a_hand_without_depth_never_takes_the_walls(hand_m):
    depth_m = np.full(MASK.shape, WALL_M, np.float32)
    depth_m[200:, 304:341] = hand_m
    assert np.isnan(palms_in_camera(PALMS_PX, MASK, depth_m, CAMERA)).all()
