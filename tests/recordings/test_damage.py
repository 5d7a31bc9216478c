"""Damage must cost only what is damaged, be reported, and never reach a frame."""

import json
import sys
from contextlib import closing

import lz4.frame
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.records import Chunk
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer
from rosbags.rosbag2 import Reader

from ego_forecast_ros import EgoForecastError, Frame, Intrinsics, open_recording
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.typestore import STORE, messages
from ego_forecast_ros.recordings.bags.records import decompress
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.settings import BagTopics

from helpers import stamp, write_folder

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_CHECKSUM = {zstd.CompressionParameter.checksum_flag: 1}


@pytest.fixture(scope="module")
def noise():
    """Frames that do not compress, so that a codec's structure does not reveal the damage: only a checksum can."""
    rng = np.random.default_rng(0)
    frames = []
    for index in range(40):
        rgb = rng.integers(0, 256, (120, 160, 3), np.uint8)
        depth_m = rng.integers(1, 30000, (120, 160)) / 1000
        frames.append(Frame(stamp(index), rgb, depth_m, Intrinsics(100, 100, 80, 60)))
    return frames


def topic_messages(frames):
    for frame in frames:
        for topic, message in camera_messages(messages, frame, "optical").items():
            yield topic, frame.stamp_ns, message


def write_ours(path, frames):
    with closing(BagFile(path)) as bag:
        for topic, logged_ns, message in topic_messages(frames):
            bag.write(topic, logged_ns, message)
    return next(path.glob("*.mcap"))


def write_mcap(path, logged, pack=bytes, **options):
    with path.open("wb") as file:
        writer = Writer(file, **{"chunk_size": 200_000} | options)
        writer.start("ros2")
        channels = {}
        for topic, logged_ns, message in logged:
            if topic not in channels:
                schema = writer.register_schema(message.__msgtype__, "ros2msg", b"")
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            data = pack(STORE.serialize_cdr(message, message.__msgtype__))
            writer.add_message(channels[topic], logged_ns, data, logged_ns)
        writer.finish()
    return path


def zero(path, fraction=0.5, count=4096):
    with path.open("r+b") as file:
        file.seek(int(fraction * path.stat().st_size))
        file.write(bytes(count))


def read_intact(path, frames):
    """Return the indices of the frames that were read, each checked against its original, and the report."""
    stamps_ns = [frame.stamp_ns for frame in frames]
    indices = []
    recording = open_recording(path)
    for frame in recording:
        indices.append(stamps_ns.index(frame.stamp_ns))
        assert np.array_equal(frame.rgb, frames[indices[-1]].rgb)
        assert np.allclose(frame.depth_m, frames[indices[-1]].depth_m, atol=1e-4)
    return indices, recording.report


def test_our_bags_carry_checksums_and_other_readers_open_them(noise, tmp_path):
    path = write_ours(tmp_path / "take", noise)
    with path.open("rb") as file:
        chunks = [record for record in StreamReader(file, emit_chunks=True).records if isinstance(record, Chunk)]
        file.seek(0)
        assert len(list(make_reader(file, validate_crcs=True).iter_messages())) == 120
    assert len(chunks) > 1
    assert all(chunk.uncompressed_crc for chunk in chunks)
    with Reader(path.parent) as reader:
        assert (reader.message_count, reader.start_time, reader.end_time) == (120, stamp(0), stamp(39) + 1)
        assert len(list(reader.messages())) == 120


def test_damage_in_one_of_our_bags_costs_its_chunk_and_the_report_says_partial(noise, tmp_path):
    path = write_ours(tmp_path / "take", noise)
    zero(path)
    indices, report = read_intact(path.parent, noise)
    assert (indices[0], indices[-1]) == (0, 39)
    assert 25 < len(indices) < 40
    assert sum("take.mcap is damaged from" in note for note in report.notes) == 1
    assert main(["evaluate", str(path), "--out", str(tmp_path / "out")]) == 0
    (scores,) = json.loads((tmp_path / "out/report.json").read_text())["recordings"]
    assert (scores["partial"], scores["frames"]) == (True, len(indices))


@pytest.mark.parametrize("compression", CompressionType)
def test_chunk_checksums_are_verified_under_every_compression(noise, tmp_path, compression):
    path = write_mcap(tmp_path / "a.mcap", topic_messages(noise), compression=compression)
    zero(path)
    indices, report = read_intact(path, noise)
    assert 35 < len(indices) < 40
    assert report.partial


