"""A report's figures as rows of text, for the terminal and the page alike."""

import math
from typing import Any

from ego_forecast_ros.evaluation.tally import FORECAST
from ego_forecast_ros.support.text import aligned

Scores = dict[str, Any]
# Each part's title, and its columns: key, heading, scale and decimals.
PARTS: dict[str, tuple[str, list[tuple[str, str, float, int]]]] = {
    "world": (
        "Palms in 3D",
        [
            ("ade", "ADE cm", 100, 2),
            ("fde", "FDE cm", 100, 2),
            ("ade_over_damped", "ADE / damped", 1, 2),
            ("coverage", "95% region holds %", 100, 1),
            ("radius", "its radius cm", 100, 1),
        ],
    ),
    "image": (
        "Palms in the image",
        [
            ("ade", "ADE % of image", 100, 2),
            ("fde", "FDE % of image", 100, 2),
            ("ade_over_damped", "ADE / damped", 1, 2),
        ],
    ),
    "masks": ("Future masks", [(key, key.replace("f1", "F1"), 1, 1) for key in ("precision", "recall", "f1")]),
}


def table(scores: Scores, part: str, intervals: bool = True, shortest_s: float = 0) -> list[list[str]]:
    columns = PARTS[part][1]
    lines = [["ahead", "method", *(heading for _, heading, _, _ in columns), "outcomes"]]
    for row in scores[part]["rows"]:
        if row["horizon_s"] >= shortest_s:
            cells = (figure(row.get(key), scale, decimals, intervals) for key, _, scale, decimals in columns)
            lines.append([f"{row['horizon_s']:.2g} s", row["method"], *cells, str(row["outcomes"])])
    return lines


def figure(estimate: dict[str, Any] | None, scale: float, decimals: int, interval: bool = True) -> str:
    if not estimate or estimate["value"] is None or math.isnan(estimate["value"]):
        return "n/a"
    low_high = estimate["interval"] if interval else None
    spread = " ({:.{d}f} to {:.{d}f})".format(*(scale * end for end in low_high), d=decimals) if low_high else ""
    return f"{scale * estimate['value']:.{decimals}f}{spread}"


def comparison(recordings: list[Scores]) -> list[list[str]]:
    """One line for each recording, at one second."""
    picks = [("world", 0), ("world", 2), ("world", 3), ("image", 2), ("masks", 2)]
    lines = [
        [
            "recording",
            "3D ADE cm",
            "3D ADE / damped",
            "95% region holds %",
            "2D ADE / damped",
            "mask F1",
            "3D forecast %",
        ]
    ]
    for scores in recordings:
        cells = []
        for part, column in picks:
            key, _, scale, decimals = PARTS[part][1][column]
            cells.append(figure(_at_one_second(scores, part).get(key), scale, decimals))
        share = sum(scores["states"].get(state, 0) for state in ("forecast", "bridged"))
        lines.append([title(scores), *cells, f"{100 * share:.0f}"])
    return lines


def title(scores: Scores) -> str:
    return str(scores["name"]) + (" (partial)" if scores["partial"] else "")


def verdict(scores: Scores) -> str:
    part = "world" if _ratio(scores, "world") else "image"
    if not (estimate := _ratio(scores, part)):
        return "No hand was followed for a whole second, so there is no verdict."
    where = "In 3D" if part == "world" else "In the image"
    if not estimate["interval"]:
        return f"{where}, the error over 1 s is {figure(estimate, 1, 2)} of damped velocity's: too short to be sure."
    low, high = estimate["interval"]
    judged = "beats" if high < 1 else "loses to" if low > 1 else "cannot be told apart from"
    return f"{where}, the forecast {judged} damped velocity: over 1 s, {figure(estimate, 1, 2)} times its error."


def facts(scores: Scores) -> list[str]:
    states = ", ".join(f"{state} {100 * share:.1f}%" for state, share in scores["states"].items())
    counts = [
        f"{PARTS[p][0]}: {scores[p]['samples']} samples, {scores[p]['missed']} missed."
        for p in ("world", "image")
        if scores[p]
    ]
    return [
        f"{scores['frames']} frames over {scores['duration_s']:.1f} s; {scores['models']}.",
        f"Scored against {scores['truth']}.",
        f"Share of each hand's time: {states}.",
        *([" ".join(counts)] if counts else []),
        *_coverage_when_forecast(scores),
        *(f"Note: {note}." for note in scores["notes"]),
    ]


def as_text(recordings: list[Scores]) -> str:
    lines = []
    for scores in recordings:
        lines += [title(scores), *facts(scores)]
        for part in ("world" if scores["world"] else "image", "masks") if len(recordings) == 1 else ():
            if scores[part]:
                lines += ["", PARTS[part][0], *aligned(table(scores, part, intervals=False, shortest_s=0.5))]
        lines += ["", verdict(scores), ""]
    return "\n".join(lines + (aligned(comparison(recordings)) if len(recordings) > 1 else [])).rstrip()


def _coverage_when_forecast(scores: Scores) -> list[str]:
    if not (scores["world"] and scores["world"]["missed"]):
        return []
    levels = dict(scores["world"]["calibration"])
    at = levels.pop("x").index(0.95)
    held = (f"{figure({'value': shares[at]}, 100, 1, False)}% at {horizon}" for horizon, shares in levels.items())
    return [f"Leaving out the missed, the 95% regions held {', '.join(held)}."]


def _at_one_second(scores: Scores, part: str) -> dict[str, Any]:
    rows = scores[part]["rows"] if scores[part] else []
    return next((row for row in rows if row["horizon_s"] == 1 and row["method"] == FORECAST), {})


def _ratio(scores: Scores, part: str) -> dict[str, Any] | None:
    estimate = _at_one_second(scores, part).get("ade_over_damped")
    return None if figure(estimate, 1, 2) == "n/a" else estimate
