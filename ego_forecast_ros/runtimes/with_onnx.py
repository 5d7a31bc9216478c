"""Run a network through ONNX Runtime."""

from collections.abc import Sequence

import numpy as np
import onnxruntime

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.runtimes.weights import Weights


class OnnxNetwork:
    def __init__(self, weights: Weights) -> None:
        self.weights, path = weights, weights.state_path.with_suffix(".onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # on networks this small a second thread costs more than it saves
        try:
            self._session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise EgoForecastError(f"cannot load {path}: {error}") from error
        self._names = [argument.name for argument in self._session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        return self._session.run(None, dict(zip(self._names, inputs, strict=True)))
