"""Labelled frames of real clips."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.find import Corpus, is_held_out
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.networks.shapes import INPUT_SIZE
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.support.npz import NpzReader, open_npz
from ego_forecast_ros.training.segmenter.painting import remove_thin_parts

# The values in a label image.
BACKGROUND = 0
LEFT = 1
RIGHT = 2
UNSURE = 3  # left out of the loss
STRANGER = 4  # someone else's hand
BYSTANDER = 5  # anywhere in a picture of someone else: perhaps a hand, but not the wearer's

UNKNOWN_PX = np.full((2, 2), np.nan)
TAUGHT_FOLDER = "video/taught"
OWN_CLIP_STRIDE = 8  # uses a user's clips about as sparsely as the corpus is labelled
MAX_LABELLED_FRAMES = 2000  # of one clip
# MediaPipe's landmarks.
LANDMARK_COUNT = 21
WRIST = 0
MIDDLE_KNUCKLE = 9

# Where to look for a forearm that a mask leaves out, in lengths from knuckle to wrist. All limits are empirical.
MIN_HAND_LENGTH_PX = 4
FOREARM_LENGTH = 4
FOREARM_WIDTH = 1.5
MAX_CHROMA_DIFFERENCE = 0.11  # from the hand's colour, as a fraction of its brightness
FOREARM_BRIGHTNESS = 0.85  # relative to the hand's
FOREARM_BRIGHTNESS_TOLERANCE = 0.5
MIN_FOREARM_WIDTH_PX = 11

# How to tell a sleeve that a mask includes.
COLOUR_PATCH_SIZE = (5, 5)
MIN_SKIN_REDNESS = 0.35  # as a fraction of the palms'
MIN_SLEEVE_WIDTH_PX = 9


class Example(NamedTuple):
    rgb: np.ndarray
    labels: np.ndarray
    palms_px: np.ndarray = UNKNOWN_PX  # (2, 2), NaN where unknown
    wrists_px: np.ndarray = UNKNOWN_PX


def find_clips(dataset: Dataset, pattern: str) -> tuple[list[Path], list[Path]]:
    """Return the training and the validation clips' files: videos for "*.mp4", or labels for "*.npz"."""
    if isinstance(dataset, Labelled):
        suffix = pattern.removeprefix("*")
        training = [path.with_suffix(suffix) for path in dataset.clips("train")]
        held_out = [path.with_suffix(suffix) for path in dataset.clips("val")]
        return training, held_out
    if not isinstance(dataset, Corpus):
        raise EgoForecastError(f"{dataset} has no left and right masks; use `ego-forecast label`'s output")
    folder = dataset.root / "video/train"
    paths = sorted(folder.glob(pattern))
    training = [path for path in paths if not is_held_out(path.stem)]
    held_out = [path for path in paths if is_held_out(path.stem)]
    if not (training and held_out):
        raise EgoForecastError(f"{folder} needs enough {pattern} to hold one in eight out")
    return training, held_out


def read_clip(dataset: Dataset, labels_path: Path) -> list[Example]:
    return _read_own_clip(labels_path) if isinstance(dataset, Labelled) else _read_corpus_clip(labels_path)


def _read_own_clip(labels_path: Path) -> list[Example]:
    """Read a clip from `ego-forecast label`."""
    with open_npz(labels_path, "a clip's labels") as data:
        masks = data.rows("masks", INPUT_SIZE[::-1], MAX_LABELLED_FRAMES)
        palms_px = data.numbers("palms_px", (len(masks), 2, 2))
    rows = list(zip(read_video(labels_path.with_suffix(".mp4")), masks, palms_px, strict=False))
    examples = []
    for frame, mask, frame_palms_px in rows[::OWN_CLIP_STRIDE]:
        labels = cv2.resize(mask, frame.size, interpolation=cv2.INTER_NEAREST_EXACT)
        examples.append(Example(frame.rgb, labels, frame_palms_px))
    return examples


