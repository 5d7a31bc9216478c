"""Recognise a bag by its files."""

import re
from pathlib import Path

STORAGE_NAME = re.compile(r"[^.].*\.(mcap|db3|bag)(\.zstd|\.active)?")


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").exists() or (bool(storage_files(path)) and not (path / "rgb").is_dir())


def storage_files(path: Path) -> list[Path]:
    """A bag's files, in the order of their split numbers."""
    files = [file for file in (path.iterdir() if path.is_dir() else [path]) if STORAGE_NAME.fullmatch(file.name)]
    # A file that was being compressed is whole, and its compressed copy is not.
    files = [file for file in files if not (file.suffix == ".zstd" and file.with_suffix("") in files)]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))
