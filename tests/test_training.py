import json
from itertools import count

import numpy as np
import pytest
import torch

from ego_forecast_ros import Forecaster
from ego_forecast_ros.cli import main
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.runtimes.cpu import OnnxNetwork
from ego_forecast_ros.runtimes.weights import MODEL_NAMES, SHIPPED_MODELS, find_weights
from ego_forecast_ros.training import loop, recipes, usst
from ego_forecast_ros.training.motion_data import is_held_out

from support import write_video


@pytest.fixture(scope="module")
def small_data(rendered, tmp_path_factory):
    """A training and a validation recording of each kind, cut from the rendered scene."""
    root = tmp_path_factory.mktemp("data")
    (root / "motion/train/scene").mkdir(parents=True)
    frames, truths = zip(*rendered[:75], strict=True)
    palms_px = [f.intrinsics.project(transform(invert(t.world_T_camera), t.palms_m)) for f, t in rendered[:75:15]]
    for held_out in (False, True):
        name = next(f"s{n}" for n in count() if is_held_out(f"s{n}") == held_out)
        motion = {"hands": [t.palms_m for t in truths], "world_T_head": [t.world_T_camera for t in truths]}
        np.savez(root / f"motion/train/scene/{name}_0.npz", t=np.arange(75) / 30, **motion)
        clip = write_video(root / f"video/train/{name}.mp4", frames)
        labels = {"mask": [t.hand_mask for t in truths[::15]], "landmarks_px": np.full((5, 2, 21, 2), np.nan)}
        np.savez(clip.with_suffix(".npz"), frame=range(0, 75, 15), palm_px=palms_px, **labels)
    return root


def train(name, data, out, steps):
    return main(["train", name, "--data", str(data), "--out", str(out), "--steps", str(steps)])


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_one_command_trains_weights_that_the_pipeline_runs(name, small_data, frames, results, tmp_path, caplog):
    assert train(name, small_data, tmp_path, steps=20) == 0
    reports = [record.args[3].split(", ") for record in caplog.records if record.msg.startswith("step")]
    first, last = (
        sum(float(figure.split()[-1]) for figure in report[: 2 if name != "egogan" else 3]) for report in reports
    )
    assert last < first
    forecaster = Forecaster("cpu", tmp_path)
    ours, shipped = [forecaster.step(frame) for frame in frames[:5]][-1], results[4]
    changed = {
        "segmenter": lambda result: result.hand_mask,
        "usst": lambda result: result.trajectories.positions_m,
        "usst_image": lambda result: result.future_palms_px,
        "egogan": lambda result: result.future_masks,
    }[name]
    assert np.isfinite(changed(ours)).all()
    assert not np.array_equal(changed(ours), changed(shipped))
    assert train(name, small_data, tmp_path, steps=20) == 1  # finished weights are not replaced


def test_a_stopped_run_resumes_to_the_same_weights(small_data, tmp_path, monkeypatch):
    assert train("usst", small_data, tmp_path / "whole", steps=20) == 0
    calls = count(1)

    def stopping(optimiser, loss):
        if next(calls) == 15:
            raise KeyboardInterrupt
        return loop.descend(optimiser, loss)

    monkeypatch.setattr(usst, "descend", stopping)
    assert [train("usst", small_data, tmp_path / "resumed", steps=20) for _ in range(2)] == [130, 0]
    assert next(calls) == 26
    with np.load(tmp_path / "whole/usst.npz") as whole, np.load(tmp_path / "resumed/usst.npz") as resumed:
        assert all(np.array_equal(whole[key], resumed[key]) for key in whole)


def test_export_keeps_statistics_beyond_half_precision(tmp_path):
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(1))
    network[0].running_var.fill_(1e6)
    network.example_inputs = lambda: (torch.zeros(1, 1),)
    loop.export(loop.Run("wide", tmp_path, tmp_path, 1, 0), network, {}, dict)
    assert OnnxNetwork(find_weights("wide", tmp_path))(np.full((1, 1), 1000, np.float32))[0] == pytest.approx(1)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_the_default_recipe_is_the_one_that_made_the_shipped_weights(name):
    recipe = json.loads((SHIPPED_MODELS / f"{name}.json").read_text())["recipe"]
    assert recipe.endswith(f"--steps {recipes.RECIPES[name].steps} --seed {recipes.DEFAULT_SEED}")
