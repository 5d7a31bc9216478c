"""Write files without losing what is there."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

from ego_forecast_ros.errors import EgoForecastError

TEMPORARY_PATTERN = f".{'[0-9a-f]' * 32}.partial"


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise EgoForecastError(f"{path} already exists; choose another place, or delete it")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that atomically takes the place of `path` once it is complete and on the disk.

    If anything fails, the old file is kept; a full disk raises an OSError that names `path`. Of several concurrent
    writers, the last to finish wins. Symbolic links are followed, and an existing file's permissions are kept.
    """
    target = Path(os.path.realpath(path))
    if os.path.lexists(target) and not target.is_file():
        raise EgoForecastError(f"cannot write {path}: it is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            with suppress(OSError):  # some file systems have no locks, and then nothing counts as abandoned
                fcntl.flock(file, fcntl.LOCK_EX)
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
            temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):  # it has been renamed, or was never created
            temporary.unlink()
    _sync_folder(target.parent)


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary files that killed writers left in a folder. A live writer holds a lock on its own."""
    for temporary in folder.rglob(TEMPORARY_PATTERN):
        with suppress(OSError), temporary.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            temporary.unlink()


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Some file systems cannot do this, and the file is complete either way."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
