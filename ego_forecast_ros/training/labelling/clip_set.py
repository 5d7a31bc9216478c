"""The folder that `ego-forecast label` fills. After each clip it is a valid dataset, and a stopped run resumes it."""

import json
from pathlib import Path
from typing import Any

from ego_forecast_ros.evaluation.datasets.labelled import FORMAT_VERSION, Labelled
from ego_forecast_ros.recordings.manifest import Manifest, flush_to_disk
from ego_forecast_ros.recordings.provenance import Provenance
from ego_forecast_ros.support.files import refuse_existing, replacing
from ego_forecast_ros.training.labelling import review
from ego_forecast_ros.training.labelling.splits import held_out
from ego_forecast_ros.training.labelling.stills import Still, write_stills_index

Entry = dict[str, Any]  # one clip, as the index lists it


class ClipSet:
    """Clips are numbered in the order of the recordings, so a run resumes only if those that it has used are unchanged.

    The manifest holds the progress, and the dataset's index is derived from it.
    """

    def __init__(self, folder: Path, manifest: Manifest, inputs: list[Provenance]) -> None:
        self.folder = folder
        self._manifest = manifest
        self._inputs = inputs
        self._index_path = folder / Labelled.marker
        self._clips_dir = folder / "clips"
        self._review_dir = folder / review.FOLDER
        self.entries: list[Entry] = []
        self.stills: list[Still] = []
        self._is_finished = False
        self.recordings_done = 0
        self.clips_of_current = 0  # already written from the recording after those

        state = manifest.read()
        if state is None:
            refuse_existing(self._index_path, self._clips_dir, self._review_dir)
        elif self._clips_dir.exists() if state.outputs.get("clips") else state.outputs.get("stills"):
            self.entries = state.outputs["clips"]
            self.stills = [Still(*row) for row in state.outputs.get("stills", [])]
            self._is_finished = state.finished
            self.recordings_done = state.outputs["recordings_done"]
            self.clips_of_current = state.outputs["clips_of_current"]
            used = self.recordings_done + bool(self.clips_of_current)
            if state.inputs[:used] != inputs[:used] or (state.finished and state.inputs != inputs):
                raise manifest.mismatch(state, inputs)
            if not state.finished:
                self._refuse_edited_index()
        else:
            refuse_existing(self._index_path, self._review_dir)
        if not self.entries:
            self._refuse_other_clips()

    def is_done(self) -> bool:
        return self._is_finished and self._index_path.exists()

    def next_name(self) -> str:
        return f"{len(self.entries):05d}"

    def add(self, entry: Entry, files: list[Path]) -> None:
        """Move a clip's files in, and list it."""
        if not self.entries:
            self._save_progress()  # claims `clips/` before it appears
        self._clips_dir.mkdir(exist_ok=True)
        for file in files:
            flush_to_disk(file)
            target = self._clips_dir / file.name
            target.unlink(missing_ok=True)  # left by a run that was killed before it listed the clip
            file.rename(target)
        self.entries.append(entry)
        self.clips_of_current += 1
        self._save_progress()
        self.write_index()

    def end_recording(self, stills: list[Still]) -> None:
        self.stills += stills
        self.recordings_done += 1
        self.clips_of_current = 0
        if self.entries:
            self._save_progress()

    def finish(self, scratch: Path) -> None:
        """The review folder appears whole, and is never written again, because the user may edit it."""
        self._save_progress()
        write_stills_index(self.folder, self.stills)
        to_review = [still for still in self.stills if not still.no_hands]
        if to_review and not self._review_dir.exists():
            draft = scratch / review.FOLDER
            review.write_review(self.folder, to_review, draft)
            flush_to_disk(draft)
            draft.rename(self._review_dir)
        self.write_index()
        self._manifest.mark_finished()

    def write_index(self) -> None:
        """Does nothing if the index is up to date."""
        index = _index(self.entries)
        if (self.entries or self.stills) and self._read_index() != index:
            with replacing(self._index_path) as file:
                file.write(index)

    def _save_progress(self) -> None:
        progress = {
            "recordings_done": self.recordings_done,
            "clips_of_current": self.clips_of_current,
            "clips": self.entries,
            "stills": self.stills,
        }
        self._manifest.write_unfinished(self._inputs, progress)

    def _read_index(self) -> bytes | None:
        return self._index_path.read_bytes() if self._index_path.exists() else None

    def _refuse_edited_index(self) -> None:
        """The index is one clip behind if the last run stopped just before writing it."""
        if self._read_index() not in (_index(self.entries), _index(self.entries[:-1])):
            refuse_existing(self._index_path)

    def _refuse_other_clips(self) -> None:
        """A run that stopped before it listed its first clip has left that one at most."""
        refuse_existing(*(file for file in self._clips_dir.glob("*") if file.stem != self.next_name()))


def _index(entries: list[Entry]) -> bytes:
    clips = []
    for entry, validates in zip(entries, held_out([entry.get("recording") for entry in entries]), strict=True):
        split = "val" if validates else "train"
        clips.append(entry | {"split": split})
    index = {"format_version": FORMAT_VERSION, "labels": "model-labelled", "clips": clips}
    return f"{json.dumps(index, indent=1)}\n".encode()
