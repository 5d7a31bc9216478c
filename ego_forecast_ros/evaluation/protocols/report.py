"""`ego-forecast evaluate DATASET`: score each model that the dataset has labels for, as tables and as JSON."""

import math
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.protocols.masks import score_masks
from ego_forecast_ros.evaluation.protocols.trajectories import Rows, score_trajectories
from ego_forecast_ros.networks.weights import HAND_MODELS, MODEL_NAMES, Models
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.support.text import aligned

FORMAT_VERSION = 1
FILE_NAME = "scores.json"
TABLES = ("trajectories", "masks", "head_motion")
PROTOCOL_NOTES = {
    "trajectories": "paper: the truth is clamped into the first frame's view. strict: it is not.",
    "masks": "paper: the best threshold on this very set, empty frames skipped. strict: a fixed one, all frames.",
}


def evaluate(dataset: Dataset, split: str | None, device: str, models: Models) -> dict[str, Any]:
    """Return the contents of scores.json."""
    if not (dataset.has_tracks or dataset.has_masks):
        raise EgoForecastError(f"{dataset} is only for training; run `ego-forecast label` on its videos to score them")
    if not split:
        split = "test" if "test" in dataset.splits else "val"
    loaded, _ = load_networks(MODEL_NAMES, device, models)
    networks = dict(zip(MODEL_NAMES, loaded, strict=True))
    tables: dict[str, Rows] = {name: [] for name in TABLES}
    if dataset.has_tracks:
        has_depth = any(np.isfinite(track.palms_m).any() for track in dataset.tracks(split))
        if has_depth:
            tables["trajectories"] += score_trajectories(dataset, split, networks["usst"], dimensions=3)
        tables["trajectories"] += score_trajectories(dataset, split, networks["usst_image"], dimensions=2)
    # A labelled set of short clips has only tracks. A set of masks alone must have some, and `score_masks` says so.
    if not dataset.has_tracks or dataset.offers_masks(split):
        tables["masks"], tables["head_motion"] = score_masks(
            dataset, split, [networks[name] for name in HAND_MODELS], networks["usst_image"], networks["egogan"]
        )
    weights = {
        name: {"file": str(network.weights.state_path), "preset": network.weights.preset}
        for name, network in networks.items()
    }
    return {"format_version": FORMAT_VERSION, "dataset": str(dataset), "split": split, "models": weights, **tables}


def as_text(scores: dict[str, Any]) -> str:
    lines = [f"{scores['dataset']}, {scores['split']} split"]
    for name in TABLES:
        rows = scores[name]
        if not rows:
            continue
        headings = list(rows[0])
        cells = [[_format_cell(value) for value in row.values()] for row in rows]
        lines += ["", *aligned([headings, *cells])]
        if any(row.get("protocol") == "paper" for row in rows):
            lines.append(PROTOCOL_NOTES[name])
    return "\n".join(lines)


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "n/a"
    return f"{value:.4f}" if value < 1 else f"{value:.2f}"
