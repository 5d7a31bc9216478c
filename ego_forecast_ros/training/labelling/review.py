"""Write a set's stills for a person to check: for an annotation tool, for a paint program, and as a contact sheet."""

import shutil
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.support.text import write_json
from ego_forecast_ros.training.labelling.coco import to_coco
from ego_forecast_ros.training.labelling.stills import CLASS_COLOURS, Still, write_image

FOLDER = "review"
SHEET_COLUMNS = 5
TILE_SIZE = (320, 240)
TINT_WEIGHT = 0.4
CAPTION_HEIGHT_PX = 22
CAPTION_ORIGIN_PX = (4, 15)
CAPTION_SCALE = 0.5
WHITE = (255, 255, 255)


def write_review(root: Path, stills: list[Still], out: Path) -> None:
    """`root` is the set, and `out` a new folder."""
    (out / "images").mkdir(parents=True)
    masks = {}
    tiles = []
    for still in stills:
        image_path = still.image_path(root)
        mask = masks[image_path.name] = still.predicted_mask(root)
        shutil.copyfile(image_path, out / "images" / image_path.name)
        write_image(out / "masks" / f"{still.name}.png", CLASS_COLOURS[mask])
        tiles.append(_tile(still.name, still.rgb(root), mask))
    write_json(to_coco(masks), out / "annotations.json")
    write_image(out / "sheet.jpg", _grid(tiles))


def _tile(caption: str, rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    tinted = cv2.addWeighted(rgb, 1 - TINT_WEIGHT, CLASS_COLOURS[mask], TINT_WEIGHT, 0)
    picture = shrink(np.where(mask[..., None] > 0, tinted, rgb), TILE_SIZE)
    strip = np.zeros((CAPTION_HEIGHT_PX, TILE_SIZE[0], 3), np.uint8)
    cv2.putText(strip, caption, CAPTION_ORIGIN_PX, cv2.FONT_HERSHEY_SIMPLEX, CAPTION_SCALE, WHITE, lineType=cv2.LINE_AA)
    return np.vstack([strip, picture])


def _grid(tiles: list[np.ndarray]) -> np.ndarray:
    padded = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % SHEET_COLUMNS)
    return np.vstack(
        [np.hstack(padded[first : first + SHEET_COLUMNS]) for first in range(0, len(tiles), SHEET_COLUMNS)]
    )
