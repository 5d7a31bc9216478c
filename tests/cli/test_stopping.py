"""Real processes that are stopped, killed or out of disk space, and the same commands repeated."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from waiting import TIMEOUT_S, wait_until

from ego_forecast_ros import Frame
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.datasets.find import open_dataset
from ego_forecast_ros.scene.bag import write_bag

from helpers import stamp, write_video

SHORT_FRAMES = 5
LONG_FRAMES = 70


def small_video(path, frames, count):
    pictures = [cv2.resize(frame.rgb, (160, 120), interpolation=cv2.INTER_AREA) for frame in frames[:count]]
    return write_video(path, [Frame(stamp(index), rgb) for index, rgb in enumerate(pictures)])


@pytest.fixture(scope="module")
def short(frames, tmp_path_factory):
    return small_video(tmp_path_factory.mktemp("short") / "short.mp4", frames, SHORT_FRAMES)


@pytest.fixture(scope="module")
def long(frames, tmp_path_factory):
    return small_video(tmp_path_factory.mktemp("long") / "long.mp4", frames, LONG_FRAMES)


def forecast(*arguments):
    return main([*map(str, arguments), "--device=cpu"])


@contextmanager
def started(*arguments, **options):
    command = [sys.executable, "-m", "ego_forecast_ros", *map(str, arguments), "--device=cpu"]
    options |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ending(process):
    """The exit status and messages. This returns only once every worker has closed stderr too."""
    _, messages = process.communicate(timeout=TIMEOUT_S)
    assert "Traceback" not in messages
    assert "Warning" not in messages
    return process.returncode, messages


def worker_reading(process, recording):
    for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
        with suppress(OSError):
            if recording in [descriptor.readlink() for descriptor in Path(f"/proc/{child}/fd").iterdir()]:
                return int(child)
    return None


def is_writing(out_dir):
    return any(out_dir.glob(".run.partial/*/overlay.mp4"))


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def frame_count(out_dir):
    with np.load(out_dir / "forecasts.npz") as saved:
        count = len(saved["stamp_ns"])
    assert cv2.VideoCapture(str(out_dir / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == count
    return count


def reported(out_dir):
    return json.loads((out_dir / "report.json").read_text())["recordings"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_finished_frames_and_the_rerun_finishes(long, tmp_path, number):
    no_browser = os.environ | {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    with started("run", long, "--out", tmp_path, "--show", env=no_browser) as process:  # --show slows it down
        wait_until(lambda: is_writing(tmp_path))
        process.send_signal(number)
        os.killpg(process.pid, number)  # as `timeout` does
        status, messages = ending(process)
    assert (status, "is unfinished" in messages) == (130, True)
    assert 0 < frame_count(tmp_path) < LONG_FRAMES
    assert [path.name for path in tmp_path.glob("*.json")] == ["run.unfinished.json"]

    assert forecast("run", long, "--out", tmp_path) == 0
    assert frame_count(tmp_path) == LONG_FRAMES
    assert [path.name for path in tmp_path.glob("*.json")] == ["run.finished.json"]
    assert not list(tmp_path.glob(".*"))


def test_a_dead_worker_loses_only_its_own_recording(short, long, tmp_path):
    command = ["run", long, short, short, "--out", tmp_path]
    with started(*command) as process:
        wait_until(lambda: is_writing(tmp_path / "long"))
        os.kill(worker_reading(process, long), signal.SIGKILL)
        status, messages = ending(process)
    assert status == 1
    assert f"{long}: its worker was killed" in messages
    assert visible(tmp_path / "long") == []
    assert frame_count(tmp_path / "short") == frame_count(tmp_path / "short-2") == SHORT_FRAMES

    done = snapshot(tmp_path / "short")
    assert forecast(*command) == 0
    assert frame_count(tmp_path / "long") == LONG_FRAMES
    assert not list(tmp_path.glob("*/.*"))
    assert snapshot(tmp_path / "short") == done


def test_evaluate_survives_a_dead_worker_and_scores_only_what_is_missing(short, long, tmp_path):
    command = ["evaluate", long, short, "--out", tmp_path]
    with started(*command) as process:
        os.kill(wait_until(lambda: worker_reading(process, long)), signal.SIGSEGV)
        status, messages = ending(process)
    assert (status, f"{long}: its worker crashed" in messages) == (1, True)
    (first,) = reported(tmp_path)
    assert first["notes"].pop() == "this report is unfinished: it lacks long.mp4"

    assert forecast(*command) == 0
    assert reported(tmp_path)[0]["frames"] == LONG_FRAMES
    assert reported(tmp_path)[1] == first  # down to its timings
    assert sorted(os.listdir(tmp_path)) == ["evaluate.finished.json", "report.html", "report.json"]

    done = snapshot(tmp_path)
    assert forecast(*command) == 0
    assert forecast(*command, "--no-adapt") == 1
    assert snapshot(tmp_path) == done


def test_workers_do_not_outlive_a_killed_parent():
    with started("evaluate", "scene:1", "scene:2", "--duration=3000") as process:
        assert "running on" in process.stderr.readline()
        process.kill()
        assert ending(process)[0] == -signal.SIGKILL


def test_a_signal_while_the_workers_start_stops_cleanly():
    with started("evaluate", "scene:1", "scene:2", "--duration=3000") as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        wait_until(lambda: len(children.read_text().split()) >= 2)  # the resource tracker, and a worker
        os.killpg(process.pid, signal.SIGINT)
        status, messages = ending(process)
    assert (status, messages.splitlines()[-1]) == (130, "ego-forecast: interrupted")


def test_a_live_run_is_not_taken_for_a_leftover(long, tmp_path, capsys):
    with started("run", long, "--out", tmp_path) as process:
        wait_until(lambda: is_writing(tmp_path))
        process.send_signal(signal.SIGSTOP)
        assert forecast("run", long, "--out", tmp_path) == 1
        process.send_signal(signal.SIGCONT)
        assert ending(process)[0] == 0
    assert "another process is writing" in capsys.readouterr().err
    assert frame_count(tmp_path) == LONG_FRAMES


def test_only_the_same_recording_and_settings_count_as_done(short, long, tmp_path, capsys):
    take = Path(shutil.copy(short, tmp_path / "take.mp4"))
    out = tmp_path / "out"
    assert forecast("run", take, "--out", out) == 0
    done = snapshot(out)
    assert forecast("run", take, "--out", out) == 0
    assert forecast("run", take, "--out", out, "--start=0.05") == 1
    assert "other settings (start_s)" in capsys.readouterr().err
    assert forecast("run", short, "--out", out) == 1
    assert "other recordings" in capsys.readouterr().err
    assert snapshot(out) == done

    (out / "overlay.mp4").unlink()
    kept = snapshot(out)
    assert forecast("run", take, "--out", out) == 0
    assert frame_count(out) == SHORT_FRAMES
    assert kept.items() < snapshot(out).items()

    shutil.copy(long, take)
    assert forecast("run", take, "--out", out) == 1
    assert "has changed since" in capsys.readouterr().err


def test_edited_leftovers_and_results_without_a_manifest_are_never_replaced(short, tmp_path, capsys):
    assert forecast("run", short, "--out", tmp_path) == 0
    (tmp_path / "run.finished.json").rename(tmp_path / "run.unfinished.json")
    (tmp_path / "forecasts.csv").write_text("mine")
    before = snapshot(tmp_path)
    assert forecast("run", short, "--out", tmp_path) == 1
    assert "forecasts.csv already exists" in capsys.readouterr().err
    assert snapshot(tmp_path) == before

    (tmp_path / "run.unfinished.json").unlink()
    before = snapshot(tmp_path)
    assert forecast("run", short, "--out", tmp_path) == 1
    assert snapshot(tmp_path) == before


@pytest.fixture(scope="module")
def two_clips(frames, tmp_path_factory):
    """A recording that a gap cuts in two."""
    colour = [Frame(frame.stamp_ns, cv2.resize(frame.rgb, (160, 120))) for frame in frames[:66]]
    path = tmp_path_factory.mktemp("two_clips") / "bag"
    write_bag(path, colour + [replace(frame, stamp_ns=frame.stamp_ns + 10**10) for frame in colour])
    return path


@pytest.mark.parametrize(("number", "clips"), [(signal.SIGTERM, 1), (signal.SIGKILL, 2)])
def test_label_resumes_after_its_last_clip(two_clips, long, tmp_path, number, clips):
    command = ["label", two_clips, long, "--out", tmp_path]
    with started(*command) as process:
        wait_until(lambda: (tmp_path / "dataset.json").exists() and len(open_dataset(tmp_path).clips("all")) >= clips)
        process.send_signal(number)
        assert ending(process)[0] == (130 if number == signal.SIGTERM else -number)
    assert "label.unfinished.json" in visible(tmp_path)
    first_clips = snapshot(tmp_path / "clips")
    assert forecast("label", long, two_clips, "--out", tmp_path) == 1

    assert forecast(*command) == 0
    entries = json.loads((tmp_path / "dataset.json").read_text())["clips"]
    starts = [(entry["first_stamp_ns"], entry["frames"]) for entry in entries]
    assert starts == [(stamp(0), 66), (stamp(0) + 10**10, 66), (stamp(0), LONG_FRAMES)]
    assert first_clips.items() < snapshot(tmp_path / "clips").items()
    assert sorted(os.listdir(tmp_path)) == ["clips", "dataset.json", "label.finished.json", "review", "stills"]


def file_size_limit(size_bytes):
    """Writes past this size fail as they do on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, size_bytes))


