"""Hand masks as COCO instance annotations, which CVAT and Label Studio import and export.

In COCO's coordinates a pixel's corner is at whole numbers, and its centre half a pixel further.
"""

from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.training.labelling.stills import CLASSES

OUTLINE_TOLERANCE_PX = 1.5  # fewer corners are easier to drag
MIN_CORNERS = 3
SUBPIXEL_BITS = 4
MAX_COORDINATE_PX = 1e5  # keeps a polygon's fixed-point corners within 32 bits

# In a compressed run length, each character holds five bits of the number, lowest first.
FIRST_CHARACTER = ord("0")
BITS_PER_CHARACTER = 5
CONTINUES_BIT = 0x20
SIGN_BIT = 0x10
MAX_RUN_BITS = 35
ABSOLUTE_RUNS = 3  # each later run is stored as its difference from the last run but one


def to_coco(masks: dict[str, np.ndarray]) -> dict[str, Any]:
    """`masks` are keyed by their images' file names. Each part of a hand becomes one polygon."""
    images = []
    annotations: list[dict[str, Any]] = []
    for image_id, (file_name, mask) in enumerate(masks.items(), start=1):
        images.append({"id": image_id, "file_name": file_name, "width": mask.shape[1], "height": mask.shape[0]})
        for label in range(1, len(CLASSES)):
            for corners_px in _outlines(mask == label):
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": label}
                annotations.append(ids | _polygon_fields(corners_px))
    categories = [{"id": label, "name": name, "supercategory": ""} for label, name in enumerate(CLASSES) if label]
    info = {"description": "Model-labelled by ego_forecast, for correction"}
    return {"info": info, "licenses": [], "categories": categories, "images": images, "annotations": annotations}


def decode_segmentation(segmentation: list | dict, shape: tuple[int, ...]) -> np.ndarray:
    """The boolean mask of an annotation's polygons or run lengths. Raises ValueError if they make no sense."""
    if not segmentation:
        raise ValueError("an annotation has no outline; draw polygons or masks, not boxes")
    if isinstance(segmentation, dict):
        return _decode_runs(segmentation, shape)
    mask = np.zeros(shape, np.uint8)
    for polygon in segmentation:
        corners_px = np.array(polygon, float).reshape(-1, 2) - 0.5
        if len(corners_px) < MIN_CORNERS or not (abs(corners_px) < MAX_COORDINATE_PX).all():
            raise ValueError("a polygon has too few corners, or one far outside the image")
        cv2.fillPoly(mask, [np.round(corners_px * 2**SUBPIXEL_BITS).astype(np.int32)], [1], shift=SUBPIXEL_BITS)
    return mask > 0


def _outlines(region: np.ndarray) -> list[np.ndarray]:
    contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    polygons = [cv2.approxPolyDP(contour, OUTLINE_TOLERANCE_PX, closed=True)[:, 0] for contour in contours]
    return [polygon for polygon in polygons if len(polygon) >= MIN_CORNERS]


def _polygon_fields(corners_px: np.ndarray) -> dict[str, Any]:
    return {
        "segmentation": [(corners_px + 0.5).ravel().tolist()],
        "bbox": cv2.boundingRect(corners_px),
        "area": cv2.contourArea(corners_px),
        "iscrowd": 0,
    }


def _decode_runs(segmentation: dict, shape: tuple[int, ...]) -> np.ndarray:
    """Runs go down the columns, and alternate between off and on."""
    counts = segmentation["counts"]
    runs = _decompress(counts) if isinstance(counts, str) else counts
    if tuple(segmentation["size"]) != shape or sum(runs) != np.prod(shape) or min(runs) < 0:
        raise ValueError("a mask's run lengths do not fit its image")
    is_on = np.arange(len(runs)) % 2 == 1
    return is_on.repeat(runs).reshape(shape, order="F")


def _decompress(text: str) -> list[int]:
    runs: list[int] = []
    number = 0
    bit_count = 0
    for character in text:
        code = ord(character) - FIRST_CHARACTER
        number |= code % CONTINUES_BIT << bit_count
        bit_count += BITS_PER_CHARACTER
        if bit_count > MAX_RUN_BITS:
            raise ValueError("a mask's run lengths are damaged")
        if code & CONTINUES_BIT:
            continue
        if code & SIGN_BIT:
            number -= 1 << bit_count
        runs.append(number + runs[-2] if len(runs) >= ABSOLUTE_RUNS else number)
        number = 0
        bit_count = 0
    return runs
