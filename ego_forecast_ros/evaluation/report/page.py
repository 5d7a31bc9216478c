"""A report as one HTML page, with no script and nothing to fetch."""

from html import escape

from ego_forecast_ros.evaluation.report import plots
from ego_forecast_ros.evaluation.report.tables import PARTS, Scores, comparison, facts, table, title, verdict
from ego_forecast_ros.evaluation.tally import FORECAST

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
svg text { font-size: 11px; fill: #444 }
polyline { fill: none } .grid { stroke: #e4e4e4 } .ideal { stroke: #444; stroke-dasharray: 3 4 }
.line { stroke-width: 2.2; stroke-linecap: round; stroke-linejoin: round }
.key span { margin-right: 8px; white-space: nowrap }
.key i { display: inline-block; width: 14px; height: 4px; margin: 0 4px 3px 0 }
"""
METHOD = (
    "ADE is the mean error up to that time, and FDE the error at it. Brackets hold 95% confidence intervals, from "
    "resampling stretches of time; they need 8 s of hands. A hand seen within the last second but not forecast is "
    "missed: it takes the worst baseline's error, and counts as outside its region. A baseline's region is the one "
    "sphere that holds 95% of its errors, chosen in hindsight. Only the 95% level is calibrated: real errors have "
    "heavier tails than a Gaussian. Masks are of either hand, on a 64x48 grid, at a probability of 0.35."
)
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
UNITS = {"world": "cm", "image": "% of image"}


def as_html(recordings: list[Scores]) -> str:
    overview = (
        ["<h2>Side by side, one second ahead</h2>", _table(comparison(recordings))] if len(recordings) > 1 else []
    )
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            f"<title>ego_forecast report</title><style>{STYLE}</style><h1>ego_forecast report</h1>",
            *overview,
            *(part for scores in recordings for part in _section(scores)),
            f"<h2>Method</h2><p>{escape(METHOD)}</p></html>",
        ]
    )


def _section(scores: Scores) -> list[str]:
    parts = [f"<h2>{escape(title(scores))}</h2>", f'<p class="verdict">{escape(verdict(scores))}</p>']
    parts.append("<ul>" + "".join(f"<li>{escape(fact)}</li>" for fact in facts(scores)) + "</ul>")
    if scores["pictures"]:
        parts += [
            "<h3>Moments of a moving hand</h3>",
            _row([_picture(p, scores["pictures_of"]) for p in scores["pictures"]]),
        ]
        parts.append(
            "<small>Above: the forecast for the next second in the hand's colour, and the outcome in white. "
            "Below: half a second later, with the mask that was forecast for then.</small>"
        )
    for part, (heading, _) in PARTS.items():
        if figures := scores[part]:
            drawn = []
            if part in UNITS:
                drawn.append(plots.lines("Error by horizon", figures["by_horizon"], "seconds ahead", UNITS[part], 100))
                drawn.append(
                    plots.lines("Error over time", figures["over_time"], "seconds into the recording", UNITS[part], 100)
                )
            if figures["calibration"]:
                drawn.append(
                    plots.lines(
                        "Calibration", figures["calibration"], "stated probability", "share that came true", 1, True
                    )
                )
            parts += [f"<h3>{heading}</h3>", _table(table(scores, part)), _row(drawn)]
    return parts + ([_row([plots.bars("Time per stage", scores["stages"])])] if scores["stages"] else [])


def _picture(picture: dict, space: str) -> str:
    about = f"{picture['hand']} hand at {picture['time_s']:.1f} s, ADE {100 * picture['ade']:.1f} {UNITS[space]}"
    caption = escape(f"{picture['rank'].capitalize()}: {about}")
    image = f'<img alt="{caption}" src="data:image/jpeg;base64,{escape(picture["jpeg"])}">'
    return f"<figure><figcaption>{caption}</figcaption>{image}</figure>"


def _row(figures: list[str]) -> str:
    return f'<div class="row">{"".join(figures)}</div>'


def _table(lines: list[list[str]]) -> str:
    def cell(text: str) -> str:
        value, bracket, interval = escape(text).partition(" (")
        return f"<td>{value} <small>({interval}</small></td>" if bracket else f"<td>{value}</td>"

    head = "".join(f"<th>{escape(heading)}</th>" for heading in lines[0])
    rows = (
        ("<tr class=ours>" if line[1] == FORECAST else "<tr>") + "".join(map(cell, line)) + "</tr>"
        for line in lines[1:]
    )
    return f'<div class="scroll"><table><tr>{head}</tr>{"".join(rows)}</table></div>'
