"""A wearer's profile: what adaptation has learned, as an .npz that holds for any `realtime` weights."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.trajectories.adaptation import Adapter
from ego_forecast_ros.trajectories.memory import CAPACITY
from ego_forecast_ros.trajectories.realtime import run_usst

KIND, FORMAT_VERSION = "ego_forecast profile", 1


@dataclass(frozen=True, eq=False)
class Profile:
    """A copy of what an adapter has learned, which shares no memory with it. The fields are the file's keys."""

    features: np.ndarray
    futures: np.ndarray
    count: int
    log_sizes: np.ndarray
    evidence: np.ndarray

    @classmethod
    def of(cls, adapter: Adapter) -> "Profile":
        features, futures = adapter.memory.samples()
        return cls(features, futures, adapter.count, adapter.log_sizes.copy(), adapter.evidence.copy())

    def write(self, path: str | PathLike[str]) -> None:
        """Only an earlier profile is ever replaced, and only by a whole new one."""
        path = Path(path).expanduser()
        if path.exists():
            _read(path)
        with replacing(path) as file:
            np.savez(file, kind=KIND, format_version=FORMAT_VERSION, **vars(self))


def load_profile(path: Path, usst: Network) -> Adapter:
    """Rebuild an adapter. The stored windows are run through `usst` again, to get its own embeddings and errors."""
    saved = _read(path)
    adapter = Adapter()
    adapter.count = int(saved["count"])
    adapter.log_sizes = saved["log_sizes"]
    adapter.evidence = saved["evidence"]
    adapter.refresh()
    features = saved["features"][-CAPACITY:].astype(np.float32)
    futures = saved["futures"][-CAPACITY:]
    # The network takes exactly two windows at a time, so an odd one at the end is given twice.
    for first in range(0, len(features), 2):
        last = min(first + 1, len(features) - 1)
        offsets, _, embeddings = run_usst(usst, features[[first, last]])
        for row, sample in enumerate(range(first, last + 1)):
            adapter.memory.add(features[sample], futures[sample], embeddings[row], offsets[row])
    return adapter


def _read(path: Path) -> dict[str, np.ndarray]:
    blank = Adapter()
    try:
        with np.load(path) as data:
            if data["kind"] != KIND or data["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format version is {data['format_version']}; this release reads {FORMAT_VERSION}")
            saved = {name: data[name] for name in ("features", "futures", "count", "log_sizes", "evidence")}
        shapes = [(len(saved["features"]), *array.shape[1:]) for array in blank.memory.samples()]
        shapes += [(), blank.log_sizes.shape, blank.evidence.shape]
        for (name, array), shape in zip(saved.items(), shapes, strict=True):
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(f"{name} must be finite, of shape {shape}")
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise EgoForecastError(f"{path} is not a wearer's profile: {error}") from error
    return saved
