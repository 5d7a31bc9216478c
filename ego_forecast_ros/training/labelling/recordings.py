"""`ego-forecast label`: cut recordings into clips, label each, and write them as a dataset."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.recordings.manifest import Manifest
from ego_forecast_ros.recordings.provenance import Provenance
from ego_forecast_ros.recordings.results.video import VideoFile
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.files import refuse_existing, replacing
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.support.threads import prefetch
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ, is_contiguous
from ego_forecast_ros.training.labelling.clip import label_clip
from ego_forecast_ros.training.labelling.clip_set import ClipSet

MAX_CLIP_S = 4.99  # just under 5 s, so that a clip at 30 Hz has 150 frames however its stamps are rounded
MIN_CLIP_S = 2.1  # a second of past and a second of future, with a little to spare
MAX_SIDE_PX = 640
log = logging.getLogger(__name__)


class TrackedFrame(NamedTuple):
    frame: Frame
    tracking: Tracking


Clip = list[TrackedFrame]


def label_recordings(
    recordings: Sequence[Iterable[Frame]],
    out_dir: Path,
    make_forecaster: Callable[[], Forecaster],
    inputs: list[Provenance] | None = None,
) -> None:
    """An interrupted run leaves a dataset of the finished clips. With `inputs`, one for each recording, it resumes."""
    if inputs is None:
        refuse_existing(out_dir / Labelled.marker)
    inputs = inputs or []
    manifest = Manifest(out_dir, "label")
    if ClipSet(out_dir, manifest, inputs).is_done():
        log.info("%s is already done", out_dir)
        return
    with manifest.scratch() as scratch:
        clip_set = ClipSet(out_dir, manifest, inputs)  # read again, under the lock
        clip_set.write_index()
        counts: Counter[str] = Counter()
        for recording in recordings[clip_set.recordings_done :]:
            clips = filter(_is_worth_labelling, prefetch(_cut(progress(recording, "frames"), make_forecaster())))
            # Tracking is deterministic, so a resumed recording is cut into the same clips.
            for clip in islice(clips, clip_set.clips_of_current, None):
                counts += _add_clip(clip, clip_set, scratch)
            clip_set.end_recording()
        if not clip_set.entries:
            raise EgoForecastError(f"nothing to label: no hand is seen in any {MIN_CLIP_S} s of unbroken frames")
        clip_set.finish()
    log.info(
        "wrote %d clips to %s: %d frames, %d with a palm, %d with one in 3D",
        counts["clips"],
        out_dir,
        counts["frames"],
        counts["with_palm"],
        counts["with_palm_in_3d"],
    )


def _cut(recording: Iterable[Frame], forecaster: Forecaster) -> Iterator[Clip]:
    clip: Clip = []
    for frame in prefetch(map(_downscaled, recording)):
        tracked = TrackedFrame(frame, forecaster.track(frame))
        if clip and not _continues(clip, tracked):
            yield clip
            clip = []
        clip.append(tracked)
    if clip:
        yield clip


def _continues(clip: Clip, new: TrackedFrame) -> bool:
    """A clip ends when it is long enough, at a gap in time, and where the camera changes or the pose comes or goes."""
    last = clip[-1]
    has_room = new.frame.stamp_ns - clip[0].frame.stamp_ns < MAX_CLIP_S * NS_PER_S
    same_camera = new.frame.size == last.frame.size and new.frame.intrinsics == last.frame.intrinsics
    same_pose_state = (new.tracking.world_T_camera is None) == (last.tracking.world_T_camera is None)
    return has_room and same_camera and same_pose_state and is_contiguous(last.frame.stamp_ns, new.frame.stamp_ns)


def _is_worth_labelling(clip: Clip) -> bool:
    long_enough = clip[-1].frame.stamp_ns - clip[0].frame.stamp_ns >= MIN_CLIP_S * NS_PER_S
    return long_enough and any(np.isfinite(tracked.tracking.palms_px).any() for tracked in clip)


def _downscaled(frame: Frame) -> Frame:
    """Bound the size, and make both sides even, as video needs."""
    scale = min(MAX_SIDE_PX / max(frame.size), 1)
    width, height = (int(side * scale) // 2 * 2 for side in frame.size)
    size = width, height
    depth_m = None if frame.depth_m is None else cv2.resize(frame.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    intrinsics = None if frame.intrinsics is None else frame.intrinsics.resized(frame.size, size)
    return Frame(frame.stamp_ns, shrink(frame.rgb, size), depth_m, intrinsics)


def _add_clip(clip: Clip, clip_set: ClipSet, scratch: Path) -> Counter[str]:
    """Label a clip and add it to the set. Return its counts of frames."""
    frames, trackings = zip(*clip, strict=True)
    frame_indices, labels = label_clip(frames, trackings)

    name = clip_set.next_name()
    video_path = scratch / f"{name}.mp4"
    labels_path = scratch / f"{name}.npz"
    with closing(VideoFile(video_path)) as video:
        for step, index in enumerate(frame_indices):
            video.add(step * NS_PER_S // STEP_HZ, frames[index].rgb)
    with replacing(labels_path) as file:
        np.savez_compressed(file, **labels)  # type: ignore[arg-type]

    first = frames[0]
    entry = {
        "name": name,
        "frames": len(frame_indices),
        "width": first.size[0],
        "height": first.size[1],
        "first_stamp_ns": first.stamp_ns,
        "intrinsics": None if first.intrinsics is None else asdict(first.intrinsics),
    }
    clip_set.add(entry, [video_path, labels_path])
    return Counter(
        clips=1,
        frames=len(frame_indices),
        with_palm=_count_frames_with(labels["palms_px"]),
        with_palm_in_3d=_count_frames_with(labels["hands"]),
    )


def _count_frames_with(palms: np.ndarray) -> int:
    return int(np.isfinite(palms).any(axis=(1, 2)).sum())
