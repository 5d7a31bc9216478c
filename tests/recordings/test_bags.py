import json
import shutil
import sqlite3
from contextlib import closing, suppress
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from rosbags.convert.converter import convert
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from ego_forecast_ros import EgoForecastError, open_recording
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.typestore import STORE, messages
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.drivers import COLOR_TOPIC, DEPTH_TOPIC

import drivers
from helpers import assert_same_depth, stamp

COUNT = 40
ODD_HASH = "RIHS01_4d0895ca0919fa4a0dbbc4de41abc5aa7a53a25bd46e74dfe24749997cfe30ed"


@pytest.fixture(scope="module")
def small():
    return [frame for frame, _ in Scene(3, COUNT / 30, size=(160, 120))]


def write(path, frames, storage="MCAP", compression="NONE", change=lambda n, outgoing: None):
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage])
    if compression != "NONE":
        writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    connections = {}
    with writer:
        odd = writer.add_connection("/vendor", "vendor_msgs/msg/Odd", msgdef="uint8 x", rihs01=ODD_HASH)
        for n, frame in enumerate(frames):
            outgoing = camera_messages(messages, frame, "optical")
            change(n, outgoing)
            for topic, message in outgoing.items():
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
                writer.write(connections[topic], stamp(n), STORE.serialize_cdr(message, message.__msgtype__))
            writer.write(odd, stamp(n), b"\0\1\0\0\7")
    return path


def as_ros1(source, path, compression=None):
    convert([source], path, None, 8, compression, "file", None, None, ["/vendor"], [], [], [])
    return path


def assert_frames(recording, frames):
    read = list(recording)
    assert [frame.stamp_ns for frame in read] == [frame.stamp_ns for frame in frames]
    assert np.array_equal(read[-1].rgb, frames[-1].rgb)
    assert_same_depth(read[-1].depth_m, frames[-1].depth_m)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
def test_every_storage_opens_as_a_folder_and_as_a_bare_file(small, tmp_path, storage, compression):
    folder = write(tmp_path / "prise é", small, storage, compression)
    for path in (folder, *(file for file in folder.iterdir() if file.suffix != ".yaml")):
        recording = open_recording(path)
        assert_frames(recording, small)
        assert not recording.report.notes


@pytest.mark.parametrize("name", ["humble", "take #2 at 50%?"])
def test_sqlite_without_message_definitions_opens_under_any_name(small, tmp_path, name):
    folder = write(tmp_path / "a", small, "SQLITE3").rename(tmp_path / name)
    with closing(sqlite3.connect(next(folder.glob("*.db3")))) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    recording = open_recording(folder)
    assert_frames(recording, small)
    assert not recording.report.partial


@pytest.mark.parametrize("compression", [None, "bz2", "lz4"])
def test_a_ros1_bag_opens_whole_and_cut(small, tmp_path, compression):
    path = as_ros1(write(tmp_path / "a", small), tmp_path / "a.bag", compression)
    assert_frames(open_recording(path), small)
    cut = tmp_path / "b.bag.active"
    cut.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    recording = open_recording(cut)
    count = len(list(recording))
    assert recording.report.partial
    assert 10 < count < COUNT
    assert_frames(open_recording(cut), small[:count])


def test_a_ros1_bag_is_read_up_to_the_chunk_that_fails_its_checksum(small, tmp_path):
    path = as_ros1(write(tmp_path / "a", small), tmp_path / "a.bag", "bz2")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 2 // 3)
        file.write(bytes(4096))
    recording = open_recording(path)
    read = list(recording)
    assert 10 < len(read) < COUNT
    assert_frames(read, small[: len(read)])
    assert recording.report.partial
    assert recording.report.notes[0].startswith("a.bag is damaged after")


