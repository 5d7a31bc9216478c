"""Read a report's figures, and set each against the best baseline's."""

import math
from typing import Any, NamedTuple

from ego_forecast_ros.evaluation.baselines import DAMPED, FORECAST

Scores = dict[str, Any]  # one entry of a report's `recordings`
Row = dict[str, Any]  # one method's figures at one horizon
Figure = dict[str, Any]  # a `value` and its `interval`

NOT_AVAILABLE = "n/a"


class Column(NamedTuple):
    key: str
    heading: str
    scale: float
    decimals: int
    sign: str = "-"  # with "+", positive numbers show theirs too

    def format(self, figure: Figure | None, with_interval: bool = True) -> str:
        if figure is None or not is_known(figure):
            return NOT_AVAILABLE
        value = self.format_number(figure["value"])
        if not (with_interval and figure["interval"]):
            return value
        low, high = map(self.format_number, figure["interval"])
        return f"{value} ({low} to {high})"

    def format_number(self, number: float | None) -> str:
        if number is None or math.isnan(number):
            return NOT_AVAILABLE
        return f"{self.scale * number:{self.sign}.{self.decimals}f}"


ADE_CM = Column("ade", "ADE cm", 100, 2)
FDE_CM = Column("fde", "FDE cm", 100, 2)
ADE_PERCENT = Column("ade", "ADE % of image", 100, 2)
FDE_PERCENT = Column("fde", "FDE % of image", 100, 2)
ADE_OVER_BEST = Column("ade_over_best", "ADE / best", 1, 2)
COVERAGE = Column("coverage", "95% region holds %", 100, 1)
RADIUS = Column("radius", "its radius cm", 100, 1)
RADIUS_OVER_SPHERE = Column("radius_over_sphere", "radius / sphere", 1, 2)
PRECISION = Column("precision", "precision", 1, 1)
RECALL = Column("recall", "recall", 1, 1)
F1 = Column("f1", "F1", 1, 1)
F1_OVER_BEST = Column("f1_over_best", "F1 - best", 1, 1, "+")


class Contest(NamedTuple):
    """Two rows of one horizon."""

    forecast: Row
    best_baseline: Row


def contest(scores: Scores, part: str, horizon_s: float) -> Contest | None:
    """None if nothing was scored there."""
    rows = [row for row in rows_of(scores, part) if row["horizon_s"] == horizon_s]
    best = _best_baseline(rows)
    return Contest(next(row for row in rows if row["method"] == FORECAST), best) if best else None


def rows_of(scores: Scores, part: str) -> list[Row]:
    """A part's rows, each with the figures that compare it with the best baseline at its horizon."""
    stored = scores[part]["rows"] if scores[part] else []
    rows = []
    for row in stored:
        best = _best_baseline([other for other in stored if other["horizon_s"] == row["horizon_s"]])
        rows.append(_against(row, best) | row if best else row)
    return rows


def is_known(figure: Figure | None) -> bool:
    """A value that does not exist is NaN when fresh, and None when read from JSON."""
    return figure is not None and figure["value"] is not None and not math.isnan(figure["value"])


def _best_baseline(rows: list[Row]) -> Row | None:
    """The one with the highest F1, or the lowest ADE."""
    baselines = [row for row in rows if row["method"] != FORECAST and is_known(row.get(F1.key, row.get(ADE_CM.key)))]
    return min(baselines, key=_loss, default=None)


def _loss(row: Row) -> float:
    return -row[F1.key]["value"] if F1.key in row else row[ADE_CM.key]["value"]


def _against(row: Row, best: Row) -> dict[str, Figure | None]:
    """What follows from the two rows' values. A report from 0.3.1 stores no more, so it lacks most intervals."""
    if F1.key in row:
        margin = row[F1.key]["value"] - best[F1.key]["value"] if is_known(row[F1.key]) else None
        return {F1_OVER_BEST.key: {"value": margin, "interval": None}}
    return {
        ADE_OVER_BEST.key: row["ade_over_damped"] if best["method"] == DAMPED else _quotient(row, best, ADE_CM.key),
        RADIUS_OVER_SPHERE.key: _quotient(row, best, RADIUS.key),
    }


def _quotient(row: Row, best: Row, key: str) -> Figure | None:
    if not (is_known(row.get(key)) and is_known(best.get(key)) and best[key]["value"]):
        return None
    return {"value": row[key]["value"] / best[key]["value"], "interval": None}
