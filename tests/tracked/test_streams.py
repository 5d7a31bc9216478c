import numpy as np
from numpy.testing import assert_allclose

from ego_forecast_ros import Estimate
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.head.pose_topic import PoseTopic
from ego_forecast_ros.settings import NO_MOUNT
from ego_forecast_ros.tracked.streams import Streams

from headsets import motion
from helpers import at

MS = 1_000_000


def listen(times_ms, has_left):
    """The head at 100 Hz, and a left palm at 25 Hz that arrives 30 ms late. The right palm's topic is silent."""
    head = PoseTopic("/head", NO_MOUNT)
    streams = Streams(Locator("", "", head, "", "ego_odom"), "", ["/left", "/right"])
    samples = []
    for time_ms in times_ms:
        head.add("xr", time_ms * MS, Estimate(motion([time_ms / 1000])[0][0]))
        palm_ms = time_ms - 30
        if palm_ms % 40 == 0 and has_left(palm_ms):
            streams.add_palm("/left", "xr", palm_ms * MS, Estimate(at(*motion([palm_ms / 1000])[1][0, 0])))
        if (stamp_ns := streams.next_stamp()) is not None:
            samples.append(streams.at(stamp_ns)[0])
    return streams, samples


def test_a_slow_late_palm_is_joined_with_the_head_of_its_own_time_and_never_held():
    streams, samples = listen(range(1040, 3000, 10), lambda time_ms: not 1500 < time_ms < 2500)
    samples = [sample for sample in samples if sample.stamp_ns > 1070 * MS]  # from the palm's first pose
    times_s = np.array([sample.stamp_ns / 1e9 for sample in samples])
    poses, palms_m = motion(times_s)
    lefts_m = np.array([sample.palms_m[0] for sample in samples])
    is_lost = (times_s > 1.5) & (times_s < 2.55)
    assert np.isnan(lefts_m[is_lost]).all() and is_lost.sum() > 40
    assert_allclose(lefts_m[~is_lost], palms_m[~is_lost, 0], atol=1e-9)
    assert_allclose([sample.head.pose for sample in samples], poses, atol=1e-9)
    assert 0.015 < np.diff(times_s).min() < np.diff(times_s).max() < 0.15
    assert streams.palm_problem().startswith("right_palm has had no pose")


def test_it_follows_stamps_that_start_again():
    _, samples = listen([*range(5030, 5500, 10), *range(1030, 1500, 10)], lambda _: True)
    assert samples[-1].stamp_ns == 1440 * MS and np.isfinite(samples[-1].palms_m[0]).all()
