"""Cut tracks and mask clips into the papers' samples."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset, MaskClip, Track
from ego_forecast_ros.images.thumbnail import thumbnail
from ego_forecast_ros.networks.egogan_paper_inputs import PAPER_FRAMES, PAPER_SPAN_STEPS
from ego_forecast_ros.networks.usst_paper_inputs import Targets, observed_count
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.support.timing import STEP_HZ
from ego_forecast_ros.support.windows import true_runs

CACHED_VIDEOS = 8192  # of thumbnails, at 12 kB a frame
INDEX_TOLERANCE = 1e-6  # keeps a whole frame index from being rounded down to the one before


@dataclass(frozen=True, eq=False)
class TrackSample:
    """One hand over consecutive frames, of which the first 60% are observed and the rest are forecast."""

    track: Track
    hand: int
    frames: range
    dimensions: int

    @property
    def observed(self) -> int:
        return observed_count(len(self.frames))

    @property
    def future_steps(self) -> int:
        return len(self.frames) - self.observed

    @property
    def both_hands(self) -> np.ndarray:
        return _palms(self.track, self.dimensions)[self.frames]

    @property
    def points(self) -> np.ndarray:
        return self.both_hands[:, self.hand]

    @property
    def world_T_camera(self) -> np.ndarray:
        return self.track.world_T_camera[self.frames]

    def reference(self, targets: Targets, dataset: Dataset) -> np.ndarray | None:
        """What `targets` needs to encode this sample's 3D points and to decode them again."""
        if self.dimensions == 2:
            return None
        return targets.reference(self.world_T_camera, dataset.normalisation == "h2o")

    def thumbnails(self) -> np.ndarray:
        video = self.track.video
        images = _thumbnails(video)
        indices = np.add(self.frames, self.track.first_frame)
        if indices[-1] >= len(images):
            raise EgoForecastError(f"{video} has {len(images)} frames, but its labels need {indices[-1] + 1}")
        return images[indices]


def track_samples(dataset: Dataset, split: str, dimensions: int, length: int | None = None) -> list[TrackSample]:
    """Cut each unbroken run of a hand into samples. `length` caps the dataset's own sample length."""
    length = min(length or dataset.sample_length, dataset.sample_length)
    samples = []
    for track in dataset.tracks(split):
        is_known = np.isfinite(_palms(track, dimensions)).all(2)
        for hand in (0, 1):
            for run in true_runs(is_known[:, hand]):
                samples += [TrackSample(track, hand, frames, dimensions) for frames in _windows(run, length, dataset)]
    if not samples:
        hint = "; 3D needs recordings with depth" if dimensions == 3 else ""
        raise EgoForecastError(f"{dataset} has no {dimensions}D tracks in its {split} split{hint}")
    return samples


def clip_frames(clip: MaskClip, rng: np.random.Generator | None = None) -> np.ndarray:
    """Return eight frames (8, H, W, 3) over 2.1 s: the clip's last, or with `rng` any. A short clip repeats its end."""
    capture = cv2.VideoCapture(str(clip.video.resolve()), cv2.CAP_FFMPEG)
    frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)
    rate_hz = capture.get(cv2.CAP_PROP_FPS) or STEP_HZ
    indices = _sample_indices(clip.observed or range(frame_count), rate_hz, rng)
    frames = {}
    for index in range(indices[-1] + 1):
        if not capture.grab():
            raise EgoForecastError(f"{clip.video} is damaged or cut short: frame {index} cannot be read")
        if index in indices:
            frames[index] = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
    return np.array([frames[index] for index in indices])


def _palms(track: Track, dimensions: int) -> np.ndarray:
    return track.palms if dimensions == 2 else track.palms_m


def _windows(run: range, length: int, dataset: Dataset) -> list[range]:
    """All full windows, at the dataset's stride. A shorter run is one window, if it is long enough to count."""
    if len(run) < dataset.shortest_sample:
        return []
    if dataset.sample_stride is None:
        return [run[:length]]
    last_start = max(len(run) - length, 0)
    return [run[start : start + length] for start in range(0, last_start + 1, dataset.sample_stride)]


def _sample_indices(observed: range, rate_hz: float, rng: np.random.Generator | None) -> list[int]:
    span = PAPER_SPAN_STEPS * rate_hz / STEP_HZ  # in the video's own frames
    last_start = max(len(observed) - span, 0)
    start = last_start if rng is None else last_start * rng.random()
    positions = np.linspace(start, start + span - 1, PAPER_FRAMES) + INDEX_TOLERANCE
    return (observed.start + positions.clip(0, len(observed) - 1).astype(int)).tolist()


@lru_cache(CACHED_VIDEOS)
def _thumbnails(video: Path) -> np.ndarray:
    return np.array([thumbnail(frame.rgb) for frame in read_video(video)])
