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


@dataclass(frozen=True, eq=False)
class TrackSample:
    """One hand over unbroken frames, of which the first six in ten are observed."""

    track: Track
    hand: int
    frames: range
    dimensions: int

    @property
    def observed(self) -> int:
        return observed_count(len(self.frames))

    @property
    def both_hands(self) -> np.ndarray:
        return (self.track.palms if self.dimensions == 2 else self.track.palms_m)[self.frames]

    @property
    def points(self) -> np.ndarray:
        return self.both_hands[:, self.hand]

    @property
    def world_T_camera(self) -> np.ndarray:
        return self.track.world_T_camera[self.frames]

    def reference(self, targets: Targets, dataset: Dataset) -> np.ndarray | None:
        return None if self.dimensions == 2 else targets.reference(self.world_T_camera, dataset.normalisation == "h2o")

    def thumbnails(self) -> np.ndarray:
        images, wanted = _thumbnails(self.track.video), np.add(self.frames, self.track.first_frame)
        if wanted[-1] >= len(images):
            raise EgoForecastError(f"{self.track.video} has {len(images)} frames, but its labels need {wanted[-1] + 1}")
        return images[wanted]


def track_samples(dataset: Dataset, split: str, dimensions: int, length: int | None = None) -> list[TrackSample]:
    """Return all full windows; a shorter stretch is one sample. `length` caps the dataset's own."""
    length, samples = min(length or dataset.sample_length, dataset.sample_length), []
    for track in dataset.tracks(split):
        known = np.isfinite(track.palms if dimensions == 2 else track.palms_m).all(2)
        for hand in (0, 1):
            for whole in true_runs(known[:, hand]):
                starts = range(0, max(len(whole) - length, 0) + 1, dataset.sample_stride or len(whole))
                if len(whole) >= dataset.shortest_sample:
                    samples += [TrackSample(track, hand, whole[n : n + length], dimensions) for n in starts]
    if not samples:
        hint = "; 3D needs recordings with depth" if dimensions == 3 else ""
        raise EgoForecastError(f"{dataset} has no {dimensions}D tracks in its {split} split{hint}")
    return samples


def clip_frames(clip: MaskClip, rng: np.random.Generator | None = None) -> np.ndarray:
    """Return eight frames (8, H, W, 3) over 2.1 s: the clip's last, or with `rng` any. A short clip repeats its end."""
    capture = cv2.VideoCapture(str(clip.video.resolve()), cv2.CAP_FFMPEG)
    observed = clip.observed or range(max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1))
    span = PAPER_SPAN_STEPS * (capture.get(cv2.CAP_PROP_FPS) or STEP_HZ) / STEP_HZ
    start = max(len(observed) - span, 0) * (1 if rng is None else rng.random())
    positions = (np.linspace(start, start + span - 1, PAPER_FRAMES) + 1e-6).clip(0, len(observed) - 1)
    wanted, frames = (observed.start + positions.astype(int)).tolist(), {}
    for index in range(wanted[-1] + 1):
        if not capture.grab():
            raise EgoForecastError(f"{clip.video} is damaged or cut short: frame {index} cannot be read")
        if index in wanted:
            frames[index] = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
    return np.array([frames[index] for index in wanted])


@lru_cache(CACHED_VIDEOS)
def _thumbnails(video: Path) -> np.ndarray:
    return np.array([thumbnail(frame.rgb) for frame in read_video(video)])
