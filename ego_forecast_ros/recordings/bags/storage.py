"""Recognise a bag by its files, and find which of them are missing."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

METADATA_NAME = "metadata.yaml"
STORAGE_NAME = re.compile(r"[^.].*\.(mcap|db3|bag)(\.zstd|\.active)?")
SPLIT_NAME = re.compile(r"(?P<prefix>.*_)(?P<number>[0-9]{1,6})(?P<suffix>\.(mcap|db3|bag))(\.zstd|\.active)?")
# The key's line, and the lines below it that are list items or are indented further.
FILE_LIST = re.compile(r"^( *)relative_file_paths:.*(\n\1[ -].*)*", re.MULTILINE)


def is_bag(path: Path) -> bool:
    if (path / METADATA_NAME).exists():
        return True
    return bool(storage_files(path)) and not (path / "rgb").is_dir()


def is_ros1(file: Path) -> bool:
    return file.name.removesuffix(".active").endswith(".bag")


def storage_files(path: Path) -> list[Path]:
    """The storage files in a folder, in the order of their split numbers; or the one that `path` is."""
    candidates = path.iterdir() if path.is_dir() else [path]
    files = {file for file in candidates if STORAGE_NAME.fullmatch(file.name)}
    # If a file lies beside its compressed copy, the compression did not finish.
    unfinished = {file for file in files if file.suffix == ".zstd" and file.with_suffix("") in files}
    return sorted(files - unfinished, key=_natural_order)


def find_splits(path: Path) -> tuple[list[Path], list[str]]:
    """Return a bag's files in order, and the names of those that it lacks."""
    present = storage_files(path)
    listed = _listed_names(path)
    if not listed:
        return present, _gaps_in_numbering(present)
    by_name = {file.name.removesuffix(".zstd"): file for file in present}
    files = []
    missing = []
    for name in listed:
        file = by_name.get(name.removesuffix(".zstd"))
        if file:
            files.append(file)
        else:
            missing.append(name)
    return files or present, missing  # a bag whose files were all renamed still opens


def _natural_order(file: Path) -> list[str | int]:
    """Sort `take_2` before `take_10`."""
    parts = re.split(r"([0-9]+)", file.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _listed_names(folder: Path) -> list[str]:
    """The files that metadata.yaml lists; none if it is absent or damaged."""
    from ruamel.yaml import YAML, YAMLError

    if not (folder / METADATA_NAME).is_file():
        return []
    # Only this key is parsed, because the whole file takes seconds when a bag has thousands of topics.
    match = FILE_LIST.search((folder / METADATA_NAME).read_text("utf-8", errors="replace"))
    if not match:
        return []
    try:
        entries = YAML(typ="base").load(match[0])["relative_file_paths"]
        names = [Path(entry).name for entry in entries]
    except (YAMLError, KeyError, TypeError, ValueError, RecursionError):
        return []
    if not all(STORAGE_NAME.fullmatch(name) for name in names):
        return []
    return list(dict.fromkeys(names))


def _gaps_in_numbering(files: list[Path]) -> list[str]:
    """Name what is missing between splits such as `take_0.mcap` and `take_2.mcap`."""
    series = defaultdict(list)
    for file in files:
        match = SPLIT_NAME.fullmatch(file.name)
        if match:
            series[match["prefix"], match["suffix"]].append(int(match["number"]))
    gaps = []
    for (prefix, suffix), numbers in series.items():
        for before, after in pairwise(numbers):
            first = f"{prefix}{before + 1}{suffix}"
            last = f"{prefix}{after - 1}{suffix}"
            if after - before > 1:
                gaps.append(first if first == last else f"{first} to {last}")
    return gaps