def _read_corpus_clip(labels_path: Path) -> list[Example]:
    with open_npz(labels_path, "a clip's masks, palms and landmarks") as data:
        images, masks = _read_masked_frames(data, labels_path.with_suffix(".mp4"))
        palms_px = data.numbers("palm_px", (len(images), 2, 2))
        landmarks_px = data.numbers("landmarks_px", (len(images), 2, LANDMARK_COUNT, 2))
    clip = [Example(*row) for row in zip(images, masks, palms_px, landmarks_px[:, :, WRIST], strict=True)]
    _ignore_sleeves(clip)
    for example, both_hands_px in zip(clip, landmarks_px, strict=True):
        for label, hand_px in zip((LEFT, RIGHT), both_hands_px, strict=True):
            if np.isfinite(hand_px).all():
                _ignore_missed_forearm(example, label, hand_px[WRIST], hand_px[MIDDLE_KNUCKLE])
    return clip


def read_taught_clip(labels_path: Path, video_path: Path) -> list[Example]:
    """Read what `ego-forecast teach` wrote."""
    with open_npz(labels_path, "a clip's masks") as data:
        return [Example(*row) for row in zip(*_read_masked_frames(data, video_path), strict=True)]


def _read_masked_frames(data: NpzReader, video_path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """The frames of a video that have masks, and those masks."""
    indices = data.rows("frame", (), MAX_LABELLED_FRAMES)
    images = [frame.rgb for index, frame in enumerate(read_video(video_path)) if index in indices]
    if len(images) != len(indices):
        raise EgoForecastError(f"{video_path} has only {len(images)} of its {len(indices)} frames")
    if not images:
        return [], np.empty(0, np.uint8)
    return images, data.numbers("mask", (len(images), *images[0].shape[:2]))


def _ignore_missed_forearm(example: Example, label: int, wrist_px: np.ndarray, knuckle_px: np.ndarray) -> None:
    """Some masks stop at the wrist. Mark hand-coloured patches where the forearm should be as UNSURE."""
    labels = example.labels
    on_hand = labels == label
    direction_px = wrist_px - knuckle_px
    length_px = float(np.linalg.norm(direction_px))
    if not on_hand.any() or length_px < MIN_HAND_LENGTH_PX:
        return
    start, end = np.array([wrist_px, wrist_px + FOREARM_LENGTH * direction_px]).astype(int).tolist()
    forearm = cv2.line(np.zeros_like(labels), start, end, [1], int(FOREARM_WIDTH * length_px)) > 0
    candidates = forearm & (labels == BACKGROUND)

    # One level is added to every colour, so that black can be divided by.
    skin_colour = np.median(example.rgb[on_hand], axis=0) + 1
    colours = example.rgb[candidates] + 1.0
    brightness = colours.sum(1) / skin_colour.sum()
    chroma_differences = abs(colours / brightness[:, None] - skin_colour).sum(1)
    similar_chroma = chroma_differences < MAX_CHROMA_DIFFERENCE * skin_colour.sum()
    similar_brightness = abs(brightness - FOREARM_BRIGHTNESS) < FOREARM_BRIGHTNESS_TOLERANCE
    like_skin = np.zeros(labels.shape, bool)
    like_skin[candidates] = similar_chroma & similar_brightness
    labels[remove_thin_parts(like_skin, MIN_FOREARM_WIDTH_PX)] = UNSURE


def _ignore_sleeves(clip: list[Example]) -> None:
    """Some masks include a sleeve. Mark patches that are much less red than the clip's palms as UNSURE."""
    palm_colours = [
        cv2.getRectSubPix(example.rgb, COLOUR_PATCH_SIZE, palm_px.tolist()).mean((0, 1))
        for example in clip
        for palm_px in example.palms_px
        if np.isfinite(palm_px).all()
    ]
    if not palm_colours:
        return
    palm_redness = np.median(redness(np.array(palm_colours)))
    for example in clip:
        on_hands = example.labels != BACKGROUND
        colours = cv2.blur(example.rgb, COLOUR_PATCH_SIZE)[on_hands].astype(float)
        unlike_skin = np.zeros_like(on_hands)
        unlike_skin[on_hands] = redness(colours) < MIN_SKIN_REDNESS * palm_redness
        example.labels[remove_thin_parts(unlike_skin, MIN_SLEEVE_WIDTH_PX)] = UNSURE


def redness(colours: np.ndarray) -> np.ndarray:
    """The normalised difference between red and green, for colours (N, 3)."""
    red, green, _ = colours.T
    return (red - green) / (red + green + 1)


def source_of(clip: Path) -> str:
    """A corpus names its clips SOURCE_NAME."""
    return clip.stem.split("_")[0] if "_" in clip.stem else ""
