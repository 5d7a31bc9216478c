"""Write a trained network into its self-describing folder."""

import json
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ego_forecast_ros.networks.weights import FORMAT_VERSION, Weights
from ego_forecast_ros.runtimes.with_torch import to_onnx
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run

SCORE_DECIMALS = 4
log = logging.getLogger(__name__)


def export(run: Run, steps: int, network: Any, config: dict[str, Any], validate: Callable[[], Figures]) -> None:
    """`realtime` weights are stored in half precision, validated as stored, and also written as an ONNX graph."""
    if run.rank != 0:
        return
    run.options.out.mkdir(parents=True, exist_ok=True)
    weights = Weights(type(network).__name__, config, run.options.out / f"{run.options.model}.npz")
    realtime = weights.preset == "realtime"
    state = _stored_state(network, half=realtime)
    network.eval().load_state_dict(state)
    with torch.no_grad():
        validation = {name: round(value, SCORE_DECIMALS) for name, value in validate().items()}
    arrays: dict[str, Any] = {key: value.numpy() for key, value in state.items()}
    np.savez(weights.state_path, **arrays)
    if realtime:
        weights.state_path.with_suffix(".onnx").write_bytes(to_onnx(network.cpu()))
    card = {
        "format_version": FORMAT_VERSION,
        "architecture": weights.architecture,
        "config": config,
        "data": run.dataset.name,
        "recipe": run.options.command(steps),
        "validation": validation,
    }
    weights.state_path.with_suffix(".json").write_text(json.dumps(card, indent=2) + "\n")  # last: it marks the end
    run.checkpoint_path.unlink(missing_ok=True)
    log.info("wrote %s: %s", weights, validation)


def _stored_state(network: torch.nn.Module, half: bool) -> dict[str, torch.Tensor]:
    """Only weight matrices go to half precision, because a batch norm's statistics can exceed its range."""
    state = {key: value.cpu() for key, value in network.state_dict().items()}
    for name, parameter in network.named_parameters():
        if half and parameter.ndim > 1:
            state[name] = state[name].half()
    return state
