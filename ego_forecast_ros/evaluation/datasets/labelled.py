"""The sets that `ego-forecast label` makes: `dataset.json`, and a video with its labels for each clip."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ego_forecast_ros.evaluation.datasets.base import Dataset, MaskClip, Track, existing, expecting
from ego_forecast_ros.geometry.camera import Intrinsics, normalise_px
from ego_forecast_ros.masks.head_motion import paper_motion
from ego_forecast_ros.networks.egogan_paper_inputs import PAPER_SPAN_STEPS
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS

FORMAT_VERSION = 1
MASK_CLIP_STRIDE = 5
CONTENT = "a clip's labels, from `ego-forecast label`"


class Labelled(Dataset):
    name, marker, epochs, has_tracks, has_masks = "labelled recordings", "dataset.json", 100, True, True
    splits = ("train", "val", "all")

    def clips(self, split: str) -> list[Path]:
        """Each clip's video; its labels are the .npz beside it."""
        return self._nonempty(split, lambda split: (video for video, _ in self._entries(split)))

    def _entries(self, split: str) -> list[tuple[Path, dict]]:
        with expecting(self.root / self.marker, f"the index of a labelled set, format version {FORMAT_VERSION}"):
            index = json.loads((self.root / self.marker).read_bytes())
            if index["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format version is {index['format_version']}")
            chosen = [clip for clip in index["clips"] if split in (clip["split"], "all")]
            return [(existing(self.root / "clips" / f"{clip['name']}.mp4", "a clip"), clip) for clip in chosen]

    def _tracks(self, split: str) -> Iterator[Track]:
        for video, clip in self._entries(split):
            with expecting(video.with_suffix(".npz"), CONTENT), np.load(video.with_suffix(".npz")) as labels:
                size, camera = (clip["width"], clip["height"]), clip["intrinsics"] and Intrinsics(**clip["intrinsics"])
                tracks = normalise_px(labels["palms_px"], size), labels["hands"], labels["world_T_head"]
            yield Track(video, 0, size, camera, *tracks)

    def _mask_clips(self, split: str) -> Iterator[MaskClip]:
        for video, clip in self._entries(split):
            for end in range(PAPER_SPAN_STEPS, clip["frames"] - FUTURE_STEPS + 1, MASK_CLIP_STRIDE):
                future = partial(_future, video.with_suffix(".npz"), end - 1, clip["width"] / clip["height"])
                yield MaskClip(video, range(end - PAPER_SPAN_STEPS, end), future)


def _future(path: Path, now: int, aspect: float) -> tuple[np.ndarray, np.ndarray]:
    with expecting(path, CONTENT), np.load(path) as labels:
        masks = labels["masks"][np.add(now, MASK_HORIZON_STEPS)] > 0
        return masks.astype(np.float32), paper_motion(labels["head_flow"][now + 1 : now + 1 + FUTURE_STEPS], aspect)
