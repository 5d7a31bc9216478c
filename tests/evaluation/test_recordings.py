import json
import os
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros.cli.main import main
from ego_forecast_ros.drawing.viewer import Viewer
from ego_forecast_ros.evaluation.frame_record import FrameRecord
from ego_forecast_ros.evaluation.scorer import Scorer
from ego_forecast_ros.recordings.tum import tum_line
from ego_forecast_ros.scene.bag import write_bag
from ego_forecast_ros.support.timing import OFFSETS_S

from helpers import BIN, call, report, row, stamp, unavailable, write_video

TIMES_S = np.append(0, OFFSETS_S)[:, None]


def steady(index, rate_hz=30, bias_m=0.02, sigma_m=0.01, **changes):
    """Both hands move along x at 0.3 m/s, and each forecast is off along y by `bias_m`."""
    paths_m = np.tile((index / rate_hz + TIMES_S) * [0.3, 0, 0] + (TIMES_S > 0) * [0, bias_m, 0], (2, 1, 1))
    covariances_m2 = np.tile(sigma_m**2 * np.eye(3), (2, 30, 1, 1))
    return replace(FrameRecord(stamp(index, rate_hz), ("forecast",) * 2, paths_m, covariances_m2), **changes)


def score(records):
    scorer = Scorer()
    for record in records:
        scorer.add(record)
    scorer.finish()
    return scorer.summary()


def figure(summary, method, key, horizon_s=1.0, part="world"):
    return row(summary[part]["rows"], method=method, horizon_s=horizon_s)[key]["value"]


@pytest.mark.parametrize("rate_hz", [15, 30, 60])
def test_errors_on_a_steady_motion_are_exact(rate_hz):
    summary = score(steady(index, rate_hz) for index in range(40 * rate_hz))
    assert [figure(summary, "forecast", key) for key in ("ade", "fde")] == pytest.approx([0.02, 0.02])
    assert figure(summary, "hold still", "fde") == pytest.approx(0.3)
    assert figure(summary, "hold still", "ade", 0.5) == pytest.approx(0.3 * 8 / 30, rel=0.005)
    assert figure(summary, "constant velocity", "fde") < 0.002  # the first frames have no velocity
    assert figure(summary, "damped velocity", "fde") == pytest.approx(0.3 - 0.09 * (1 - 0.9**30), rel=0.005)
    assert figure(summary, "forecast", "coverage") == 1
    assert figure(summary, "forecast", "radius") == pytest.approx(0.027955, rel=1e-3)
    assert figure(summary, "hold still", "radius") == pytest.approx(0.3, rel=0.03)
    assert row(summary["world"]["rows"], method="forecast", horizon_s=1.0)["outcomes"] == 2 * 39 * rate_hz


def test_gaussian_errors_are_reported_as_calibrated_within_their_interval():
    rng = np.random.default_rng(0)
    records = [steady(index, bias_m=0) for index in range(1500)]
    for record in records:
        record.paths_m[:, 1:] += rng.normal(0, 0.01, (2, 1, 3))
    world = score(records)["world"]
    assert_allclose(world["calibration"]["1 s"], world["calibration"]["x"], atol=0.03)
    low, high = row(world["rows"], method="forecast", horizon_s=1.0)["ade"]["interval"]
    assert low < 0.01 * 2 * np.sqrt(2 / np.pi) < high < 1.05 * low


def test_missing_the_hard_forecasts_never_improves_a_score():
    made = [steady(index, bias_m=0.08 if index % 10 == 0 else 0.01) for index in range(300)]
    whole, evasive = score(made), score(FrameRecord(m.stamp_ns) if n % 10 == 0 < n else m for n, m in enumerate(made))
    assert figure(evasive, "forecast", "ade") > figure(whole, "forecast", "ade")
    assert figure(evasive, "forecast", "coverage", 0.1) <= figure(whole, "forecast", "coverage", 0.1) + 1e-9
    assert (evasive["world"]["missed"], evasive["states"]["dropped"]) == (58, pytest.approx(29 / 300))


def test_no_outcome_is_taken_from_across_a_break_in_the_odometry():
    records = [steady(index) for index in range(200)]
    records[100] = FrameRecord(stamp(100), ("odometry lost",) * 2)
    for record in records[101:]:
        record.paths_m += 5
    assert figure(score(records), "forecast", "fde") == pytest.approx(0.02)


