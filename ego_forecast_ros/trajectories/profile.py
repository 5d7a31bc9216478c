"""A wearer's profile: what adaptation has learned, as an .npz that holds for any `realtime` weights."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.evidence import MASK_PRIOR_STRENGTH, PALM_PRIOR_STRENGTH, ImageEvidence
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.support.npz import NpzReader, open_npz
from ego_forecast_ros.support.regression import is_solvable
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.adaptation import EVIDENCE_SHAPE, MAX_LOG_SIZE, MIN_LOG_SIZE, PRIOR_STRENGTH, Adapter
from ego_forecast_ros.trajectories.memory import CAPACITY, FEATURES_SHAPE, FUTURE_SHAPE
from ego_forecast_ros.trajectories.realtime import run_usst

CONTENT = "a wearer's profile"
KIND = "ego_forecast profile"
FORMAT_VERSION = 2
FIRST_VERSION = 1  # which has no `ImageEvidence`

# Limits far beyond anything that is learned.
MAX_SAMPLES = 4 * CAPACITY  # of which the newest CAPACITY are used
MAX_FEATURE = 90  # the arcsinh of the largest float32
MAX_OFFSET = 1e6
MAX_EVIDENCE = 1e9


class Learned(NamedTuple):
    adapter: Adapter
    in_image: ImageEvidence | None


@dataclass(frozen=True, eq=False)
class Profile:
    """A copy of what has been learned, which further steps leave alone. Its arrays' names are the file's keys."""

    features: np.ndarray
    futures: np.ndarray
    count: int
    log_sizes: np.ndarray
    evidence: np.ndarray
    in_image: ImageEvidence

    @classmethod
    def of(cls, learned: Learned) -> "Profile":
        adapter = learned.adapter
        in_image = replace(learned.in_image or ImageEvidence())
        features, futures = adapter.memory.samples()
        return cls(features, futures, adapter.count, adapter.log_sizes.copy(), adapter.evidence.copy(), in_image)

    @classmethod
    def read(cls, path: Path) -> "Profile":
        with open_npz(path, CONTENT) as npz:
            version = _checked_version(npz)
            features = npz.rows("features", FEATURES_SHAPE, MAX_SAMPLES)
            profile = cls(
                features=features,
                futures=npz.numbers("futures", (len(features), *FUTURE_SHAPE)),
                count=npz.integer("count"),
                log_sizes=npz.numbers("log_sizes", (FUTURE_STEPS,)),
                evidence=npz.numbers("evidence", EVIDENCE_SHAPE),
                in_image=ImageEvidence() if version == FIRST_VERSION else _read_image_evidence(npz),
            )
            _check_values(profile)
        return profile

    def write(self, path: str | PathLike[str]) -> None:
        """Only an earlier profile is ever replaced, and only by a whole new one."""
        path = Path(path).expanduser()
        if path.exists():
            Profile.read(path)
        arrays = vars(self) | vars(self.in_image)
        del arrays["in_image"]
        with replacing(path) as file:
            np.savez(file, kind=KIND, format_version=FORMAT_VERSION, **arrays)


def load_profile(path: Path, usst: Network) -> Learned:
    """Rebuild an adapter. The stored windows are run through `usst` again, to get its own embeddings and errors."""
    saved = Profile.read(path)
    adapter = Adapter()
    adapter.count = saved.count
    adapter.log_sizes = saved.log_sizes.astype(np.float64)
    adapter.evidence = saved.evidence.astype(np.float64)
    adapter.refresh()
    features = saved.features[-CAPACITY:].astype(np.float32)
    futures = saved.futures[-CAPACITY:].astype(np.float32)
    # The network takes exactly two windows at a time, so an odd one at the end is given twice.
    for first in range(0, len(features), 2):
        last = min(first + 1, len(features) - 1)
        offsets, _, embeddings = run_usst(usst, features[[first, last]])
        if not (abs(offsets).max() <= MAX_OFFSET and np.isfinite(embeddings).all()):
            raise EgoForecastError(f"{path} is not {CONTENT}: `features` holds a window that overflows the network")
        for row, sample in enumerate(range(first, last + 1)):
            adapter.memory.add(features[sample], futures[sample], embeddings[row], offsets[row])
    return Learned(adapter, saved.in_image)


def _checked_version(npz: NpzReader) -> int:
    kind = npz.text("kind")
    if kind != KIND:
        raise EgoForecastError(f"its kind is {kind!r}")
    version = npz.integer("format_version")
    if not FIRST_VERSION <= version <= FORMAT_VERSION:
        raise EgoForecastError(f"its format version is {version}; this release reads up to {FORMAT_VERSION}")
    return version


def _read_image_evidence(npz: NpzReader) -> ImageEvidence:
    arrays = {name: npz.numbers(name, empty.shape) for name, empty in vars(ImageEvidence()).items()}
    _check_evidence("palm_evidence", arrays["palm_evidence"], PALM_PRIOR_STRENGTH)
    _check_evidence("mask_evidence", arrays["mask_evidence"], MASK_PRIOR_STRENGTH)
    for name in ("palm_outcomes", "mask_outcomes", "mask_overlaps", "mask_areas"):
        _check_range(name, arrays[name], 0, MAX_EVIDENCE)
    return ImageEvidence(**{name: array.astype(np.float64) for name, array in arrays.items()})


def _check_values(profile: Profile) -> None:
    """Refuse what adaptation cannot have learned. Such values could give NaN forecasts, or regions of no size."""
    if profile.count < 0:
        raise EgoForecastError("`count` must not be negative")
    _check_range("features", profile.features, -MAX_FEATURE, MAX_FEATURE)
    _check_range("futures", profile.futures, -MAX_OFFSET, MAX_OFFSET)
    _check_range("log_sizes", profile.log_sizes, MIN_LOG_SIZE, MAX_LOG_SIZE)
    _check_evidence("evidence", profile.evidence, PRIOR_STRENGTH.min())


def _check_evidence(name: str, evidence: np.ndarray, prior_strength: float) -> None:
    _check_range(name, evidence, -MAX_EVIDENCE, MAX_EVIDENCE)
    if not is_solvable(evidence, prior_strength):
        raise EgoForecastError(f"`{name}` must be positive semi-definite")


def _check_range(name: str, values: np.ndarray, low: float, high: float) -> None:
    if values.size and not low <= float(values.min()) <= float(values.max()) <= high:
        raise EgoForecastError(f"`{name}` must be finite, from {low:g} to {high:g}")
