"""Write a trained network into its self-describing folder."""

import io
import json
import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ego_forecast_ros.networks.weights import FORMAT_VERSION, Weights, digest
from ego_forecast_ros.runtimes.with_torch import to_onnx
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run

SCORE_DECIMALS = 4
log = logging.getLogger(__name__)


def export(run: Run, steps: int, network: Any, config: dict[str, Any], validate: Callable[[], Figures]) -> None:
    """`realtime` weights are stored in half precision, validated as stored, and also written as an ONNX graph."""
    if run.rank != 0:
        return
    weights = Weights(type(network).__name__, config, run.options.out / f"{run.options.model}.npz")
    realtime = weights.preset == "realtime"
    state = _stored_state(network, half=realtime)
    network.eval().load_state_dict(state)
    with torch.no_grad():
        validation = {name: round(value, SCORE_DECIMALS) for name, value in validate().items()}
    contents = {".npz": _to_npz(state)}
    if realtime:
        contents[".onnx"] = to_onnx(network.cpu())
    card = {
        "format_version": FORMAT_VERSION,
        "architecture": weights.architecture,
        "config": config,
        "data": run.dataset.name,
        "recipe": run.options.command(steps),
        "validation": validation,
        "sha256": {suffix: digest(content) for suffix, content in contents.items()},
    }
    _write_model(weights.state_path, card, contents)
    run.checkpoint_path.unlink(missing_ok=True)
    log.info("wrote %s: %s", weights, validation)


def _stored_state(network: torch.nn.Module, half: bool) -> dict[str, torch.Tensor]:
    """Only weight matrices go to half precision, because a batch norm's statistics can exceed its range."""
    state = {key: value.cpu() for key, value in network.state_dict().items()}
    for name, parameter in network.named_parameters():
        if half and parameter.ndim > 1:
            state[name] = state[name].half()
    return state


def _to_npz(state: dict[str, torch.Tensor]) -> bytes:
    arrays: dict[str, Any] = {key: value.numpy() for key, value in state.items()}
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def _write_model(path: Path, card: dict[str, Any], contents: dict[str, bytes]) -> None:
    """Write every file in full before any takes its name, so that a full disk leaves none of them.

    The card marks a model as finished. It is opened first, and so it takes its name last.
    """
    card_content = (json.dumps(card, indent=2) + "\n").encode()
    with ExitStack() as stack:
        for suffix, content in {".json": card_content, **contents}.items():
            file = stack.enter_context(replacing(path.with_suffix(suffix)))
            file.write(content)
            file.flush()
