"""The legend along the bottom of an overlay: a grid of marks, each with its meaning."""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.drawing.canvas import DARKENING, FONT, NOMINAL_WIDTH_PX, Colour

COLUMNS = 4
ROWS = 2
MIN_WIDTH_PX = 400  # narrower pictures get no legend, which could not be read
MAX_HEIGHT_FRACTION = 0.2  # nor do those of which it would hide more

# The layout at the nominal width. It is drawn larger, and then shrunk to fit the picture.
OVERSAMPLING = 2
ROW_PX = 18
MARGIN_PX = 3
MARK_X_PX = 19
TEXT_X_PX = 38
TEXT_DROP_PX = 4
TEXT_SCALE = 0.42
HALF_BOX_PX = np.array([11, 5])
DOT_RADIUS_PX = 2
END_RADIUS_PX = 4


class Mark(Enum):
    PATCH = auto()
    THICK_OUTLINE = auto()
    THIN_OUTLINE = auto()
    PATH = auto()
    RING = auto()
    DOTS = auto()


BOX_LINES_PX = {Mark.PATCH: cv2.FILLED, Mark.THICK_OUTLINE: 2 * OVERSAMPLING, Mark.THIN_OUTLINE: 1}  # on the sheet


class Key(NamedTuple):
    mark: Mark
    colour: Colour
    meaning: str


def draw_legend(image: np.ndarray, keys: tuple[Key, ...], first_cell: int = 0) -> None:
    """Draw in place. With `first_cell`, add to a legend whose earlier cells are already drawn."""
    height, width = image.shape[:2]
    if width < MIN_WIDTH_PX:
        return
    lettering = _lettering(keys, first_cell, width)
    if len(lettering) > MAX_HEIGHT_FRACTION * height:
        return
    strip = image[-len(lettering) :]
    cv2.addWeighted(strip, 1 if first_cell else 1 / DARKENING, lettering, 1, 0, dst=strip)


@lru_cache(maxsize=4)
def _lettering(keys: tuple[Key, ...], first_cell: int, width_px: int) -> np.ndarray:
    """The keys on black."""
    height_px = ROWS * ROW_PX + 2 * MARGIN_PX
    sheet = np.zeros((OVERSAMPLING * height_px, OVERSAMPLING * NOMINAL_WIDTH_PX, 3), np.uint8)
    for cell, key in enumerate(keys, start=first_cell):
        row, column = divmod(cell, COLUMNS)
        left_px = np.array([column * NOMINAL_WIDTH_PX / COLUMNS, MARGIN_PX + (row + 0.5) * ROW_PX])
        _draw_mark(sheet, key, left_px + (MARK_X_PX, 0))
        origin = _on_sheet(left_px + (TEXT_X_PX, TEXT_DROP_PX))
        cv2.putText(sheet, key.meaning, origin, FONT, OVERSAMPLING * TEXT_SCALE, key.colour, OVERSAMPLING, cv2.LINE_AA)
    return cv2.resize(sheet, (width_px, round(height_px * width_px / NOMINAL_WIDTH_PX)), interpolation=cv2.INTER_AREA)


def _draw_mark(sheet: np.ndarray, key: Key, centre_px: np.ndarray) -> None:
    left, centre, right = (_on_sheet(centre_px + (side * HALF_BOX_PX[0], 0)) for side in (-1, 0, 1))
    if key.mark in BOX_LINES_PX:
        corners = _on_sheet(centre_px - HALF_BOX_PX), _on_sheet(centre_px + HALF_BOX_PX)
        cv2.rectangle(sheet, *corners, key.colour, BOX_LINES_PX[key.mark])
    elif key.mark == Mark.RING:
        cv2.ellipse(sheet, centre, _on_sheet(HALF_BOX_PX), 0, 0, 360, key.colour, OVERSAMPLING, cv2.LINE_AA)
    elif key.mark == Mark.PATH:
        cv2.line(sheet, left, right, key.colour, OVERSAMPLING * DOT_RADIUS_PX)
        cv2.circle(sheet, right, OVERSAMPLING * END_RADIUS_PX, key.colour, cv2.FILLED, cv2.LINE_AA)
    else:
        cv2.line(sheet, left, right, key.colour)
        for dot in (left, centre, right):
            cv2.circle(sheet, dot, OVERSAMPLING * DOT_RADIUS_PX, key.colour, cv2.FILLED, cv2.LINE_AA)


def _on_sheet(nominal_px: np.ndarray) -> list[int]:
    return (OVERSAMPLING * nominal_px).astype(int).tolist()
