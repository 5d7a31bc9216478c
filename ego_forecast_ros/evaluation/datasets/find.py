"""Recognise a dataset by its layout."""

import zlib
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.egogan_sets import Egtea, Epic
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.evaluation.datasets.usst_sets import EgoPat3d, H2o

KINDS = (Labelled, EgoPat3d, H2o, Epic, Egtea)
RELEASE_FOLDERS = ("", "EgoPAT3D-postproc", "Ego3DTraj")  # a dataset may lie in the folder that its archive unpacks to
CORPUS_FOLDERS = ("video/train", "motion/train")
HELD_OUT_ONE_IN = 8


class Corpus(Dataset):
    """`video/train` and `motion/train`, which the shipped weights come from. Only `realtime` training reads it."""

    name = "video and motion corpus"


def is_held_out(name: str) -> bool:
    """Pick about one name in eight for validation, the same on every run."""
    return zlib.crc32(name.encode()) % HELD_OUT_ONE_IN == 0


def find_dataset(path: Path) -> Dataset | None:
    for folder in RELEASE_FOLDERS:
        root = path / folder
        for kind in KINDS:
            if (root / kind.marker).exists():
                return kind(root)
    is_corpus = any((path / folder).is_dir() for folder in CORPUS_FOLDERS)
    return Corpus(path) if is_corpus else None


def open_dataset(path: Path) -> Dataset:
    if not path.is_dir():
        raise EgoForecastError(f"{path} is not a folder; to make a dataset of a recording, run `ego-forecast label`")
    dataset = find_dataset(path)
    if dataset:
        return dataset
    layouts = ", ".join(f"{kind.marker} ({kind.name})" for kind in KINDS)
    raise EgoForecastError(f"{path} is not a dataset; expected it to hold {layouts}, or video/train and motion/train")
