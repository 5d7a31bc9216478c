"""`ego-forecast evaluate` on recordings, from the command to the report."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros.cli.main import main
from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.recordings.tum import tum_line
from ego_forecast_ros.scene.bag import write_bag

from helpers import BIN, at, call, report, row, unavailable, write_video


def figure(summary, method, key, horizon_s=1.0, part="world"):
    return row(summary[part]["rows"], method=method, horizon_s=horizon_s)[key]["value"]


@pytest.fixture(scope="module")
def take(frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("takes") / "<img src=x> & é"
    write_bag(path, frames[:80])
    return path


@pytest.fixture(scope="module")
def offline(take, tmp_path_factory):
    folder = tmp_path_factory.mktemp("offline")
    return folder, report([take], folder)[0]


def test_a_recording_is_scored_against_what_was_later_seen(offline):
    scores = offline[1]
    assert "later seen, which covers only hands still in view" in scores["truth"]
    assert scores["frames"] == 80
    assert not scores["partial"]
    assert 0.01 < figure(scores, "forecast", "ade") < 0.1
    assert [picture["rank"] for picture in scores["pictures"]] == ["best", "typical", "worst"]
    assert {"hands", "odometry", "total"} < set(scores["stages"])


def test_the_bag_that_run_writes_scores_as_the_recording_does(take, offline, tmp_path):
    assert main(["run", str(take), "--out", str(tmp_path / "run")]) == 0
    (recorded,) = report([tmp_path / "run/bag"], tmp_path / "out")
    assert recorded["models"] == "as recorded"
    for part, key in (("world", "ade"), ("world", "coverage"), ("image", "ade"), ("masks", "f1")):
        assert figure(recorded, "forecast", key, 0.5, part) == pytest.approx(
            figure(offline[1], "forecast", key, 0.5, part), rel=0.003
        )
    table = np.genfromtxt(tmp_path / "run/forecasts.csv", delimiter=",", names=True)
    with np.load(tmp_path / "run/forecasts.npz") as saved:
        assert_allclose(table["z_m_500ms"].reshape(-1, 2), saved["positions_m"][:, :, 14, 2], atol=1e-4)


def test_motion_capture_and_the_scene_give_the_same_ground_truth(take, rendered, tmp_path):
    flags = []
    for body in ("head", "left", "right"):
        with (tmp_path / body).open("w") as file:
            for frame, truth in rendered:
                pose = truth.world_T_camera.copy()
                pose[:3, 3] = {"head": pose[:3, 3], "left": truth.palms_m[0], "right": truth.palms_m[1]}[body]
                file.write(tum_line(frame.stamp_ns, pose))
        flags += [f"--truth-{body}", tmp_path / body]
    (captured,) = report([take, *flags, "--duration", 1.99], tmp_path / "a")
    (scene,) = report(["scene:3", "--duration", 1.99], tmp_path / "b")
    assert "motion capture" in captured["truth"]
    assert captured["notes"] == []
    assert "rendered" in scene["truth"]
    assert figure(captured, "forecast", "ade") == pytest.approx(figure(scene, "forecast", "ade"), rel=0.1)
    (tmp_path / "head").write_text(tum_line(10**15, np.eye(4)))
    assert main(["evaluate", str(take), "--duration=0.1", "--truth-head", str(tmp_path / "head")]) == 1


def test_truth_on_a_topic_has_its_dropouts_counted_and_its_mistakes_refused(rendered, tmp_path, capsys):
    path = tmp_path / "take"
    with closing(BagFile(path)) as bag:
        for index, (frame, truth) in enumerate(rendered[:50]):
            poses = {"/palm": at(*truth.palms_m[1]), "/palm_mm": at(*1000 * truth.palms_m[1])}
            if not 20 <= index < 30:
                poses["/head"] = truth.world_T_camera
            header = messages.header(frame.stamp_ns, "lab")
            topics = {topic: messages.odometry(header, "body", Estimate(pose)) for topic, pose in poses.items()}
            for topic, message in (topics | camera_messages(messages, frame, "optical", 95)).items():
                bag.write(topic, frame.stamp_ns, message)

    (scores,) = report([path, "--truth-head=/head", "--truth-right=/palm"], tmp_path / "right")
    assert scores["world"]["missed"] == 0
    assert "Note: the true head is missing in 10 of 50 frames" in capsys.readouterr().out

    wrong = ["evaluate", str(path), "--truth-head=/head", "--truth-right=/palm_mm", "--out", str(tmp_path / "wrong")]
    assert main(wrong) == 1
    assert "the palms' positions are in millimetres" in capsys.readouterr().err
    assert not (tmp_path / "wrong/report.json").exists()


def test_a_frozen_camera_is_reported_as_stale_and_gives_no_outcomes(frames, tmp_path):
    frozen = [replace(frames[39], stamp_ns=frame.stamp_ns) for frame in frames[40:80]]
    write_bag(tmp_path / "take", frames[:40] + frozen)
    assert main(["run", str(tmp_path / "take"), "--out", str(tmp_path / "run")]) == 0
    (fresh,) = report([tmp_path / "take"], tmp_path / "fresh")
    (recorded,) = report([tmp_path / "run/bag"], tmp_path / "recorded")
    live_frames = round(80 * (1 - fresh["states"]["stale"]))
    assert 40 <= live_frames <= 50
    assert any("repeated colour" in note for note in fresh["notes"])
    assert "repeated colour" in (tmp_path / "fresh/report.html").read_text()
    assert recorded["frames"] == 80
    assert recorded["states"]["stale"] == pytest.approx(fresh["states"]["stale"], abs=0.02)
    for scores in (fresh, recorded):
        assert row(scores["masks"]["rows"], method="hold still", horizon_s=0.5)["outcomes"] == live_frames - 15


def test_a_report_of_an_earlier_release_opens(tmp_path, capsys):
    """The file is as 0.3.1 wrote it, but for smaller pictures."""
    path = Path(__file__).with_name("report_0.3.1.json")
    (stored,) = json.loads(path.read_text())["recordings"]
    assert report([path], tmp_path) == [stored | {"name": "evaluation/scene"}]
    assert "In 3D, the error over 1 s is" in capsys.readouterr().out
    assert "2D trajectories and masks" in (tmp_path / "report.html").read_text()


def test_reports_combine_without_running_again_and_a_failure_loses_nothing(frames, offline, tmp_path, capsys):
    video = write_video(tmp_path / "clip.mp4", frames[:45])
    assert main(["evaluate", str(offline[0]), str(video), "absent.mp4", "--out", str(tmp_path / "both")]) == 1
    said = capsys.readouterr()
    earlier, new = json.loads((tmp_path / "both/report.json").read_text())["recordings"]
    assert earlier["world"] == offline[1]["world"]
    assert new["world"] is None
    assert "3D ADE / best" in said.out
    assert "absent.mp4 does not exist" in said.err
    assert main(["evaluate", str(video), "--out", str(tmp_path / "both")]) == 1


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_keeps_what_was_scored(tmp_path, count):
    command = [BIN / "ego-forecast", "evaluate", *["scene"] * count, "--duration=3000", "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        for _ in range(count):
            assert "running on" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    recordings = json.loads((tmp_path / "report.json").read_text())["recordings"]
    assert [scores["partial"] for scores in recordings] == [True] * count


def browse(address, folder, *options):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("chromium is not installed")
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        *quiet.split(),
        "--disable-sync",
        f"--user-data-dir={folder / 'profile'}",
    ]
    return call(*command, *options, address)


def test_the_report_opens_in_a_browser_and_names_stay_text(offline, tmp_path):
    address = (offline[0] / "report.html").as_uri()
    page = browse(address, tmp_path, "--dump-dom", "--window-size=1200,3400", f"--screenshot={tmp_path / 'page.png'}")
    assert "<h2>&lt;img src=x&gt; &amp; é</h2>" in page
    assert page.count("<img alt") == 3
    assert page.count("<svg") == 7
    without_pictures = re.sub(r'base64,[^"]*', "", page[page.index("<html") : page.index("</html")])
    assert not re.search(r"<script|https?:|\bnan\b", without_pictures)
    shot = cv2.imread(str(tmp_path / "page.png"))
    assert shot[350:800].std() > 40, "the pictures are drawn"
    assert (shot == (178, 114, 0)).all(2).sum() > 1500, "the forecast's curves are drawn"
