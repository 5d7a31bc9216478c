"""CUDA against the CPU. `make gpu` runs this with nothing but torch, NumPy, OpenCV, ONNX Runtime and pytest."""

import numpy as np
import pytest
import torch

from ego_forecast_ros import Forecaster
from ego_forecast_ros.scene.scene import Scene

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_the_pipeline_gives_the_same_results_on_cuda():
    on_cpu, on_cuda = Forecaster("cpu"), Forecaster("cuda")
    for frame, _ in Scene(seed=3, duration_s=2):
        theirs, ours = on_cpu.step(frame), on_cuda.step(frame)
        assert ours.trajectories.states == theirs.trajectories.states
        assert (ours.hand_mask != theirs.hand_mask).mean() < 1e-3
        assert abs(ours.future_masks - theirs.future_masks).mean() < 1e-3
        np.testing.assert_allclose(ours.trajectories.positions_m, theirs.trajectories.positions_m, atol=0.01)
