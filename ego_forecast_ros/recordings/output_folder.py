"""A folder whose results appear only when they are whole, and which a repeated command completes."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ego_forecast_ros.recordings.manifest import Manifest, State, files_under, flush_to_disk, same_recordings
from ego_forecast_ros.recordings.provenance import Provenance, fingerprint
from ego_forecast_ros.support.files import refuse_existing

log = logging.getLogger(__name__)


class OutputFolder:
    """It replaces nothing but its own unfinished results for the same recordings, and only if they are unedited.

    `names` are the files and folders that the command may write.
    """

    def __init__(self, path: Path, command: str, names: Sequence[str], inputs: list[Provenance]) -> None:
        self.path = path
        self._names = names
        self._inputs = inputs
        self._manifest = Manifest(path, command)

    def is_done(self) -> bool:
        """Whether the results are all there. Raises if something else is in their place."""
        state = self._check()
        if state is None or not state.finished:
            return False
        for path in self._changed(state):
            log.warning("%s has changed since it was written, and is left as it is", path)
        return set(state.outputs.get("files", self._names)) <= set(self._existing())

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a hidden folder to write the results to. What is not published from it is deleted."""
        with self._manifest.scratch() as scratch:
            yield scratch

    def publish(self, staging: Path, finished: bool, **details: Any) -> None:
        """Move the results into place. `details` go into the manifest.

        The steps are ordered so that, if the process is killed between any two, the manifest accounts for every file.
        """
        staged = sorted(staging.iterdir())
        flush_to_disk(staging)
        state = self._check()
        if state and state.finished:
            if finished:
                self._restore_deleted(staged)
            return
        for name in self._existing():
            (self.path / name).rename(staging / f".replaced-{name}")
        files = {path.name: fingerprint(files_under(path)) for path in staged}
        self._manifest.write_unfinished(self._inputs, {"files": files, **details})
        for path in staged:
            path.rename(self.path / path.name)
        if finished:
            self._manifest.mark_finished()

    def _restore_deleted(self, staged: list[Path]) -> None:
        existing = self._existing()
        for path in staged:
            if path.name not in existing:
                path.rename(self.path / path.name)

    def _existing(self) -> list[str]:
        return [name for name in self._names if os.path.lexists(self.path / name)]

    def _check(self) -> State | None:
        """Return the state of the results that are there, if any. Raise unless they are this command's own."""
        state = self._manifest.read()
        existing = [self.path / name for name in self._existing()]
        if state is None or not existing:
            refuse_existing(*existing)
            return None
        if state.finished:
            if state.inputs != self._inputs:
                raise self._manifest.mismatch(state, self._inputs)
            return state
        if not same_recordings(state.inputs, self._inputs):
            raise self._manifest.mismatch(state, self._inputs)
        refuse_existing(*self._changed(state))
        return state

    def _changed(self, state: State) -> list[Path]:
        """The results that are not as this command wrote them."""
        written = state.outputs.get("files", {})
        paths = [self.path / name for name in self._existing()]
        return [path for path in paths if fingerprint(files_under(path)) != written.get(path.name)]
