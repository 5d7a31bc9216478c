"""`ego-forecast label`: cut recordings into clips, label each, and write them as a dataset."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.labelled import FORMAT_VERSION, Labelled
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.recordings.results.video import VideoFile
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.files import refuse_existing, replacing
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.support.threads import read_ahead
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ, is_contiguous
from ego_forecast_ros.training.labelling.clip import label_clip

CLIP_S, SHORTEST_CLIP_S = 4.99, 2.1
MAX_SIDE_PX = 640
VALIDATION_EVERY = 5
log = logging.getLogger(__name__)

Seen = list[tuple[Frame, Tracking]]


def label_recordings(recordings: Iterable[Iterable[Frame]], out_dir: Path, perceiver: Callable[[], Forecaster]) -> None:
    """The index is rewritten after each clip, so an interrupted run leaves a dataset of the finished ones."""
    refuse_existing(out_dir / Labelled.marker, out_dir / "clips")
    clips: list[dict[str, Any]] = []
    frames = in_image = in_world = 0
    for recording in recordings:
        for clip in filter(_worth_labelling, read_ahead(_cut(progress(recording, "frames"), perceiver()))):
            entry, labels = _write_clip(clip, out_dir / "clips" / f"{len(clips):05d}")
            clips.append(entry)
            _write_index(clips, out_dir / Labelled.marker)
            frames += entry["frames"]
            in_image += np.isfinite(labels["palms_px"]).any((1, 2)).sum()
            in_world += np.isfinite(labels["hands"]).any((1, 2)).sum()
    if not clips:
        raise EgoForecastError(f"nothing to label: no hand is seen in any {SHORTEST_CLIP_S} s of unbroken frames")
    log.info(
        "wrote %d clips to %s: %d frames, %d with a palm, %d with one in 3D",
        len(clips),
        out_dir,
        frames,
        in_image,
        in_world,
    )


def _cut(recording: Iterable[Frame], forecaster: Forecaster) -> Iterator[Seen]:
    """A clip ends when it is long enough, and wherever time, the camera or the odometry breaks."""
    clip: Seen = []
    for frame in read_ahead(map(_reduced, recording)):
        tracking = forecaster.track(frame)
        if clip:
            last, before = clip[-1]
            same = (frame.size, frame.intrinsics) == (last.size, last.intrinsics)
            chained = (tracking.world_T_camera is None) == (before.world_T_camera is None)
            short = frame.stamp_ns - clip[0][0].stamp_ns < CLIP_S * NS_PER_S
            if not (same and chained and short and is_contiguous(last.stamp_ns, frame.stamp_ns)):
                yield clip
                clip = []
        clip.append((frame, tracking))
    if clip:
        yield clip


def _worth_labelling(clip: Seen) -> bool:
    long_enough = clip[-1][0].stamp_ns - clip[0][0].stamp_ns >= SHORTEST_CLIP_S * NS_PER_S
    return long_enough and any(np.isfinite(tracking.palms_px).any() for _, tracking in clip)


def _reduced(frame: Frame) -> Frame:
    """Bound the size, and make it even, as video needs."""
    width, height = (int(side * min(MAX_SIDE_PX / max(frame.size), 1)) // 2 * 2 for side in frame.size)
    size = width, height
    depth_m = None if frame.depth_m is None else cv2.resize(frame.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return Frame(
        frame.stamp_ns,
        shrink(frame.rgb, size),
        depth_m,
        frame.intrinsics and frame.intrinsics.resized(frame.size, size),
    )


def _write_clip(clip: Seen, stem: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    frames, seen = zip(*clip, strict=True)
    shown, labels = label_clip(frames, seen)
    with closing(VideoFile(stem.with_suffix(".mp4"))) as video:
        for step, index in enumerate(shown):
            video.add(step * NS_PER_S // STEP_HZ, frames[index].rgb)
    np.savez_compressed(stem.with_suffix(".npz"), **labels)  # type: ignore[arg-type]
    first = frames[0]
    entry = {"name": stem.name, "frames": len(shown), "width": first.size[0], "height": first.size[1]}
    return entry | {
        "first_stamp_ns": first.stamp_ns,
        "intrinsics": first.intrinsics and asdict(first.intrinsics),
    }, labels


def _write_index(clips: list[dict[str, Any]], path: Path) -> None:
    """One clip in five validates, or the last if there are fewer."""
    every = max(min(VALIDATION_EVERY, len(clips)), 2)
    split = [clip | {"split": "train" if n % every else "val"} for n, clip in enumerate(clips, start=1)]
    index = {"format_version": FORMAT_VERSION, "labels": "model-labelled", "clips": split}
    with replacing(path) as file:
        file.write(f"{json.dumps(index, indent=1)}\n".encode())
