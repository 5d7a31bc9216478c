import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rosbags.rosbag2 import Reader, Writer
from rosbags.typesys import Stores, get_typestore

from ego_forecast_ros import EgoForecastError, open_recording
from ego_forecast_ros.recordings.pairing import MAX_TOLERANCE_NS, Pairer
from ego_forecast_ros.settings import BagTopics

from helpers import assert_same_depth, stamp, write_folder, write_video


@given(
    st.lists(st.tuples(st.booleans(), st.booleans()), max_size=14),
    st.integers(-3, 3),
    st.integers(0, 5),
    st.sampled_from([15, 30, 90]),
)
def test_images_pair_by_stamp_through_loss_and_delay(arrivals, skew_ms, delay_frames, rate_hz):
    if 1e9 / rate_hz < MAX_TOLERANCE_NS:
        # Until it has shown its period, such a camera with losses looks just like a slower one whose depth is late.
        arrivals = [(True, True)] * 2 + arrivals
    events = [(n, stamp(n, rate_hz), n, False) for n, (colour, _) in enumerate(arrivals) if colour]
    events += [
        (n + delay_frames, stamp(n, rate_hz) + skew_ms * 10**6, n, True) for n, (_, d) in enumerate(arrivals) if d
    ]
    pairer = Pairer()
    pairs = [pair for _, *event in sorted(events) if (pair := pairer.add(*event))]
    assert [(p.colour, p.depth) for p in pairs] == [(n, n) for n, both in enumerate(arrivals) if all(both)]


def test_a_late_frame_is_dropped_but_a_rewind_is_followed():
    pairer = Pairer()
    assert [pairer.advances(stamp(n), False) for n in (100, 101, 99, 101, 102, 0, 1)] == [1, 1, 0, 0, 1, 1, 1]


def test_a_bag_gives_back_its_frames(bag, frames):
    for path in (bag, next(bag.glob("*.mcap"))):
        read = list(open_recording(path))
        assert [frame.stamp_ns for frame in read] == [frame.stamp_ns for frame in frames[:45]]
        assert read[7].intrinsics == frames[7].intrinsics
        assert_same_depth(read[7].depth_m, frames[7].depth_m)
        assert abs(read[7].rgb.astype(int) - frames[7].rgb).mean() < 3


def test_a_bag_with_two_cameras_lists_them_as_flags(bag, tmp_path):
    with Reader(bag) as reader, Writer(tmp_path / "two", version=8) as writer:
        store = get_typestore(Stores.ROS2_JAZZY)
        for original in reader.connections:
            for prefix in ("/a", "/b") if original.topic.endswith("compressed") else ("",):
                copy = writer.add_connection(prefix + original.topic, original.msgtype, typestore=store)
                for _, stamp_ns, data in reader.messages([original], stop=stamp(3)):
                    writer.write(copy, stamp_ns, data)
    with pytest.raises(EgoForecastError, match=r"--color-topic /a/\S+ or --color-topic /b/"):
        open_recording(tmp_path / "two")
    assert len(list(open_recording(tmp_path / "two", BagTopics("/b/camera/camera/color/image_raw/compressed")))) == 3


def test_a_video_keeps_its_timing(frames, tmp_path):
    read = list(open_recording(write_video(tmp_path / "clip é.mp4", frames[:20:2])))
    assert_allclose([frame.stamp_ns for frame in read], [stamp(n) for n in range(0, 20, 2)], atol=1e4, rtol=0)
    assert abs(read[9].rgb.astype(int) - frames[18].rgb).mean() < 6
    assert read[0].depth_m is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_gives_back_its_frames_however_its_json_was_saved(frames, tmp_path, encoding):
    folder = write_folder(tmp_path / "take 1", frames[:3])
    (folder / "camera.json").write_text((folder / "camera.json").read_text() + "\r\n", encoding)
    (folder / "rgb/._1.0.png").write_bytes(b"left by macOS")
    for read, frame in zip(open_recording(folder), frames[:3], strict=True):
        assert (read.stamp_ns, read.intrinsics) == (frame.stamp_ns, frame.intrinsics)
        assert_array_equal(read.rgb, frame.rgb)
        assert_same_depth(read.depth_m, frame.depth_m)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("camera.json", '{"fx": 1}', "lacks 'fy'"),
        ("camera.json", '{"fx": 1, "fy": 1, "cx": 1, "cy": 1, "depth_scale_m": 1000}', "metres per unit"),
        ("camera.json", "fx: 1", "cannot use"),
        ("rgb/000001.png", "", "not named like"),
        ("depth/1.000000000.png", "", "corrupt"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(frames, tmp_path, name, content, message):
    (write_folder(tmp_path, frames[:1]) / name).write_text(content)
    with pytest.raises(EgoForecastError, match=message):
        open_recording(tmp_path)


@pytest.mark.parametrize("suffix", [".mp4", ".mcap", ".db3", ".bag"])
@pytest.mark.parametrize("size", [0, 5000])
def test_a_file_of_noise_is_refused_by_name(tmp_path, suffix, size):
    path = tmp_path / f"noise{suffix}"
    path.write_bytes(np.random.default_rng(0).bytes(size))
    with pytest.raises(EgoForecastError, match="noise"):
        open_recording(path)


def test_a_video_that_ends_early_says_so(frames, tmp_path, caplog):
    data = bytearray(write_video(tmp_path / "whole.mp4", frames[:40]).read_bytes())
    middle = len(data) // 2
    index = data.rindex(b"moov") - 4
    data[middle:index] = bytes(index - middle)
    (tmp_path / "damaged.mp4").write_bytes(data)
    assert f"ended after {len(list(open_recording(tmp_path / 'damaged.mp4')))} of its 40 frames" in caplog.text
