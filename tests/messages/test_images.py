from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import EgoForecastError, Intrinsics, points_from_cloud, trajectories_from_cloud
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS
from ego_forecast_ros.messages.cloud import POINT, pack_points
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.image_fields import camera_info_fields, depth_to_mm
from ego_forecast_ros.messages.images import decode_colour, decode_intrinsics, raw_depth

RGB = np.random.default_rng(0).integers(0, 256, (32, 40, 3), np.uint8)
DEPTH_MM = np.random.default_rng(1).integers(0, 5000, (32, 40), np.uint16)


def image(pixels, encoding, padding=0, frame_id="optical"):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(32, -1), ((0, 0), (0, padding)))
    header = SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=2), frame_id=frame_id)
    layout = {"height": 32, "width": 40, "step": rows.shape[1], "is_bigendian": pixels.dtype.byteorder == ">"}
    return SimpleNamespace(header=header, encoding=encoding, data=rows.tobytes(), **layout)


def info(intrinsics, size, binning=0):
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    return SimpleNamespace(**camera_info_fields(intrinsics, size), roi=roi, binning_x=binning, binning_y=binning)


@given(st.integers(0, 7))
def test_every_layout_gives_the_same_pixels(padding):
    layouts = {"rgb8": RGB, "bgr8": RGB[..., ::-1], "bgra8": cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA)}
    for encoding, pixels in layouts.items():
        assert_array_equal(decode_colour(image(pixels, encoding, padding)), RGB)
    for order in "<>":
        for pixels, encoding in (
            (DEPTH_MM.astype(f"{order}u2"), "16UC1"),
            ((DEPTH_MM / 1000).astype(f"{order}f4"), "32FC1"),
        ):
            assert_array_equal(depth_to_mm(raw_depth(image(pixels, encoding, padding)).metres()), DEPTH_MM)


@given(
    st.sampled_from([*COLOUR_ENCODINGS, "8UC1"]), *[st.sampled_from([0, 33, 40, 160, 2**31])] * 3, st.integers(0, 9000)
)
def test_any_header_decodes_or_is_refused(encoding, width, height, step, length):
    message = SimpleNamespace(encoding=encoding, width=width, height=height, step=step, data=bytes(length))
    try:
        assert decode_colour(message).shape == (height, width, 3)
    except EgoForecastError as error:
        assert any(cause in str(error) for cause in ("must", "truncated"))


def test_depth_that_does_not_fit_millimetres_becomes_unknown():
    depth_m = np.array([[np.nan, np.inf, -np.inf, -1, 70, 0.4]], np.float32)
    assert depth_to_mm(depth_m).tolist() == [[0, 0, 0, 0, 0, 400]]


def test_unregistered_depth_and_mismatched_calibration_are_refused():
    colour = image(RGB, "rgb8")
    intrinsics = Intrinsics(50, 50, 20, 16)
    with pytest.raises(EgoForecastError, match="align_depth"):
        decode_frame(colour, image(DEPTH_MM, "16UC1", frame_id="depth_optical"), info(intrinsics, (40, 32)))
    with pytest.raises(EgoForecastError, match="camera_info is for 80x64"):
        decode_frame(colour, image(DEPTH_MM, "16UC1"), info(intrinsics, (80, 64)))


def test_binning_and_distortion_are_applied():
    intrinsics = Intrinsics(100, 100, 39.5, 31.5, (0.1, 0, 0, 0, 0))
    assert decode_intrinsics(info(intrinsics, (80, 64), binning=2), (40, 32)) == Intrinsics(
        50, 50, 19.5, 15.5, intrinsics.distortion
    )


@pytest.mark.parametrize("index", [0, 40], ids=["warming up", "forecast"])
def test_trajectories_survive_the_point_cloud(results, index):
    result = results[index]
    pixels = np.concatenate([result.palms_px[:, None], result.future_palms_px], 1)
    data = pack_points(result.trajectories, result.palms_m, pixels).tobytes()
    cloud = SimpleNamespace(height=2, width=31, fields=[SimpleNamespace(name=name) for name in POINT.names], data=data)
    trajectories = trajectories_from_cloud(cloud)
    points = points_from_cloud(cloud)
    assert trajectories.states == result.trajectories.states
    assert_allclose(trajectories.positions_m, result.trajectories.positions_m, atol=1e-6)
    assert_allclose(trajectories.covariances_m2, result.trajectories.covariances_m2, atol=1e-7)
    assert_allclose(points["v"], pixels[..., 1], atol=1e-3)
    assert_allclose(points["x"][:, 0], result.palms_m[:, 0] if index else np.nan, atol=1e-6)
    cloud.fields.pop()
    with pytest.raises(EgoForecastError, match="not from"):
        trajectories_from_cloud(cloud)
