"""Pictures of the best, a typical and the worst forecast, kept as the recording streams past."""

import base64
import math
from collections import Counter
from typing import Any, NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.drawing.canvas import BLACK, WHITE, Canvas
from ego_forecast_ros.drawing.overlay import HAND_COLOURS
from ego_forecast_ros.evaluation.frame_record import FrameRecord
from ego_forecast_ros.geometry.camera import denormalise_px
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.trajectories.types import HAND_NAMES

EXAMPLE_HORIZON = 1  # which of the future masks a picture shows: the one for 0.5 s
MIN_TRAVEL = 0.03  # in metres or normalised coordinates; a resting hand would always be the best
BINS_PER_DOUBLING = 6  # of the error, so a bin is 12% wide
MIN_ERROR = 1e-4  # smaller errors share the lowest bin

OUTCOME_WIDTH_PX = 1
FORECAST_WIDTH_PX = 2
END_DOT_PX = 7
OUTLINE_PX = 2


class Example(NamedTuple):
    """One hand's forecast. Both paths (31, D) are in the world, or both in the image."""

    time_s: float
    hand: int
    ade: float
    forecast: np.ndarray
    outcome: np.ndarray
    record: FrameRecord
    later: FrameRecord  # at `EXAMPLE_HORIZON`


class ExamplePicker:
    """Keeps a histogram of the errors and one example from each bin, so that the median can be shown at the end."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._examples: dict[int, Example] = {}

    def offer(self, example: Example) -> None:
        travel = np.linalg.norm(example.outcome - example.outcome[0], axis=1).max()
        if travel <= MIN_TRAVEL or example.record.picture is None or example.later.picture is None:
            return
        error_bin = round(BINS_PER_DOUBLING * math.log2(max(example.ade, MIN_ERROR)))
        self._counts[error_bin] += 1
        self._examples.setdefault(error_bin, example)

    def summary(self) -> list[dict[str, Any]]:
        """The `pictures` of a report."""
        if not self._examples:
            return []
        bins = sorted(self._examples)
        cumulative = np.cumsum([self._counts[error_bin] for error_bin in bins])
        median_bin = bins[np.searchsorted(cumulative, cumulative[-1] / 2)]
        ranks = {"best": bins[0], "typical": median_bin, "worst": bins[-1]}
        return [_describe(rank, self._examples[error_bin]) for rank, error_bin in ranks.items()]


def _describe(rank: str, example: Example) -> dict[str, Any]:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(_draw(example), cv2.COLOR_RGB2BGR))[1]
    return {
        "rank": rank,
        "time_s": example.time_s,
        "hand": HAND_NAMES[example.hand],
        "ade": example.ade,
        "jpeg": base64.b64encode(jpeg.tobytes()).decode(),
    }


def _draw(example: Example) -> np.ndarray:
    """Above, both paths on the forecast's own frame. Below, the forecast mask's outline on the later frame."""
    record = example.record
    assert record.picture is not None and example.later.picture is not None
    size = record.picture.shape[1], record.picture.shape[0]
    above = Canvas(record.picture.copy(), size)
    _draw_path(above, _to_pixels(example.outcome, record, size), WHITE, OUTCOME_WIDTH_PX)
    _draw_path(above, _to_pixels(example.forecast, record, size), HAND_COLOURS[example.hand], FORECAST_WIDTH_PX)

    below = Canvas(cv2.resize(example.later.picture, size), size)
    below.contour(np.nan_to_num(record.future_masks[EXAMPLE_HORIZON]), WHITE, width=1)
    return np.vstack([above.image, below.image])


def _to_pixels(path: np.ndarray, record: FrameRecord, size: tuple[int, int]) -> np.ndarray:
    """Empty for a 3D path whose camera is unknown."""
    if path.shape[1] == 2:
        return denormalise_px(path, size)
    if record.picture_intrinsics is None or record.world_T_camera is None:
        return np.zeros((0, 2))
    return record.picture_intrinsics.project(transform(invert(record.world_T_camera), path))


def _draw_path(canvas: Canvas, path_px: np.ndarray, colour: tuple[int, ...], width_px: int) -> None:
    """A line that ends in a dot, outlined in black."""
    canvas.line(path_px, BLACK, width_px + OUTLINE_PX)
    canvas.line(path_px, colour, width_px)
    canvas.dots(path_px[np.isfinite(path_px).all(1)][-1:], colour, END_DOT_PX)
