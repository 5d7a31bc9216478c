from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.masks.features import PastFeatures
from ego_forecast_ros.training.egogan.mask_data import joined, samples_from_video
from ego_forecast_ros.training.footage import Footage, FootageWriter
from ego_forecast_ros.training.learning.holding_out import duration_s, hold_out

from helpers import stamp


def features_at(time_s):
    """The left mask brightens with time, and the background flows to the right."""
    return np.ones((4, 48, 64), np.float32) * np.array([time_s / 5, 0, 0.2, -0.01], np.float32)[:, None, None]


def write(folder, stamps_ns, with_images=True):
    with ExitStack() as stack:
        writer = FootageWriter(folder, stack)
        for stamp_ns in stamps_ns:
            time_s = (stamp_ns - stamp(0)) / 1e9
            writer.add(stamp_ns, features_at(time_s) if with_images else None, palms=np.full((2, 2), time_s))
    return Footage(folder)


@pytest.mark.parametrize("rate_hz", [15, 30, 60])
def test_a_sample_has_the_live_past_and_the_true_future_at_any_rate(tmp_path, rate_hz):
    stamps_ns = [stamp(index, rate_hz) for index in range(3 * rate_hz + 1)]
    (clip,) = write(tmp_path / "take", stamps_ns).clips()
    assert_allclose(clip.palms[:, 0, 0], np.arange(91) / 30, atol=1e-5)
    samples = joined([samples_from_video(clip)] * 2)
    last = samples.at(samples.length - 1)  # at 2 s
    live = PastFeatures()
    windows = [live.add(stamp_ns, features_at(index / rate_hz)) for index, stamp_ns in enumerate(stamps_ns)]
    assert_allclose(last.past, windows[2 * rate_hz], atol=0.02)
    assert_allclose(last.masks[:, 0, 0, 0], (2 + np.array([1, 15, 30]) / 30) / 5, atol=0.006)
    assert_allclose(last.flow.mean((0, 2, 3)), [0.2, -0.01], atol=1e-4)


def test_gaps_and_steps_back_end_a_clip_and_brief_ones_are_dropped(tmp_path):
    indices = [*range(70), *range(100, 130), *range(10, 80)]
    clips = write(tmp_path / "take", map(stamp, indices), with_images=False).clips()
    assert [clip.frames for clip in clips] == [range(70), range(100, 170)]


def test_a_file_that_was_cut_short_is_named(tmp_path):
    footage = write(tmp_path / "take", map(stamp, range(3)))
    (tmp_path / "take/features").write_bytes(b"")
    with pytest.raises(EgoForecastError, match="features is cut short"):
        footage.features(2)


@pytest.fixture(scope="module")
def long_footage(tmp_path_factory):
    return write(tmp_path_factory.mktemp("footage") / "take", map(stamp, range(900)), with_images=False)


@given(lengths=st.lists(st.integers(70, 900), min_size=2, max_size=12))
def test_whole_recordings_are_held_out_and_some_are_left_to_train_on(long_footage, tmp_path_factory, lengths):
    root = tmp_path_factory.getbasetemp()
    recordings = {root / f"take{n}": long_footage.clips(range(length)) for n, length in enumerate(lengths)}
    split = hold_out(recordings, named=())
    assert split.held_out == [clip for path in split.held_out_recordings for clip in recordings[path]]
    assert len(split.training) + len(split.held_out) == len(lengths)
    assert 0 < duration_s(split.held_out) <= duration_s(split.training)
    assert hold_out(dict(reversed(recordings.items())), ()).held_out_recordings[::-1] == split.held_out_recordings


def test_a_lone_recording_gives_its_last_fifth(long_footage, tmp_path):
    split = hold_out({tmp_path: long_footage.clips()}, named=())
    assert [clip.frames for clip in split.training + split.held_out] == [range(720), range(720, 900)]
    assert split.is_cut_in_time
