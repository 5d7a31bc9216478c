"""Label many recordings at once, on this machine's cores or on a cluster.

Each is labelled into a small set of its own, a part, which resumes as any set does. The parts then join the real set in
order, which makes it the same as if one process had labelled them all.
"""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.recordings.interrupts import interrupted, stopping_gracefully
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.recordings.manifest import Manifest
from ego_forecast_ros.recordings.provenance import Provenance
from ego_forecast_ros.recordings.workers import raise_failures, run_all
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.training.labelling.clip_set import ClipSet, Entry
from ego_forecast_ros.training.labelling.recordings import Source, add_recording, fill_set, make_sources
from ego_forecast_ros.training.labelling.stills import Still

PARTS_DIR = ".label.parts"  # in the set's folder, until the set is finished


class _Part(NamedTuple):
    folder: Path
    entries: list[Entry]
    stills: list[Still]
    counts: Counter[str]


def label_on_workers(
    jobs: list[Job], without_hands: list[Job], out_dir: Path, inputs: list[Provenance], review_frames: int
) -> None:
    """As `label_recordings`. After Ctrl-C or a failure, the set has the recordings before the first unfinished one."""
    sources = make_sources([()] * len(jobs), [()] * len(without_hands), inputs, review_frames)
    tasks = [
        (job, source, provenance, out_dir / PARTS_DIR / _part_name(index, source, provenance))
        for index, (job, source, provenance) in enumerate(zip(jobs + without_hands, sources, inputs, strict=True))
    ]

    def add_remaining(clip_set: ClipSet, scratch: Path) -> Counter[str]:
        counts: Counter[str] = Counter()
        with stopping_gracefully():
            outcomes = run_all(_label_part, tasks[clip_set.recordings_done :])
            for part in outcomes:
                if not isinstance(part, _Part):
                    break
                _join(part, clip_set, scratch)
                counts += part.counts
        raise_failures(outcomes)
        shutil.rmtree(out_dir / PARTS_DIR, ignore_errors=True)
        return counts

    fill_set(out_dir, inputs, add_remaining)


def _part_name(index: int, source: Source, provenance: Provenance) -> str:
    """It changes with anything that changes the part."""
    return hashlib.sha256(json.dumps([index, source.still_count, provenance], sort_keys=True).encode()).hexdigest()


def _label_part(job: Job, source: Source, provenance: Provenance, folder: Path) -> _Part:
    manifest = Manifest(folder, "label")
    counts: Counter[str] = Counter()
    with manifest.scratch() as scratch:
        part = ClipSet(folder, manifest, [provenance])
        part.write_index()
        if not part.recordings_done:
            counts = add_recording(source._replace(frames=_frames(job)), job.forecaster(), part, scratch)
    return _Part(folder, part.entries, part.stills, counts)


def _frames(job: Job) -> Iterator[Frame]:
    """Ctrl-C raises, because frames that merely ended would have their last clip labelled as a whole one."""
    for frame in job.open():
        if interrupted():
            raise EgoForecastError(f"{job.recording} was interrupted")
        yield frame


def _join(part: _Part, clip_set: ClipSet, scratch: Path) -> None:
    """Files are copied, so that the part is still whole if this is stopped."""
    for entry in part.entries[clip_set.clips_of_current :]:
        name = clip_set.next_name()
        files = sorted((part.folder / "clips").glob(f"{entry['name']}.*"))
        copies = [Path(shutil.copyfile(file, scratch / f"{name}{file.suffix}")) for file in files]
        clip_set.add(entry | {"name": name}, copies)
    number = clip_set.recordings_done + 1
    clip_set.end_recording([_copy_still(still, part.folder, clip_set.folder, number) for still in part.stills])
    if part.folder.exists():  # a recording without clips or stills leaves none
        shutil.rmtree(part.folder)


def _copy_still(still: Still, source_root: Path, root: Path, number: int) -> Still:
    """A still's name holds the number of its recording, which is 1 in a part."""
    renamed = still._replace(name=still.name.replace("_1_", f"_{number}_", 1))
    for suffix in (".jpg", ".png"):
        with replacing(renamed.image_path(root).with_suffix(suffix)) as file:
            file.write(still.image_path(source_root).with_suffix(suffix).read_bytes())
    return renamed
