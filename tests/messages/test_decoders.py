import struct
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import EgoForecastError, Forecaster, Intrinsics
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.images.compressed import decode_compressed_depth, decode_file
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.images.rvl import decode_rvl
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.messages.images import decode_intrinsics, raw_depth
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene

import drivers

HEADER = messages.header(1, "optical")
DEPTH_M = np.random.default_rng(0).uniform(-0.5, 3, (32, 40)).clip(0).astype(np.float32)
DEPTH_M[DEPTH_M < 0.2] = 0
CODECS = [(encoding, codec) for encoding in ("16UC1", "32FC1") for codec in ("", "png", "rvl")]
FILES = [cv2.imencode(suffix, (80 * DEPTH_M).astype(np.uint8))[1].tobytes() for suffix in (".jpg", ".png")]
EDITS = st.lists(st.tuples(st.integers(0, 300) | st.integers(0, 9999), st.integers(0, 255)), max_size=4)


def edited(data, edits, cut):
    data = bytearray(data)
    for place, value in edits:
        data[place % len(data)] = value
    return bytes(data[: len(data) - cut])


@given(arrays(np.uint16, (32, 33), elements=st.sampled_from([0, 1, 65535]) | st.integers(0, 65535)))
def test_rvl_is_lossless(values):
    assert_array_equal(decode_rvl(drivers.rvl(values)), values)


def test_rvl_matches_bytes_worked_out_from_the_codecs_rules():
    """Two zeros, then 5 and 4: the numbers 2, 2, 10 and 1; then 1020 zeros and none."""
    image = decode_rvl(struct.pack("<IIII", 32, 32, 0x22A11CFF, 0x10000000))
    assert image.ravel()[:5].tolist() == [0, 0, 5, 4, 0]
    assert image.sum() == 9


@pytest.mark.parametrize(("encoding", "codec"), CODECS)
def test_compressed_depth_is_the_same_as_raw(encoding, codec):
    depth_m = raw_depth(drivers.packed_depth(messages, HEADER, DEPTH_M, encoding, codec)).metres()
    assert_allclose(np.nan_to_num(depth_m), DEPTH_M, atol=1e-3)


@settings(max_examples=300)
@given(st.sampled_from(CODECS), EDITS, st.sampled_from([0, 1, 50, 1500, 10**6]))
def test_damaged_depth_decodes_or_is_refused(codec, edits, cut):
    message = drivers.packed_depth(messages, HEADER, DEPTH_M, *codec)
    with suppress(EgoForecastError):
        depth_m = raw_depth(SimpleNamespace(format=message.format, data=edited(message.data, edits, cut))).metres()
        assert (depth_m.ndim, depth_m.dtype) == (2, np.float32)


@settings(max_examples=200)
@given(st.sampled_from(FILES), EDITS, st.sampled_from([0, 0, 20, 400]))
def test_a_damaged_picture_decodes_or_is_refused_and_a_cut_one_is_refused(data, edits, cut):
    with suppress(EgoForecastError):
        assert decode_file(edited(data, edits, cut), cv2.IMREAD_COLOR, "it").shape[2] == 3
        assert edits or not cut


def test_a_header_that_claims_too_much_is_refused_before_anything_is_allocated():
    jpeg, png = map(bytearray, FILES)
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = struct.pack(">HH", 30000, 30000)
    png[16:24] = struct.pack(">II", 30000, 30000)
    for decode, data in (
        (decode_rvl, struct.pack("<II", 30000, 30000)),
        *((lambda d: decode_file(d, 1, ""), d) for d in (jpeg, png)),
    ):
        with pytest.raises(EgoForecastError, match="30000x30000; each side must be"):
            decode(bytes(data))


def test_jpeg_depth_and_an_uncalibrated_camera_are_named():
    with pytest.raises(EgoForecastError, match="lossy"):
        decode_compressed_depth("16UC1; jpeg compressed mono8", FILES[0])
    with pytest.raises(EgoForecastError, match="not calibrated"):
        decode_intrinsics(messages.camera_info(HEADER, None, (40, 32)), (40, 32))


def test_unregistered_depth_gives_the_same_palms_or_is_refused_with_the_fix():
    scene = Scene(4)
    tree = FrameTree()
    beside = messages.header(1, "depth_optical")
    frame, truth = scene.render(0, trials.RESTING)
    depth = messages.image(beside, depth_to_mm(drivers.unregistered_depth_m(scene, trials.RESTING)))
    parts = messages.image(HEADER, frame.rgb), depth, messages.camera_info(HEADER, frame.intrinsics, frame.size)
    depth_info = messages.camera_info(beside, drivers.DEPTH_LENS, drivers.DEPTH_SIZE)
    with pytest.raises(EgoForecastError, match=r"tf_static.*align_depth"):
        decode_frame(*parts, depth_info, tree)
    tree.add_static("optical", "depth_optical", drivers.COLOUR_T_DEPTH)
    with pytest.raises(EgoForecastError, match="no camera_info"):
        decode_frame(*parts, None, tree)
    registered = decode_frame(*parts, depth_info, tree)
    assert (abs(registered.depth_m - truth.depth_m) < 0.01).mean() > 0.9
    assert_allclose(*(Forecaster("cpu").track(each).palms_camera_m for each in (registered, frame)), atol=0.004)


@pytest.mark.parametrize(
    "intrinsics",
    [
        Intrinsics(300, 300, 160, 120, (-0.2, 0.05, 0.001, 0, 0)),
        Intrinsics(300, 300, 160, 120, (0.3, -0.1, 0, 0, 0, 0.2, 0, 0)),
        Intrinsics(200, 200, 160, 120, (0.05, -0.01, 0, 0), fisheye=True),
    ],
)
def test_registration_follows_each_lens_model(intrinsics):
    def slope_m(camera, size):
        pixels = np.stack(np.meshgrid(*map(np.arange, size)), -1).reshape(-1, 2).astype(float)
        return (1 / (camera.rays(pixels) @ [0.3, 0.2, 1.5])).reshape(size[::-1]).astype(np.float32)

    wide = Intrinsics(130, 130, 212, 150)
    registered_m = Registration(wide, (424, 300), intrinsics, (320, 240), np.eye(4))(slope_m(wide, (424, 300)))
    assert (abs(registered_m - slope_m(intrinsics, (320, 240))) < 0.003).mean() > 0.99
