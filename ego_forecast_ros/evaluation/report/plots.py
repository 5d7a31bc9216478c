"""Small SVG plots. Lengths are in the SVG's own units, with y pointing down."""

from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np

from ego_forecast_ros.support.windows import true_runs

COLOURS = ("#0072b2", "#999999", "#cc79a7", "#e69f00", "#009e73")  # from Okabe and Ito's colour-blind-safe set
WIDTH = 360
FONT_SIZE = 11
BASELINE_DROP = 4  # lowers a text so that its middle is level with a point
LABEL_GAP = 5

# A line plot, and the edges of the area inside its axes.
HEIGHT = 230
LEFT = 46
RIGHT = WIDTH - 12
TOP = 10
BOTTOM = HEIGHT - 38
MAX_TICK_STEPS = 5
TICK_SLACK = 0.999  # a value that passes a tick only by rounding does not add another

# A bar plot.
BAR_LEFT = 150
BAR_TOP = 8
BAR_LENGTH = 130
BAR_HEIGHT = 16
BAR_SPACING = 24
MIN_LONGEST_MS = 1e-3  # avoids dividing by zero


def line_plot(
    title: str, series: dict[str, Any], x_label: str, y_label: str, y_scale: float = 1, diagonal: bool = False
) -> str:
    """`series` holds `x` and a list for each line, with None or NaN at its gaps.

    With `diagonal`, both axes run from 0 to 1, and the line y = x is drawn.
    """
    x = np.array(series["x"], float)
    curves = {name: y_scale * np.array(values, float) for name, values in series.items() if name != "x"}
    colours = dict(zip(curves, COLOURS, strict=False))
    axes = _Axes(np.ones(1), np.ones(1)) if diagonal else _Axes(x, np.array(list(curves.values())))
    elements = axes.grid_and_labels(x_label, y_label)
    if diagonal:
        elements.append(axes.polyline([(0, 0), (1, 1)], 'class="ideal"'))
    for name, colour in reversed(colours.items()):  # the first line is drawn on top
        y = curves[name]
        for run in true_runs(np.isfinite(x + y)):
            indices = [run[0], *run]  # with the first point doubled, a lone point shows as a dot
            elements.append(axes.polyline(zip(x[indices], y[indices], strict=True), f'class="line" stroke="{colour}"'))
    legend = [f'<span><i style="background:{colour}"></i>{escape(name)}</span>' for name, colour in colours.items()]
    return _figure(title, elements, HEIGHT, " ".join(legend))


def stage_plot(title: str, stages: dict[str, dict[str, float]]) -> str:
    """A solid bar for each stage's median time, over a pale one for its 99th percentile."""
    longest_ms = max(MIN_LONGEST_MS, *(times["p99_ms"] for times in stages.values()))
    elements = []
    for row, (stage, times) in enumerate(stages.items()):
        top = BAR_TOP + BAR_SPACING * row
        text_y = top + BAR_HEIGHT / 2 + BASELINE_DROP
        p99_length = BAR_LENGTH * times["p99_ms"] / longest_ms
        median_length = BAR_LENGTH * times["median_ms"] / longest_ms
        figures = f"{times['median_ms']:.3g} / {times['p99_ms']:.3g}"
        elements += [
            _bar(top, p99_length, opacity=0.3),
            _bar(top, median_length, opacity=1),
            _text(BAR_LEFT - LABEL_GAP, text_y, stage, "end"),
            _text(BAR_LEFT + p99_length + LABEL_GAP, text_y, figures, "start"),
        ]
    height = BAR_TOP + BAR_SPACING * len(stages) + BASELINE_DROP
    return _figure(title, elements, height, "median / 99th percentile, in ms")


class _Axes:
    """Both start at zero, and end at a round number that holds the values."""

    def __init__(self, x_values: np.ndarray, y_values: np.ndarray) -> None:
        self._x_ticks = _ticks(x_values)
        self._y_ticks = _ticks(y_values)

    def polyline(self, points: Iterable[tuple[float, float]], attributes: str) -> str:
        coordinates = " ".join(f"{self._svg_x(x):.1f},{self._svg_y(y):.1f}" for x, y in points)
        return f'<polyline points="{coordinates}" {attributes}/>'

    def grid_and_labels(self, x_label: str, y_label: str) -> list[str]:
        elements = []
        for y in self._y_ticks:
            elements.append(self.polyline([(0, y), (self._x_ticks[-1], y)], 'class="grid"'))
            elements.append(_text(LEFT - LABEL_GAP, self._svg_y(y) + BASELINE_DROP, f"{y:g}", "end"))
        for x in self._x_ticks:
            elements.append(_text(self._svg_x(x), BOTTOM + FONT_SIZE + BASELINE_DROP, f"{x:g}"))
        elements.append(_text((LEFT + RIGHT) / 2, HEIGHT - BASELINE_DROP, x_label))
        elements.append(f'<g transform="rotate(-90)">{_text(-(TOP + BOTTOM) / 2, FONT_SIZE, y_label)}</g>')
        return elements

    def _svg_x(self, x: float) -> float:
        return LEFT + x / self._x_ticks[-1] * (RIGHT - LEFT)

    def _svg_y(self, y: float) -> float:
        return BOTTOM - y / self._y_ticks[-1] * (BOTTOM - TOP)


def _ticks(values: np.ndarray) -> list[float]:
    """Ticks from zero, in steps of 1, 2 or 5 times a power of ten."""
    highest = float(values[np.isfinite(values)].max(initial=0)) or 1
    power_of_ten = 10 ** np.floor(np.log10(highest / MAX_TICK_STEPS))
    sizes = power_of_ten * np.array([1, 2, 5, 10])
    step = sizes[MAX_TICK_STEPS * sizes >= highest * TICK_SLACK].min()
    steps = np.ceil(highest * TICK_SLACK / step)
    return (step * np.arange(steps + 1)).tolist()


def _bar(top: float, length: float, opacity: float) -> str:
    box = f'x="{BAR_LEFT}" y="{top}" width="{length:.1f}" height="{BAR_HEIGHT}"'
    return f'<rect {box} fill="{COLOURS[0]}" opacity="{opacity}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _figure(title: str, elements: list[str], height: int, legend: str) -> str:
    attributes = f'viewBox="0 0 {WIDTH} {height}" font-size="{FONT_SIZE}" role="img" aria-label="{escape(title)}"'
    svg = f"<svg {attributes}>{''.join(elements)}</svg>"
    return f'<figure><figcaption>{escape(title)}</figcaption>{svg}<div class="key">{legend}</div></figure>'
