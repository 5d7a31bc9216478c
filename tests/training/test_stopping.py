"""Training that is interrupted, or runs out of disk space, loses nothing and leaves nothing that looks finished."""

import resource
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from ego_forecast_ros.evaluation.datasets.find import is_held_out
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.training import checkpoint
from ego_forecast_ros.training.usst import realtime
from ego_forecast_ros.training.usst.motion_synthetic import synthetic_work

from helpers import train

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@pytest.fixture
def train_usst(tmp_path, monkeypatch):
    """Train into tmp_path/out. A checkpoint is saved every ten steps."""
    monkeypatch.setattr(realtime, "VALIDATION_SIZE", 50)
    folder = tmp_path / "data/motion/train/synthetic"
    folder.mkdir(parents=True)
    (tmp_path / "data/video/train").mkdir(parents=True)
    palms_m, world_T_head = synthetic_work(np.random.default_rng(0))
    subjects = {is_held_out(f"s{number}"): f"s{number}" for number in range(50)}
    for subject in subjects.values():
        np.savez(folder / f"{subject}_0.npz", t=np.arange(len(palms_m)) / 30, hands=palms_m, world_T_head=world_T_head)
    return lambda steps: train("usst", tmp_path / "data", tmp_path / "out", f"--steps={steps}", "--batch-size=4")


def files_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


@contextmanager
def file_size_limit(size_bytes):
    """Writes past this size fail as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class SignalledFile:
    """The signal arrives in the middle of a write, once a megabyte has been written."""

    def __init__(self, file, number):
        self._file = file
        self._number = number
        self.flush = file.flush

    def write(self, content):
        count = self._file.write(content)
        if self._file.tell() > 1e6:
            signal.raise_signal(self._number)
        return count


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_checkpoint_keeps_the_one_before(number, train_usst, tmp_path, monkeypatch, capsys):
    @contextmanager
    def signalled_when_replacing(path):
        with replacing(path) as file:
            yield SignalledFile(file, number) if path.exists() else file

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "replacing", signalled_when_replacing)
        status = train_usst(20)
    signal.signal(signal.SIGINT, handler)
    assert status == 130
    assert capsys.readouterr().err.endswith("ego-forecast: interrupted\n")
    assert files_in(tmp_path / "out") == ["usst.checkpoint"]
    assert torch.load(tmp_path / "out/usst.checkpoint")["step"] == 10
    assert train_usst(20) == 0


@pytest.mark.parametrize(
    ("limit_bytes", "steps", "named"),
    [(300, 9, "curves"), (1e6, 10, "usst.checkpoint"), (1e6, 1, "usst.npz"), (3e6, 1, "usst.onnx")],
)
def test_a_full_disk_is_named_and_leaves_no_weights(limit_bytes, steps, named, train_usst, tmp_path, capsys):
    with file_size_limit(int(limit_bytes)):
        status = train_usst(steps)
    assert status == 1
    assert named in capsys.readouterr().err.splitlines()[-1]
    assert files_in(tmp_path / "out") == []
    assert train_usst(steps) == 0
    assert files_in(tmp_path / "out") == ["usst.json", "usst.npz", "usst.onnx"]
    weights = read_weights(tmp_path / "out")["usst"]
    assert set(weights.sha256) == {".npz", ".onnx"}
    weights.verify()
