"""Read the masks that a user has put into a labelled set's `corrections` folder, as PNG images or COCO files."""

import json
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import expecting
from ego_forecast_ros.training.labelling.coco import decode_segmentation
from ego_forecast_ros.training.labelling.stills import CLASS_COLOURS, CLASSES, NAME_PATTERN, Still

FOLDER = "corrections"
UNDECIDED = len(CLASSES)  # a pixel between two colours, as on a soft brush's edge
MAX_FILE_BYTES = 64 << 20

COLOUR_TOLERANCE = 40  # in each channel
MAX_EDGE_WIDTH_PX = 6  # a wider patch of another colour is a mistake
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_SIZE = struct.Struct(">16xII")
# CVAT's "Segmentation mask" export names its colours in this file, and has a second image of each frame by instance.
LABEL_MAP = "labelmap.txt"
INSTANCES_FOLDER = "SegmentationObject"

Shapes = dict[str, tuple[int, ...]]  # each still's height and width, by name


def read_corrections(root: Path, stills: list[Still]) -> dict[str, np.ndarray]:
    """Return masks by their stills' names. Their values are indices into CLASSES, or UNDECIDED."""
    folder = root / FOLDER
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and not _is_ignored(path.relative_to(folder))]
    if not files:
        return {}
    shapes = {still.name: still.predicted_mask(root).shape for still in stills if not still.no_hands}
    masks = {}
    origins: dict[str, Path] = {}
    for path in files:
        for name, mask in _read_file(path, shapes):
            if name in masks:
                raise EgoForecastError(f"{name} is corrected twice, in {origins[name]} and in {path}; remove one")
            masks[name] = mask
            origins[name] = path
    if not masks:
        raise EgoForecastError(f"{folder} holds no PNG masks and no COCO file; if they are in an archive, unpack it")
    return masks


def _is_ignored(relative: Path) -> bool:
    return any(part.startswith(".") or part == INSTANCES_FOLDER for part in relative.parts)


def _read_file(path: Path, shapes: Shapes) -> Iterator[tuple[str, np.ndarray]]:
    suffix = path.suffix.lower()
    if suffix == ".png":
        name = _still_name(path.name, path, shapes)
        with expecting(path, "a mask"):
            yield name, _read_png(path, shapes[name])
    elif suffix == ".json":
        with expecting(path, "COCO instance annotations"):
            yield from _read_coco(path, shapes)


def _still_name(file_name: str, origin: Path, shapes: Shapes) -> str:
    """Annotation tools add folders, prefixes and suffixes to a file's name."""
    match = NAME_PATTERN.search(file_name)
    if not match or match[0] not in shapes:
        raise EgoForecastError(f"{origin}: {file_name!r} is not named after a picture in this set's review/images")
    return match[0]


def _read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise EgoForecastError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return path.read_bytes()


def _class_index(name: str) -> int:
    """Case does not matter, and a space or a hyphen may stand for the underscore."""
    normalised = re.sub(r"[ -]", "_", name.strip().lower())
    if normalised not in CLASSES:
        raise ValueError(f"the label {name!r} is none of {', '.join(CLASSES)}")
    return CLASSES.index(normalised)


def _check_size(width: int, height: int, shape: tuple[int, ...]) -> None:
    if (height, width) != shape:
        raise ValueError(f"a mask is {width}x{height}, and its picture {shape[1]}x{shape[0]}")


def _read_coco(path: Path, shapes: Shapes) -> Iterator[tuple[str, np.ndarray]]:
    """An image that is listed without annotations shows no hands."""
    try:
        coco = json.loads(_read_bytes(path))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    category_names = {category["id"]: category["name"] for category in coco["categories"]}
    by_image = defaultdict(list)
    for annotation in coco["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    for image in coco["images"]:
        name = _still_name(image["file_name"], path, shapes)
        mask = np.zeros(shapes[name], np.uint8)
        if image.get("width"):  # Label Studio may not know the size of an image without annotations
            _check_size(image["width"], image["height"], mask.shape)
        for annotation in by_image.pop(image["id"], []):
            label = _class_index(category_names[annotation["category_id"]])
            mask[decode_segmentation(annotation.get("segmentation"), mask.shape)] = label
        yield name, mask
    if by_image:
        raise ValueError(f"it annotates image {next(iter(by_image))!r}, but does not list it")


def _read_png(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    content = _read_bytes(path)
    if not content.startswith(PNG_SIGNATURE) or len(content) < PNG_SIZE.size:
        raise ValueError("it is not a PNG image")
    width, height = PNG_SIZE.unpack_from(content)
    _check_size(width, height, shape)  # before any memory is spent on it
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise ValueError("it is damaged")
    rgba = cv2.cvtColor(image, cv2.COLOR_GRAY2RGBA if image.ndim == 2 else cv2.COLOR_BGRA2RGBA)
    full_scale = 256**rgba.itemsize - 1
    is_opaque = rgba[..., 3] > full_scale // 2
    rgb = rgba[..., :3] * is_opaque[..., None]
    colours, names = _palette(path)
    holds_indices = (rgb == rgb[..., :1]).all() and 0 < rgb.max() <= COLOUR_TOLERANCE
    if holds_indices:
        if rgb.max() >= len(names):
            raise ValueError(f"the value {rgb.max()} is no label's")
        return _to_classes(rgb[..., 0], names)
    indices = _match_colours(rgb * (255 / full_scale), colours)
    indices[~is_opaque] = len(names) + 1
    return _to_classes(indices, names)


def _palette(mask_path: Path) -> tuple[np.ndarray, list[str]]:
    """The colours (N, 3) and their labels: CVAT's if the mask is from its export, and otherwise ours."""
    path = mask_path.parent.with_name(LABEL_MAP)
    if not path.exists():
        return CLASS_COLOURS, list(CLASSES)
    with expecting(path, "lines of LABEL:R,G,B"):
        lines = _read_bytes(path).decode("utf-8-sig").splitlines()
        rows = [line.split(":") for line in lines if line.strip() and not line.startswith("#")]
        return np.array([row[1].split(",") for row in rows], int), [row[0] for row in rows]


def _match_colours(rgb: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Each pixel's index among `colours`, or their number if it is near none."""
    distances = abs(rgb[:, :, None] - colours).max(3)
    is_unknown = distances.min(2) > COLOUR_TOLERANCE
    kernel = np.ones((MAX_EDGE_WIDTH_PX + 1,) * 2, np.uint8)
    patches = np.argwhere(cv2.erode(is_unknown.view(np.uint8), kernel))
    if len(patches):
        row, column = patches[0]
        raise ValueError(f"the colour {rgb[row, column].round().astype(int)} at x={column}, y={row} is no label's")
    return np.where(is_unknown, len(colours), distances.argmin(2))


def _to_classes(indices: np.ndarray, names: list[str]) -> np.ndarray:
    """Only the labels that occur must be ours. The two indices past them mean undecided and transparent."""
    classes = np.array([0] * len(names) + [UNDECIDED, 0], np.uint8)
    for index in np.unique(indices[indices < len(names)]):
        classes[index] = _class_index(names[index])
    return classes[indices]
