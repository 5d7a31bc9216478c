"""The image kernels against OpenCV and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import Frame, Intrinsics
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS, RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.runtimes.cuda import pictures
from ego_forecast_ros.runtimes.cuda.pictures import CudaFrames

LENS = Intrinsics(300, 300, 159.5, 119.5, cropped=True)  # so that it serves for images of any size


@pytest.fixture(scope="module")
def gpu(driver):
    return CudaFrames(driver.KernelStream())


def noise(width, height, channels=3):
    return np.random.default_rng(width).integers(0, 256, (height, width, channels), np.uint8)


def test_every_kernel_compiles_for_old_and_new_gpus(driver):
    from cupy.cuda import nvrtc

    for architecture in ("sm_75", "sm_90", "sm_120"):
        program = nvrtc.createProgram(driver.KERNELS_PATH.read_text(), "kernels.cu", (), ())
        nvrtc.compileProgram(program, [f"-arch={architecture}"])
        assert not nvrtc.getProgramLog(program)
        assert b"project_points" in nvrtc.getCUBIN(program)


@pytest.mark.parametrize("encoding", COLOUR_ENCODINGS)
def test_each_encoding_becomes_rgb(gpu, encoding):
    channels = COLOUR_ENCODINGS[encoding][0]
    colour = RawColour(noise(98, 67, channels), encoding)
    frame = gpu.convert(0, colour)
    assert_allclose(frame.rgb.astype(int), colour.rgb(), atol=int(channels == 2), rtol=0)
    assert_array_equal(gpu.picture(frame).array(), frame.rgb)


@pytest.mark.parametrize("size", [(32, 32), (640, 480), (848, 480), (1280, 720), (1001, 333), (245, 1083)])
def test_resizing(gpu, size):
    rgb = noise(*size)[::-1, ::-1]  # a view, as users pass
    ours, theirs = gpu.picture(Frame(0, rgb)), Picture(rgb)
    assert_array_equal(ours.thumbnail().array(), theirs.thumbnail().array())
    for wanted in ((256, 192), (352, 256), (64, 48)):
        assert_allclose(ours.shrunk(wanted).array().astype(int), theirs.shrunk(wanted).array(), atol=2, rtol=0)


@pytest.mark.parametrize(("kind", "unit_m"), [("<u2", 0.001), (">u2", 0.001), ("<f4", 1.0), (">f4", 1.0)])
def test_depth_is_scaled_in_either_byte_order(gpu, kind, unit_m):
    samples = np.random.default_rng(0).uniform(0, 65535, (35, 33)).astype(kind)
    samples[0, :3] = (np.nan, np.inf, -np.inf) if "f" in kind else 0
    depth = RawDepth(samples, unit_m)
    assert_array_equal(gpu.convert(0, RawColour(noise(33, 35), "rgb8"), depth, LENS).depth_m, depth.metres())


@pytest.mark.parametrize("size", [(200, 150), (849, 481)])
def test_registration_keeps_the_nearest_surface(gpu, size):
    depth_m = np.add.outer(np.linspace(1, 2, size[1]), np.linspace(0, 1, size[0])).astype(np.float32)
    depth_m[40:100, 60:140], depth_m[120:130], depth_m[5], depth_m[7], depth_m[9] = 0.3, 0, np.nan, np.inf, -1
    lens = Intrinsics(0.7 * size[0], 0.7 * size[0], size[0] / 2, size[1] / 2)
    colour_T_depth = pose_from(rotation_from_vector(np.array([0.01, -0.02, 0.03])), np.array([0.05, 0, 0.002]))
    registration = Registration(lens, size, LENS, (320, 240), colour_T_depth)
    frame = gpu.convert(0, RawColour(noise(320, 240), "bgr8"), RawDepth(depth_m, 1.0), LENS, registration)
    assert np.isclose(frame.depth_m, registration(depth_m), atol=1e-5).mean() > 0.999
    assert 0.5 < (frame.depth_m > 0).mean() < 1


def test_a_frame_is_uploaded_once_and_outlives_the_next(gpu, monkeypatch):
    uploads, upload = [], pictures._upload
    monkeypatch.setattr(
        pictures, "_upload", lambda stream, *images: uploads.append(len(images)) or upload(stream, *images)
    )
    frames = [
        gpu.convert(
            0, RawColour(np.full((48, 64, 3), n, np.uint8), "bgr8"), RawDepth(np.full((48, 64), n, "u2"), 1.0), LENS
        )
        for n in range(5)
    ]
    for n, frame in enumerate(frames):
        assert (gpu.picture(frame).shrunk((32, 32)).array() == n).all()
        assert (frame.rgb == n).all() and (frame.depth_m == n).all()
    assert uploads == [2] * 5
