"""Run a network through ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.weights import Weights

SLOWER_FUSIONS = ["MatMulAddFusion"]  # on a few tokens, the reshapes that it adds cost more than it saves


class OnnxGraph:
    def __init__(self, model: str | bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # its threads sleep between calls
        self._session = onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER_FUSIONS
        )
        self._input_names = [argument.name for argument in self._session.get_inputs()]

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]:
        feed = {name: np.asarray(value) for name, value in zip(self._input_names, inputs, strict=True)}
        return self._session.run(None, feed)

    def keep(self, *inputs: Any) -> np.ndarray:
        """Return the first output, for another network to read. On CUDA it stays on the GPU."""
        return self(*inputs)[0]


class OnnxNetwork(OnnxGraph):
    """A `realtime` preset. On networks this small a second thread costs more than it saves."""

    def __init__(self, weights: Weights) -> None:
        weights.verify()
        self.weights = weights
        path = weights.state_path.with_suffix(".onnx")
        try:
            super().__init__(str(path), threads=1)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise EgoForecastError(f"cannot load {path}: {error}") from error

    def hold(self, part: np.ndarray) -> np.ndarray:
        """Prepare a part that `on_parts` will read many times. On CUDA this uploads it."""
        return part

    def on_parts(self, parts: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Run on one sample, whose channels are these parts concatenated."""
        return self(np.concatenate(parts)[None])
