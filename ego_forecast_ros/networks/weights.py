"""Where weights are kept, and their format.

A model's card, NAME.json, describes its weights: NAME.npz for torch and, for a `realtime` preset, NAME.onnx.
"""

import hashlib
import json
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError

FORMAT_VERSION = 1
WEIGHTS_SUFFIXES = (".npz", ".onnx")
HAND_MODELS = ("segmenter", "verifier")
MODEL_NAMES = (*HAND_MODELS, "usst", "usst_image", "egogan")  # in the order in which they are trained
LEARN_REPORT = "learn.json"  # marks a folder from `ego-forecast learn`, which holds no model if none was better
_PACKAGE = Path(__file__).resolve().parents[1]
# An install carries the folder inside the package; a checkout keeps it beside it.
SHIPPED_MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"

Models = str | PathLike[str] | None


@dataclass(frozen=True)
class Weights:
    architecture: str
    config: dict[str, Any]
    state_path: Path
    # Each file's SHA-256, by its suffix. Cards up to release 0.3.1, and the authors' checkpoints, have none.
    sha256: dict[str, str] = field(default_factory=dict)

    @property
    def preset(self) -> str:
        return "paper" if self.architecture.startswith("Paper") else "realtime"

    def verify(self) -> None:
        """Refuse files that differ from those that the card was written for. A missing one is left to its reader."""
        for suffix in WEIGHTS_SUFFIXES:
            path = self.state_path.with_suffix(suffix)
            if suffix not in self.sha256 or not path.is_file():
                continue
            try:
                actual = digest(path.read_bytes())
            except OSError as error:
                raise EgoForecastError(f"cannot load {path}: {error}") from error
            if actual != self.sha256[suffix]:
                raise EgoForecastError(
                    f"cannot load {path}: it is damaged, or from another model, because its SHA-256 is not the one in "
                    f"{path.stem}.json; copy or install the weights again"
                )

    def __str__(self) -> str:
        return f"{self.state_path} ({self.preset} preset)"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_card(path: Path) -> Weights:
    try:
        card = json.loads(path.read_bytes())
        if card["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {card['format_version']}, and this release reads {FORMAT_VERSION}")
        sha256 = card.get("sha256", {})
        if not (isinstance(sha256, dict) and sha256.keys() <= set(WEIGHTS_SUFFIXES)):
            raise ValueError(f"its sha256 must map {' and '.join(WEIGHTS_SUFFIXES)} to digests")
        return Weights(card["architecture"], card["config"], path.with_suffix(".npz"), sha256)
    except KeyError as error:
        raise EgoForecastError(f"{path} lacks {error}") from error
    except (OSError, ValueError, TypeError) as error:
        raise EgoForecastError(f"cannot load {path}: {error}") from error
