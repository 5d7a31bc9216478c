"""These tests run on the GPU if there is one, and otherwise on an emulation of its driver.

They need nothing but torch, CuPy, NumPy, OpenCV, ONNX Runtime and pytest; the emulation also needs g++.
"""

import pytest
import torch

from ego_forecast_ros.runtimes import select

import emulated


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    pytest.importorskip("cupy")
    from ego_forecast_ros.runtimes.cuda import driver

    with pytest.MonkeyPatch.context() as patch:
        if not torch.cuda.is_available():
            kernels = emulated.build(driver.KERNELS_PATH.read_text(), tmp_path_factory.mktemp("kernels"))
            patch.setattr(emulated.Stream, "kernels", kernels)
            patch.setattr(driver, "Stream", emulated.Stream)
            patch.setattr(driver, "KernelStream", emulated.Stream)
            patch.setattr(select, "gpu_present", lambda: True)
        yield driver
