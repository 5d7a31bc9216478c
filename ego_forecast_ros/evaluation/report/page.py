"""A report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Sequence
from html import escape
from typing import Any

from ego_forecast_ros.evaluation.baselines import FORECAST
from ego_forecast_ros.evaluation.report.figures import Scores
from ego_forecast_ros.evaluation.report.plots import line_plot, stage_plot
from ego_forecast_ros.evaluation.report.selection import MAX_DETAILED, MAX_LISTED, omission, worst
from ego_forecast_ros.evaluation.report.tables import PARTS, Table, comparison, facts, table, title
from ego_forecast_ros.evaluation.report.verdict import verdict
from ego_forecast_ros.masks.features import MASK_THRESHOLD

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff }
body { max-width: 1160px; margin: 0 auto; padding: 16px }
h2 { border-top: 1px solid #ccc; margin-top: 1.6em; padding-top: 0.8em; overflow-wrap: anywhere }
.verdict { font-size: 1.15em; font-weight: 600 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: 3px 14px 3px 0; text-align: left; border-bottom: 1px solid #e4e4e4 }
tr.ours { background: #e8f2f9 }
small, .key { color: #595959; font-size: 12px }
.row { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 18px; margin: 16px 0 }
figure { margin: 0 } figcaption { font-weight: 600 } img { width: 100% }
svg text { fill: #444 }
polyline { fill: none } .grid { stroke: #e4e4e4 } .ideal { stroke: #444; stroke-dasharray: 3 4 }
.line { stroke-width: 2.2; stroke-linecap: round; stroke-linejoin: round }
.key span { margin-right: 8px; white-space: nowrap }
.key i { display: inline-block; width: 14px; height: 4px; margin: 0 4px 3px 0 }
"""
METHOD = (
    "ADE is the mean error up to that time, and FDE the error at it. Brackets hold 95% confidence intervals, from "
    "resampling blocks of time; they need 8 s of hands. A hand seen within the last second but not forecast is "
    "missed: it takes the worst baseline's error, and counts as outside its region. A baseline's region is the one "
    "sphere that holds 95% of its errors, chosen in hindsight. Only the 95% level is calibrated: real errors have "
    "heavier tails than a Gaussian. Masks are of either hand, on a 64x48 grid, at a probability of "
    f"{MASK_THRESHOLD}. The best baseline is the one that did best on that recording, at that horizon. The recent "
    "average is the current mask, mixed with its mean over the last few seconds and blurred. Pooled figures "
    "weigh every outcome alike, and their intervals come from resampling whole recordings."
)
PICTURES_KEY = (
    "Above: the forecast for the next second in the hand's colour, and the outcome in white. "
    "Below: half a second later, with the mask that was forecast for then."
)
CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# The unit in which each part's errors are shown, and the scale from the unit in which they are stored.
ERROR_UNITS = {"world": "cm", "image": "% of image"}
ERROR_SCALE = 100


def as_html(recordings: list[Scores], pooled: Sequence[Scores] = ()) -> str:
    elements = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">',
        f"<title>ego_forecast report</title><style>{STYLE}</style><h1>ego_forecast report</h1>",
    ]
    for scores in pooled:
        elements += _section(scores)
    listed = worst(recordings, MAX_LISTED)
    if len(recordings) > 1:
        elements += ["<h2>Side by side, one second ahead</h2>", *_omission(listed, recordings)]
        elements.append(_table(comparison([*pooled, *listed])))
    detailed = worst(recordings, MAX_DETAILED)
    elements += _omission(detailed, recordings)
    for scores in detailed:
        elements += _section(scores)
    elements.append(f"<h2>Method</h2><p>{escape(METHOD)}</p></html>")
    return "\n".join(elements)


def _omission(shown: list[Scores], recordings: list[Scores]) -> list[str]:
    return [f"<p>{escape(omission(shown, recordings))}</p>"] if len(shown) < len(recordings) else []


def _section(scores: Scores) -> list[str]:
    items = "".join(f"<li>{escape(fact)}</li>" for fact in facts(scores))
    elements = [
        f"<h2>{escape(title(scores))}</h2>",
        f'<p class="verdict">{"<br>".join(map(escape, verdict(scores)))}</p>',
        f"<ul>{items}</ul>",
    ]
    if scores["pictures"]:
        pictures = [_picture(picture, ERROR_UNITS[scores["pictures_of"]]) for picture in scores["pictures"]]
        elements += ["<h3>Examples of a moving hand</h3>", _row(pictures), f"<small>{PICTURES_KEY}</small>"]
    for part in PARTS:
        if scores[part]:
            elements += [f"<h3>{PARTS[part].title}</h3>", _table(table(scores, part)), _row(_plots(scores, part))]
    if scores["stages"]:
        elements.append(_row([stage_plot("Time per stage", scores["stages"])]))
    return elements


def _plots(scores: Scores, part: str) -> list[str]:
    figures = scores[part]
    plots = []
    if "by_horizon" in figures:  # masks and pooled scores have no such curves
        unit = ERROR_UNITS[part]
        plots.append(line_plot("Error by horizon", figures["by_horizon"], "seconds ahead", unit, ERROR_SCALE))
        plots.append(
            line_plot("Error over time", figures["over_time"], "seconds into the recording", unit, ERROR_SCALE)
        )
    if figures["calibration"]:
        labels = "stated probability", "fraction that came true"
        plots.append(line_plot("Calibration", figures["calibration"], *labels, diagonal=True))
    return plots


def _picture(picture: dict[str, Any], unit: str) -> str:
    where = f"{picture['hand']} hand at {picture['time_s']:.1f} s"
    caption = escape(f"{picture['rank'].capitalize()}: {where}, ADE {ERROR_SCALE * picture['ade']:.1f} {unit}")
    image = f'<img alt="{caption}" src="data:image/jpeg;base64,{escape(picture["jpeg"])}">'
    return f"<figure><figcaption>{caption}</figcaption>{image}</figure>"


def _row(figures: list[str]) -> str:
    return f'<div class="row">{"".join(figures)}</div>'


def _table(lines: Table) -> str:
    headings, *rows = lines
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(map(_table_row, rows))
    return f'<div class="scroll"><table><tr>{head}</tr>{body}</table></div>'


def _table_row(cells: list[str]) -> str:
    method = cells[1]
    opening = "<tr class=ours>" if method == FORECAST else "<tr>"
    return f"{opening}{''.join(map(_table_cell, cells))}</tr>"


def _table_cell(text: str) -> str:
    """An interval in brackets is set smaller."""
    value, bracket, interval = escape(text).partition(" (")
    return f"<td>{value} <small>({interval}</small></td>" if bracket else f"<td>{value}</td>"
