"""A real Dask scheduler and workers, on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from distributed import Client, LocalCluster
from waiting import TIMEOUT_S, wait_until

from ego_forecast_ros import EgoForecastError, Frame
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.recordings import cluster

from helpers import stamp, write_video


def start(stack, *arguments, **options):
    process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *arguments], **options))
    stack.callback(process.kill)
    return process


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, and two workers that have one thread each and another working folder than ours."""
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **on_loopback) as scheduler, ExitStack() as stack:
        command = ["dask", "worker", scheduler.scheduler_address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny"]
        options = {"cwd": tmp_path_factory.mktemp("elsewhere"), "stderr": subprocess.DEVNULL}
        workers = [start(stack, *command, "--no-dashboard", "--dashboard-address=127.0.0.1:0", **options) for _ in "ab"]
        with Client(scheduler, set_as_default=False) as client:
            client.wait_for_workers(2, TIMEOUT_S)
        yield scheduler.scheduler_address, workers


@pytest.fixture
def takes(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = [cv2.resize(frame.rgb, (160, 120), interpolation=cv2.INTER_AREA) for frame in frames[:70]]
    for name, part in (("long", pictures), ("short", pictures[60:])):
        write_video(Path(f"{name}.mp4"), [Frame(stamp(index), rgb) for index, rgb in enumerate(part)])
    return ["long.mp4", "short.mp4"]


def is_writing(name):
    return any(Path("spread", name).glob(".run.partial/*/forecasts.csv"))


def is_reading(worker, recording):
    for children in Path(f"/proc/{worker.pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                if recording.resolve() in [link.readlink() for link in Path(f"/proc/{child}/fd").iterdir()]:
                    return True
    return False


def test_results_equal_the_local_ones_though_a_worker_is_killed(dask, takes):
    address, workers = dask
    with ExitStack() as stack:
        command = start(stack, "ego_forecast_ros", "run", *takes, "--out=spread", f"--cluster={address}")
        wait_until(lambda: is_writing("long"))
        wait_until(lambda: next((one for one in workers if is_reading(one, Path("long.mp4"))), None)).kill()
        assert not Path("spread/long/run.finished.json").exists()
        assert command.wait(TIMEOUT_S) == 0
    for take in takes:
        name = Path(take).stem
        assert main(["run", take, f"--out=local/{name}"]) == 0
        assert sorted(os.listdir(f"spread/{name}")) == sorted(os.listdir(f"local/{name}"))
        for file in ("forecasts.csv", "faults.csv", "overlay.mp4"):
            assert Path("spread", name, file).read_bytes() == Path("local", name, file).read_bytes()
        with np.load(f"spread/{name}/forecasts.npz") as spread, np.load(f"local/{name}/forecasts.npz") as local:
            np.testing.assert_equal(dict(spread), dict(local))
        spread, local = (json.loads(Path(out, name, "run.finished.json").read_text()) for out in ("spread", "local"))
        assert spread["inputs"] == local["inputs"]


def test_ctrl_c_reaches_the_workers_and_keeps_their_frames(dask, takes):
    with ExitStack() as stack:
        command = start(stack, "ego_forecast_ros", "run", takes[0], "--out=spread/long", f"--cluster={dask[0]}")
        wait_until(lambda: any(is_reading(worker, Path("long.mp4")) for worker in dask[1] if worker.poll() is None))
        command.send_signal(signal.SIGINT)
        assert command.wait(TIMEOUT_S) == 130
    assert Path("spread/long/forecasts.npz").exists()
    assert sorted(os.listdir()) == ["long.mp4", "short.mp4", "spread"]


def test_a_recording_that_fails_is_named(dask, takes, capsys):
    assert main(["run", "absent.mp4", "--out=spread", f"--cluster={dask[0]}"]) == 1
    assert "ego-forecast: absent.mp4 does not exist" in capsys.readouterr().err


def test_a_machine_with_another_version_or_without_the_storage_is_refused(tmp_path):
    origin = cluster._Origin(cluster.version("ego_forecast"), tmp_path / "token", "stop")
    with pytest.raises(EgoForecastError, match=f"does not share {re.escape(str(tmp_path))}"):
        cluster._check_machine(origin)
    with pytest.raises(EgoForecastError, match=r"not 0\.0\.1"):
        cluster._check_machine(origin._replace(version="0.0.1"))


def test_a_set_labelled_on_the_cluster_is_the_one_that_a_single_process_makes(dask, takes):
    command = ["label", "long.mp4", "--no-hands=short.mp4", "--review=3"]
    assert main([*command, "--out=local"]) == main([*command, "--out=spread", f"--cluster={dask[0]}"]) == 0
    local, spread = (
        {path.relative_to(out): path.read_bytes() for path in Path(out).rglob("*") if path.is_file()}
        for out in ("local", "spread")
    )
    assert Path("clips/00000.npz") in local
    assert spread == local
