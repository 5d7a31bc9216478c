"""Pictures of the best, a typical and the worst forecast, kept as the recording streams past."""

import base64
import math
from collections import Counter
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.drawing.overlay import BLACK, HAND_COLOURS, WHITE
from ego_forecast_ros.evaluation.moments import Moment
from ego_forecast_ros.geometry.camera import denormalise_px
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.trajectories.types import HAND_NAMES

STEPS_PER_DOUBLING = 6
MIN_TRAVEL = 0.03  # metres, or shares of the image; a resting hand would always be the best


class Gallery:
    """Keeps one sample for each size of error, so any quantile can be shown at the end."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._kept: dict[int, tuple[Any, ...]] = {}

    def offer(self, time_s: float, error: float, hand: int, then: Moment, later: Moment, paths: np.ndarray) -> None:
        """`paths` (2, 31, D) are the forecast and the outcome."""
        moving = np.linalg.norm(paths[1] - paths[1, 0], axis=1).max() > MIN_TRAVEL
        if moving and then.picture is not None and later.picture is not None:
            size = round(STEPS_PER_DOUBLING * math.log2(max(error, 1e-4)))
            self._counts[size] += 1
            self._kept.setdefault(size, (time_s, error, hand, then, later, paths))

    def summary(self) -> list[dict[str, Any]]:
        if not self._kept:
            return []
        sizes = sorted(self._kept)
        running = np.cumsum([self._counts[size] for size in sizes])
        chosen = {"best": sizes[0], "typical": sizes[np.searchsorted(running, running[-1] / 2)], "worst": sizes[-1]}
        return [{"rank": rank, **_draw(*self._kept[size])} for rank, size in chosen.items()]


def _draw(time_s: float, error: float, hand: int, then: Moment, later: Moment, paths: np.ndarray) -> dict[str, Any]:
    assert then.picture is not None and later.picture is not None
    size = then.picture.shape[1], len(then.picture)
    before, after = then.picture.copy(), cv2.resize(later.picture, size)
    if paths.shape[2] == 2:
        paths_px = denormalise_px(paths, size)
    elif then.lens and then.world_T_camera is not None:
        paths_px = then.lens.project(transform(invert(then.world_T_camera), paths))
    else:
        paths_px = np.zeros((2, 0, 2))
    for path_px, colour, width in zip(paths_px[::-1], (WHITE, HAND_COLOURS[hand]), (1, 2), strict=True):
        points = (16 * path_px[np.isfinite(path_px).all(1)].clip(-1e4, 1e4)).astype(np.int32)
        for paint, extra in ((BLACK, 2), (colour, 0)):
            cv2.polylines(before, [points], False, paint, width + extra, cv2.LINE_AA, shift=4)
            cv2.polylines(before, [points[-1:].repeat(2, 0)], False, paint, 7 + extra, cv2.LINE_AA, shift=4)
    region = cv2.resize(np.nan_to_num(then.future_masks[1]), size) >= MASK_THRESHOLD
    outlines = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(after, outlines, -1, WHITE, 1, cv2.LINE_AA)
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(np.vstack([before, after]), cv2.COLOR_RGB2BGR))[1]
    return {"time_s": time_s, "hand": HAND_NAMES[hand], "ade": error, "jpeg": base64.b64encode(jpeg.tobytes()).decode()}
