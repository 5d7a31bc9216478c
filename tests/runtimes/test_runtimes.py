import json
import shutil

import numpy as np
import pytest
import torch

from ego_forecast_ros import EgoForecastError, Forecaster
from ego_forecast_ros.networks.folding import for_inference
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.weights import MODEL_NAMES, SHIPPED_MODELS
from ego_forecast_ros.runtimes import select
from ego_forecast_ros.runtimes.find import find_weights
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.runtimes.with_torch import Eager

HAS_CUDA = torch.cuda.is_available()


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.setattr(select, "gpu_present", lambda: True)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_the_torch_and_onnx_weights_are_one_network_folded_or_not(name):
    network, rng = load_network(find_weights()[name]).eval(), np.random.default_rng(0)
    examples = [example.numpy() for example in network.example_inputs()]
    probe = [(rng.random(each.shape) * (255 if each.dtype == np.uint8 else 1)).astype(each.dtype) for each in examples]
    expected = OnnxNetwork(find_weights()[name])(*probe)
    for module in (network, for_inference(network)):
        for ours, theirs in zip(Eager(module)(*probe), expected, strict=True):
            assert abs(ours - theirs).max() <= 1e-3 * abs(theirs).max()


def test_a_gpu_without_torch_is_reported_with_the_fix(pretend_gpu, monkeypatch):
    monkeypatch.setattr(select, "find_spec", lambda _: None)
    fix = 'GPU is present but unused: torch is not installed; run `pip install ".[cuda]"`'
    assert fix in str(Forecaster().device)


def test_the_cpu_never_wakes_the_gpu(monkeypatch):
    monkeypatch.setattr(select, "gpu_present", lambda: pytest.fail("the driver was initialised"))
    assert str(Forecaster("cpu")) == "running on the CPU"


@pytest.mark.skipif(HAS_CUDA, reason="CUDA works here")
def test_broken_cuda_falls_back_only_when_left_to_choose(pretend_gpu):
    device = Forecaster().device
    assert device.name == "cpu"
    assert device.unused_gpu_reason
    with pytest.raises(EgoForecastError, match="CUDA cannot be used"):
        Forecaster("cuda")


def test_bad_choices_of_device_and_weights_are_named(tmp_path):
    with pytest.raises(EgoForecastError, match="auto, cpu, cuda"):
        Forecaster("gpu")
    with pytest.raises(EgoForecastError, match="holds no weights"):
        Forecaster(models=tmp_path)
    shutil.copy(SHIPPED_MODELS / "usst.json", tmp_path)
    (tmp_path / "usst.onnx").write_text("cut short")
    with pytest.raises(EgoForecastError, match=r"cannot load .*usst\.onnx"):
        Forecaster(models=tmp_path)
    (tmp_path / "usst.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(EgoForecastError, match="format version is 99"):
        Forecaster(models=tmp_path)


def test_the_shipped_weights_fit_their_budget():
    assert sum(path.stat().st_size for path in SHIPPED_MODELS.iterdir()) <= 25e6
