"""Pool many recordings' scores into one entry, whose intervals come from resampling whole recordings."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.baselines import DAMPED, FORECAST
from ego_forecast_ros.evaluation.bootstrap import MIN_BLOCKS, resampled_totals, with_interval
from ego_forecast_ros.evaluation.metrics import mask_scores, ratio
from ego_forecast_ros.evaluation.report.figures import Row, Scores

# Each figure of a path, and the count that it is a mean over. Only the forecast's regions pool: a baseline's is fitted.
PATH_WEIGHTS = {"ade": "outcome_steps", "fde": "outcomes", "coverage": "outcomes", "radius": "outcomes"}
REGION_FIGURES = ("coverage", "radius")
UNFINISHED_NOTE = "this report is unfinished: it lacks"
SUMS_KEYS = {"world": "outcome_steps", "image": "outcome_steps", "masks": "counts"}  # reports of 0.3.1 lack them


def pools(recordings: list[Scores]) -> list[Scores]:
    """One entry for the fresh recordings and one for each earlier report's, wherever there are enough to resample.

    Reports are never pooled with each other, since they may score one recording in different ways.
    """
    by_report = defaultdict(list)
    for scores in filter(_has_sums, recordings):
        by_report[scores["name"].rpartition("/")[0]].append(scores)
    return [_pool(report, group) for report, group in by_report.items() if len(group) >= MIN_BLOCKS]


def _has_sums(scores: Scores) -> bool:
    return all(key in scores[part]["rows"][0] for part, key in SUMS_KEYS.items() if scores[part])


def _pool(report: str, group: list[Scores]) -> Scores:
    frames = sum(scores["frames"] for scores in group)
    states: Counter[str] = Counter()
    for scores in group:
        states.update({state: share * scores["frames"] / frames for state, share in scores["states"].items()})
    notes = [note for scores in group for note in scores["notes"] if note.startswith(UNFINISHED_NOTE)]
    is_partial = bool(notes) or any(scores["partial"] for scores in group)
    if noted := sum(bool(scores["notes"]) for scores in group):
        notes.append(f"{noted} of the recordings have notes of their own")
    return {
        "name": f"{report}/all {len(group)} recordings".removeprefix("/"),
        "models": _listed(group, "models"),
        "truth": _listed(group, "truth"),
        "partial": is_partial,
        "notes": notes,
        "frames": frames,
        "duration_s": sum(scores["duration_s"] for scores in group),
        "states": dict(states.most_common()),
        "world": _pooled_paths([scores["world"] for scores in group if scores["world"]]),
        "image": _pooled_paths([scores["image"] for scores in group if scores["image"]]),
        "masks": _pooled_masks([scores["masks"] for scores in group if scores["masks"]]),
        "stages": {},
        "pictures": [],
    }


def _listed(group: list[Scores], key: str) -> str:
    return "; or ".join(dict.fromkeys(scores[key] for scores in group))


def _pooled_paths(parts: list[dict[str, Any]]) -> dict[str, Any] | None:
    if not parts:
        return None
    rows = []
    for by_method in _by_horizon(parts):
        means = {method: _path_means(method, same_rows) for method, same_rows in by_method.items()}
        best = np.min([figures["ade"] for method, figures in means.items() if method != FORECAST], axis=0)
        for method, figures in means.items():
            rivals = {"ade_over_best": best, "ade_over_damped": means[DAMPED]["ade"]}
            ratios = {key: ratio(figures["ade"], rival) for key, rival in rivals.items()}
            rows.append(_row(by_method[method], figures | ratios))
    counts = {key: sum(part[key] for part in parts) for key in ("samples", "missed")}
    return {**counts, "rows": rows, "calibration": None}


def _path_means(method: str, rows: list[Row]) -> dict[str, np.ndarray]:
    """Each figure on all the recordings, and then on each resample of them."""
    keys = [key for key in PATH_WEIGHTS if key not in REGION_FIGURES or method == FORECAST]
    values = np.array([[row[key]["value"] if key in row else None for key in keys] for row in rows], float)
    weights = np.array([[row[PATH_WEIGHTS[key]] for key in keys] for row in rows]) * ~np.isnan(values)
    sums, counts = resampled_totals(np.stack([np.nan_to_num(values) * weights, weights], 1)).swapaxes(0, 1)
    return dict(zip(keys, ratio(sums, counts).T, strict=True))


def _pooled_masks(parts: list[dict[str, Any]]) -> dict[str, Any] | None:
    if not parts:
        return None
    rows = []
    for by_method in _by_horizon(parts):
        scores = {
            method: mask_scores(resampled_totals(np.array([row["counts"] for row in same_rows])))
            for method, same_rows in by_method.items()
        }
        best = np.fmax.reduce([figures.f1 for method, figures in scores.items() if method != FORECAST])
        for method, figures in scores.items():
            rows.append(_row(by_method[method], figures._asdict() | {"f1_over_best": figures.f1 - best}))
    return {"rows": rows, "calibration": None}


def _by_horizon(parts: list[dict[str, Any]]) -> list[dict[str, list[Row]]]:
    """For each horizon, each method's rows: one from every recording that has an outcome there."""
    grouped: dict[float, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        for row in part["rows"]:
            if row["outcomes"]:
                grouped[row["horizon_s"]][row["method"]].append(row)
    return [grouped[horizon_s] for horizon_s in sorted(grouped)]


def _row(rows: list[Row], figures: dict[str, np.ndarray]) -> Row:
    return {
        "horizon_s": rows[0]["horizon_s"],
        "method": rows[0]["method"],
        "outcomes": sum(row["outcomes"] for row in rows),
        **{key: with_interval(values) for key, values in figures.items()},
    }
