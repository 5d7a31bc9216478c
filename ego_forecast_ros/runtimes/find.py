"""Find the weights that the user names, and the shipped ones."""

from importlib.util import find_spec
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.weights import (
    LEARN_REPORT,
    MODEL_NAMES,
    SHIPPED_MODELS,
    WEIGHTS_SUFFIXES,
    Models,
    Weights,
    read_card,
)

OWN_SUFFIXES = (".json", *WEIGHTS_SUFFIXES)  # any other file is taken for an authors' checkpoint


def find_weights(models: Models = None) -> dict[str, Weights]:
    """Return all the models: those that `models` holds, and the shipped ones for the rest."""
    found = read_weights(SHIPPED_MODELS)
    if models:
        found |= read_weights(Path(models).expanduser())
    return found


def read_weights(path: Path) -> dict[str, Weights]:
    """Return the models in a folder from `ego-forecast train`, or the one in an authors' USST checkpoint."""
    if path.is_file() and path.suffix not in OWN_SUFFIXES:
        require_torch(path)
        from ego_forecast_ros.networks.load import describe_authors_usst

        weights = describe_authors_usst(path)
        name = "usst_image" if weights.config["target"] == "2d" else "usst"
        return {name: weights}
    cards = {name: path / f"{name}.json" for name in MODEL_NAMES}
    found = {name: read_card(card) for name, card in cards.items() if card.exists()}
    if not found and not (path / LEARN_REPORT).is_file():
        problem = "holds no weights" if path.exists() else "does not exist"
        raise EgoForecastError(f"{path} {problem}; expected a folder from `ego-forecast train`, or a USST .pth file")
    return found


def require_torch(path: Path) -> None:
    for package in ("torch", "onnx"):
        if find_spec(package) is None:
            raise EgoForecastError(f'{path} is a paper preset, which needs {package}; run `pip install ".[train]"`')
