"""The one training loop: schedule, gradients across processes, progress, validation, checkpoints and resumption."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.weights import FORMAT_VERSION
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.training.run import Run

VALIDATIONS_PER_RUN, MIN_STEPS_BETWEEN_VALIDATIONS = 20, 10
MAX_UNSAVED_S = 300
FINE_TUNING_RATE = 0.2  # of the rate from scratch
log = logging.getLogger(__name__)

Figures = dict[str, float]
Schedule = Callable[[int, int], float]  # from a step, counted from 0, and the number of steps, to a share of the rate


def warm_cosine(step: int, steps: int) -> float:
    share = (step + 1) / steps
    return min(1, share / 0.03) * (0.505 + 0.495 * math.cos(math.pi * share))


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, max_norm: float = 2.0) -> float:
    """Take one gradient step, averaged over all processes."""
    optimiser.zero_grad()
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    loss.backward(inputs=parameters)
    gradients = [p.grad for p in parameters if p.grad is not None]
    if distributed.is_initialized():
        flat = torch.cat([gradient.reshape(-1) for gradient in gradients]) / distributed.get_world_size()
        distributed.all_reduce(flat)
        for gradient, part in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(part.view(gradient.shape))
    if not nn.utils.clip_grad_norm_(parameters, max_norm).isfinite():
        raise EgoForecastError("training diverged: a gradient is not finite; the last checkpoint is kept")
    optimiser.step()
    return loss.item()


def fit(
    run: Run,
    steps: int,
    network: nn.Module,
    optimisers: dict[torch.optim.Optimizer, Schedule],
    update: Callable[[int], Figures],
    validate: Callable[[], Figures],
) -> None:
    """Call `update` with each step. The first process validates, reports and saves; a stopped run resumes."""
    scale = FINE_TUNING_RATE if run.start else 1
    peaks = {optimiser: [scale * group["lr"] for group in optimiser.param_groups] for optimiser in optimisers}
    parts: list[Any] = [network, *optimisers]
    leads = run.rank == 0
    recipe = [FORMAT_VERSION, run.options.command(steps), str(run.dataset.root.resolve())]
    start, saved_s, losses = _resume(run, recipe, parts), time.monotonic(), defaultdict(list)
    network.train()
    with ExitStack() as stack:
        stack.enter_context(logging_redirect_tqdm())
        bar = stack.enter_context(
            tqdm(total=steps, initial=start, desc=run.options.model, disable=None if leads else True)
        )
        if leads:
            curves = stack.enter_context(
                SummaryWriter(run.options.out / "curves" / run.options.model, purge_step=start + 1)
            )
        for step in range(start, steps):
            for optimiser, schedule in optimisers.items():
                for group, peak in zip(optimiser.param_groups, peaks[optimiser], strict=True):
                    group["lr"] = peak * schedule(step, steps)
            torch.manual_seed(run.rng(step).integers(2**63))  # for dropout
            latest = update(step)
            if not leads:
                continue
            bar.update()
            for name, value in latest.items():
                losses[name].append(value)
                curves.add_scalar(f"training/{name}", value, step + 1)
            due = (step + 1) % max(steps // VALIDATIONS_PER_RUN, MIN_STEPS_BETWEEN_VALIDATIONS) == 0
            if due:
                with torch.no_grad():
                    network.eval()
                    scores = validate()
                    network.train()
                for name, value in scores.items():
                    curves.add_scalar(f"validation/{name}", value, step + 1)
                figures = {name: float(np.mean(values)) for name, values in losses.items()} | scores
                losses.clear()
                log.info("step %d/%d: %s", step + 1, steps, ", ".join(f"{k} {v:.3f}" for k, v in figures.items()))
            if due or time.monotonic() - saved_s > MAX_UNSAVED_S:
                with replacing(run.checkpoint_path) as file:
                    torch.save({"recipe": recipe, "step": step + 1, "states": [p.state_dict() for p in parts]}, file)
                saved_s = time.monotonic()
                curves.flush()
    network.eval()


def _resume(run: Run, recipe: list[Any], parts: Sequence[Any]) -> int:
    """Only the first process reads the checkpoint, because other hosts may not share its disk."""
    shared: list[Any] = [None]
    if run.rank == 0 and run.checkpoint_path.exists():
        try:
            shared[0] = torch.load(run.checkpoint_path, map_location="cpu", weights_only=True)
        except Exception as error:  # a file that is not a checkpoint fails in many ways
            raise EgoForecastError(f"{run.checkpoint_path} is not a checkpoint of `ego-forecast train`") from error
        if shared[0].get("recipe") != recipe:
            raise EgoForecastError(
                f"{run.checkpoint_path} is from another run, {shared[0].get('recipe')}; use another --out"
            )
        log.info("resuming at step %d", shared[0]["step"])
    if distributed.is_initialized():
        distributed.broadcast_object_list(shared)
    if shared[0] is None:
        return 0
    for part, state in zip(parts, shared[0]["states"], strict=True):
        part.load_state_dict(state)
    return shared[0]["step"]
