"""Labelled frames of real clips."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset, expecting
from ego_forecast_ros.evaluation.datasets.find import Corpus, is_held_out
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.recordings.video import read_video

UNSURE, STRANGER = 3, 4
UNKNOWN_PX = np.full((2, 2), np.nan)
TAUGHT_FOLDER = "video/taught"
OWN_CLIP_STRIDE = 8
WRIST, MIDDLE_KNUCKLE = 0, 9  # among the 21 landmarks


class Example(NamedTuple):
    rgb: np.ndarray
    labels: np.ndarray  # 0 background, 1 left, 2 right, UNSURE or STRANGER
    palms_px: np.ndarray = UNKNOWN_PX  # (2, 2), NaN where unknown
    wrists_px: np.ndarray = UNKNOWN_PX


def find_clips(dataset: Dataset, pattern: str) -> tuple[list[Path], list[Path]]:
    """Return the training and validation clips' videos, or their labels, by the pattern's suffix."""
    if isinstance(dataset, Labelled):
        training, held_out = ([p.with_suffix(pattern[1:]) for p in dataset.clips(split)] for split in ("train", "val"))
        return training, held_out
    if not isinstance(dataset, Corpus):
        raise EgoForecastError(f"{dataset} has no left and right masks; use `ego-forecast label`'s output")
    paths = sorted((dataset.root / "video/train").glob(pattern))
    training, held_out = ([path for path in paths if is_held_out(path.stem) == side] for side in (False, True))
    if not (training and held_out):
        raise EgoForecastError(f"{dataset.root / 'video/train'} needs enough {pattern} to hold one in eight out")
    return training, held_out


def read_own_clip(labels_path: Path) -> list[Example]:
    """Read a clip from `ego-forecast label`, as sparsely as the corpus is labelled."""
    with expecting(labels_path, "a clip's labels"), np.load(labels_path) as data:
        masks, palms_px = data["masks"], data["palms_px"]
    rows = list(zip(read_video(labels_path.with_suffix(".mp4")), masks, palms_px, strict=False))[::OWN_CLIP_STRIDE]
    return [Example(f.rgb, cv2.resize(m, f.size, interpolation=cv2.INTER_NEAREST_EXACT), px) for f, m, px in rows]


def read_labelled_clip(labels_path: Path) -> list[Example]:
    with expecting(labels_path, "frame, mask, palm_px and landmarks_px"), np.load(labels_path) as data:
        indices, masks, palms_px, landmarks_px = (data[key] for key in ("frame", "mask", "palm_px", "landmarks_px"))
    rows = zip(
        _images(labels_path.with_suffix(".mp4"), indices), masks, palms_px, landmarks_px[:, :, WRIST], strict=True
    )
    clip = _doubt_sleeves([Example(*row) for row in rows])
    for example, hands_px in zip(clip, landmarks_px, strict=True):
        for hand in np.flatnonzero(np.isfinite(hands_px).all((1, 2))):
            _doubt_forearm(example, int(hand) + 1, hands_px[hand, WRIST], hands_px[hand, MIDDLE_KNUCKLE])
    return clip


def read_taught_clip(labels_path: Path, video_path: Path) -> list[Example]:
    """Read what `ego-forecast teach` wrote."""
    with expecting(labels_path, "frame and mask"), np.load(labels_path) as data:
        indices, masks = data["frame"], data["mask"]
    return [Example(*row) for row in zip(_images(video_path, indices), masks, strict=True)]


def _images(video_path: Path, indices: np.ndarray) -> list[np.ndarray]:
    return [frame.rgb for n, frame in enumerate(read_video(video_path)) if n in indices]


def _doubt_forearm(example: Example, label: int, wrist_px: np.ndarray, knuckle_px: np.ndarray) -> None:
    """Some supplied masks stop at the wrist: leave hand-coloured patches where the forearm should be unsupervised."""
    rgb, labels = example[:2]
    length_px = float(np.linalg.norm(wrist_px - knuckle_px))
    if not (labels == label).any() or length_px < 4:
        return
    ends = np.array([wrist_px, wrist_px + 4 * (wrist_px - knuckle_px)]).astype(int).tolist()
    corridor = (cv2.line(np.zeros_like(labels), ends[0], ends[1], [1], int(1.5 * length_px)) > 0) & (labels == 0)
    skin, colours = np.median(rgb[labels == label], 0) + 1, rgb[corridor] + 1.0
    brightness = colours.sum(1, keepdims=True) / skin.sum()
    alike = np.zeros_like(labels)
    alike[corridor] = (abs(colours / brightness - skin).sum(1) < 0.11 * skin.sum()) & (
        abs(brightness[:, 0] - 0.85) < 0.5
    )
    labels[cv2.morphologyEx(alike, cv2.MORPH_OPEN, np.ones((11, 11), np.uint8)) > 0] = UNSURE


def _doubt_sleeves(clip: list[Example]) -> list[Example]:
    """Some supplied masks take in a sleeve: leave patches far from the clip's palm colour unsupervised."""
    patches = [
        cv2.getRectSubPix(example.rgb, (5, 5), palm_px.tolist()).mean((0, 1))
        for example in clip
        for palm_px in example.palms_px
        if np.isfinite(palm_px).all()
    ]
    if not patches:
        return clip
    skin = np.median(redness(np.array(patches)))
    for rgb, labels, *_ in clip:
        unlike = np.zeros_like(labels)
        unlike[labels > 0] = redness(cv2.blur(rgb, (5, 5))[labels > 0].astype(float)) < 0.35 * skin
        labels[cv2.morphologyEx(unlike, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8)) > 0] = UNSURE
    return clip


def redness(rgb: np.ndarray) -> np.ndarray:
    return (rgb[:, 0] - rgb[:, 1]) / (rgb[:, 0] + rgb[:, 1] + 1)


def source_of(clip: Path) -> str:
    return clip.stem.split("_")[0] if "_" in clip.stem else ""
