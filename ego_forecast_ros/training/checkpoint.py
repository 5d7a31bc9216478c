"""Save a run's state, so that repeating its command resumes it."""

import io
import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import distributed

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.weights import FORMAT_VERSION
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.training.run import Run

log = logging.getLogger(__name__)


class Checkpoint:
    """`parts` are the network and its optimisers."""

    def __init__(self, run: Run, steps: int, parts: Sequence[Any]) -> None:
        self._path = run.checkpoint_path
        self._rank = run.rank
        self._parts = parts
        # A checkpoint is resumed only by the run that it came from.
        self._recipe = [FORMAT_VERSION, run.options.command(steps), str(run.dataset.root.resolve())]

    def save(self, steps_done: int) -> None:
        states = [part.state_dict() for part in self._parts]
        # Torch turns an interrupted or failed write into a RuntimeError, so it only ever writes to memory.
        content = io.BytesIO()
        torch.save({"recipe": self._recipe, "step": steps_done, "states": states}, content)
        with replacing(self._path) as file:
            file.write(content.getbuffer())

    def restore(self) -> int:
        """Load the saved state, if there is one, and return the number of steps already done."""
        # Only the first process reads the file, because other hosts may not share its disk.
        message = [self._read() if self._rank == 0 and self._path.exists() else None]
        if distributed.is_initialized():
            distributed.broadcast_object_list(message)
        saved = message[0]
        if saved is None:
            return 0
        for part, state in zip(self._parts, saved["states"], strict=True):
            part.load_state_dict(state)
        return saved["step"]

    def _read(self) -> dict[str, Any]:
        try:
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
            recipe = saved.get("recipe")
        except Exception as error:  # a file that is not a checkpoint fails in many ways
            raise EgoForecastError(f"{self._path} is not a checkpoint of `ego-forecast train`") from error
        if recipe != self._recipe:
            raise EgoForecastError(f"{self._path} is from another run, {recipe}; use another --out")
        log.info("resuming at step %d", saved["step"])
        return saved
