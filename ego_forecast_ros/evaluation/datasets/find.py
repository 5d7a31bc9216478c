"""Recognise a dataset by its layout."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.egogan_sets import Egtea, Epic
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.evaluation.datasets.logs import Logs
from ego_forecast_ros.evaluation.datasets.usst_sets import EgoPat3d, H2o
from ego_forecast_ros.recordings.logs.formats import is_log, logs_under

KINDS = (Labelled, EgoPat3d, H2o, Epic, Egtea)
RELEASE_FOLDERS = ("", "EgoPAT3D-postproc", "Ego3DTraj")  # a dataset may lie in the folder that its archive unpacks to
CORPUS_FOLDERS = ("video/train", "motion/train")
HELD_OUT_ONE_IN = 8


class Corpus(Dataset):
    """`video/train` and `motion/train`, which the shipped weights come from. Only `realtime` training reads it."""

    name = "video and motion corpus"

    def __init__(self, root: Path, axes: str | None = None) -> None:
        super().__init__(root)
        self.axes = axes  # of its motion files


def is_held_out(name: str) -> bool:
    """Pick about one name in eight for validation, the same on every run."""
    return _checksum(name) % HELD_OUT_ONE_IN == 0


def held_out_names(names: Iterable[str]) -> set[str]:
    """Those that `is_held_out` picks, unless that leaves a side empty. Of two or more names, each side gets some."""
    ordered = sorted(set(names), key=lambda name: (_checksum(name), name))
    picked = set(filter(is_held_out, ordered))
    if 0 < len(picked) < len(ordered):
        return picked
    return set(ordered[1::HELD_OUT_ONE_IN])


def _checksum(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def find_dataset(path: Path, axes: str | None = None) -> Dataset | None:
    for folder in RELEASE_FOLDERS:
        root = path / folder
        for kind in KINDS:
            if (root / kind.marker).exists():
                return kind(root)
    is_corpus = any((path / folder).is_dir() for folder in CORPUS_FOLDERS)
    return Corpus(path, axes) if is_corpus else None


def open_dataset(path: Path, axes: str | None = None) -> Dataset:
    """A folder of no known layout is searched for logs of tracked hands, whose `axes` these are."""
    if is_log(path):
        return Logs(path, [path], axes)
    if not path.is_dir():
        raise EgoForecastError(f"{path} is not a folder; to make a dataset of a recording, run `ego-forecast label`")
    dataset = find_dataset(path, axes)
    if dataset:
        return dataset
    if logs := logs_under(path):
        return Logs(path, logs, axes)
    layouts = ", ".join(f"{kind.marker} ({kind.name})" for kind in KINDS)
    raise EgoForecastError(
        f"{path} is not a dataset; expected it to hold {layouts}, video/train and motion/train, or tracked hands' logs"
    )
