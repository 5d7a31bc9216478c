"""The papers' losses, schedules, variants and starting weights."""

import json
import math
import pickle

import numpy as np
import pytest
import torch

from ego_forecast_ros import EgoForecastError, Forecaster
from ego_forecast_ros.evaluation.datasets.find import Corpus
from ego_forecast_ros.networks.egogan import Discriminator, EgoGan
from ego_forecast_ros.networks.i3d import I3d
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.usst_paper import PaperUsst
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.training.egogan import adversarial
from ego_forecast_ros.training.options import Options
from ego_forecast_ros.training.pretrained import IMAGENET, download, load_kinetics, read_state
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.usst.paper import paper_rate

from helpers import evaluate, row, train


def test_the_usst_schedule_warms_up_for_ten_epochs_and_then_lags_its_cosine_by_one():
    cosine = [1e-7 + (1e-4 - 1e-7) * (1 + math.cos(math.pi * epoch / 500)) / 2 for epoch in range(500)]
    rates = [paper_rate(epoch, 500) for epoch in (0, 5, 10, 11, 499)]
    assert rates == pytest.approx([1e-7, (1e-7 + cosine[10]) / 2, cosine[10], cosine[10], cosine[498]], abs=1e-12)


@pytest.mark.parametrize(
    ("model", "name", "options", "backbone"),
    [("usst", "egopat3d", ["--target=local"], "resnet18"), ("usst_image", "h2o", ["--backbone=vit"], "vit")],
)
def test_paper_usst_trains_its_prompts_over_a_frozen_imagenet_trunk(model, name, options, backbone, datasets, tmp_path):
    assert train(model, datasets[name], tmp_path, "--preset=paper", "--steps=2", "--batch-size=1", *options) == 0
    imagenet = read_state(download(IMAGENET[backbone]))
    key = {"resnet18": "layer4.1.conv2.weight", "vit": "blocks.11.mlp.fc2.weight"}[backbone]
    with np.load(tmp_path / f"{model}.npz") as saved:
        assert np.array_equal(saved[f"global_feature.backbone.{key}"], imagenet[key])
        if backbone == "resnet18":  # as published, its statistics do move
            assert not np.array_equal(saved["global_feature.backbone.bn1.running_mean"], imagenet["bn1.running_mean"])
    weights = read_weights(tmp_path)[model]
    assert weights.config["backbone"] == backbone
    assert isinstance(load_network(weights), PaperUsst)
    if backbone == "resnet18":  # a ViT takes half a minute to convert, and test_paper_live.py runs one
        assert Forecaster("cpu", tmp_path).weights[model].config["backbone"] == backbone
    (tmp_path / f"{model}.npz").unlink()


def test_an_authors_checkpoint_fine_tunes_to_a_better_score(authors_usst, datasets, tmp_path):
    data = datasets["egopat3d"]
    assert train("usst", data, tmp_path / "tuned", "--init", authors_usst, "--steps=10", "--batch-size=1") == 0
    before, after = (
        row(
            evaluate(data, tmp_path / str(n), "--models", models)["trajectories"],
            method="model",
            space="3D (m)",
            protocol="paper",
        )
        for n, models in enumerate((authors_usst, tmp_path / "tuned"))
    )
    assert after["ade"] < 0.8 * before["ade"]


@pytest.mark.parametrize(
    ("head_motion", "adversarial_masks", "order"),
    [
        ("gan", False, ["motion_judge", "generator", "masks"]),
        ("regressed", False, ["generator", "masks"]),
        ("given", False, ["masks"]),
        ("none", True, ["mask_judge", "masks"]),
    ],
)
def test_each_variant_makes_its_updates_in_order_and_in_isolation(head_motion, adversarial_masks, order, monkeypatch):
    torch.manual_seed(0)
    network = EgoGan([8, 8, 8, 8], head_motion, [])
    run = Run(Options("egogan", None, None, adversarial_masks=adversarial_masks), Corpus(None), None)
    both = adversarial.Adversaries(run, network, Discriminator(6, 4, 2, 1), mask_channels=6)
    parts = {name: list(getattr(both, name).parameters()) for name in ("motion_judge", "mask_judge")}
    parts |= {
        "generator": list(network.generator.parameters()),
        "masks": [p for _, p in adversarial.mask_parameters(network)],
    }
    both.set_optimisers(torch.optim.SGD(parts["masks"]), torch.optim.SGD, torch.optim.SGD, None)
    reached, decoded = [], []

    def reach(_, loss, max_norm):
        touched = [
            name
            for name, p in parts.items()
            if any(g is not None for g in torch.autograd.grad(loss, p, None, True, allow_unused=True))
        ]
        reached.append([name for name in touched if not name.endswith("judge")] or touched)

    monkeypatch.setattr(adversarial, "gradient_step", reach)
    network.decoder[0].register_forward_pre_hook(lambda _, inputs: decoded.append(inputs[0][:, :6]))
    inputs, masks, motion = (
        torch.rand(2, *shape, device=run.device) for shape in ((26, 48, 64), (6, 48, 64), (6, 3, 4))
    )
    both.update(adversarial.MaskBatch(inputs, masks, masks, motion), 1, math.inf)
    assert reached == [[name] for name in order]
    assert torch.equal(decoded[0], motion) == (head_motion == "given")
    assert decoded[0].any() == (head_motion != "none")


