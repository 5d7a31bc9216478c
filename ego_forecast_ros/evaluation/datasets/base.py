"""What every dataset offers, whatever its layout: palm tracks for USST, mask clips for EgoGAN, or both."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.support.timing import MASK_HORIZONS_S


@dataclass(frozen=True, eq=False)
class Track:
    """Both palms over consecutive frames of a 30 Hz video; NaN where unknown."""

    video: Path
    first_frame: int
    size: tuple[int, int]  # the image size that `intrinsics` describe
    intrinsics: Intrinsics | None
    palms: np.ndarray  # (N, 2, 2), in normalised coordinates of each frame's own image
    palms_m: np.ndarray  # (N, 2, 3), in the world
    world_T_camera: np.ndarray  # (N, 4, 4)


@dataclass(frozen=True, eq=False)
class MaskClip:
    """The observed frames of a video, and the labels of what follows them."""

    video: Path
    observed: range | None  # frame indices; None is the whole video
    # Loads the masks of either hand (3, h, w), from 0 to 1, and head motion in the `paper` layout at any resolution.
    future: Callable[[], tuple[np.ndarray, np.ndarray]]


class Dataset:
    """A subclass sets `has_tracks` and implements `_tracks`, or `has_masks` and `_mask_clips`, or both."""

    name: str
    marker: str  # the file or folder by which its layout is recognised
    splits: Sequence[str] = ("train", "val", "test")
    epochs: int  # of the paper's training schedule
    has_tracks = False
    has_masks = False
    horizons_s: Sequence[float] = MASK_HORIZONS_S
    normalisation = "egopat3d"  # for `paper` USST
    # How tracks are cut into USST's samples, in frames.
    sample_length = 40
    sample_stride: int | None = 10  # None takes only the first sample of each track
    shortest_sample = 20

    def __init__(self, root: Path) -> None:
        self.root = root

    def __str__(self) -> str:
        return f"{self.root} ({self.name})"

    def tracks(self, split: str) -> list[Track]:
        if not self.has_tracks:
            raise EgoForecastError(
                f"{self} has no palm tracks; use EgoPAT3D-DT, H2O-PT or `ego-forecast label`'s output"
            )
        return self._nonempty(split, self._tracks)

    def mask_clips(self, split: str) -> list[MaskClip]:
        if not self.has_masks:
            raise EgoForecastError(f"{self} has no future masks; use EPIC, EGTEA or `ego-forecast label`'s output")
        return self._nonempty(split, self._mask_clips)

    def offers_masks(self, split: str) -> bool:
        return self.has_masks and any(self._mask_clips(split))

    def _tracks(self, split: str) -> Iterator[Track]:
        raise NotImplementedError

    def _mask_clips(self, split: str) -> Iterator[MaskClip]:
        raise NotImplementedError

    def _nonempty(self, split: str, read: Callable[[str], Iterator]) -> list:
        if split not in self.splits:
            raise EgoForecastError(f"{self} has the splits {', '.join(self.splits)}, not {split!r}")
        items = list(read(split))
        if not items:
            raise EgoForecastError(f"{self} has nothing in its {split} split")
        return items


@contextmanager
def expecting(path: Path, content: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into a message that names it and what it should hold."""
    if not path.exists():
        raise EgoForecastError(f"{path} is missing; expected {content}")
    try:
        yield
    except EgoForecastError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, BadZipFile) as error:
        raise EgoForecastError(f"{path} should hold {content}: {error!r}") from error


def existing(path: Path, content: str) -> Path:
    """Return the path, or say what is missing."""
    with expecting(path, content):
        return path


def read_names(path: Path) -> list[str]:
    """The first field of each line of a split file."""
    with expecting(path, "one clip name per line"):
        data = path.read_bytes()
        lines = data.decode(json.detect_encoding(data)).replace(",", " ").splitlines()
    return [line.split()[0].strip('"') for line in lines if line.strip()]


def one_hand(track: np.ndarray, hand: int) -> np.ndarray:
    """From one hand's track (N, D), make that of both (N, 2, D), with the other hand unknown."""
    both = np.full((len(track), 2, track.shape[1]), np.nan)
    both[:, hand] = track
    return both
