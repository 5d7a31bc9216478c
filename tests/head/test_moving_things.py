import numpy as np
import pytest

from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.disturbances import carried_board, conveyor, passer_by
from ego_forecast_ros.support.faults import Cause


def test_a_healthy_walk_has_no_fault_and_the_same_frames_give_the_same_poses(follow, walk):
    first, second = follow(walk), follow(walk)
    assert first.trusted.all()
    assert first.errors_m.max() < 0.01
    assert (first.errors_m <= 2 * first.sigmas_m + 1e-9).all()
    assert first.sigmas_m.max() < 0.02
    for one, other in zip(first.heads, second.heads, strict=True):
        assert one.in_world is one.in_odometry
        np.testing.assert_array_equal(one.in_world.pose, other.in_world.pose)
        np.testing.assert_array_equal(one.in_world.covariance, other.in_world.covariance)


@pytest.mark.parametrize(
    "thing",
    [
        carried_board(0.4, 0.55, lifted_s=0.05),
        carried_board(0.4, 0.5, lifted_s=-1),
        conveyor(0.3, 0.6, start_s=0),
        conveyor(-0.15, 0.9, start_s=0.4),
        passer_by(0.6, 0.6, 0.5, passes_s=1.4),
    ],
    ids=["board lifted", "board from the start", "belt from the start", "belt that starts later", "passer-by"],
)
def test_the_room_is_followed_past_a_moving_thing(follow, walk, thing):
    outcome = follow(walk, thing)
    outcome.assert_honest()
    assert outcome.trusted.mean() > 0.9
    assert outcome.errors_m[-1] < 0.03


@pytest.mark.parametrize("speed_m_s", [0.03, 0.2, -0.8])
def test_a_belt_does_not_carry_a_still_head_away(follow, standing, speed_m_s):
    outcome = follow(standing, conveyor(speed_m_s, 0.9, start_s=0.2))
    outcome.assert_honest()
    assert outcome.trusted[-1]
    assert outcome.errors_m[-1] < 0.02


@pytest.mark.parametrize("marker", [None, trials.MARKER], ids=["alone", "with a marker"])
@pytest.mark.parametrize("view_fraction", [0.88, 0.99])
def test_a_board_that_hides_the_room_is_a_fault_until_the_end(follow, walk, view_fraction, marker):
    outcome = follow(walk, carried_board(view_fraction, 0.4, lifted_s=0.1), marker=marker)
    outcome.assert_honest()
    assert outcome.trusted[:8].all()
    assert not outcome.trusted[30:].any()
    assert outcome.heads[-1].in_odometry  # so that the forecasts go on


def test_a_strip_of_room_gives_away_a_board_that_was_there_from_the_start(follow, walk):
    outcome = follow(walk, carried_board(0.8, 0.4, lifted_s=-1))
    assert [Cause.POSE_AMBIGUOUS] in outcome.causes
    assert not outcome.trusted[40:].any()
    assert outcome.errors_m[outcome.trusted & (outcome.sigmas_m < 0.02)].max() < 0.06
