import json
import shutil

import numpy as np
import pytest
import torch

from ego_forecast_ros import EgoForecastError, Forecaster
from ego_forecast_ros.runtimes import select, with_torch
from ego_forecast_ros.runtimes.weights import MODEL_NAMES, SHIPPED_MODELS, find_weights
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork

HAS_CUDA = torch.cuda.is_available()


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.setattr(select, "gpu_present", lambda: True)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_the_torch_and_onnx_weights_are_one_network(name, monkeypatch):
    monkeypatch.setattr(with_torch, "TOLERANCE", 1e-3)
    network, reference = with_torch.FixedNetwork(find_weights()[name], "cpu"), OnnxNetwork(find_weights()[name])
    network.check_against(reference)
    with pytest.raises(RuntimeError, match="disagrees"):
        network.check_against(lambda *inputs: [1.1 * output for output in reference(*inputs)])


def test_the_pipeline_gives_the_same_results_through_torch(frames, results, pretend_gpu, monkeypatch):
    real = with_torch.FixedNetwork
    monkeypatch.setattr(with_torch, "FixedNetwork", lambda weights, _: real(weights, "cpu"))
    forecaster = Forecaster()
    assert str(forecaster.device) == "running on CUDA"
    result = [forecaster.step(frame) for frame in frames[:12]][-1]
    np.testing.assert_allclose(result.trajectories.positions_m, results[11].trajectories.positions_m, atol=0.01)
    assert abs(result.future_masks - results[11].future_masks).mean() < 1e-3


def test_a_gpu_without_torch_is_reported_with_the_fix(pretend_gpu, monkeypatch):
    monkeypatch.setattr(select, "find_spec", lambda _: None)
    assert 'GPU is present but unused: torch is not installed; run `pip install ".[cuda]"`' in str(Forecaster().device)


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
