"""One training run, as seen by one of its processes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed
from torch.utils.data import DataLoader

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.weights import HAND_MODELS, Weights
from ego_forecast_ros.runtimes.select import Network, load_networks
from ego_forecast_ros.training.options import Options

FINE_TUNING_STEPS = 600
MAX_WORKERS = 14  # processes that make batches beside a GPU
Batch = TypeVar("Batch")


@contextmanager
def torch_session(seed: int) -> Iterator[None]:
    """Set torch up for training, and join the other processes if torchrun started this one."""
    has_gpu = torch.cuda.is_available()
    has_peers = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if has_gpu:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if has_peers:
        distributed.init_process_group("nccl" if has_gpu else "gloo")
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # weights that have decayed to denormals slow the CPU many times over
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        if has_peers:
            distributed.destroy_process_group()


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

    @property
    def scratch(self) -> Path:
        """A folder for this process alone, which is deleted with the run."""
        return Path(self._scratch.name)

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="ego-forecast-")

    def steps(self, from_scratch: int) -> int:
        """The number of steps to train for, given the recipe's default for training from scratch."""
        if self.options.steps:
            return self.options.steps
        return min(FINE_TUNING_STEPS, from_scratch) if self.start else from_scratch

    def batch_size(self, default: int) -> int:
        """This process's part of the batch."""
        total = self.options.batch_size or default
        if total % self.processes:
            raise EgoForecastError(
                f"a batch of {total} does not divide among {self.processes} processes; set --batch-size"
            )
        return total // self.processes

    def rng(self, step: int | None = None) -> np.random.Generator:
        """Without a step, a generator that is the same in every process, for setting up.

        With one, a generator for that step and this process alone, so that a resumed run draws the same batches.
        """
        if step is None:
            return np.random.default_rng(self.options.seed)
        return np.random.default_rng([self.options.seed, step, self.rank])

    def epoch_batch(self, step: int, size: int, count: int) -> list[int]:
        """Pick this process's `size` indices among `count` samples, such that each epoch shows each sample once."""
        first = (step * self.processes + self.rank) * size
        positions = [divmod(first + offset, count) for offset in range(size)]
        epochs = {epoch for epoch, _ in positions}
        orders = {epoch: np.random.default_rng([self.options.seed, epoch]).permutation(count) for epoch in epochs}
        return [int(orders[epoch][position]) for epoch, position in positions]

    def batches(self, make: Callable[[int], Batch], steps: int) -> Callable[[int], Batch]:
        """Wrap `make`, which must then be called with consecutive steps. Beside a GPU, spare cores prefetch."""
        spare_cores = (os.cpu_count() or 1) // self.processes - 1
        if self.device.type != "cuda" or spare_cores < 1:
            return make
        prefetched: Iterator[Batch] | None = None

        def take(step: int) -> Batch:
            nonlocal prefetched
            if prefetched is None:  # the first step is known only now, since the run may have resumed
                loader: DataLoader = DataLoader(
                    range(step, steps),  # type: ignore[arg-type]
                    batch_size=None,
                    collate_fn=make,  # type: ignore[arg-type]
                    num_workers=min(spare_cores, MAX_WORKERS),
                    multiprocessing_context="fork",
                )
                prefetched = iter(loader)
            return next(prefetched)

        return take

    def network(self, kind: Any, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Return the network to train and its configuration. Starting weights override `kind` and `config`."""
        if self.start:
            return load_network(self.start).to(self.device), self.start.config
        return kind(**config).to(self.device), config

    def earlier_model(self, name: str) -> Network:
        """The model of that name in the run's own folder, or else the shipped one."""
        trained_here = (self.options.out / f"{name}.json").exists()
        (network,), _ = load_networks([name], models=self.options.out if trained_here else None)
        return network

    def hand_networks(self) -> list[Network]:
        """The earlier models that `HandFinder` takes."""
        return [self.earlier_model(name) for name in HAND_MODELS]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def mixed_precision(self) -> torch.autocast:
        """Use bfloat16 where the hardware has it. Emulated bfloat16 is far slower than float32."""
        if self.device.type == "cuda":
            supported = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            supported = _cpu_has_bfloat16()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=supported)


@cache
def _cpu_has_bfloat16() -> bool:
    """Linux lists the processor's features. Elsewhere training stays in float32."""
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()
