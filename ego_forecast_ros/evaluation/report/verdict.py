"""A report's headline: each forecast against the baseline that did best on that recording."""

from ego_forecast_ros.evaluation.path_statistics import HORIZONS_S
from ego_forecast_ros.evaluation.report.figures import (
    ADE_OVER_BEST,
    F1_OVER_BEST,
    RADIUS_OVER_SPHERE,
    Contest,
    Figure,
    Scores,
    contest,
    is_known,
)

VERDICT_HORIZON_S = 1
PATH_PARTS = {"world": "In 3D", "image": "In the image"}


def verdict(scores: Scores) -> list[str]:
    """A sentence on each part that was scored for a whole second, and one if the regions are needlessly wide."""
    sentences = []
    for part, where in PATH_PARTS.items():
        if rows := contest(scores, part, VERDICT_HORIZON_S):
            sentences.append(_on_paths(where, rows))
    rows = contest(scores, "masks", VERDICT_HORIZON_S)
    if rows and is_known(rows.forecast[F1_OVER_BEST.key]):
        sentences.append(_on_masks(rows))
    if not sentences:
        sentences.append("No hand was followed for a whole second, so there is no verdict.")
    return sentences + _on_regions(scores)


def _on_paths(where: str, rows: Contest) -> str:
    figure = rows.forecast[ADE_OVER_BEST.key]
    if not is_known(figure):  # nothing can be divided by its error
        return f"{where}, {_rival(rows)}, makes no error at all."
    ratio = ADE_OVER_BEST.format(figure)
    if not figure["interval"]:
        return f"{where}, the error over 1 s is {ratio} times that of {_rival(rows)}: {_why_unsure(rows, 'ade')}."
    low, high = figure["interval"]
    judgement = _judgement(is_better=high < 1, is_worse=low > 1)
    return f"{where}, the forecast {judgement} {_rival(rows)}: over 1 s, {ratio} times its error."


def _on_masks(rows: Contest) -> str:
    figure = rows.forecast[F1_OVER_BEST.key]
    margin = F1_OVER_BEST.format(figure)
    if not figure["interval"]:
        return f"In masks, F1 at 1 s is {margin} points from that of {_rival(rows)}: {_why_unsure(rows, 'f1')}."
    low, high = figure["interval"]
    judgement = _judgement(is_better=low > 0, is_worse=high < 0)
    return f"In masks, the forecast {judgement} {_rival(rows)}: at 1 s, {margin} points of F1."


def _on_regions(scores: Scores) -> list[str]:
    wider = []
    for horizon_s in HORIZONS_S:
        rows = contest(scores, "world", horizon_s)
        figure: Figure | None = rows.forecast[RADIUS_OVER_SPHERE.key] if rows else None
        if figure and round(figure["value"], RADIUS_OVER_SPHERE.decimals) > 1:
            wider.append(f"{RADIUS_OVER_SPHERE.format(figure)} times at {horizon_s:g} s")
    if not wider:
        return []
    return [f"The 95% regions are wider than one fixed sphere around the best baseline: {', '.join(wider)}."]


def _rival(rows: Contest) -> str:
    return f'the best baseline, "{rows.best_baseline["method"]}"'


def _why_unsure(rows: Contest, key: str) -> str:
    """Why a comparison has no interval. If the figure that it compares has one, the recording was long enough."""
    return "score it again for an interval" if rows.forecast[key]["interval"] else "too short to be sure"


def _judgement(is_better: bool, is_worse: bool) -> str:
    if is_better:
        return "beats"
    return "loses to" if is_worse else "cannot be told apart from"
