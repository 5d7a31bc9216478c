"""Where weights live, and their format: NAME.json describes NAME.onnx (CPU) and NAME.npz (torch)."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError

FORMAT_VERSION = 1
MODEL_NAMES = ("segmenter", "usst", "usst_image", "egogan")  # each trains on those before it
_PACKAGE = Path(__file__).resolve().parents[1]
# An install carries the folder inside the package; a checkout keeps it beside it.
SHIPPED_MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


@dataclass(frozen=True)
class Weights:
    architecture: str
    config: dict[str, Any]
    onnx_path: Path
    state_path: Path


def find_weights(name: str, models_dir: Path | None = None) -> Weights:
    """Find a model in `models_dir`, or among the shipped ones if that folder does not hold it."""
    if models_dir is not None and not any(models_dir.glob("*.onnx")):
        raise EgoForecastError(f"{models_dir} holds no weights; name the --out folder of `ego-forecast train`")
    folder = models_dir if models_dir is not None and (models_dir / f"{name}.onnx").exists() else SHIPPED_MODELS
    path = folder / f"{name}.json"
    try:
        card = json.loads(path.read_bytes())
        if card["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {card['format_version']}, and this release reads {FORMAT_VERSION}")
        return Weights(card["architecture"], card["config"], path.with_suffix(".onnx"), path.with_suffix(".npz"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EgoForecastError(f"cannot load {path}: {error}") from error
