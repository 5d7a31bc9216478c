"""Recognise a dataset by its layout."""

import zlib
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.egogan_sets import Egtea, Epic
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.evaluation.datasets.usst_sets import EgoPat3d, H2o

KINDS = (Labelled, EgoPat3d, H2o, Epic, Egtea)
RELEASE_FOLDERS = ("", "EgoPAT3D-postproc", "Ego3DTraj")


class Corpus(Dataset):
    """`video/train` and `motion/train`, which the shipped weights come from. Only `realtime` training reads it."""

    name = "video and motion corpus"


def is_held_out(name: str) -> bool:
    """Pick about one name in eight for validation, the same on every run."""
    return zlib.crc32(name.encode()) % 8 == 0


def find_dataset(path: Path) -> Dataset | None:
    for root in (path / folder for folder in RELEASE_FOLDERS):
        for kind in KINDS:
            if (root / kind.marker).exists():
                return kind(root)
    return Corpus(path) if (path / "video/train").is_dir() or (path / "motion/train").is_dir() else None


def open_dataset(path: Path) -> Dataset:
    if not path.is_dir():
        raise EgoForecastError(f"{path} is not a folder; to make a dataset of a recording, run `ego-forecast label`")
    if dataset := find_dataset(path):
        return dataset
    layouts = ", ".join(f"{kind.marker} ({kind.name})" for kind in KINDS)
    raise EgoForecastError(f"{path} is not a dataset; expected it to hold {layouts}, or video/train and motion/train")
