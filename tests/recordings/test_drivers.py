"""Bags from drivers that bend the conventions: each gives the right frames, or is refused by name."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rosbags.rosbag2 import Writer

from ego_forecast_ros import EgoForecastError, Frame, Intrinsics, open_recording
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.frames import calibration_topic
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

import drivers
from helpers import assert_same_depth, stamp

SIZE = (160, 120)
LENS = Intrinsics(120, 120, 79.5, 59.5)
DISTORTED = replace(LENS, distortion=(0.3, 0, 0, 0, 0))
SLOPE_M = np.tile(np.linspace(0.4, 1.6, SIZE[0], dtype=np.float32), (SIZE[1], 1))
PICTURES = np.random.default_rng(0).integers(0, 256, (40, *SIZE[::-1], 3), np.uint8)
FRAMES = [Frame(stamp(n), rgb, SLOPE_M + n / 1000, LENS) for n, rgb in enumerate(PICTURES)]


@pytest.fixture
def record(tmp_path):
    """Write a bag, letting `change` alter each frame's messages, and open it."""

    def write_and_open(change, frames=FRAMES[:5]):
        with closing(BagFile(tmp_path / "bag")) as bag:
            for n, frame in enumerate(frames):
                outgoing = camera_messages(messages, frame, "optical")
                change(n, outgoing)
                for topic, message in outgoing.items():
                    bag.write(topic, stamp(n), message)
        return open_recording(tmp_path / "bag")

    return write_and_open


def calibrated(k, p, d=(0, 0, 0, 0, 0), colour_topic=COLOR_TOPIC):
    def change(n, outgoing):
        info = outgoing[CAMERA_INFO_TOPIC]
        info.k = np.array(k, float).ravel()
        info.p = np.column_stack([p, np.zeros(3)]).ravel()
        info.d = np.array(d, float)
        outgoing[colour_topic] = outgoing.pop(COLOR_TOPIC)

    return change


def with_image(topic, encoding, pixels_of):
    def change(n, outgoing):
        outgoing[topic] = drivers.raw(messages, outgoing[COLOR_TOPIC].header, pixels_of(n), encoding)

    return change


def with_stamps(stamps_of):
    def change(n, outgoing):
        for topic, stamp_ns in zip((COLOR_TOPIC, DEPTH_TOPIC), stamps_of(n), strict=True):
            outgoing[topic].header = messages.header(stamp_ns, "optical")

    return change


@pytest.mark.parametrize("k", [np.eye(3), np.zeros((3, 3)), 6 * LENS.matrix, np.full((3, 3), np.nan)])
def test_p_stands_in_for_an_unusable_k(record, k):
    assert next(record(calibrated(k, LENS.matrix))).intrinsics == LENS


@pytest.mark.parametrize(
    ("name", "is_rectified"),
    [("image_rect", True), ("image_rect_color", True), ("image_rect_raw", False), ("image_direct", False)],
)
def test_only_a_rectified_topic_is_described_by_p(record, name, is_rectified):
    rectified = Intrinsics(110, 110, 78, 60)
    change = calibrated(LENS.matrix, rectified.matrix, DISTORTED.distortion, f"/camera/camera/color/{name}")
    assert next(record(change)).intrinsics == (rectified if is_rectified else DISTORTED)


@pytest.mark.parametrize(
    ("lens", "cause"),
    [
        (Intrinsics(720, 720, 477, 357), "principal point"),
        (Intrinsics(240, 240, 159.5, 119.5), "principal point"),
        (Intrinsics(60, 60, 39.5, 29.5), "principal point"),
        (Intrinsics(1, 1, 0, 0), "principal point"),
        (Intrinsics(720, 720, 80, 60), "field of view"),
        (Intrinsics(1.9, 1.9, 80, 60), "field of view"),
        (Intrinsics(120, 720, 80, 60), "unequal"),
    ],
)
def test_an_impossible_calibration_is_refused(record, lens, cause):
    with pytest.raises(EgoForecastError, match=f"impossible calibration.*{cause}"):
        record(calibrated(lens.matrix, lens.matrix))


def test_rectified_depth_is_registered_to_distorted_colour(record):
    def change(n, outgoing):
        outgoing[calibration_topic(DEPTH_TOPIC)] = messages.camera_info(outgoing[DEPTH_TOPIC].header, LENS, SIZE)

    frame = next(record(change, [replace(FRAMES[0], intrinsics=DISTORTED)]))
    pixels = np.array([[5, 5], [80, 60], [154, 114]])
    rectified_x = LENS.project(DISTORTED.rays(pixels))[:, 0]
    expected_m = np.interp(rectified_x, np.arange(SIZE[0]), SLOPE_M[0])
    assert abs(expected_m - SLOPE_M[0, pixels[:, 0]]).max() > 0.05
    assert_allclose(frame.depth_m[pixels[:, 1], pixels[:, 0]], expected_m, atol=0.015)


