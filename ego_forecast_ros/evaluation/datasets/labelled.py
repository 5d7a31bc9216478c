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
from ego_forecast_ros.support.npz import open_npz
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS

FORMAT_VERSION = 1
MASK_CLIP_STRIDE = 5  # frames between the mask clips that are cut from one video
MAX_LABEL_BYTES = 256 << 20  # of one array; the largest that `label` writes is a clip's masks, at 7 MB
LABELS_CONTENT = "a clip's labels, from `ego-forecast label`"


class Labelled(Dataset):
    name = "labelled recordings"
    marker = "dataset.json"
    splits = ("train", "val", "all")
    epochs = 100
    has_tracks = True
    has_masks = True

    def clips(self, split: str) -> list[Path]:
        """Each clip's video; its labels are the .npz beside it."""
        return self._nonempty(split, self._videos)

    def _videos(self, split: str) -> Iterator[Path]:
        return (video for video, _ in self._entries(split))

    def _entries(self, split: str) -> list[tuple[Path, dict]]:
        """Each clip's video, and its entry in the index."""
        path = self.root / self.marker
        with expecting(path, f"the index of a labelled set, format version {FORMAT_VERSION}"):
            index = json.loads(path.read_bytes())
            if index["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format version is {index['format_version']}")
            chosen = [clip for clip in index["clips"] if split in (clip["split"], "all")]
            return [(existing(self.root / "clips" / f"{clip['name']}.mp4", "a clip"), clip) for clip in chosen]

    def _tracks(self, split: str) -> Iterator[Track]:
        for video, clip in self._entries(split):
            path = video.with_suffix(".npz")
            palms_px, palms_m, world_T_head = read_labels(path, "palms_px", "hands", "world_T_head")
            with expecting(path, LABELS_CONTENT):
                size = clip["width"], clip["height"]
                track = Track(
                    video=video,
                    first_frame=0,
                    size=size,
                    intrinsics=Intrinsics(**clip["intrinsics"]) if clip["intrinsics"] else None,
                    palms=normalise_px(palms_px, size),
                    palms_m=palms_m,
                    world_T_camera=world_T_head,
                )
            yield track

    def _mask_clips(self, split: str) -> Iterator[MaskClip]:
        for video, clip in self._entries(split):
            aspect = clip["width"] / clip["height"]
            for end in range(PAPER_SPAN_STEPS, clip["frames"] - FUTURE_STEPS + 1, MASK_CLIP_STRIDE):
                observed = range(end - PAPER_SPAN_STEPS, end)
                yield MaskClip(video, observed, partial(_future, video.with_suffix(".npz"), observed[-1], aspect))


def read_labels(path: Path, *names: str) -> list[np.ndarray]:
    """The named arrays of one clip's labels."""
    with open_npz(existing(path, LABELS_CONTENT), "a clip's labels") as npz:
        return [npz.array(name, MAX_LABEL_BYTES) for name in names]


def _future(path: Path, last_observed: int, aspect: float) -> tuple[np.ndarray, np.ndarray]:
    all_masks, head_flow = read_labels(path, "masks", "head_flow")
    with expecting(path, LABELS_CONTENT):
        masks = all_masks[np.add(last_observed, MASK_HORIZON_STEPS)] > 0
        first_future = last_observed + 1
        flow = head_flow[first_future : first_future + FUTURE_STEPS]
        return masks.astype(np.float32), paper_motion(flow, aspect)
