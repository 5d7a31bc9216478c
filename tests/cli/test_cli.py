import re
import subprocess
import sys
from importlib.metadata import version

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import Forecaster
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.drawing.overlay import HAND_COLOURS, draw_overlay
from ego_forecast_ros.recordings.results.run import run

from helpers import BIN, call, write_folder


def video_length(path):
    return cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT)


def test_run_writes_what_the_library_computes(frames, results, tmp_path):
    out = tmp_path / "résultats 1"
    output = call(
        BIN / "ego-forecast", "run", write_folder(tmp_path / "in", frames[:12]), "--out", out, "--device", "cpu"
    )
    assert "running on the CPU" in output
    assert video_length(out / "overlay.mp4") == 12
    with np.load(out / "forecasts.npz") as saved:
        assert saved["format_version"] == 1
        assert_array_equal(saved["stamp_ns"], [r.stamp_ns for r in results[:12]])
        assert_allclose(saved["positions_m"], [r.trajectories.positions_m for r in results[:12]], atol=1e-3)
        assert_allclose(saved["future_masks"] / 255, [r.future_masks for r in results[:12]], atol=0.01)


def test_demo_takes_a_new_folder_each_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("demo-1", "demo-2"):
        assert main(["demo", "--seconds", "0.2"]) == 0
        assert video_length(tmp_path / "out" / name / "overlay.mp4") == 6


def test_earlier_results_are_never_overwritten(bag, tmp_path, capsys):
    (tmp_path / "forecasts.npz").write_text("mine")
    assert main(["run", str(bag), "--out", str(tmp_path)]) == 1
    assert "already exists" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_missing_recording_leaves_nothing_behind(tmp_path, capsys):
    assert main(["run", "absent.mp4", "--out", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err == "ego-forecast: absent.mp4 does not exist\n"
    assert not (tmp_path / "out").exists()


def test_an_interrupted_run_keeps_its_finished_frames(frames, tmp_path):
    def interrupted():
        yield from frames[:5]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(Forecaster("cpu"), interrupted(), tmp_path)
    with np.load(tmp_path / "forecasts.npz") as saved:
        assert len(saved["positions_m"]) == video_length(tmp_path / "overlay.mp4") == 5


def test_the_overlay_draws_each_hand_in_its_colour_on_a_copy(frames, results):
    before = frames[40].rgb.copy()
    overlay = draw_overlay(frames[40], results[40])
    assert_array_equal(frames[40].rgb, before)
    for label, colour in enumerate(HAND_COLOURS, start=1):
        distances = [
            np.linalg.norm(image[results[40].hand_mask == label].mean(0) - colour) for image in (overlay, before)
        ]
        assert distances[0] < 0.8 * distances[1]


def test_several_recordings_each_get_a_folder(frames, tmp_path):
    takes = [write_folder(tmp_path / name / "take", frames[:count]) for name, count in (("a", 3), ("b", 5))]
    assert main(["run", *map(str, takes), "--start=0.02", "--out", str(tmp_path / "out")]) == 0
    assert [video_length(tmp_path / "out" / name / "overlay.mp4") for name in ("take", "take-2")] == [2, 4]


def test_bench_reports_every_stage(capsys):
    assert main(["bench", "--size=160x120", "--frames=5"]) == 0
    output = capsys.readouterr().out
    assert all(word in output for word in ("160x120", "hands", "odometry", "total", "start-up", "peak memory"))


def test_help_imports_no_heavy_package():
    imports = call(sys.executable, "-X", "importtime", "-m", "ego_forecast_ros", "--help")
    assert "ego_forecast_ros.cli.evaluate" in imports
    assert not re.findall(r"\| +(numpy|cv2|torch|rosbags|onnxruntime)$", imports, re.MULTILINE)


def test_the_doctor_runs_where_opencv_is_missing():
    program = "import sys; sys.modules['cv2'] = None; from ego_forecast_ros.cli.main import main; exit(main())"
    done = subprocess.run([sys.executable, "-c", program, "doctor"], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.match(r"FAIL  install .*cv2", done.stdout)


def test_the_version_is_the_installed_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"ego-forecast {version('ego_forecast')}\n"