@pytest.mark.parametrize("units_per_m", [1, 1000])
@pytest.mark.parametrize("odd_index", [2, 20])
@pytest.mark.parametrize("odd_m", [0 * SLOPE_M, SLOPE_M / 1000, 10 * SLOPE_M, 1000 * SLOPE_M])
def test_float_depth_gives_metres_and_one_odd_frame_changes_nothing(record, units_per_m, odd_index, odd_m):
    depths_m = [frame.depth_m for frame in FRAMES[:22]]
    depths_m[odd_index] = odd_m
    recording = record(with_image(DEPTH_TOPIC, "32FC1", lambda n: units_per_m * depths_m[n]), FRAMES[:22])
    assert_allclose([frame.depth_m for frame in recording], depths_m, rtol=1e-5)
    assert ["millimetres" in note for note in recording.report.notes] == [True] * (units_per_m == 1000)


@pytest.mark.parametrize(
    ("encoding", "dtype", "units_per_m"),
    [("16UC1", "u2", 10_000), ("16UC1", "u2", 100), ("16UC1", "u2", 1), ("32FC1", "f4", 100)],
)
def test_depth_in_an_uncertain_unit_is_refused(record, encoding, dtype, units_per_m):
    with pytest.raises(EgoForecastError, match=r"depth.* seems to be in the wrong unit.*millimetres"):
        list(record(with_image(DEPTH_TOPIC, encoding, lambda n: (units_per_m * SLOPE_M).astype(dtype))))


@pytest.mark.parametrize(("encoding", "dtype"), [("16UC1", "u2"), ("32FC1", "f4")])
def test_a_recording_may_begin_with_a_flat_wall_or_a_distant_view(record, encoding, dtype):
    depths_m = [0 * SLOPE_M + 8] + [10 * SLOPE_M] * 31 + [SLOPE_M] * 8
    recording = record(with_image(DEPTH_TOPIC, encoding, lambda n: depth_to_mm(depths_m[n]).astype(dtype)), FRAMES)
    assert_same_depth([frame.depth_m for frame in recording], depths_m)
    assert not recording.report.partial


@pytest.mark.parametrize("stamps_of", [lambda n: (0, 0), lambda n: (77, 77), lambda n: (stamp(n + 900), 0)])
def test_without_working_stamps_the_time_of_recording_is_used(record, stamps_of):
    recording = record(with_stamps(stamps_of))
    assert [frame.stamp_ns for frame in recording] == [stamp(n) for n in range(5)]
    assert ["time of recording" in note for note in recording.report.notes] == [True]


def test_a_clock_that_starts_at_zero_is_kept(record):
    recording = record(with_stamps(lambda n: (n * 10**8, n * 10**8)))
    assert [frame.stamp_ns for frame in recording] == [n * 10**8 for n in range(5)]


@pytest.mark.parametrize("stamp_of", [lambda n: 0, lambda n: stamp(min(n, 3))])
@pytest.mark.parametrize("repeated", [[3, 3, 3], [1, 2, 3]])
def test_a_frozen_driver_is_not_restamped(record, stamp_of, repeated):
    frames = FRAMES[:4] + [FRAMES[n] for n in repeated * 3]
    recording = record(with_stamps(lambda n: (stamp_of(n), stamp_of(n))), frames)
    assert [frame.stamp_ns for frame in recording] == [stamp(n) for n in range(4)]


def test_different_clocks_are_named_with_their_offset(record):
    with pytest.raises(EgoForecastError, match=r"37\.000 s behind colour.*different clocks.*enable_sync"):
        record(with_stamps(lambda n: (stamp(n) + 37 * 10**9, stamp(n))))


def test_8uc3_is_read_in_opencvs_order(record):
    recording = record(with_image(COLOR_TOPIC, "8UC3", lambda n: PICTURES[n, ..., ::-1]))
    assert_array_equal(next(recording).rgb, PICTURES[0])
    assert f"{COLOR_TOPIC} is 8UC3" in recording.report.notes[0]


def test_colour_of_a_stated_order_is_preferred(record):
    assert not record(with_image("/debug/image", "8UC3", lambda n: PICTURES[n])).report.notes


def test_grey_is_refused_by_topic_and_encoding(record):
    with pytest.raises(EgoForecastError, match=f"{COLOR_TOPIC} is 'mono8'"):
        record(with_image(COLOR_TOPIC, "mono8", lambda n: PICTURES[n, ..., 0]))


def test_unusable_depth_is_noted(record):
    recording = record(with_image(DEPTH_TOPIC, "64FC1", lambda n: SLOPE_M.astype(float)))
    assert f"{DEPTH_TOPIC} is '64FC1'" in recording.report.notes[0]


def test_video_in_a_compressed_image_is_refused_by_topic_and_codec(record):
    def change(n, outgoing):
        outgoing["/video"] = messages.compressed(outgoing.pop(COLOR_TOPIC).header, "h264", np.zeros(99, np.uint8))

    with pytest.raises(EgoForecastError, match=r"/video is video \('h264'\)"):
        record(change)


def test_a_video_transport_is_refused_by_topic_and_type(tmp_path):
    kind = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
    with Writer(tmp_path / "bag", version=8) as writer:
        connection = writer.add_connection("/image/ffmpeg", kind, msgdef="uint8 x", rihs01="RIHS01_" + "0" * 64)
        writer.write(connection, stamp(0), b"\0\1\0\0\7")
    with pytest.raises(EgoForecastError, match=r"/image/ffmpeg is video.*FFMPEGPacket"):
        open_recording(tmp_path / "bag")
