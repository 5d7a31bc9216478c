"""First-person clips as the pipeline sees them: the segmenter labels every frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.masks.features import Flow, frame_features
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.support.timing import FUTURE_STEPS, NS_PER_S, STEP_HZ
from ego_forecast_ros.support.windows import resample
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.data import find_clips

MIN_CLIP_STEPS = 2 * FUTURE_STEPS  # a second of past, and one of future
STAMP_TOLERANCE_NS = 1000  # so that rounding does not lose a clip's last frame


class Clip(NamedTuple):
    """Rows are a thirtieth of a second apart, whatever the video's rate."""

    palms: np.ndarray  # (N, 2, 2), as in `Hands`
    features: np.ndarray  # (N, 4, 48, 64) float16, from `frame_features`


def perceive_clips(run: Run) -> list[list[Clip]]:
    """Return training and validation clips."""
    segmenter = run.earlier_model("segmenter")
    splits = []
    for paths in find_clips(run.dataset, "*.mp4"):
        clips = (_perceive(path, segmenter) for path in progress(paths, "reading clips"))
        splits.append([clip for clip in clips if len(clip.palms) > MIN_CLIP_STEPS])
    if not all(splits):
        raise EgoForecastError(f"{run.dataset} needs clips of over two seconds, for both training and validation")
    return splits


def _perceive(path: Path, segmenter: Network) -> Clip:
    finder = HandFinder(segmenter)
    flow = Flow()
    rows = []
    for frame in read_video(path):
        hands = finder.step(frame)
        features = frame_features(hands, flow.step(frame.stamp_ns, hands.grey))
        rows.append((frame.stamp_ns, hands.palms, features))
    stamps_ns, palms, features = map(np.array, zip(*rows, strict=True))
    step_stamps_ns = np.arange(stamps_ns[0], stamps_ns[-1] + STAMP_TOLERANCE_NS, NS_PER_S / STEP_HZ)
    return Clip(
        palms=resample(stamps_ns, palms, step_stamps_ns),
        features=resample(stamps_ns, features, step_stamps_ns).astype(np.float16),
    )
