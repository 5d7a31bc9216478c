"""Recognise logs by their names. Importing this is cheap."""

from pathlib import Path

MOTION_SUFFIX = ".npz"
TABLE_SUFFIXES = (".csv", ".tsv")
EGODEX_SUFFIXES = (".hdf5", ".h5")


def is_log(path: Path) -> bool:
    return path.suffix.lower() in (MOTION_SUFFIX, *TABLE_SUFFIXES, *EGODEX_SUFFIXES) and not path.is_dir()


def logs_under(folder: Path) -> list[Path]:
    """Hidden files, such as those that macOS leaves beside each real one, are passed over."""
    return sorted(path for path in folder.rglob("[!.]*") if is_log(path))
