"""Labelled hand pictures: frames of real clips, and rendered ones."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.datasets.base import Dataset, expecting
from ego_forecast_ros.datasets.find import Corpus, is_held_out
from ego_forecast_ros.datasets.labelled import Labelled
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import invert, look_at, transform
from ego_forecast_ros.scene.arms import Wearer
from ego_forecast_ros.scene.motion import SEATED_HEAD_M, SEATED_TABLE_TOP_M, Posture
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.sources.video import read_video

UNSURE = 3
OWN_CLIP_STRIDE = 8
WRIST, MIDDLE_KNUCKLE = 0, 9  # among the 21 landmarks
RENDERED_SIZE = (320, 240)
VIEWS_PER_ROOM = 12
FIRST_TRAINING_SEED = 10_000  # scenes with lower seeds are never trained on


class Example(NamedTuple):
    rgb: np.ndarray
    labels: np.ndarray  # 0 background, 1 left, 2 right, or UNSURE
    palms_px: np.ndarray  # (2, 2), NaN where unknown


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
    images = [frame.rgb for n, frame in enumerate(read_video(labels_path.with_suffix(".mp4"))) if n in indices]
    clip = _doubt_sleeves([Example(*parts) for parts in zip(images, masks, palms_px, strict=True)])
    for example, hands_px in zip(clip, landmarks_px, strict=True):
        for hand in np.flatnonzero(np.isfinite(hands_px).all((1, 2))):
            _doubt_forearm(example, int(hand) + 1, hands_px[hand, WRIST], hands_px[hand, MIDDLE_KNUCKLE])
    return clip


def _doubt_forearm(example: Example, label: int, wrist_px: np.ndarray, knuckle_px: np.ndarray) -> None:
    """Some supplied masks stop at the wrist: leave hand-coloured patches where the forearm should be unsupervised."""
    rgb, labels, _ = example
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
    skin = np.median(_redness(np.array(patches)))
    for rgb, labels, _ in clip:
        unlike = np.zeros_like(labels)
        unlike[labels > 0] = _redness(cv2.blur(rgb, (5, 5))[labels > 0].astype(float)) < 0.35 * skin
        labels[cv2.morphologyEx(unlike, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8)) > 0] = UNSURE
    return clip


def _redness(rgb: np.ndarray) -> np.ndarray:
    return (rgb[:, 0] - rgb[:, 1]) / (rgb[:, 0] + rgb[:, 1] + 1)


def render_examples(rooms: int, rng: np.random.Generator) -> list[Example]:
    """Render random wearers, postures and lenses in `rooms` rooms. Some views hold one hand, or none."""
    examples = []
    for seed in rng.integers(FIRST_TRAINING_SEED, 2**31, rooms):
        scene = Scene(int(seed), size=RENDERED_SIZE)
        for _ in range(VIEWS_PER_ROOM):
            rest_m = SEATED_TABLE_TOP_M + np.array([[-0.14, 0.07, 0.16], [0.14, 0.07, 0.16]])
            palms_m = rest_m + rng.normal(0, (0.11, 0, 0.08), (2, 3)) + np.outer(rng.exponential(0.08, 2), UP)
            gaze_m = palms_m.mean(0) + rng.normal((0, 0, -0.06), 0.09)
            world_T_head = look_at(SEATED_HEAD_M + rng.normal(0, 0.05, 3), gaze_m, UP + rng.normal(0, 0.08, 3))
            palms_m[rng.random(2) < 0.15] = np.nan
            posture = Posture(world_T_head, palms_m, rng.random(2) ** 1.7, rng.exponential(0.7, 2) - 0.2)
            focal_px = RENDERED_SIZE[0] * rng.uniform(0.45, 0.8)
            intrinsics = Intrinsics(focal_px, focal_px, scene.intrinsics.cx, scene.intrinsics.cy)
            canvas = scene.draw(posture, Wearer.random(rng), intrinsics)
            palms_px = intrinsics.project(transform(invert(world_T_head), palms_m))
            examples.append(Example(cv2.GaussianBlur(canvas.rgb, (3, 3), 0.6), canvas.labels, palms_px))
    return examples
