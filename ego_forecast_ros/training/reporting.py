"""Show how training is going: a progress bar, a log line at each validation, and TensorBoard curves."""

import errno
import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from tqdm.contrib.logging import logging_redirect_tqdm

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.process import progress_bar
from ego_forecast_ros.training.options import Options

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
log = logging.getLogger(__name__)

Figures = dict[str, float]  # losses or scores, by name


class Reporter:
    """Its bar and its curves are closed with `stack`."""

    def __init__(self, options: Options, first_step: int, steps: int, stack: ExitStack) -> None:
        self._steps = steps
        self._recent_losses: dict[str, list[float]] = defaultdict(list)
        stack.enter_context(logging_redirect_tqdm())
        self._bar = stack.enter_context(progress_bar(total=steps, initial=first_step, desc=options.model))
        self._curves = stack.enter_context(_open_curves(options.out / "curves" / options.model, first_step))

    def add_losses(self, steps_done: int, losses: Figures) -> None:
        self._bar.update()
        for name, value in losses.items():
            self._recent_losses[name].append(value)
            self._curves.add_scalar(f"training/{name}", value, steps_done)

    def add_scores(self, steps_done: int, scores: Figures) -> None:
        """Log a validation's scores, after the mean of each loss since the last validation."""
        for name, value in scores.items():
            self._curves.add_scalar(f"validation/{name}", value, steps_done)
        mean_losses = {name: float(np.mean(values)) for name, values in self._recent_losses.items()}
        self._recent_losses.clear()
        figures = ", ".join(f"{name} {value:.3f}" for name, value in (mean_losses | scores).items())
        log.info("step %d/%d: %s", steps_done, self._steps, figures)

    def flush(self) -> None:
        self._curves.flush()


@contextmanager
def _open_curves(folder: Path, first_step: int) -> Iterator[SummaryWriter]:
    """TensorBoard writes in a thread. A failed write is raised there and again here; only the second is reported."""
    usual_hook = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if not isinstance(failure.exc_value, OSError):
            usual_hook(failure)

    threading.excepthook = hook
    try:
        # A resumed run replaces the points that were written after its checkpoint.
        with SummaryWriter(folder, purge_step=first_step + 1) as curves:
            yield curves
    except OSError as error:
        if error.filename or error.errno not in DISK_FULL:
            raise
        raise EgoForecastError(f"cannot write the curves in {folder}: {error.strerror}") from error
    finally:
        threading.excepthook = usual_hook
