"""A report's figures as rows of text, for the terminal and the page alike."""

from typing import NamedTuple

from ego_forecast_ros.evaluation.report import figures
from ego_forecast_ros.evaluation.report.figures import NOT_AVAILABLE, Column, Scores, contest, rows_of
from ego_forecast_ros.evaluation.report.verdict import VERDICT_HORIZON_S, verdict
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.trajectories.types import TrackState

Table = list[list[str]]  # the headings, and then the rows

SHORTEST_TERMINAL_HORIZON_S = 0.5  # the page has the shorter ones too
REGION_PROBABILITY = 0.95


class Part(NamedTuple):
    title: str
    columns: list[Column]


PARTS = {
    "world": Part(
        "Palms in 3D", [figures.ADE_CM, figures.FDE_CM, figures.ADE_OVER_BEST, figures.COVERAGE, figures.RADIUS]
    ),
    "image": Part("Palms in the image", [figures.ADE_PERCENT, figures.FDE_PERCENT, figures.ADE_OVER_BEST]),
    "masks": Part("Future masks", [figures.PRECISION, figures.RECALL, figures.F1, figures.F1_OVER_BEST]),
}
# By heading, the part and the column that the comparison of recordings shows.
COMPARED = {
    "3D ADE cm": ("world", figures.ADE_CM),
    "3D ADE / best": ("world", figures.ADE_OVER_BEST),
    figures.COVERAGE.heading: ("world", figures.COVERAGE),
    figures.RADIUS_OVER_SPHERE.heading: ("world", figures.RADIUS_OVER_SPHERE),
    "2D ADE / best": ("image", figures.ADE_OVER_BEST),
    "mask F1": ("masks", figures.F1),
    "mask F1 - best": ("masks", figures.F1_OVER_BEST),
}


def as_text(recordings: list[Scores]) -> str:
    """One recording is shown with its tables; several are shown with one table that compares them."""
    alone = len(recordings) == 1
    lines = []
    for scores in recordings:
        lines += [title(scores), *facts(scores)]
        if alone:
            lines += _terminal_tables(scores)
        lines += ["", *verdict(scores), ""]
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
    for row in rows_of(scores, part):
        if row["horizon_s"] >= shortest_horizon_s:
            cells = [column.format(row.get(column.key), intervals) for column in columns]
            lines.append([f"{row['horizon_s']:.2g} s", row["method"], *cells, str(row["outcomes"])])
    return lines


def comparison(recordings: list[Scores]) -> Table:
    """One line for each recording, at one second."""
    lines = [["recording", *COMPARED, "3D forecast %"]]
    for scores in recordings:
        cells = [_compared(scores, part, column) for part, column in COMPARED.values()]
        with_forecast = sum(scores["states"].get(state.label, 0) for state in TrackState if state.has_forecast)
        lines.append([title(scores), *cells, f"{100 * with_forecast:.0f}"])
    return lines


def _compared(scores: Scores, part: str, column: Column) -> str:
    rows = contest(scores, part, VERDICT_HORIZON_S)
    return column.format(rows.forecast.get(column.key)) if rows else NOT_AVAILABLE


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
    held = [
        f"{figures.COVERAGE.format_number(fractions[index])}% at {horizon}" for horizon, fractions in curves.items()
    ]
    return f"Leaving out the missed, the 95% regions held {', '.join(held)}."
