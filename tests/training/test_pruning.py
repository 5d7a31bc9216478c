import json
import os
from types import SimpleNamespace

import numpy as np
import torch
from numpy.testing import assert_allclose

from ego_forecast_ros import Forecaster
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.mobilenet import BLOCKS
from ego_forecast_ros.networks.segmenter import Segmenter
from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.networks.weights import SHIPPED_MODELS
from ego_forecast_ros.runtimes.find import find_weights
from ego_forecast_ros.training.options import Options
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.pruning import prune
from ego_forecast_ros.training.segmenter.recipe import CONFIG

from helpers import iou, train


def padded_with_copies():
    """The shipped segmenter at full width. The added channels repeat others, and share their weight."""
    narrow, wide = load_network(find_weights()["segmenter"]).eval(), Segmenter(**CONFIG).eval()
    state = narrow.state_dict()
    for n, (full, *_) in enumerate(BLOCKS):
        source = torch.arange(full) % len(state[f"blocks.{n}.depthwise.bias"])
        for key in state:
            if key.startswith((f"blocks.{n}.expand.", f"blocks.{n}.depthwise.", f"blocks.{n}.excite.2.")):
                state[key] = state[key][source]
            elif key in (f"blocks.{n}.project.weight", f"blocks.{n}.excite.0.weight"):
                state[key] = state[key][:, source] / source.bincount()[source, None, None]
    wide.load_state_dict(state)
    return wide.requires_grad_(False)


def test_channels_that_repeat_others_are_dropped_without_loss(frames):
    torch.manual_seed(0)
    images = torch.from_numpy(np.array([shrink(frame.rgb, INPUT_SIZE) for frame in frames[::4]]))
    wide, pruned = padded_with_copies(), Segmenter(**find_weights()["segmenter"].config).eval().requires_grad_(False)
    prune(wide, pruned, [images[1:]])
    assert sum(map(torch.numel, pruned.parameters())) < 0.7 * sum(map(torch.numel, wide.parameters()))
    assert_allclose(pruned(images[:1])[:, 0].sigmoid(), wide(images[:1])[:, 0].sigmoid(), atol=0.1)


def test_the_command_writes_a_pruned_segmenter_that_runs(labelled, frames, results, tmp_path, capsys):
    card = json.loads((SHIPPED_MODELS / "segmenter.json").read_text()) | {"config": CONFIG}
    del card["sha256"]
    (tmp_path / "segmenter.json").write_text(json.dumps(card))
    np.savez(
        tmp_path / "segmenter.npz", **{key: value.numpy() for key, value in padded_with_copies().state_dict().items()}
    )
    assert train("segmenter", labelled, tmp_path / "out", "--prune", f"--init={tmp_path}", "--steps=3") == 0
    forecaster = Forecaster("cpu", tmp_path / "out")
    assert forecaster.weights["segmenter"].config == find_weights()["segmenter"].config
    assert iou(forecaster.step(frames[0]).hand_mask > 0, results[0].hand_mask > 0) > 0.8
    assert train("segmenter", labelled, tmp_path / "again", "--prune", f"--init={tmp_path / 'out'}") == 1
    assert "already pruned" in capsys.readouterr().err


def test_beside_a_gpu_other_processes_make_the_same_batches_in_order(monkeypatch, tmp_path):
    monkeypatch.setattr(Run, "device", SimpleNamespace(type="cuda"))
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    batch_at = Run(Options("segmenter", tmp_path, tmp_path), None, None).batches(lambda step: (step, os.getpid()), 9)
    steps, makers = zip(*map(batch_at, range(4, 9)), strict=True)
    assert steps == (4, 5, 6, 7, 8)
    assert len({*makers, os.getpid()}) == 3
