import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_forecast_ros import BodyPart, ZoneState
from ego_forecast_ros.settings import RobotSettings
from ego_forecast_ros.workspace.report import ZoneReport
from ego_forecast_ros.workspace.speed import HYSTERESIS_M, SpeedScale

from helpers import stamp

SETTINGS = RobotSettings(stop_distance_m=0.1, slow_distance_m=0.3)


def report(now_m=2.0, state=ZoneState.CLEAR):
    """Of two zones, the first of which is far from everything."""
    states = np.full((2, len(BodyPart)), ZoneState.CLEAR)
    states[1, BodyPart.RIGHT] = state
    return ZoneReport.unknown(2)._replace(states=states, distances_m=np.array([9, now_m]))


def scales(reports, rate_hz=30):
    speed = SpeedScale(SETTINGS)
    return [speed.step(stamp(index, rate_hz), each) for index, each in enumerate(reports)]


FAR = [report()] * 60


@pytest.mark.parametrize(
    "stopping",
    [None, ZoneReport.unknown(2), report(now_m=0.09), report(now_m=np.nan)]
    + [report(state=state) for state in (ZoneState.UNKNOWN, ZoneState.PREDICTED, ZoneState.OCCUPIED)],
)
def test_it_stops_at_once_and_starts_gently(stopping):
    before, stopped, *after = scales([*FAR, stopping, *FAR])[len(FAR) - 1 :]
    assert (before, stopped, after[-1]) == (1, 0, 1)
    assert np.diff([stopped, *after]).max() < 0.2


def test_zones_that_clear_only_for_a_moment_never_start_the_robot():
    assert max(scales(5 * [report(state=ZoneState.PREDICTED), *FAR[:14]])) == 0


def test_it_slows_in_proportion_and_comes_back_later_than_it_left():
    assert scales(FAR + [report(each) for each in (0.3, 0.25, 0.2, 0.1)])[-4:] == pytest.approx([1, 0.75, 0.5, 0])
    assert scales([report(0.2 + HYSTERESIS_M)] * 60)[-1] == pytest.approx(0.5)


@given(st.floats(0.02, 0.4), st.lists(st.floats(0, 0.99 * HYSTERESIS_M), min_size=2, max_size=30))
def test_jitter_about_any_distance_never_raises_it(distance_m, jitter_m):
    jittering = scales(FAR + [report(distance_m + each) for each in jitter_m])
    assert (np.diff(jittering[len(FAR) :]) <= 0).all()


def test_it_rises_by_time_and_not_over_a_gap():
    assert scales(FAR, 15)[9] == pytest.approx(1 / 3) == scales(FAR, 60)[36]
    assert scales(FAR, rate_hz=2) == [0] * len(FAR)
