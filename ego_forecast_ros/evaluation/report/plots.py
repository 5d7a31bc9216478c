"""Small SVG plots."""

from html import escape
from typing import Any

import numpy as np

from ego_forecast_ros.support.windows import true_runs

WIDTH, HEIGHT, LEFT, TOP, BOTTOM, RIGHT = 360, 230, 46, 10, 38, 12
COLOURS = ("#0072b2", "#999999", "#cc79a7", "#e69f00")  # from Okabe and Ito's colour-blind-safe set


def lines(
    title: str, series: dict[str, Any], x_label: str, y_label: str, scale: float = 1, diagonal: bool = False
) -> str:
    """`series` holds `x` and a list for each line, with None or NaN at its gaps."""
    x = np.array(series["x"], float)
    ys = {name: scale * np.array(values, float) for name, values in series.items() if name != "x"}
    x_ticks, y_ticks = (_ticks(np.ones(1) if diagonal else values) for values in (x, np.array(list(ys.values()))))

    def at(x: float, y: float) -> tuple[float, float]:
        return round(LEFT + x / x_ticks[-1] * (WIDTH - LEFT - RIGHT), 1), round(
            HEIGHT - BOTTOM - y / y_ticks[-1] * (HEIGHT - BOTTOM - TOP), 1
        )

    def line(points: list[tuple[float, float]], style: str) -> str:
        return f'<polyline points="{" ".join("{},{}".format(*at(*point)) for point in points)}" {style}/>'

    parts = [
        line([(0, y), (x_ticks[-1], y)], 'class="grid"') + _text(LEFT - 5, at(0, y)[1] + 4, f"{y:g}", "end")
        for y in y_ticks
    ]
    parts += [_text(at(tick, 0)[0], HEIGHT - BOTTOM + 15, f"{tick:g}") for tick in x_ticks]
    parts += [
        _text((WIDTH + LEFT) / 2, HEIGHT - 4, x_label),
        f'<g transform="rotate(-90)">{_text((BOTTOM - HEIGHT) / 2, 11, y_label)}</g>',
    ]
    parts += [line([(0, 0), (1, 1)], 'class="ideal"')] * diagonal
    for y, colour in reversed(list(zip(ys.values(), COLOURS, strict=False))):
        for stretch in true_runs(np.isfinite(x + y)):
            parts.append(line([(x[n], y[n]) for n in (stretch[0], *stretch)], f'class="line" stroke="{colour}"'))
    keys = (
        f'<span><i style="background:{colour}"></i>{escape(name)}</span>'
        for name, colour in zip(ys, COLOURS, strict=False)
    )
    return _figure(title, parts, HEIGHT, " ".join(keys))


def bars(title: str, stages: dict[str, dict[str, float]]) -> str:
    longest_ms, parts = max(max(times["p99_ms"] for times in stages.values()), 1e-3), []
    for row, (stage, times) in enumerate(stages.items()):
        y, widths = 8 + 24 * row, [130 * times[key] / longest_ms for key in ("p99_ms", "median_ms")]
        parts += [
            f'<rect x="150" y="{y}" width="{w:.1f}" height="16" fill="{COLOURS[0]}" opacity="{o}"/>'
            for w, o in zip(widths, (0.3, 1), strict=True)
        ]
        figures = f"{times['median_ms']:.3g} / {times['p99_ms']:.3g}"
        parts += [_text(145, y + 12, stage, "end"), _text(155 + widths[0], y + 12, figures, "start")]
    return _figure(title, parts, 12 + 24 * len(stages), "median / 99th percentile, in ms")


def _ticks(values: np.ndarray) -> list[float]:
    top = float(values[np.isfinite(values)].max(initial=0)) or 1
    step = min(size for size in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(top / 5)) if 5 * size >= top * 0.999)
    return (step * np.arange(np.ceil(top / step * 0.999) + 1)).tolist()


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _figure(title: str, parts: list[str], height: int, key: str) -> str:
    svg = f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
    return f'<figure><figcaption>{escape(title)}</figcaption>{svg}<div class="key">{key}</div></figure>'
