"""The trainer, on the `realtime` presets."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zlib
from itertools import count

import numpy as np
import onnx
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ego_forecast_ros import Forecaster, Roll, TrajectoryForecaster
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.datasets.find import Corpus, is_held_out
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.networks.egogan import EgoGan
from ego_forecast_ros.networks.segmenter import Segmenter
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.networks.weights import SHIPPED_MODELS
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.training.egogan import realtime as egogan
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.options import Options
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter import recipe as segmenter
from ego_forecast_ros.training.segmenter import teacher
from ego_forecast_ros.training.segmenter.data import TAUGHT_FOLDER, find_clips, read_taught_clip
from ego_forecast_ros.training.usst import realtime as usst
from ego_forecast_ros.training.verifier import recipe as verifier

from helpers import BIN, call, evaluate, iou, row, stamp, train, write_video

FIRST_RELEASE_SHAPES = {"segmenter": 4047827360, "usst": 3046576142, "egogan": 2336484821}  # CRC-32
LOSSES = {"segmenter": "hand", "usst": "likelihood", "usst_image": "likelihood", "egogan": "masks"}


@pytest.fixture(scope="module")
def corpus(rendered, tmp_path_factory):
    """A training and a validation recording of each kind, cut from the rendered scene."""
    root = tmp_path_factory.mktemp("corpus")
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


def curve(folder, model, tag):
    return [event.value for event in EventAccumulator(str(folder / "curves" / model)).Reload().Scalars(tag)]


def same_weights(first, second):
    with np.load(first) as ours, np.load(second) as theirs:
        return all(np.array_equal(ours[key], theirs[key]) for key in ours)


def test_the_verifier_trains_only_on_a_corpus_with_other_people(corpus, frames, tmp_path, capsys):
    data = shutil.copytree(corpus, tmp_path / "data")
    options = ["--steps=30", "--batch-size=6"]
    assert train("verifier", data, tmp_path, *options) == 1
    assert "has no pictures of other people" in capsys.readouterr().err
    write_video(data / "bystanders/train/across.mp4", [frame.turned(Roll.UPSIDE_DOWN) for frame in frames[:8]])
    assert train("verifier", data, tmp_path, *options) == 0
    losses = curve(tmp_path, "verifier", "training/owner")
    assert np.mean(losses[-8:]) < np.mean(losses[:8])
    forecaster = Forecaster("cpu", tmp_path)
    assert forecaster.weights["verifier"].state_path.parent == tmp_path
    assert forecaster.step(frames[0]).hand_mask.any()


@pytest.mark.parametrize("model", LOSSES)
def test_one_command_trains_weights_that_the_pipeline_runs(model, corpus, frames, results, tmp_path):
    smaller_batch = ["--batch-size=6"] if model == "segmenter" else []
    assert train(model, corpus, tmp_path, "--steps=20", *smaller_batch) == 0
    losses = curve(tmp_path, model, f"training/{LOSSES[model]}")
    assert len(losses) == 20
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    forecaster = Forecaster("cpu", tmp_path)
    ours, shipped = [forecaster.step(frame) for frame in frames[:5]][-1], results[4]
    changed = {
        "segmenter": lambda result: result.hand_mask,
        "usst": lambda result: result.trajectories.positions_m,
        "usst_image": lambda result: result.future_palms_px,
        "egogan": lambda result: result.future_masks,
    }[model]
    assert np.isfinite(changed(ours)).all()
    assert not np.array_equal(changed(ours), changed(shipped))
    assert train(model, corpus, tmp_path, "--steps=20") == 1  # finished weights are not replaced


@pytest.mark.parametrize(
    ("model", "name"),
    [
        *((model, "labelled") for model in ("segmenter", "usst_image", "egogan")),
        *((model, name) for model in ("usst", "usst_image") for name in ("egopat3d", "h2o")),
        ("egogan", "epic"),
        ("egogan", "egtea"),
    ],
)
def test_the_shipped_models_fine_tune_on_every_dataset_that_suits_them(model, name, datasets, labelled, tmp_path):
    assert train(model, datasets.get(name, labelled), tmp_path, "--init=shipped", "--steps=3", "--batch-size=4") == 0
    with np.load(tmp_path / f"{model}.npz") as tuned, np.load(SHIPPED_MODELS / f"{model}.npz") as shipped:
        changes = [abs(tuned[key] - shipped[key]).max() for key in tuned if key.endswith("weight")]
    assert 0 < max(changes) < 0.02


def test_fine_tuning_on_labelled_recordings_improves_their_score(labelled, tmp_path):
    assert train("usst", labelled, tmp_path / "tuned", "--init=shipped", "--steps=100", "--batch-size=64") == 0
    before, after = (
        row(evaluate(labelled, tmp_path / name, *options)["trajectories"], method="model", space="3D (m)")["ade"]
        for name, options in (("before", ["--split=all"]), ("after", ["--split=all", "--models", tmp_path / "tuned"]))
    )
    assert after < 0.95 * before


def test_a_killed_run_resumes_to_the_same_weights(corpus, tmp_path):
    def command(out):
        return [
            BIN / "ego-forecast",
            "train",
            "usst",
            "--data",
            corpus,
            "--out",
            tmp_path / out,
            "--steps=80",
            "--batch-size=8",
        ]

    call(*command("whole"))
    with subprocess.Popen(command("resumed")) as process:
        while not (tmp_path / "resumed/usst.checkpoint").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert train("usst", corpus, tmp_path / "resumed", "--steps=100") == 1  # another run's checkpoint is left alone
    assert "resuming at step" in call(*command("resumed"))
    assert same_weights(tmp_path / "whole/usst.npz", tmp_path / "resumed/usst.npz")
    assert len(curve(tmp_path / "resumed", "usst", "validation/scene ADE / hold still")) == 8


TWO_PROCESSES = """
import os, sys, torch
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.training.egogan import realtime as egogan

