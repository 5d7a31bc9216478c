"""Choose the real examples that the segmenter trains on, and those that it is scored on."""

import logging
from collections import defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.training.labelling.corrections import read_corrections
from ego_forecast_ros.training.labelling.splits import held_out
from ego_forecast_ros.training.labelling.stills import Still, read_stills_index
from ego_forecast_ros.training.segmenter.data import (
    BACKGROUND,
    LEFT,
    RIGHT,
    STRANGER,
    TAUGHT_FOLDER,
    UNSURE,
    Example,
    find_clips,
    read_clip,
    read_taught_clip,
    source_of,
)

VALIDATION_STRIDE = 3
CORRECTED_LABELS = np.array([BACKGROUND, LEFT, RIGHT, STRANGER, UNSURE], np.uint8)  # by a corrected mask's values
log = logging.getLogger(__name__)


class Examples(NamedTuple):
    training: list[list[Example]]  # grouped by source
    validation: list[Example]
    is_from_user: bool = False  # whether a person labelled some of them


def read_examples(dataset: Dataset) -> Examples:
    """Corrected frames replace a set's clips, whose masks would teach the very mistakes that were corrected."""
    if not isinstance(dataset, Labelled):
        return _read_clips(dataset)
    stills = read_stills_index(dataset.root)
    masks = read_corrections(dataset.root, stills)
    if masks:
        examples = _read_corrected(dataset, [still for still in stills if still.name in masks], masks)
    else:
        log.warning("%s has no corrected frames, so the segmenter cannot learn the hands that it misses", dataset)
        examples = _read_clips(dataset)
    empty_stills = [still for still in stills if still.no_hands]
    if not empty_stills:
        return examples
    empty = _read_empty(dataset, empty_stills)
    return Examples(examples.training + empty.training, examples.validation + empty.validation, is_from_user=True)


def _read_corrected(dataset: Labelled, stills: list[Still], masks: dict[str, np.ndarray]) -> Examples:
    if len(stills) < 2:
        raise EgoForecastError(f"{dataset} needs two corrected frames or more: one to train on, and one to score on")
    examples = [Example(still.rgb(dataset.root), CORRECTED_LABELS[masks[still.name]]) for still in stills]
    recordings = [still.recording for still in stills]
    validates = held_out(recordings)
    scored = ", ".join(dict.fromkeys(compress(recordings, validates)))
    log.info("%d corrected frames train, and %d from %s are held out", validates.count(False), sum(validates), scored)
    if len(set(recordings)) == 1:
        log.warning("that recording also trains, so the scores flatter; correct frames of a second recording")
    return _divide(examples, validates)


def _read_empty(dataset: Labelled, stills: list[Still]) -> Examples:
    """A single recording without hands only trains."""
    images = [still.rgb(dataset.root) for still in stills]
    examples = [Example(rgb, np.full(rgb.shape[:2], BACKGROUND, np.uint8)) for rgb in images]
    recordings = [still.recording for still in stills]
    return _divide(examples, held_out(recordings) if len(set(recordings)) > 1 else [False] * len(stills))


def _divide(examples: list[Example], validates: list[bool]) -> Examples:
    training = [example for example, is_held_out in zip(examples, validates, strict=True) if not is_held_out]
    return Examples([training], list(compress(examples, validates)), is_from_user=True)


def _read_clips(dataset: Dataset) -> Examples:
    """Model-labelled clips, including any from `ego-forecast teach`."""
    by_source: dict[str, list[Example]] = defaultdict(list)
    label_paths, held_out_paths = find_clips(dataset, "*.npz")
    validation = [example for path in held_out_paths for example in read_clip(dataset, path)[::VALIDATION_STRIDE]]
    for path in progress(label_paths, "reading clips"):
        by_source[source_of(path)] += read_clip(dataset, path)
    video_paths, _ = find_clips(dataset, "*.mp4")
    for video_path in video_paths:
        taught_path = dataset.root / TAUGHT_FOLDER / f"{video_path.stem}.npz"
        if taught_path.exists():
            by_source[source_of(taught_path)] += read_taught_clip(taught_path, video_path)
    return Examples([examples for examples in by_source.values() if examples], validation)
