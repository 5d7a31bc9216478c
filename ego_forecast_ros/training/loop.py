"""The one training loop: schedule, checkpoints, resumption and export."""

import json
import logging
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.runtimes.weights import FORMAT_VERSION

CHECKPOINTS_PER_RUN = 20
log = logging.getLogger(__name__)

Figures = dict[str, float]


@dataclass(frozen=True)
class Run:
    """What `ego-forecast train` was asked for."""

    name: str
    data_dir: Path
    out_dir: Path
    steps: int
    seed: int

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @property
    def checkpoint_path(self) -> Path:
        return self.out_dir / f"{self.name}.checkpoint"

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> float:
    """Take one clipped gradient step."""
    optimiser.zero_grad()
    loss.backward()
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    nn.utils.clip_grad_norm_(parameters, 2.0, error_if_nonfinite=True)
    optimiser.step()
    return loss.item()


def fit(
    run: Run,
    network: nn.Module,
    optimisers: Sequence[torch.optim.Optimizer],
    update: Callable[[np.random.Generator], Figures],
    validate: Callable[[], Figures],
) -> None:
    """Call `update` once a step, with warm-up and cosine decay. A stopped run resumes from its checkpoint."""
    peaks = [group["lr"] for optimiser in optimisers for group in optimiser.param_groups]
    parts: list[Any] = [network, *optimisers]
    start, started_s = _resume(run, parts), time.monotonic()
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]  # resuming replaces them
    losses = defaultdict(list)
    for step in range(start, run.steps):
        share = (step + 1) / run.steps
        for group, peak in zip(groups, peaks, strict=True):
            group["lr"] = peak * min(1, share / 0.03) * float(0.505 + 0.495 * np.cos(np.pi * share))
        for name, value in update(np.random.default_rng([run.seed, step])).items():
            losses[name].append(value)
        if (step + 1) % max(run.steps // CHECKPOINTS_PER_RUN, 10) == 0:
            network.eval()
            with torch.no_grad():
                figures = {name: float(np.mean(values)) for name, values in losses.items()} | validate()
            network.train()
            losses.clear()
            text = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
            log.info("step %d/%d, %.0f s: %s", step + 1, run.steps, time.monotonic() - started_s, text)
            partial = run.checkpoint_path.with_suffix(".partial")
            states = [part.state_dict() for part in parts]
            torch.save({"run": [FORMAT_VERSION, run.steps, run.seed], "step": step + 1, "states": states}, partial)
            partial.replace(run.checkpoint_path)
    network.eval()


def _resume(run: Run, parts: Sequence[Any]) -> int:
    if not run.checkpoint_path.exists():
        return 0
    saved = torch.load(run.checkpoint_path, map_location=run.device, weights_only=True)
    if saved["run"] != [FORMAT_VERSION, run.steps, run.seed]:
        raise EgoForecastError(f"{run.checkpoint_path} is from a run with other --steps or --seed; use another --out")
    for part, state in zip(parts, saved["states"], strict=True):
        part.load_state_dict(state)
    log.info("resuming at step %d", saved["step"])
    return saved["step"]


def export(run: Run, network: Any, config: dict[str, Any], validate: Callable[[], Figures]) -> None:
    """Round the weights for storage, validate them as rounded, and write them with their ONNX graph and recipe."""
    # Only weight matrices are halved: statistics can exceed half precision's range.
    matrices = {name for name, parameter in network.named_parameters() if parameter.ndim > 1}
    state = {key: (value.half() if key in matrices else value).cpu() for key, value in network.state_dict().items()}
    network.eval().load_state_dict(state)
    with torch.no_grad():
        validation = validate()
    network.cpu()
    stem = run.out_dir / run.name
    np.savez_compressed(stem.with_suffix(".npz"), **{key: value.numpy() for key, value in state.items()})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tracing warns about every fixed size, and ours are all fixed
        torch.onnx.export(network, network.example_inputs(), stem.with_suffix(".onnx"), dynamo=False, opset_version=17)
    card = {
        "format_version": FORMAT_VERSION,
        "architecture": type(network).__name__,
        "config": config,
        "recipe": f"ego-forecast train {run.name} --data DATA --out OUT --steps {run.steps} --seed {run.seed}",
        "validation": {name: round(value, 4) for name, value in validation.items()},
    }
    stem.with_suffix(".json").write_text(json.dumps(card, indent=2) + "\n")
    log.info("wrote %s.{json,onnx,npz}: %s", stem, card["validation"])
