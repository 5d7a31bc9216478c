"""Where weights live, and their format: NAME.json describes NAME.npz (torch) and, for `realtime`, NAME.onnx."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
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


def find_weights(models: Models = None) -> dict[str, Weights]:
    """Return all four models: those that `models` holds, and the shipped ones for the rest."""
    return read_weights(SHIPPED_MODELS) | (read_weights(Path(models).expanduser()) if models else {})


def read_weights(path: Path) -> dict[str, Weights]:
    """Return the models in a folder from `ego-forecast train`, or the one in an authors' USST checkpoint."""
    if path.is_file() and path.suffix not in (".json", ".npz", ".onnx"):
        require_torch(path)
        from ego_forecast_ros.networks.load import describe_authors_usst

        weights = describe_authors_usst(path)
        return {"usst_image" if weights.config["target"] == "2d" else "usst": weights}
    found = {name: _read_card(card) for name in MODEL_NAMES if (card := path / f"{name}.json").exists()}
    if not found:
        problem = "holds no weights" if path.exists() else "does not exist"
        raise EgoForecastError(f"{path} {problem}; expected a folder from `ego-forecast train`, or a USST .pth file")
    return found


def require_torch(path: Path) -> None:
    if missing := [package for package in ("torch", "onnx") if find_spec(package) is None]:
        raise EgoForecastError(f'{path} is a paper preset, which needs {missing[0]}; run `pip install ".[train]"`')


def _read_card(path: Path) -> Weights:
    try:
        card = json.loads(path.read_bytes())
        if card["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {card['format_version']}, and this release reads {FORMAT_VERSION}")
        return Weights(card["architecture"], card["config"], path.with_suffix(".npz"))
    except KeyError as error:
        raise EgoForecastError(f"{path} lacks {error}") from error
    except (OSError, ValueError, TypeError) as error:
        raise EgoForecastError(f"cannot load {path}: {error}") from error
