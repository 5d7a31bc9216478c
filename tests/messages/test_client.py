import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import ForecastClient, NoForecastError, TrackState, Trajectories
from ego_forecast_ros.messages.cloud import pack_points
from ego_forecast_ros.messages.typestore import messages

from helpers import straight

NOWHERE = np.full((2, 3), np.nan)


def client_with(palms_m, trajectories):
    client = ForecastClient()
    points = pack_points(trajectories, palms_m, np.zeros((2, 31, 2)))
    client.update(messages.cloud(messages.header(10**9, "robot"), points))
    return client


@given(st.integers(0, 10**9))
def test_the_client_gives_the_state_at_any_time(offset_ns):
    state = client_with(*straight([1, 2, 3], [0.5, 0, -0.2])).at("right", 10**9 + offset_ns)
    assert_allclose(state.position_m, np.array([1, 2, 3]) + np.array([0.5, 0, -0.2]) * offset_ns / 1e9, atol=1e-5)
    assert_allclose(state.velocity_m_s, [0.5, 0, -0.2], atol=1e-4)
    assert_allclose(state.covariance_m2, 1e-4 * np.eye(3), atol=1e-9)
    assert state.frame == "robot"


def test_the_client_refuses_what_it_does_not_know():
    fresh = client_with(*straight([1, 2, 3], [0, 0, 0]))
    for client, times_ns, message in [
        (ForecastClient(), [0], "no forecast has arrived"),
        (fresh, [2 * 10**9 + 10**6], "expired"),
        (fresh, [16 * 10**8] * 2, "expired"),
        (fresh, [0], "clocks"),
        (client_with(NOWHERE, Trajectories((TrackState.STALE,) * 2)), [10**9], "stale"),
    ]:
        with pytest.raises(NoForecastError, match=message):
            client.at("right", *times_ns)
