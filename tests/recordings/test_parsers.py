"""Any bytes give a result or an EgoForecastError, in bounded memory."""

import json
import struct
import tracemalloc
from contextlib import closing, contextmanager, suppress

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2

from ego_forecast_ros import EgoForecastError, Frame, Intrinsics, open_recording
from ego_forecast_ros.images.compressed import decode_compressed_depth
from ego_forecast_ros.images.rvl import decode_rvl
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.typestore import STORE, messages, ros1_store
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.recordings.folder import read_camera
from ego_forecast_ros.recordings.tum import read_tum

import drivers
from helpers import stamp

MAX_BYTES = 64 << 20
# A few bytes of RVL are a valid image of the largest size, so the decoders' bound follows the declared size.
MAX_BYTES_PER_PIXEL = 24

DEPTH_MM = np.random.default_rng(0).integers(-1000, 3000, (32, 40)).clip(0).astype(np.uint16)
RGB = np.random.default_rng(1).integers(0, 8, (32, 40, 3), np.uint8)
RVL = drivers.rvl(DEPTH_MM)
FRAMES = [Frame(stamp(index), RGB + index, DEPTH_MM / 1000, Intrinsics(30, 30, 20, 16)) for index in range(4)]
CAMERA = {"fx": 30, "fy": 30, "cx": 20, "cy": 16, "depth_scale_m": 0.001, "width": 40, "height": 32, "distortion": []}

# Damage is a list of places with the bytes that overwrite each, and the place of the end. A place is a fraction.
PATCHES = st.binary(min_size=1, max_size=8) | st.sampled_from([bytes(4), bytes(300), b"\xff" * 4, b"\xff\xff\xff\x0f"])
COORDINATES = st.integers(0, 9999).map(lambda place: place / 10000)
DAMAGE = st.tuples(st.lists(st.tuples(COORDINATES, PATCHES), max_size=4), st.just(1.0) | COORDINATES)


def damaged(data, damage):
    patches, end = damage
    edited = bytearray(data)
    for place, patch in patches:
        start = int(place * len(data))
        edited[start : start + len(patch)] = patch
    return bytes(edited[: int(end * len(data))])


@contextmanager
def result_or_refusal(max_bytes=MAX_BYTES):
    tracemalloc.start()
    try:
        with suppress(EgoForecastError):
            yield
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < max_bytes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def rvl_bound(payload):
    width, height = struct.unpack("<II", payload[:8].ljust(8, b"\0"))
    return MAX_BYTES + MAX_BYTES_PER_PIXEL * width * height


RVL_PAYLOADS = (
    st.binary(max_size=40)
    | st.binary(max_size=300).map(lambda body: struct.pack("<II", 32, 32) + body)
    | DAMAGE.map(lambda damage: damaged(RVL, damage))
)


@given(RVL_PAYLOADS)
@example(b"")
def test_rvl(payload):
    with result_or_refusal(rvl_bound(payload)):
        image = decode_rvl(payload)
        assert image.shape[::-1] == struct.unpack_from("<II", payload)


@given(
    st.sampled_from(["16UC1; compressedDepth", "32FC1; compressedDepth png", "32FC1; compressedDepth rvl", ""]),
    st.binary(min_size=12, max_size=12) | st.just(b""),
    RVL_PAYLOADS | DAMAGE.map(lambda damage: damaged(cv2.imencode(".png", DEPTH_MM)[1].tobytes(), damage)),
)
def test_compressed_depth(image_format, header, payload):
    data = header + payload
    with result_or_refusal(rvl_bound(data[12:]) if "rvl" in image_format else MAX_BYTES):
        depth = decode_compressed_depth(image_format, data)
        assert depth.ndim == 2
        assert depth.dtype == (np.float32 if "32FC1" in image_format else np.uint16)


def write_ros1(path, compression):
    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        connection = writer.add_connection("/image", "sensor_msgs/msg/Image", typestore=ros1_store())
        for frame in FRAMES:
            image = messages.image(messages.header(frame.stamp_ns, "optical"), frame.rgb)
            data = STORE.cdr_to_ros1(STORE.serialize_cdr(image, image.__msgtype__), image.__msgtype__)
            writer.write(connection, frame.stamp_ns, data)
    return path


def write_ros2(path, storage, compression="NONE"):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for frame in FRAMES:
            for topic, message in camera_messages(messages, frame, "optical").items():
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
                writer.write(connections[topic], frame.stamp_ns, STORE.serialize_cdr(message, message.__msgtype__))
    return next(path.glob(f"{path.name}.*"))


