"""The single frames that a labelled set keeps for correction, each with the segmenter's mask."""

import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import expecting
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.support.text import write_json
from ego_forecast_ros.training.labelling.picking import Pick

FOLDER = "stills"
INDEX = "stills.json"
FORMAT_VERSION = 1
# A name holds a checksum of the picture, so that a mask cannot be matched to another set's frame.
NAME_PATTERN = re.compile(r"frame_\d+_[0-9a-f]{8}")

# A mask's values are indices into these.
CLASSES = ("background", "left_hand", "right_hand", "other_hand")
CLASS_COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)], np.uint8)


class Still(NamedTuple):
    name: str
    recording: str
    stamp_ns: int
    no_hands: bool  # the user has said that its recording never shows the wearer's hands

    def image_path(self, root: Path) -> Path:
        return root / FOLDER / f"{self.name}.jpg"

    def rgb(self, root: Path) -> np.ndarray:
        return cv2.cvtColor(_read_image(self.image_path(root), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)

    def predicted_mask(self, root: Path) -> np.ndarray:
        return _read_image(self.image_path(root).with_suffix(".png"), cv2.IMREAD_GRAYSCALE)


def save_stills(root: Path, picks: list[Pick], recording: str, number: int, no_hands: bool) -> list[Still]:
    """Write the pictures of a set's recording. `number` counts the recordings, and equal pictures are kept once."""
    stills = {}
    for pick in picks:
        name = f"frame_{number}_{zlib.crc32(pick.frame.rgb.tobytes()):08x}"
        still = stills[name] = Still(name, recording, pick.frame.stamp_ns, no_hands)
        write_image(still.image_path(root), pick.frame.rgb)
        write_image(still.image_path(root).with_suffix(".png"), pick.hand_mask)
    return list(stills.values())


def write_stills_index(root: Path, stills: list[Still]) -> None:
    index = {"format_version": FORMAT_VERSION, "stills": [still._asdict() for still in stills]}
    write_json(index, root / FOLDER / INDEX)


def read_stills_index(root: Path) -> list[Still]:
    """A set that is unfinished, or from release 0.3.1, has none."""
    path = root / FOLDER / INDEX
    if not path.exists():
        return []
    with expecting(path, f"the index of a labelled set's stills, format version {FORMAT_VERSION}"):
        index = json.loads(path.read_bytes())
        if index["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {index['format_version']}")
        return [Still(**entry) for entry in index["stills"]]


def write_image(path: Path, image: np.ndarray) -> None:
    """Write an RGB or a grey image, in the format that the suffix names."""
    _, content = cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)
    with replacing(path) as file:
        file.write(content.tobytes())


def _read_image(path: Path, flags: int) -> np.ndarray:
    image = cv2.imread(str(path), flags)
    if image is None:
        raise EgoForecastError(f"cannot read {path} as a picture")
    return image
