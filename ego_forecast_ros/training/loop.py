"""The training loop that every recipe shares: learning rates, gradient steps, validation and checkpoints."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, distributed, nn

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.training.checkpoint import Checkpoint
from ego_forecast_ros.training.reporting import Figures, Reporter
from ego_forecast_ros.training.run import Run

VALIDATIONS_PER_RUN = 20
MIN_STEPS_BETWEEN_VALIDATIONS = 10
MAX_UNSAVED_S = 300
FINE_TUNING_RATE = 0.2  # as a fraction of the learning rate from scratch
MAX_GRADIENT_NORM = 2.0

WARM_UP_FRACTION = 0.03
# The cosine falls from the peak learning rate to a hundredth of it.
COSINE_MEAN = 0.505
COSINE_AMPLITUDE = 0.495

# Maps a step, counted from 0, and the number of steps to a fraction of the peak learning rate.
Schedule = Callable[[int, int], float]


def warm_cosine(step: int, steps: int) -> float:
    """A linear warm-up, then a cosine decay."""
    progress = (step + 1) / steps
    warm_up = min(1, progress / WARM_UP_FRACTION)
    return warm_up * (COSINE_MEAN + COSINE_AMPLITUDE * math.cos(math.pi * progress))


def gradient_step(optimiser: torch.optim.Optimizer, loss: Tensor, max_norm: float = MAX_GRADIENT_NORM) -> float:
    """Update only this optimiser's parameters, with gradients averaged over all processes. Return the loss."""
    optimiser.zero_grad()
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    loss.backward(inputs=parameters)
    if distributed.is_initialized():
        _average_over_processes([parameter.grad for parameter in parameters if parameter.grad is not None])
    norm = nn.utils.clip_grad_norm_(parameters, max_norm)
    if not norm.isfinite():
        raise EgoForecastError("training diverged: a gradient is not finite; the last checkpoint is kept")
    optimiser.step()
    return loss.item()


def _average_over_processes(gradients: list[Tensor]) -> None:
    """In place, and in one message."""
    flat = torch.cat([gradient.reshape(-1) for gradient in gradients]) / distributed.get_world_size()
    distributed.all_reduce(flat)
    sizes = [gradient.numel() for gradient in gradients]
    for gradient, average in zip(gradients, flat.split(sizes), strict=True):
        gradient.copy_(average.view(gradient.shape))


def fit(
    run: Run,
    steps: int,
    network: nn.Module,
    optimisers: dict[torch.optim.Optimizer, Schedule],
    update: Callable[[int], Figures],
    validate: Callable[[], Figures],
) -> None:
    """Call `update` with each step, starting from the checkpoint if there is one.

    Only the first process validates, reports and saves.
    """
    learning_rates = _LearningRates(optimisers, FINE_TUNING_RATE if run.start else 1)
    checkpoint = Checkpoint(run, steps, [network, *optimisers])
    first_step = checkpoint.restore()
    saved_s = time.monotonic()
    validation_period = max(steps // VALIDATIONS_PER_RUN, MIN_STEPS_BETWEEN_VALIDATIONS)
    network.train()
    with ExitStack() as stack:
        reporter = Reporter(run.options, first_step, steps, stack) if run.rank == 0 else None
        for step in range(first_step, steps):
            learning_rates.set(step, steps)
            torch.manual_seed(run.rng(step).integers(2**63))  # so that a resumed run has the same dropout
            losses = update(step)
            if reporter is None:
                continue
            steps_done = step + 1
            reporter.add_losses(steps_done, losses)
            validation_due = steps_done % validation_period == 0
            if validation_due:
                reporter.add_scores(steps_done, _validate(network, validate))
            if validation_due or time.monotonic() - saved_s > MAX_UNSAVED_S:
                checkpoint.save(steps_done)
                saved_s = time.monotonic()
                reporter.flush()
    network.eval()


class _LearningRates:
    """Each parameter group's initial learning rate, times `scale`, is the peak of its schedule."""

    def __init__(self, schedules: dict[torch.optim.Optimizer, Schedule], scale: float) -> None:
        self._schedules = schedules
        self._peaks = {optimiser: [scale * group["lr"] for group in optimiser.param_groups] for optimiser in schedules}

    def set(self, step: int, steps: int) -> None:
        for optimiser, schedule in self._schedules.items():
            for group, peak in zip(optimiser.param_groups, self._peaks[optimiser], strict=True):
                group["lr"] = peak * schedule(step, steps)


@torch.no_grad()
def _validate(network: nn.Module, validate: Callable[[], Figures]) -> Figures:
    network.eval()
    scores = validate()
    network.train()
    return scores