def split(folder, frames, storage):
    """Eleven files and their metadata, so that their names do not sort in time order."""
    folder.mkdir()
    for n in range(11):
        part = write(folder.parent / f"take_{n}", frames[n:11][:1] if n < 10 else frames[10:], storage)
        file = next(file for file in part.iterdir() if file.suffix != ".yaml")
        last = folder / file.name
        file.rename(last)
    names = "".join(f"\n  - take_{n}{last.suffix}" for n in range(11))
    text = (
        (part / "metadata.yaml")
        .read_text()
        .replace(f"relative_file_paths:\n  - {last.name}", f"relative_file_paths:{names}")
    )
    (folder / "metadata.yaml").write_text(text)
    return last


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("metadata", [True, False])
def test_a_split_bag_cut_by_a_power_failure_gives_what_is_intact(small, tmp_path, storage, metadata):
    last = split(tmp_path / "take", small, storage)
    if not metadata:
        (last.parent / "metadata.yaml").unlink()
    recording = open_recording(last.parent)
    assert_frames(recording, small)
    assert recording.report.partial != metadata
    last.write_bytes(last.read_bytes()[: last.stat().st_size * 3 // 4])
    count = len(list(open_recording(last.parent)))
    assert 20 < count < COUNT
    assert_frames(open_recording(last.parent), small[:count])
    assert main(["evaluate", str(last.parent), "--out", str(tmp_path / "out")]) == 0
    (scores,) = json.loads((tmp_path / "out/report.json").read_text())["recordings"]
    assert (scores["partial"], scores["frames"]) == (True, count)
    assert f"{last.name} is cut short" in scores["notes"][0]


def test_messages_left_in_sqlites_log_are_read_and_the_bag_is_untouched(small, tmp_path):
    whole = next(write(tmp_path / "a", small, "SQLITE3").glob("*.db3"))
    with closing(sqlite3.connect(whole)) as database:
        late = database.execute("SELECT * FROM messages WHERE timestamp > ?", [stamp(9)]).fetchall()
        database.executescript(f"DELETE FROM messages WHERE timestamp > {stamp(9)}; PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late[:80])
        database.commit()
        shutil.copytree(whole.parent, tmp_path / "crashed", ignore=shutil.ignore_patterns("*.yaml"))
    before = {path: path.read_bytes() for path in (tmp_path / "crashed").iterdir()}
    assert_frames(open_recording(tmp_path / "crashed"), small[:30])
    assert {path: path.read_bytes() for path in (tmp_path / "crashed").iterdir()} == before


@pytest.fixture(scope="module")
def files(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    bags = [next(write(folder / kind, small[:14], kind).glob("*.[md][cb]*")) for kind in ("MCAP", "SQLITE3")]
    return [*bags, as_ros1(bags[0].parent, folder / "a.bag")]


@settings(max_examples=25)
@given(st.integers(0, 2), st.floats(0, 1))
def test_a_bag_cut_anywhere_gives_its_first_frames_or_an_error(small, files, kind, fraction):
    whole = files[kind].read_bytes()
    path = files[2].with_name("cut" + files[kind].suffix)
    path.write_bytes(whole[: int(fraction * len(whole))])
    with suppress(EgoForecastError):
        recording = open_recording(path)
        read = list(recording)
        assert_frames(read, small[: len(read)])
        assert recording.report.partial or len(read) == 14


def test_bad_and_missing_images_are_counted_and_skipped(small, tmp_path):
    def change(n, outgoing):
        if n % 10 == 3:
            outgoing[COLOR_TOPIC].data = outgoing[COLOR_TOPIC].data[:99]
        if n % 10 == 6:
            del outgoing[DEPTH_TOPIC]

    recording = open_recording(write(tmp_path / "a", small, change=change))
    assert_frames(recording, [frame for n, frame in enumerate(small) if n % 10 not in (3, 6)])
    assert [note[:24] for note in recording.report.notes] == ["4 of 40 colour images ha", "4 of 36 frames were skip"]


def test_compressed_unregistered_depth_is_registered_from_the_bags_own_calibration(tmp_path):
    scene = Scene(4)
    beside = messages.header(stamp(0), "depth_optical")
    frame, truth = scene.render(0, trials.RESTING)
    depth_m = drivers.unregistered_depth_m(scene, trials.RESTING)
    header = messages.header(stamp(0), "optical")
    outgoing = camera_messages(messages, frame, "optical", 95) | {
        "/depth/image/compressedDepth": drivers.packed_depth(messages, beside, depth_m, "16UC1", "rvl"),
        "/depth/camera_info": messages.camera_info(beside, drivers.DEPTH_LENS, drivers.DEPTH_SIZE),
        "/tf_static": messages.make(
            "tf2_msgs/TFMessage", transforms=[messages.transform(header, "depth_optical", drivers.COLOUR_T_DEPTH)]
        ),
    }
    del outgoing[DEPTH_TOPIC]
    with closing(BagFile(tmp_path / "a")) as bag:
        for topic, message in outgoing.items():
            bag.write(topic, stamp(0), message)
    assert (abs(next(open_recording(tmp_path / "a")).depth_m - truth.depth_m) < 0.01).mean() > 0.9


def test_a_start_and_a_duration_pick_the_frames(small, tmp_path):
    assert_frames(open_recording(write(tmp_path / "a", small), start_s=0.5, duration_s=0.29), small[15:24])
    with pytest.raises(EgoForecastError, match="no frames from 9 s"):
        open_recording(tmp_path / "a", start_s=9)


@pytest.mark.parametrize(("size", "quarter_turns"), [((320, 240), 1), ((320, 240), 2), ((3840, 2160), 3)])
def test_a_phones_video_is_turned_upright_and_keeps_its_uneven_timing(tmp_path, size, quarter_turns):
    times_ms = [0, 33, 50, 150, 166]
    picture = np.zeros((*size[::-1], 3), np.uint8)
    picture[: size[1] // 2, : size[0] // 2] = 255
    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("mpeg4", rate=1000, width=size[0], height=size[1])
        for time_ms in times_ms:
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = time_ms
            frame.time_base = Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    data = bytearray((tmp_path / "a.mp4").read_bytes())
    cosine, sine = [(0, 1), (-1, 0), (0, -1)][quarter_turns - 1]
    at = data.rindex(b"tkhd") + 44  # the track's display matrix, which turns it clockwise
    data[at : at + 20] = (np.array([cosine, sine, 0, -sine, cosine]) << 16).astype(">i4").tobytes()
    (tmp_path / "a.mp4").write_bytes(data)
    read = list(open_recording(tmp_path / "a.mp4"))
    assert_allclose([(frame.stamp_ns - stamp(0)) / 1e6 for frame in read], times_ms, atol=0.01)
    assert abs(read[0].rgb[::8, ::8].astype(int) - np.rot90(picture, -quarter_turns)[::8, ::8]).mean() < 5
