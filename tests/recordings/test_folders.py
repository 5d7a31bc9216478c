"""Folders as other tools leave them."""

import json

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import EgoForecastError, Intrinsics, open_recording
from ego_forecast_ros.cli.main import main

COUNT = 12  # enough that unpadded names do not sort in time order
SIZE = (64, 48)
LENS = Intrinsics(50, 51, 32, 24)
CAMERA = {"fx": 50, "fy": 51, "cx": 32, "cy": 24, "depth_scale_m": 0.001}
OPEN3D = {"width": 64, "height": 48, "intrinsic_matrix": [50, 0, 0, 0, 51, 0, 32, 24, 1]}


def write(folder, colour="rgb/{}.png", depth="depth/{}.png", numbers=range(COUNT), camera=CAMERA, size=SIZE):
    """Frame n has the grey level n, and its depth starts at 500 + n units."""
    slope = np.tile(np.linspace(500, 1500, size[0]).astype(np.uint16), (size[1], 1))
    for n, number in enumerate(numbers):
        for name, image in ((colour, np.full((*size[::-1], 3), n, np.uint8)), (depth, slope + n)):
            path = folder / name.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), image)
    if camera:
        (folder / "camera.json").write_text(json.dumps(camera))
    return folder


def assert_read(recording, times_s, unit_m=0.001):
    frames = list(recording)
    assert [frame.rgb[0, 0, 0] for frame in frames] == list(range(len(times_s)))
    assert_allclose([frame.depth_m[0, 0] / unit_m - 500 for frame in frames], range(len(times_s)), atol=0.01)
    assert_allclose([(frame.stamp_ns - frames[0].stamp_ns) / 1e9 for frame in frames], times_s, atol=1e-8)
    return frames[0]


@pytest.mark.parametrize(
    ("colour", "depth"),
    [
        ("rgb/{}.png", "depth/{}.png"),
        ("Color/frame_{:06}.JPG", "DEPTH/depth{}.PNG"),
        ("colour/cam2_{:03}_640x480.png", "depth/frame-{:06}.depth.png"),
    ],
)
def test_numbered_images_are_read_in_order_at_30_hz_with_a_note(tmp_path, colour, depth):
    recording = open_recording(write(tmp_path, colour, depth))
    assert_read(recording, np.arange(COUNT) / 30)
    assert ["30 Hz is assumed" in note for note in recording.report.notes] == [True]


@pytest.mark.parametrize(
    ("start_s", "units_per_s"),
    [(1_700_000_000, 10**9), (1_700_000_000, 10**6), (1_700_000_000, 1000), (500, 10**9), (0, 10**6)],
)
def test_whole_times_keep_their_stamps(tmp_path, start_s, units_per_s):
    numbers = [start_s * units_per_s + n * units_per_s // 20 for n in range(COUNT)]
    recording = open_recording(write(tmp_path, numbers=numbers))
    assert assert_read(recording, np.arange(COUNT) / 20).stamp_ns == start_s * 10**9
    assert not recording.report.notes


def test_the_rate_is_the_callers_or_else_the_files_and_a_missing_image_leaves_a_gap(tmp_path):
    numbers = np.array([0, 1, 2, 4, 5])
    write(tmp_path, numbers=numbers + 7, camera=CAMERA | {"fps": 15, "note": "a take"})
    assert_read(open_recording(tmp_path), numbers / 15)
    assert_read(open_recording(tmp_path, fps=60), numbers / 60)
    with pytest.raises(EgoForecastError, match="fps is 0"):
        open_recording(tmp_path, fps=0)


@pytest.mark.parametrize(
    ("name", "more", "unit_m"),
    [("camera_intrinsic.json", {}, 0.001), ("intrinsic.json", {"depth_scale": 4000, "device_name": "L515"}, 0.00025)],
)
def test_open3ds_layout(tmp_path, name, more, unit_m):
    write(tmp_path, "color/{:06}.jpg", "depth/{:06}.png", camera=None)
    (tmp_path / name).write_text(json.dumps(OPEN3D | more))
    assert assert_read(open_recording(tmp_path), np.arange(COUNT) / 30, unit_m).intrinsics == LENS


def test_tums_layout(tmp_path):
    folder = write(tmp_path / "take", numbers=range(2), camera=None, size=(640, 480))
    for name in ("rgb", "depth"):
        (folder / f"{name}.txt").write_text(f"# timestamp filename\n5.0 {name}/0.png\n5.1 {name}/1.png\n")
    with pytest.raises(EgoForecastError, match=r"no camera\.json"):
        open_recording(folder)
    recording = open_recording(folder.rename(tmp_path / "rgbd_dataset_freiburg3_office"))
    assert assert_read(recording, [0, 0.1], 0.0002).intrinsics.fx == 535.4


def test_a_fisheye_lens_is_kept(tmp_path):
    write(tmp_path, camera=CAMERA | {"fisheye": True, "distortion": [0.1, 0, 0, 0]})
    assert next(open_recording(tmp_path)).intrinsics == Intrinsics(50, 51, 32, 24, (0.1, 0, 0, 0), fisheye=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"distorsion": [0.1, 0, 0, 0]}, "no key 'distorsion'; the nearest is 'distortion'"),
        ({"fisheye": True}, "0 distortion coefficients"),
        ({"fisheye": "no"}, "fisheye must be true or false"),
        ({"cx": 192, "cy": 144}, "camera.json is an impossible calibration"),
        ({"depth_scale_m": 0.01}, "wrong unit.*depth_scale_m"),
        ({"fps": -1}, "fps is -1"),
    ],
)
def test_a_bad_camera_file_is_refused_by_name(tmp_path, change, message):
    with pytest.raises(EgoForecastError, match=message):
        list(open_recording(write(tmp_path, camera=CAMERA | change)))


def test_names_with_two_changing_numbers_are_refused(tmp_path):
    with pytest.raises(EgoForecastError, match="several numbers change"):
        open_recording(write(tmp_path, "rgb/{0}_{0}.png"))


def test_a_repeated_run_notices_another_rate_or_another_image(tmp_path, capsys):
    folder = write(tmp_path / "take", "Color/{}.png", numbers=range(3))
    command = ["run", str(folder), "--out", str(tmp_path / "out"), "--device", "cpu", "--fps"]
    assert main([*command, "10"]) == 0
    assert np.diff(np.load(tmp_path / "out/forecasts.npz")["stamp_ns"]).tolist() == [10**8] * 2
    assert main([*command, "10"]) == 0
    assert main([*command, "20"]) == 1
    assert "other settings (fps)" in capsys.readouterr().err
    (folder / "Color/2.png").unlink()
    assert main([*command, "10"]) == 1
    assert "has changed since" in capsys.readouterr().err