@pytest.fixture(scope="module")
def bag_files(folder):
    with closing(BagFile(folder / "ours")) as bag:
        for frame in FRAMES:
            for topic, message in camera_messages(messages, frame, "optical").items():
                bag.write(topic, frame.stamp_ns, message)
    files = {
        "ours": folder / "ours/ours.mcap",
        "mcap": write_ros2(folder / "mcap", "MCAP"),
        "zstd file": write_ros2(folder / "file", "MCAP", "FILE"),
        "zstd messages": write_ros2(folder / "messages", "MCAP", "MESSAGE"),
        "sqlite": write_ros2(folder / "sqlite", "SQLITE3"),
        "ros1": write_ros1(folder / "plain.bag", None),
        "ros1 lz4": write_ros1(folder / "lz4.bag", "LZ4"),
        "ros1 bz2": write_ros1(folder / "bz2.bag", "BZ2"),
    }
    assert all(len(list(open_recording(file))) == len(FRAMES) for file in files.values())
    return files


@pytest.mark.parametrize(
    "kind", ["ours", "mcap", "zstd file", "zstd messages", "sqlite", "ros1", "ros1 lz4", "ros1 bz2"]
)
@given(damage=DAMAGE)
@example(damage=([(0.001, b"\xff\xff\xff\x0f")], 1.0))  # in a ROS 1 bag, the first length field
def test_bag_salvage(folder, bag_files, kind, damage):
    path = folder / f"damaged-{bag_files[kind].name}"
    path.write_bytes(damaged(bag_files[kind].read_bytes(), damage))
    with result_or_refusal():
        recording = open_recording(path)
        frames = list(recording)
        if kind == "ours":  # its checksums leave no silent damage
            assert recording.report.partial or len(frames) == len(FRAMES)
            originals = {frame.stamp_ns: frame.rgb for frame in FRAMES}
            assert all(np.array_equal(frame.rgb, originals[frame.stamp_ns]) for frame in frames)


@given(DAMAGE | st.text("-[]{}&*:, \n'\"a.", max_size=30))
def test_bag_metadata(folder, bag_files, change):
    bag = folder / "with-metadata"
    bag.mkdir(exist_ok=True)
    (bag / "ours.mcap").write_bytes(bag_files["ours"].read_bytes())
    if isinstance(change, str):
        (bag / "metadata.yaml").write_text(f"rosbag2_bagfile_information:\n  relative_file_paths: {change}")
    else:
        (bag / "metadata.yaml").write_bytes(damaged((folder / "ours/metadata.yaml").read_bytes(), change))
    assert len(list(open_recording(bag))) == len(FRAMES)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(max_size=4),
    lambda values: st.lists(values, max_size=5) | st.dictionaries(st.text(max_size=2), values, max_size=2),
    max_leaves=6,
)


@given(
    st.dictionaries(st.sampled_from(list(CAMERA)), JSON_VALUES, max_size=2).map(lambda changes: CAMERA | changes)
    | JSON_VALUES
    | DAMAGE.map(lambda damage: damaged(json.dumps(CAMERA).encode(), damage))
)
@example(b"[" * 100_000)
@example(CAMERA | {"width": float("inf")})
@example(CAMERA | {"fx": 10**400})
def test_camera_json(folder, content):
    path = folder / "camera.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with result_or_refusal():
        camera = read_camera(path)
        assert np.isfinite(camera.intrinsics.matrix).all()
        assert camera.depth_scale_m > 0


ODD_NUMBERS = st.sampled_from(["0", "1", "nan", "snan", "-inf", "1e308", "1e999990", "1e-999999", "#", "1_0"])
WORDS = ODD_NUMBERS | st.text("0123456789.e-+,", min_size=1, max_size=12)
WITHOUT_ROTATION = st.lists(WORDS, min_size=4, max_size=4).map(lambda words: [*words, "0", "0", "0", "1"])
LINES = (WITHOUT_ROTATION | st.lists(WORDS, max_size=9)).map(" ".join)


@given(st.lists(LINES, max_size=3).map(lambda lines: "\n".join(lines).encode()) | st.binary(max_size=60))
@example(b"1e999990 0 0 0 0 0 0 1")
@example(b"1e9999999 0 0 0 0 0 0 1")
def test_tum_poses(folder, content):
    path = folder / "poses.tum"
    path.write_bytes(content)
    with result_or_refusal():
        for stamp_ns, pose in read_tum(path):
            assert abs(stamp_ns) < 2**63
            assert pose is None or np.isfinite(pose).all()
