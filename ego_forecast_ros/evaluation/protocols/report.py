"""`ego-forecast evaluate`: score the models that a dataset can score, as a table and as JSON."""

import math
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.protocols.masks import Rows, score_masks
from ego_forecast_ros.evaluation.protocols.trajectories import score_trajectories
from ego_forecast_ros.networks.weights import MODEL_NAMES, Models
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.support.text import aligned

FORMAT_VERSION = 1
FILE_NAME = "scores.json"
TABLES = ("trajectories", "masks", "head_motion")
PROTOCOLS = {
    "trajectories": "paper: the truth is clamped into the first frame's view. strict: it is not.",
    "masks": "paper: the best threshold on this very set, empty frames skipped. strict: a fixed one, all frames.",
}


def evaluate(dataset: Dataset, split: str | None, device: str, models: Models) -> dict[str, Any]:
    if not (dataset.has_tracks or dataset.has_masks):
        raise EgoForecastError(f"{dataset} is only for training; run `ego-forecast label` on its videos to score them")
    split = split or ("test" if "test" in dataset.splits else "val")
    networks = dict(zip(MODEL_NAMES, load_networks(MODEL_NAMES, device, models)[0], strict=True))
    tables: dict[str, Rows] = {name: [] for name in TABLES}
    if dataset.has_tracks:
        if any(np.isfinite(track.palms_m).any() for track in dataset.tracks(split)):
            tables["trajectories"] += score_trajectories(dataset, split, networks["usst"], 3)
        tables["trajectories"] += score_trajectories(dataset, split, networks["usst_image"], 2)
    if dataset.offers_masks(split) if dataset.has_tracks else dataset.has_masks:  # short clips have only tracks
        needed = (networks[name] for name in ("segmenter", "usst_image", "egogan"))
        tables["masks"], tables["head_motion"] = score_masks(dataset, split, *needed)
    used = {name: {"file": str(n.weights.state_path), "preset": n.weights.preset} for name, n in networks.items()}
    return {"format_version": FORMAT_VERSION, "dataset": str(dataset), "split": split, "models": used, **tables}


def as_text(scores: dict[str, Any]) -> str:
    lines = [f"{scores['dataset']}, {scores['split']} split"]
    for name in TABLES:
        if rows := scores[name]:
            cells = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
            lines += ["", *aligned(cells)]
            if any(row.get("protocol") == "paper" for row in rows):
                lines.append(PROTOCOLS[name])
    return "\n".join(lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "n/a" if math.isnan(value) else f"{value:.4f}" if value < 1 else f"{value:.2f}"
    return str(value)
