"""A command's bookkeeping in its output folder: what it has written there, from what, and whether it has finished."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.provenance import Provenance
from ego_forecast_ros.support.files import refuse_existing, remove_abandoned
from ego_forecast_ros.support.text import write_json

KIND = "ego_forecast manifest"
FORMAT_VERSION = 1


class State(NamedTuple):
    finished: bool
    inputs: list[Provenance]
    outputs: dict[str, Any]  # in the command's own terms


class Manifest:
    """`COMMAND.unfinished.json`, which is renamed `COMMAND.finished.json` when all the results are in place."""

    def __init__(self, folder: Path, command: str) -> None:
        self._folder = folder
        self._command = command
        self._finished_path = folder / f"{command}.finished.json"
        self._unfinished_path = folder / f"{command}.unfinished.json"

    def read(self) -> State | None:
        """Return None if there is no manifest. A file of that name which is not one is refused."""
        for path in (self._finished_path, self._unfinished_path):
            with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
                values = json.loads(path.read_bytes())
                if (values["kind"], values["format_version"]) == (KIND, FORMAT_VERSION):
                    inputs = [dict(provenance) for provenance in values["inputs"]]
                    return State(path == self._finished_path, inputs, dict(values["outputs"]))
            refuse_existing(path)
        return None

    def write_unfinished(self, inputs: list[Provenance], outputs: dict[str, Any]) -> None:
        self._finished_path.unlink(missing_ok=True)
        values = {"kind": KIND, "format_version": FORMAT_VERSION, "inputs": inputs, "outputs": outputs}
        write_json(values, self._unfinished_path)

    def mark_finished(self) -> None:
        self._unfinished_path.rename(self._finished_path)

    def mismatch(self, state: State, inputs: list[Provenance]) -> EgoForecastError:
        """The error for a folder whose results were made from other inputs."""
        results = "results" if state.finished else "unfinished results"
        return EgoForecastError(
            f"{self._folder} already exists, with {results} from {_difference(state.inputs, inputs)}; "
            "choose another place, or delete them"
        )

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Lock the folder for this command, and yield an empty hidden folder inside it to write to.

        The lock ends with the process, so what a killed run left is cleared here, and a live run's is not.
        """
        is_new = not self._folder.exists()
        scratch = self._folder / f".{self._command}.partial"
        scratch.mkdir(parents=True, exist_ok=True)
        with _locked(scratch):
            work = scratch / "files"
            try:
                shutil.rmtree(work, ignore_errors=True)
                remove_abandoned(self._folder)
                work.mkdir()
                yield work
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
                if is_new:
                    with suppress(OSError):  # it is not empty
                        self._folder.rmdir()


def same_recordings(first: list[Provenance], second: list[Provenance]) -> bool:
    """Whether the paths are the same, whatever their contents and settings."""
    return [each.get("recording") for each in first] == [each.get("recording") for each in second]


def files_under(path: Path) -> list[Path]:
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def flush_to_disk(path: Path) -> None:
    """So that a power cut cannot leave an empty file under a result's name."""
    for file in files_under(path):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())


def _difference(earlier: list[Provenance], inputs: list[Provenance]) -> str:
    if not same_recordings(earlier, inputs):
        return "other recordings"
    changed: set[str] = set()
    for before, after in zip(earlier, inputs, strict=True):
        changed.update(key for key in before | after if before.get(key) != after.get(key))
    if "contents" in changed:
        return "a recording that has changed since"
    return f"other settings ({', '.join(sorted(changed))})"


@contextmanager
def _locked(scratch: Path) -> Iterator[None]:
    busy = EgoForecastError(f"another process is writing to {scratch.parent}")
    descriptor = os.open(scratch, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        if not os.path.samestat(os.fstat(descriptor), scratch.stat()):  # its last holder has just removed it
            raise busy
        yield
    finally:
        os.close(descriptor)