def test_mask_scores_on_a_sliding_square_are_exact():
    def square(index):
        masks = np.zeros((2, 48, 64), np.float32)
        masks[1, 10:20, index : index + 20] = 1
        return masks

    def forecast(index):
        return np.array([square(index + 1)[1], square(index + 20)[1], square(index)[1]])

    summary = score(
        FrameRecord(stamp(n), ("no depth",) * 2, masks=square(n), future_masks=forecast(n)) for n in range(40)
    )
    assert figure(summary, "forecast", "f1", 1 / 30, "masks") == 100
    assert (
        figure(summary, "forecast", "precision", 0.5, "masks")
        == figure(summary, "forecast", "recall", 0.5, "masks")
        == 75
    )
    assert figure(summary, "hold still", "f1", 0.5, "masks") == 25
    assert figure(summary, "forecast", "f1", 1.0, "masks") == 0


@pytest.fixture(scope="module")
def take(frames, tmp_path_factory):
    write_bag(path := tmp_path_factory.mktemp("takes") / "<img src=x> & é", frames[:80])
    return path


@pytest.fixture(scope="module")
def offline(take, tmp_path_factory):
    folder = tmp_path_factory.mktemp("offline")
    return folder, report([take], folder)[0]


def test_a_recording_is_scored_against_what_was_later_seen(offline):
    scores = offline[1]
    assert "later seen, which covers only hands still in view" in scores["truth"]
    assert (scores["frames"], scores["partial"]) == (80, False)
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
    assert ("motion capture" in captured["truth"], "rendered" in scene["truth"]) == (True, True)
    assert figure(captured, "forecast", "ade") == pytest.approx(figure(scene, "forecast", "ade"), rel=0.1)
    (tmp_path / "head").write_text(tum_line(10**15, np.eye(4)))
    assert main(["evaluate", str(take), "--duration=0.1", "--truth-head", str(tmp_path / "head")]) == 1


def test_reports_combine_without_running_again_and_a_failure_loses_nothing(frames, offline, tmp_path, capsys):
    video = write_video(tmp_path / "clip.mp4", frames[:45])
    assert main(["evaluate", str(offline[0]), str(video), "absent.mp4", "--out", str(tmp_path / "both")]) == 1
    said = capsys.readouterr()
    earlier, new = json.loads((tmp_path / "both/report.json").read_text())["recordings"]
    assert (earlier["world"], new["world"]) == (offline[1]["world"], None)
    assert ("3D ADE / damped" in said.out, "absent.mp4 does not exist" in said.err) == (True, True)
    assert main(["evaluate", str(video), "--out", str(tmp_path / "both")]) == 1


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_keeps_what_was_scored(tmp_path, count):
    command = [BIN / "ego-forecast", "evaluate", *["scene"] * count, "--duration=3000", "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        for _ in range(count):
            assert "running on" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(60), "Traceback" in process.stderr.read()) == (130, False)
    assert [scores["partial"] for scores in json.loads((tmp_path / "report.json").read_text())["recordings"]] == [
        True
    ] * count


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
    assert (len(re.findall("<img alt", page)), len(re.findall("<svg", page))) == (3, 7)
    assert not re.search(
        r"<script|https?:|\bnan\b", re.sub(r'base64,[^"]*', "", page[page.index("<html") : page.index("</html")])
    )
    shot = cv2.imread(str(tmp_path / "page.png"))
    assert shot[350:800].std() > 40, "the pictures are drawn"
    assert (shot == (178, 114, 0)).all(2).sum() > 1500, "the forecast's curves are drawn"


def test_the_live_view_streams_only_by_its_secret_path(frames, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with closing(Viewer()) as viewer:
        viewer.show(frames[0].rgb)
        assert b'src="stream"' in fetch(viewer.address).read()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(viewer.address.rsplit("/", 2)[0] + "/stream")
        stream, data = fetch(viewer.address + "stream"), b""
        while not data.endswith(b"\xff\xd9\r\n--next\r\n"):
            data += stream.readline()
    shown = cv2.imdecode(np.frombuffer(data[data.index(b"\xff\xd8") :], np.uint8), cv2.IMREAD_COLOR)
    assert abs(shown[..., ::-1].astype(int) - frames[0].rgb).mean() < 3
