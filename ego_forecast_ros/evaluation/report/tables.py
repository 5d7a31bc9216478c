"""A report's figures as rows of text, for the terminal and the page alike."""

import math
from typing import Any, NamedTuple

from ego_forecast_ros.evaluation.baselines import DAMPED, FORECAST
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.trajectories.types import TrackState

Scores = dict[str, Any]  # one entry of a report's `recordings`
Figure = dict[str, Any]  # a `value` and its `interval`
Table = list[list[str]]  # the headings, and then the rows

VERDICT_HORIZON_S = 1
SHORTEST_TERMINAL_HORIZON_S = 0.5  # the page has the shorter ones too
REGION_PROBABILITY = 0.95
NOT_AVAILABLE = "n/a"


class Column(NamedTuple):
    key: str
    heading: str
    scale: float
    decimals: int

    def format(self, figure: Figure | None, with_interval: bool = True) -> str:
        if figure is None or not _is_number(figure["value"]):
            return NOT_AVAILABLE
        value = self.format_number(figure["value"])
        if not (with_interval and figure["interval"]):
            return value
        low, high = map(self.format_number, figure["interval"])
        return f"{value} ({low} to {high})"

    def format_number(self, number: float | None) -> str:
        if number is None or math.isnan(number):
            return NOT_AVAILABLE
        return f"{self.scale * number:.{self.decimals}f}"


class Part(NamedTuple):
    title: str
    columns: list[Column]


ADE_CM = Column("ade", "ADE cm", 100, 2)
FDE_CM = Column("fde", "FDE cm", 100, 2)
ADE_PERCENT = Column("ade", "ADE % of image", 100, 2)
FDE_PERCENT = Column("fde", "FDE % of image", 100, 2)
ADE_OVER_DAMPED = Column("ade_over_damped", "ADE / damped", 1, 2)
COVERAGE = Column("coverage", "95% region holds %", 100, 1)
RADIUS = Column("radius", "its radius cm", 100, 1)
PRECISION = Column("precision", "precision", 1, 1)
RECALL = Column("recall", "recall", 1, 1)
F1 = Column("f1", "F1", 1, 1)

PARTS = {
    "world": Part("Palms in 3D", [ADE_CM, FDE_CM, ADE_OVER_DAMPED, COVERAGE, RADIUS]),
    "image": Part("Palms in the image", [ADE_PERCENT, FDE_PERCENT, ADE_OVER_DAMPED]),
    "masks": Part("Future masks", [PRECISION, RECALL, F1]),
}
# By heading, the part and the column that the comparison of recordings shows.
COMPARED = {
    "3D ADE cm": ("world", ADE_CM),
    "3D ADE / damped": ("world", ADE_OVER_DAMPED),
    COVERAGE.heading: ("world", COVERAGE),
    "2D ADE / damped": ("image", ADE_OVER_DAMPED),
    "mask F1": ("masks", F1),
}


def as_text(recordings: list[Scores]) -> str:
    """One recording is shown with its tables; several are shown with one table that compares them."""
    alone = len(recordings) == 1
    lines = []
    for scores in recordings:
        lines += [title(scores), *facts(scores)]
        if alone:
            lines += _terminal_tables(scores)
        lines += ["", verdict(scores), ""]
    if not alone:
        lines += aligned(comparison(recordings))
    return "\n".join(lines).rstrip()


def title(scores: Scores) -> str:
    return f"{scores['name']} (partial)" if scores["partial"] else str(scores["name"])


def facts(scores: Scores) -> list[str]:
    """Sentences on what was scored, and against what."""
    states = ", ".join(f"{state} {fraction:.1%}" for state, fraction in scores["states"].items())
    sentences = [
        f"{scores['frames']} frames over {scores['duration_s']:.1f} s; {scores['models']}.",
        f"Scored against {scores['truth']}.",
        f"Share of each hand's time: {states}.",
    ]
    counts = [_sample_counts(scores, part) for part in ("world", "image") if scores[part]]
    if counts:
        sentences.append(" ".join(counts))
    if scores["world"] and scores["world"]["missed"] and scores["world"]["calibration"]:
        sentences.append(_coverage_without_misses(scores["world"]["calibration"]))
    return sentences + [f"Note: {note}." for note in scores["notes"]]


def table(scores: Scores, part: str, intervals: bool = True, shortest_horizon_s: float = 0) -> Table:
    columns = PARTS[part].columns
    lines = [["ahead", "method", *(column.heading for column in columns), "outcomes"]]
    for row in scores[part]["rows"]:
        if row["horizon_s"] >= shortest_horizon_s:
            cells = [column.format(row.get(column.key), intervals) for column in columns]
            lines.append([f"{row['horizon_s']:.2g} s", row["method"], *cells, str(row["outcomes"])])
    return lines


def verdict(scores: Scores) -> str:
    """One sentence on the forecast against damped velocity: in 3D, or failing that in the image."""
    for part, where in (("world", "In 3D"), ("image", "In the image")):
        figure = _verdict_figure(scores, part, ADE_OVER_DAMPED)
        if figure is None or not _is_number(figure["value"]):
            continue
        ratio = ADE_OVER_DAMPED.format(figure)
        if not figure["interval"]:
            return f"{where}, the error over 1 s is {ratio} of {DAMPED}'s: too short to be sure."
        return f"{where}, the forecast {_judgement(*figure['interval'])} {DAMPED}: over 1 s, {ratio} times its error."
    return "No hand was followed for a whole second, so there is no verdict."


def comparison(recordings: list[Scores]) -> Table:
    """One line for each recording, at one second."""
    lines = [["recording", *COMPARED, "3D forecast %"]]
    for scores in recordings:
        cells = [column.format(_verdict_figure(scores, part, column)) for part, column in COMPARED.values()]
        with_forecast = sum(scores["states"].get(state.label, 0) for state in TrackState if state.has_forecast)
        lines.append([title(scores), *cells, f"{100 * with_forecast:.0f}"])
    return lines


def _terminal_tables(scores: Scores) -> list[str]:
    lines = []
    for part in ("world" if scores["world"] else "image", "masks"):
        if scores[part]:
            rows = table(scores, part, intervals=False, shortest_horizon_s=SHORTEST_TERMINAL_HORIZON_S)
            lines += ["", PARTS[part].title, *aligned(rows)]
    return lines


def _sample_counts(scores: Scores, part: str) -> str:
    return f"{PARTS[part].title}: {scores[part]['samples']} samples, {scores[part]['missed']} missed."


def _coverage_without_misses(calibration: dict[str, list]) -> str:
    index = calibration["x"].index(REGION_PROBABILITY)
    curves = {horizon: fractions for horizon, fractions in calibration.items() if horizon != "x"}
    held = [f"{COVERAGE.format_number(fractions[index])}% at {horizon}" for horizon, fractions in curves.items()]
    return f"Leaving out the missed, the 95% regions held {', '.join(held)}."


def _judgement(lowest_ratio: float, highest_ratio: float) -> str:
    if highest_ratio < 1:
        return "beats"
    if lowest_ratio > 1:
        return "loses to"
    return "cannot be told apart from"


def _verdict_figure(scores: Scores, part: str, column: Column) -> Figure | None:
    """The forecast's figure at one second."""
    if not scores[part]:
        return None
    for row in scores[part]["rows"]:
        if row["horizon_s"] == VERDICT_HORIZON_S and row["method"] == FORECAST:
            return row.get(column.key)
    return None


def _is_number(value: float | None) -> bool:
    """A figure that does not exist is NaN when fresh, and None when read from JSON."""
    return value is not None and not math.isnan(value)