@pytest.mark.parametrize("chunked", [True, False])
def test_a_file_that_fails_its_only_checksum_is_refused(noise, tmp_path, chunked):
    options = {"enable_crcs": False, "enable_data_crcs": True, "use_chunking": chunked}
    path = write_mcap(tmp_path / "a.mcap", topic_messages(noise), compression=CompressionType.NONE, **options)
    assert read_intact(path, noise)[0] == list(range(40))
    zero(path, 0.505)
    with pytest.raises(EgoForecastError, match=r"a\.mcap is damaged at an unknown place"):
        open_recording(path)


def test_a_damaged_index_is_not_trusted_and_costs_nothing(noise, tmp_path):
    path = write_mcap(tmp_path / "a.mcap", topic_messages(noise))
    data = path.read_bytes()
    at = data.rindex(b"aligned_depth")
    path.write_bytes(data[:at] + b"x" + data[at + 1 :])
    recording = open_recording(path, BagTopics(depth_topic="/camera/camera/aligned_depth_to_color/image_raw"))
    assert len(list(recording)) == 40


def test_chunks_that_overlap_in_time_are_merged(noise, tmp_path):
    by_topic = sorted(topic_messages(noise), key=lambda logged: logged[0])
    assert read_intact(write_mcap(tmp_path / "a.mcap", by_topic), noise)[0] == list(range(40))


def test_a_message_that_fails_its_zstd_checksum_is_skipped(noise, tmp_path):
    def pack(data):
        return zstd.compress(data, options=ZSTD_CHECKSUM)

    path = write_mcap(tmp_path / "a.mcap", topic_messages(noise), pack, enable_crcs=False)
    zero(path, 0.505)
    indices, report = read_intact(path, noise)
    assert (len(indices), report.partial) == (39, True)


def test_a_split_that_fails_its_zstd_checksum_is_left_out(noise, tmp_path):
    for split in range(3):
        plain = write_mcap(tmp_path / "a", topic_messages(noise[10 * split : 10 * split + 10]), enable_crcs=False)
        (tmp_path / f"take_{split}.mcap.zstd").write_bytes(zstd.compress(plain.read_bytes(), options=ZSTD_CHECKSUM))
    zero(tmp_path / "take_1.mcap.zstd")
    indices, report = read_intact(tmp_path, noise)
    assert indices == [*range(10), *range(20, 30)]
    assert report.notes[0].startswith("take_1.mcap.zstd is damaged")


def test_lz4s_checksum_is_verified_and_no_codec_expands_past_its_bound(noise):
    original = noise[0].rgb.tobytes()
    packed = lz4.frame.compress(original, content_checksum=True)
    assert decompress("lz4", packed + packed) == original + original
    with pytest.raises(RuntimeError, match=r"(?i)checksum"):
        decompress("lz4", packed[:9000] + bytes(4096) + packed[9000 + 4096 :])
    zeros = bytes(20_000_000)
    for codec, compress in (("lz4", lz4.frame.compress), ("zstd", zstd.compress)):
        assert decompress(codec, compress(zeros)) == zeros
        with pytest.raises(ValueError, match="larger"):
            decompress(codec, compress(zeros), 1000)


@pytest.mark.parametrize("stream", ["rgb", "depth"])
def test_a_png_that_fails_its_checksum_is_skipped(noise, tmp_path, stream):
    folder = write_folder(tmp_path, noise[:3])
    zero(sorted((folder / stream).iterdir())[1], count=1)
    indices, report = read_intact(folder, noise)
    assert (indices, report.partial) == ([0, 2], True)


@pytest.mark.parametrize("metadata", [True, False])
def test_a_missing_middle_split_is_named(noise, tmp_path, metadata):
    for split in (0, 2):
        write_mcap(tmp_path / f"take_{split}.mcap", topic_messages(noise[10 * split : 10 * split + 10]))
    if metadata:
        paths = "".join(f"\n    - take_{split}.mcap" for split in range(3))
        (tmp_path / "metadata.yaml").write_text(f"rosbag2_bagfile_information:\n  relative_file_paths:{paths}\n  a: 1")
    indices, report = read_intact(tmp_path, noise)
    assert indices == [*range(10), *range(20, 30)]
    assert (report.notes, report.partial) == (["take_1.mcap is missing"], True)


def test_thousands_of_image_topics_give_a_short_error_and_any_can_be_chosen(tmp_path):
    image = messages.image(messages.header(stamp(0), "optical"), np.zeros((32, 32, 3), np.uint8))
    path = write_mcap(tmp_path / "a.mcap", ((f"/camera{n}/image", stamp(0), image) for n in range(5000)))
    with pytest.raises(EgoForecastError, match=r"--color-topic /camera0/image or .* or one of 4992 more") as raised:
        open_recording(path)
    assert len(str(raised.value)) < 500
    assert len(list(open_recording(path, BagTopics("/camera4321/image")))) == 1
