"""Where weights live, and their format: NAME.json describes NAME.npz (torch) and, for `realtime`, NAME.onnx."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError

FORMAT_VERSION = 1
MODEL_NAMES = ("segmenter", "usst", "usst_image", "egogan")  # each trains on those before it
_PACKAGE = Path(__file__).resolve().parents[1]
# An install carries the folder inside the package; a checkout keeps it beside it.
SHIPPED_MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"

Models = str | PathLike[str] | None


@dataclass(frozen=True)
class Weights:
    architecture: str
    config: dict[str, Any]
    state_path: Path

    @property
    def preset(self) -> str:
        return "paper" if self.architecture.startswith("Paper") else "realtime"

    def __str__(self) -> str:
        return f"{self.state_path} ({self.preset} preset)"


def read_card(path: Path) -> Weights:
    try:
        card = json.loads(path.read_bytes())
        if card["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {card['format_version']}, and this release reads {FORMAT_VERSION}")
        return Weights(card["architecture"], card["config"], path.with_suffix(".npz"))
    except KeyError as error:
        raise EgoForecastError(f"{path} lacks {error}") from error
    except (OSError, ValueError, TypeError) as error:
        raise EgoForecastError(f"cannot load {path}: {error}") from error