@pytest.mark.parametrize("command", ["run", "label", "evaluate"])
def test_a_full_disk_is_an_error_and_leaves_no_results(long, tmp_path, command):
    with started(command, long, "--out", tmp_path / "out", preexec_fn=file_size_limit(8192)) as process:
        status, messages = ending(process)
    assert status == 1
    assert str(tmp_path / "out") in messages.splitlines()[-1]
    assert "wrote" not in messages
    assert visible(tmp_path / "out") == []


WRITE_VIDEO = """
import resource, sys
from pathlib import Path
import numpy as np
from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.recordings.results.video import VideoFile

def write(path):
    video = VideoFile(path)
    for index, rgb in enumerate(np.random.default_rng(0).integers(0, 256, (20, 240, 320, 3), np.uint8)):
        video.add(index * 33_333_333, rgb)
    video.close()
    return path.stat().st_size

folder = Path(sys.argv[1])
size = write(folder / "whole.mp4")
for limit in (size - 1, size - 200, size - 2000, size // 3, 20, 0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        write(folder / f"{limit}.mp4")
    except EgoForecastError as error:
        print(error)
"""


def test_a_video_that_does_not_fit_raises_wherever_it_is_cut(tmp_path):
    done = subprocess.run([sys.executable, "-c", WRITE_VIDEO, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.count("cannot write a video") == 6
    assert os.listdir(tmp_path) == ["whole.mp4"]