def export(run, steps, network, *rest, real=egogan.export):
    torch.save([list(network.parameters()), run.rng(0).random(), run.batch_size(0)], f"rank{run.rank}.pt")
    real(run, steps, network, *rest)

egogan.export = export
sys.exit(main())
"""


def test_torchrun_keeps_two_processes_in_step_on_different_batches(labelled, tmp_path):
    (tmp_path / "spy.py").write_text(TWO_PROCESSES)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    options = ["--data", labelled, "--out", "out", "--steps=10", "--batch-size=8"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    assert call(*launcher, "spy.py", "train", "egogan", *options, cwd=tmp_path, env=environment).count("wrote") == 1
    (first, draw, batch_size), (second, other_draw, _) = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert all(map(torch.equal, first, second))
    assert draw != other_draw
    assert batch_size == 4
    assert "egogan" in read_weights(tmp_path / "out")


@pytest.mark.parametrize(
    ("model", "name", "options", "message"),
    [
        ("usst", "epic", [], "has no palm tracks"),
        ("egogan", "h2o", [], "has no future masks"),
        ("segmenter", "epic", [], "no left and right masks"),
        ("segmenter", "epic", ["--preset=paper"], "has no paper preset"),
        ("segmenter", "epic", ["--prune"], "--prune needs --init"),
        ("usst", "h2o", ["--prune", "--init=shipped"], "--prune does not apply to realtime usst"),
        ("usst", "h2o", ["--backbone=vit"], "--backbone vit does not apply to realtime usst"),
        ("usst", "h2o", ["--preset=paper", "--init=shipped"], "--preset is paper, but"),
    ],
)
def test_a_model_that_does_not_suit_is_refused_before_any_output(
    model, name, options, message, datasets, tmp_path, capsys
):
    assert train(model, datasets[name], tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_export_keeps_statistics_beyond_half_precision(tmp_path):
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(1))
    network[0].running_var.fill_(1e6)
    network.example_inputs = lambda: (torch.zeros(1, 1),)
    export(Run(Options("usst", tmp_path, tmp_path), Corpus(tmp_path), None), 1, network, {}, dict)
    assert OnnxNetwork(read_weights(tmp_path)["usst"])(np.full((1, 1), 1000, np.float32))[0] == pytest.approx(1)


def test_the_model_card_holds_the_recipe_of_the_shipped_segmenter():
    card = json.loads((SHIPPED_MODELS / "segmenter.json").read_text())
    assert card["config"] == segmenter.CONFIG | {"expanded": segmenter.PRUNED_WIDTHS}


@pytest.mark.parametrize("model", ["segmenter", "usst"])
def test_the_model_card_has_the_last_command_of_each_fine_tuned_model(model):
    card = json.loads((SHIPPED_MODELS / f"{model}.json").read_text())
    assert card["recipe"] in (SHIPPED_MODELS / "README.md").read_text()


@pytest.mark.parametrize(
    ("model", "steps"), [("verifier", verifier.STEPS), ("usst_image", usst.IMAGE_STEPS), ("egogan", egogan.STEPS)]
)
def test_the_default_recipe_is_the_one_that_made_the_shipped_weights(model, steps):
    card = json.loads((SHIPPED_MODELS / f"{model}.json").read_text())
    assert card["recipe"] == Options(model, None, None).command(steps)


def test_the_teacher_labels_unlabelled_clips_for_the_segmenter(corpus, rendered, tmp_path, monkeypatch):
    root = shutil.copytree(corpus, tmp_path / "corpus")
    (clip,), _ = find_clips(Corpus(root), "*.mp4")
    monkeypatch.setattr(teacher, "FRAMES_PER_SOURCE", 2)
    assert main(["teach", "--data", str(root)]) == 0
    examples = read_taught_clip(path := root / TAUGHT_FOLDER / f"{clip.stem}.npz", clip)
    assert len(examples) == 2
    for example, index in zip(examples, np.load(path)["frame"], strict=True):
        assert min(iou(example.labels == label, rendered[index][1].hand_mask == label) for label in (1, 2)) > 0.8
    (root / "backgrounds").mkdir()
    (root / "backgrounds/a.jpg").write_text("not a picture")
    assert train("segmenter", root, tmp_path / "out", "--steps=1") == 1


def test_weights_of_the_first_release_still_run(frames, tmp_path):
    """That release's configurations, its cards, which lack digests, and its USST graphs, which lack the last output."""
    configs = {
        "segmenter": (Segmenter, {"widths": [64, 32, 16]}),
        "usst": (Usst, {"dimensions": 3, "width": 80, "heads": 2, "layers": 2, "tokens": 6, "transitions": 3}),
        "egogan": (EgoGan, {"widths": [16, 32, 48, 64], "head_motion": "gan", "horizons_s": [1 / 30, 0.5, 1.0]}),
    }
    torch.manual_seed(0)
    for name, (kind, config) in configs.items():
        export(Run(Options(name, tmp_path, tmp_path), Corpus(tmp_path), None), 1, kind(**config), config, dict)
        shapes = {key: list(value.shape) for key, value in np.load(tmp_path / f"{name}.npz").items()}
        assert zlib.crc32(json.dumps(shapes, sort_keys=True).encode()) == FIRST_RELEASE_SHAPES[name]
        card = json.loads((tmp_path / f"{name}.json").read_text())
        del card["sha256"]
        (tmp_path / f"{name}.json").write_text(json.dumps(card))
    graph = onnx.load(tmp_path / "usst.onnx")
    del graph.graph.output[3]
    onnx.save(graph, tmp_path / "usst.onnx")
    assert Forecaster("cpu", tmp_path).step(frames[0]).future_masks.shape == (3, 2, 48, 64)
    forecaster = TrajectoryForecaster("cpu", tmp_path)
    forecast = [forecaster.step(stamp(n), np.eye(4), [[0, 0, 0.4], [n / 500, 0, 0.4]]) for n in range(90)][-1]
    assert forecaster.skill.outcomes > 20
    assert np.isfinite(forecast.covariances_m2).all()
