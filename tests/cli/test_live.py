"""`run` on live sources: real streams on loopback, and stand-ins for the two kinds of camera."""

import json
import signal
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import av
import cv2
import numpy as np
import pytest

from ego_forecast_ros import Frame
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.recordings.live import cameras
from ego_forecast_ros.recordings.live.names import live_source
from ego_forecast_ros.recordings.live.newest import NewestFrames

from fake_realsense import frameset, sdk

PERIOD_S = 0.1  # far from the 25 Hz that FFmpeg assumes of MJPEG


@pytest.fixture(scope="module")
def pictures(frames):
    return [cv2.resize(frame.rgb, (256, 192), interpolation=cv2.INTER_AREA) for frame in frames[:36:3]]


@contextmanager
def serving(send, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            with suppress(ConnectionError):
                send(self)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://ann:hunter2@127.0.0.1:{server.server_port}/video?token=hunter2"
        server.shutdown()


def mjpeg(pictures, then_wait_s=0):
    def send(handler):
        handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        handler.end_headers()
        for rgb in pictures:
            jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
            handler.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
            handler.wfile.write(jpeg + b"\r\n")
            time.sleep(PERIOD_S)
        time.sleep(then_wait_s)

    return send


def saved(out):
    with np.load(out / "forecasts.npz") as arrays:
        return dict(arrays), json.loads((out / "run.finished.json").read_text())


def test_an_mjpeg_stream_is_stamped_on_arrival_and_its_password_goes_nowhere(pictures, tmp_path, monkeypatch, caplog):
    with serving(mjpeg(pictures), monkeypatch) as url:
        assert main(["run", url, "--out", str(tmp_path)]) == 0
        arrays, manifest = saved(tmp_path)
        assert main(["run", url, "--out", str(tmp_path)]) == 1
    assert saved(tmp_path)[1] == manifest
    assert np.isfinite(arrays["palms_px"][-1]).all()
    assert np.ptp(arrays["stamp_ns"]) > 0.6e9
    assert manifest["inputs"][0]["recording"] == live_source(url).name
    assert "hunter2" not in json.dumps(manifest) + caplog.text


def test_a_timed_stream_keeps_its_own_intervals(pictures, monkeypatch):
    def send(handler):
        handler.end_headers()
        with av.open(SimpleNamespace(write=handler.wfile.write), "w", format="mpegts") as container:
            stream = container.add_stream("libx264", 10, {"tune": "zerolatency", "threads": "1"})
            stream.codec_context.width, stream.codec_context.height = 256, 192
            for rgb in pictures:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))

    with serving(send, monkeypatch) as url:
        frames = list(cameras.read_live(live_source(url)))
    assert np.diff([frame.stamp_ns for frame in frames]) == pytest.approx([1e8] * 11)
    assert cv2.PSNR(frames[-1].rgb, pictures[-1]) > 25


def test_a_stream_that_stalls_is_an_error_and_keeps_its_frames(pictures, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cameras, "STALL_TIMEOUT_S", 1)
    with serving(mjpeg(pictures[:10], then_wait_s=20), monkeypatch) as url:
        assert main(["run", url, "--out", str(tmp_path)]) == 1
    assert capsys.readouterr().err.endswith(f"cannot read {live_source(url).name}: it does not answer\n")
    arrays, manifest = saved(tmp_path)
    assert len(arrays["stamp_ns"]) > 1
    assert manifest["outputs"]["partial"]


def test_a_webcam_is_shown_until_ctrl_c_and_nothing_is_written(pictures, tmp_path, monkeypatch, caplog):
    shown = []

    def read():
        time.sleep(0.02)
        if "watch at" in caplog.text and not shown:
            address = caplog.text.split("watch at ")[1].split()[0]
            with build_opener(ProxyHandler({})).open(f"{address}stream", timeout=60) as stream:
                shown.append(stream.read(2000))
            signal.raise_signal(signal.SIGINT)
        return True, pictures[0][..., ::-1]

    webcam = SimpleNamespace(isOpened=lambda: True, set=lambda *_: None, read=read, release=lambda: shown.append(None))
    monkeypatch.setattr(cv2, "VideoCapture", {2: webcam}.get)
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert main(["run", "webcam:2", "--show"]) == 0
    assert [b"\xff\xd8" in shown[0], shown[1]] == [True, None]  # a JPEG was served, and the camera released
    assert not list(tmp_path.iterdir())


def test_a_realsense_is_read_for_a_duration(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrealsense2", sdk(lambda _: (frameset(n % 250, n % 250) for n in count())))
    assert main(["run", "realsense", "--duration=0.3", "--out", str(tmp_path)]) == 0
    assert np.ptp(saved(tmp_path)[0]["stamp_ns"]) <= 0.3e9


def test_a_slow_consumer_gets_only_the_newest_frame(pictures):
    newest = NewestFrames(Frame(index, rgb) for index, rgb in enumerate(pictures))
    while newest.skipped < len(pictures) - 1:
        time.sleep(0.01)
    assert [frame.stamp_ns for frame in newest] == [len(pictures) - 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["webcam"], "add --show"),
        (["webcam", "a.mp4", "--show"], "run alone"),
        (["file:///a.mp4", "--show"], "must start with one of"),
        (["a.mp4", "--show"], "--out DIR is required"),
    ],
)
def test_mistakes_are_named(arguments, message, capsys):
    assert main(["run", *arguments]) == 1
    assert message in capsys.readouterr().err
