"""`ego-forecast label`: cut recordings into clips, label each, and write them as a dataset."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.recordings.manifest import Manifest
from ego_forecast_ros.recordings.provenance import Provenance
from ego_forecast_ros.recordings.results.video import VideoFile
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.files import refuse_existing, replacing
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.support.threads import prefetch
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ, is_contiguous
from ego_forecast_ros.training.labelling import corrections, review
from ego_forecast_ros.training.labelling.clip import label_clip
from ego_forecast_ros.training.labelling.clip_set import ClipSet
from ego_forecast_ros.training.labelling.options import DEFAULT_REVIEW_FRAMES
from ego_forecast_ros.training.labelling.picking import FramePicker
from ego_forecast_ros.training.labelling.stills import save_stills

MAX_CLIP_S = 4.99  # just under 5 s, so that a clip at 30 Hz has 150 frames however its stamps are rounded
MIN_CLIP_S = 2.1  # a second of past and a second of future, with a little to spare
MAX_SIDE_PX = 640
NO_HANDS_FRAMES = 60  # kept from each recording without hands; they cost the user nothing to label
log = logging.getLogger(__name__)


class TrackedFrame(NamedTuple):
    """Both are upright."""

    frame: Frame
    tracking: Tracking
    roll: Roll  # of the camera


class Source(NamedTuple):
    name: str
    frames: Iterable[Frame]
    still_count: int
    no_hands: bool


Clip = list[TrackedFrame]


def label_recordings(
    recordings: Sequence[Iterable[Frame]],
    out_dir: Path,
    make_forecaster: Callable[[], Forecaster],
    inputs: list[Provenance] | None = None,
    review_frames: int = DEFAULT_REVIEW_FRAMES,
    without_hands: Sequence[Iterable[Frame]] = (),
) -> None:
    """An interrupted run leaves a dataset of the finished clips.

    With `inputs`, one for each of `recordings` and then of `without_hands`, it resumes.
    """
    if inputs is None:
        refuse_existing(out_dir / Labelled.marker)
    inputs = inputs or []
    sources = make_sources(recordings, without_hands, inputs, review_frames)

    def add_each(clip_set: ClipSet, scratch: Path) -> Counter[str]:
        remaining = sources[clip_set.recordings_done :]
        return sum((add_recording(source, make_forecaster(), clip_set, scratch) for source in remaining), Counter())

    fill_set(out_dir, inputs, add_each)


def fill_set(out_dir: Path, inputs: list[Provenance], add_remaining: Callable[[ClipSet, Path], Counter[str]]) -> None:
    """`add_remaining` takes the set and a scratch folder, and returns its counts of frames."""
    manifest = Manifest(out_dir, "label")
    if ClipSet(out_dir, manifest, inputs).is_done():
        log.info("%s is already done", out_dir)
        return
    with manifest.scratch() as scratch:
        clip_set = ClipSet(out_dir, manifest, inputs)  # read again, under the lock
        clip_set.write_index()
        counts = add_remaining(clip_set, scratch)
        if not (clip_set.entries or clip_set.stills):
            raise EgoForecastError(f"nothing to label: no hand is seen in any {MIN_CLIP_S} s of unbroken frames")
        clip_set.finish(scratch)
    _report(clip_set, counts)


def make_sources(
    recordings: Sequence[Iterable[Frame]],
    without_hands: Sequence[Iterable[Frame]],
    inputs: list[Provenance],
    review_frames: int,
) -> list[Source]:
    """The frames to review are shared equally among the recordings with hands."""
    sources = []
    for index, frames in enumerate([*recordings, *without_hands]):
        name = inputs[index]["recording"] if inputs else f"recording {index + 1}"
        no_hands = index >= len(recordings)
        still_count = NO_HANDS_FRAMES if no_hands else len(range(index, review_frames, len(recordings)))
        sources.append(Source(name, frames, still_count, no_hands))
    contradicted = {each.name for each in sources if each.no_hands} & {each.name for each in sources[: len(recordings)]}
    if contradicted:
        raise EgoForecastError(f"{min(contradicted)} is given both with hands and without")
    return sources


def add_recording(source: Source, forecaster: Forecaster, clip_set: ClipSet, scratch: Path) -> Counter[str]:
    """Stills are also picked from clips in which no hand is found, since those may be what needs correcting."""
    counts: Counter[str] = Counter()
    picker = FramePicker(source.still_count, source.no_hands)
    clips_seen = 0
    for clip in prefetch(_cut(progress(source.frames, "frames"), forecaster)):
        is_long_enough = clip[-1].frame.stamp_ns - clip[0].frame.stamp_ns >= MIN_CLIP_S * NS_PER_S
        if is_long_enough or source.no_hands:
            picker.add_clip([each.frame for each in clip], [each.tracking for each in clip])
        if is_long_enough and not source.no_hands and _shows_a_palm(clip):
            clips_seen += 1
            # Tracking is deterministic, so a resumed recording is cut into the same clips.
            if clips_seen > clip_set.clips_of_current:
                counts += _add_clip(clip, source.name, clip_set, scratch)
    number = clip_set.recordings_done + 1
    clip_set.end_recording(save_stills(clip_set.folder, picker.picks(), source.name, number, source.no_hands))
    return counts


def _report(clip_set: ClipSet, counts: Counter[str]) -> None:
    out_dir = clip_set.folder
    log.info(
        "wrote %d clips to %s: %d frames, %d with a palm, %d with one in 3D",
        counts["clips"],
        out_dir,
        counts["frames"],
        counts["with_palm"],
        counts["with_palm_in_3d"],
    )
    if not clip_set.entries:
        log.warning("no hand was found, so this set can train only the segmenter, from corrected frames")
    if (out_dir / review.FOLDER).exists():
        log.info(
            "check the masks in %s; put corrected ones in %s", out_dir / review.FOLDER, out_dir / corrections.FOLDER
        )


def _cut(recording: Iterable[Frame], forecaster: Forecaster) -> Iterator[Clip]:
    clip: Clip = []
    for frame, tracking in forecaster.tracks(map(_downscaled, recording)):
        tracked = TrackedFrame(frame.turned(tracking.roll), tracking.for_roll(Roll.UPRIGHT), tracking.roll)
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
    same_lens = new.frame.size == last.frame.size and new.frame.intrinsics == last.frame.intrinsics
    same_camera = same_lens and new.roll == last.roll
    same_pose_state = (new.tracking.world_T_camera is None) == (last.tracking.world_T_camera is None)
    return has_room and same_camera and same_pose_state and is_contiguous(last.frame.stamp_ns, new.frame.stamp_ns)


def _shows_a_palm(clip: Clip) -> bool:
    return any(np.isfinite(tracked.tracking.palms_px).any() for tracked in clip)


def _downscaled(frame: Frame) -> Frame:
    """Bound the size, and make both sides even, as video needs."""
    scale = min(MAX_SIDE_PX / max(frame.size), 1)
    width, height = (int(side * scale) // 2 * 2 for side in frame.size)
    size = width, height
    depth_m = None if frame.depth_m is None else cv2.resize(frame.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT)
    intrinsics = None if frame.intrinsics is None else frame.intrinsics.resized(frame.size, size)
    return Frame(frame.stamp_ns, shrink(frame.rgb, size), depth_m, intrinsics)


def _add_clip(clip: Clip, recording: str, clip_set: ClipSet, scratch: Path) -> Counter[str]:
    """Label a clip and add it to the set. Return its counts of frames."""
    frames, trackings, _ = zip(*clip, strict=True)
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
        "recording": recording,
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