def test_paper_egogan_given_true_head_motion_is_scored_but_not_run_live(datasets, tmp_path):
    options = (
        "--preset=paper",
        "--backbone=resnet101",
        "--head-motion=given",
        "--adversarial-masks",
        "--steps=1",
        "--batch-size=1",
    )
    assert train("egogan", datasets["epic"], tmp_path, *options) == 0
    assert json.loads((tmp_path / "egogan.json").read_text())["config"]["backbone"] == "resnet101"
    assert (
        row(
            evaluate(datasets["epic"], tmp_path, "--models", tmp_path)["masks"],
            method="model",
            protocol="paper",
            horizon_s=1,
        )["f1"]
        > 0
    )
    with pytest.raises(EgoForecastError, match="needs the true future head motion"):
        Forecaster("cpu", tmp_path)
    (tmp_path / "egogan.npz").unlink()


def caffe2_blobs(block_counts, rng):
    """I3D's blobs under Caffe2's names, with a classifier and momentum, as PySlowFast's model zoo has them."""
    blobs = {"pred_w": np.zeros((400, 2048), np.float32), "conv1_w_momentum": np.zeros(1), "lr": np.zeros(1)}

    def add(conv, norm, *shape):
        blobs[f"{conv}_w"] = np.full(shape, rng.random(), np.float32)
        blobs.update({f"{norm}_bn_{part}": rng.random(shape[0], np.float32) for part in ("s", "b", "rm", "riv")})

    add("conv1", "res_conv1", 64, 3, 5, 7, 7)
    inputs = 64
    for stage, (count, kernels) in enumerate(zip(block_counts, ("33", "31", "31", "13"), strict=True)):
        for block in range(count):
            name, inner = f"res{stage + 2}_{block}_branch", 64 << stage
            shapes = {"2a": (inner, inputs, int(kernels[block % 2]), 1, 1), "2b": (inner, inner, 1, 3, 3)}
            shapes |= {"2c": (4 * inner, inner, 1, 1, 1)} | ({} if block else {"1": (4 * inner, inputs, 1, 1, 1)})
            for branch, shape in shapes.items():
                add(name + branch, name + branch, *shape)
            inputs = 4 * inner
    return blobs


def test_kinetics_weights_load_from_caffe2_and_torch_files_of_the_right_depth(tmp_path):
    blobs, encoder = caffe2_blobs((3, 4, 23, 3), np.random.default_rng(0)), I3d("resnet101")
    (path := tmp_path / "I3D_8x8_R101.pkl").write_bytes(pickle.dumps({"blobs": blobs}, 4))
    load_kinetics(encoder, path)
    state = encoder.state_dict()
    assert np.array_equal(state["s4.pathway0_res22.branch2.c_bn.running_var"], blobs["res4_22_branch2c_bn_riv"])
    assert np.array_equal(state["s3.pathway0_res0.branch1.weight"], blobs["res3_0_branch1_w"])
    assert np.array_equal(state["s1.pathway0_stem.bn.weight"], blobs["res_conv1_bn_s"])
    with pytest.raises(EgoForecastError, match=r"R101\.pkl is not a plain I3D of this depth"):
        load_kinetics(I3d("resnet50"), path)
    torch.save({"model_state": state | {"head.projection.bias": torch.zeros(400)}}, path := tmp_path / "i3d.pyth")
    load_kinetics(other := I3d("resnet101"), path)
    assert all(map(torch.equal, other.state_dict().values(), state.values()))
