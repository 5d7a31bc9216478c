"""One training run, as seen by one of its processes."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed
from torch.utils.data import DataLoader

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.weights import Weights
from ego_forecast_ros.runtimes.select import Network, load_networks
from ego_forecast_ros.training.options import Options

FINE_TUNING_STEPS = 600
MAX_WORKERS = 14
Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Run:
    options: Options
    dataset: Dataset
    start: Weights | None  # to fine-tune from

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")

    @property
    def rank(self) -> int:
        return distributed.get_rank() if distributed.is_initialized() else 0

    @property
    def processes(self) -> int:
        return distributed.get_world_size() if distributed.is_initialized() else 1

    @property
    def checkpoint_path(self) -> Path:
        return self.options.out / f"{self.options.model}.checkpoint"

    def steps(self, from_scratch: int) -> int:
        return self.options.steps or (min(FINE_TUNING_STEPS, from_scratch) if self.start else from_scratch)

    def batch_size(self, default: int) -> int:
        """This process's share of the batch."""
        total = self.options.batch_size or default
        if total % self.processes:
            raise EgoForecastError(
                f"a batch of {total} does not divide among {self.processes} processes; set --batch-size"
            )
        return total // self.processes

    def rng(self, step: int | None = None) -> np.random.Generator:
        """For setting up, the same in every process; for a step, the same on every run."""
        return np.random.default_rng(self.options.seed if step is None else [self.options.seed, step, self.rank])

    def epoch_batch(self, step: int, size: int, count: int) -> list[int]:
        """This process's `size` of `count` samples, such that each epoch shows each sample once."""
        epochs, places = np.divmod((step * self.processes + self.rank) * size + np.arange(size), count)
        orders = {
            epoch: np.random.default_rng([self.options.seed, epoch]).permutation(count)
            for epoch in set(epochs.tolist())
        }
        return [int(orders[epoch][place]) for epoch, place in zip(epochs.tolist(), places, strict=True)]

    def batches(self, make: Callable[[int], Batch], steps: int) -> Callable[[int], Batch]:
        """Wrap `make`, for calls with each step in turn. Beside a GPU the spare cores make the batches ahead."""
        workers = min((os.cpu_count() or 1) // self.processes - 1, MAX_WORKERS) if self.device.type == "cuda" else 0
        if workers < 1:
            return make
        coming: list[Iterator[Batch]] = []

        def take(step: int) -> Batch:
            if not coming:
                arguments: dict[str, Any] = {"dataset": range(step, steps), "batch_size": None, "collate_fn": make}
                coming.append(iter(DataLoader(**arguments, num_workers=workers, multiprocessing_context="fork")))
            return next(coming[0])

        return take

    def network(self, kind: Any, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Return the network to train and its configuration, which are the starting weights' if there are any."""
        network = load_network(self.start) if self.start else kind(**config)
        return network.to(self.device), self.start.config if self.start else config

    def earlier_model(self, name: str) -> Network:
        """The model of that name in the run's own folder, or else the shipped one."""
        out = self.options.out
        return load_networks([name], models=out if (out / f"{name}.json").exists() else None)[0][0]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def mixed_precision(self, on_cpu: bool = True) -> torch.autocast:
        """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
        if self.device.type == "cuda":
            supported = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            supported = on_cpu and torch.cpu._is_avx512_bf16_supported()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=supported)
