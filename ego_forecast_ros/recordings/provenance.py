"""Describe what a result is made from, so that a repeated command recognises its own results and no others."""

import hashlib
import math
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ego_forecast_ros.networks.weights import MODEL_NAMES, SHIPPED_MODELS
from ego_forecast_ros.recordings.bags.storage import METADATA_NAME, is_bag, storage_files
from ego_forecast_ros.recordings.folder_layout import find_layout
from ego_forecast_ros.recordings.jobs import Job

# Plain JSON values: "recording" is a path, "contents" its fingerprint, and the other keys are settings.
Provenance = dict[str, Any]


def describe_job(job: Job, **options: Any) -> Provenance:
    """`options` are the command's own settings, beyond the job's."""
    settings = asdict(job) | asdict(job.topics) | options
    for name in ("recording", "topics", "models", "cluster", "progress_row"):
        del settings[name]
    for name in ("fps", "axes", "roll", "target_frame", "fixed_frame", "pose_topic", "pose_mount"):
        if settings[name] == getattr(Job, name):  # so that a manifest without this key still matches
            del settings[name]
    described = {name: _describe_setting(value) for name, value in settings.items()}
    return describe_input(job.recording) | described | {"models": _describe_models(job.models)}


def describe_input(path: Path) -> Provenance:
    try:
        contents = fingerprint(_recording_files(path))
    except OSError:  # reading the recording will name the problem
        contents = None
    return {"recording": os.path.realpath(path), "contents": contents}


def fingerprint(files: Iterable[Path]) -> str:
    """A digest of names, sizes and modification times, because recordings are too large to read for this."""
    digest = hashlib.sha256()
    for file in sorted(files):
        status = file.stat()
        digest.update(f"{file.name!a} {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()


def _recording_files(path: Path) -> list[Path]:
    """Only the files that are read count, because the results may be written into the same folder."""
    if not path.is_dir():
        return [path]
    if is_bag(path):
        return [*storage_files(path), *path.glob(METADATA_NAME), *path.glob("*.db3-wal")]
    return find_layout(path).files()


def _describe_setting(value: Any) -> Any:
    """A setting that names a file is described by the file's contents."""
    if isinstance(value, str | Path):
        path = os.path.expanduser(value)
        return _content_digest([Path(path)]) if os.path.isfile(path) else str(value)
    if value == math.inf:  # JSON has no infinity
        return None
    return value


def _describe_models(models: Path | None) -> dict[str, str | None]:
    """The shipped weights fill in for what `models` lacks, so they always count. Their cards identify them."""
    shipped = _content_digest(SHIPPED_MODELS / f"{name}.json" for name in MODEL_NAMES)
    if models is None:
        return {"shipped": shipped, "own": None}
    models = models.expanduser()
    files = [models] if models.is_file() else [file for name in MODEL_NAMES for file in models.glob(f"{name}.*")]
    return {"shipped": shipped, "own": f"{os.path.realpath(models)} {fingerprint(files)}"}


def _content_digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return f"sha256:{digest.hexdigest()}"
