"""Score one recording: a camera's, a headset's log, the forecaster node's own outputs, or the built-in scene."""

import json
import logging
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.frame_record import (
    FrameRecord,
    masks_on_grid,
    record_from_result,
    record_from_tracking,
)
from ego_forecast_ros.evaluation.node_outputs import node_prefixes, read_node_outputs
from ego_forecast_ros.evaluation.scorer import Scorer
from ego_forecast_ros.evaluation.truth import LATER_SEEN, MotionCapture, TruthSources, move_to_true_world
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.recordings.bags.frames import has_camera
from ego_forecast_ros.recordings.bags.reader import open_log
from ego_forecast_ros.recordings.bags.storage import is_bag
from ego_forecast_ros.recordings.interrupts import interrupted
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.recordings.logs.formats import is_log
from ego_forecast_ros.recordings.logs.job import LogReplay
from ego_forecast_ros.recordings.recording import within
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import MAX_SCENE_S, SCENE_DURATION_S, SCENE_SEED

# What identifies a report.json.
KIND = "ego_forecast report"
FORMAT_VERSION = 1

SCENE_TRUTH = "the rendered scene's ground truth"
LATER_TRACKED = "where the headset later tracked each hand"
SCENE_NAME = re.compile(r"scene(?::(?P<seed>\d{1,9}))?")
log = logging.getLogger(__name__)


class _Source(NamedTuple):
    records: Iterator[FrameRecord]
    report: Report  # of what the recording lacked
    models: str
    truth: str = LATER_SEEN


def score_recording(job: Job, sources: TruthSources, outputs: str | None = None) -> dict[str, Any]:
    """Return one entry of a report's `recordings`.

    `outputs` scores the recorded topics of that node, or of the only one if it is empty, even beside a camera's.
    """
    scorer = Scorer()
    with ExitStack() as stack:
        source = (
            _open_scene(job)
            or _open_tracked(job, sources)
            or _open_node_outputs(job, outputs, stack)
            or _open_camera(job)
        )
        log.info("%s: %s", job.recording, source.models)
        use_capture = sources.truth_head and source.truth != SCENE_TRUTH
        capture = MotionCapture.read(sources, job.recording) if use_capture else None
        try:
            for record in job.with_progress(source.records):
                if capture:
                    capture.apply(record)
                scorer.add(record)
        except EgoForecastError as error:
            if not scorer.frames:
                raise
            source.report.note(f"reading stopped after {scorer.duration_s:.1f} s: {error}", partial=True)
    scorer.finish()
    if not scorer.frames:
        raise EgoForecastError(f"{job.recording} holds no frames to score")
    source.report.notes.extend(scorer.fault_notes())
    if capture:
        try:
            source.report.notes.extend(capture.check())
        except EgoForecastError as error:
            raise EgoForecastError(f"{job.recording}: {error}") from error
    if interrupted():
        source.report.note(f"interrupted after {scorer.duration_s:.1f} s", partial=True)
    return {
        "name": job.recording.name,
        "models": source.models,
        "truth": capture.description if capture else source.truth,
        "partial": source.report.partial,
        "notes": source.report.notes,
        **scorer.summary(),
    }


def scene_records(
    scene: Scene, forecaster: Forecaster, start_s: float = 0, duration_s: float = math.inf
) -> Iterator[FrameRecord]:
    """Forecast on a rendered scene, and attach its ground truth to each frame."""
    stamped = ((frame.stamp_ns, (frame, truth)) for frame, truth in scene)
    for frame, truth in within(stamped, start_s, duration_s):
        record = record_from_result(frame, forecaster.step(frame))
        move_to_true_world(record, truth.world_T_camera, truth.palms_m)
        record.true_masks = masks_on_grid(truth.hand_mask)
        yield record


def read_report(path: Path) -> list[dict[str, Any]]:
    """Return the recordings of an earlier report, each with the report's folder put before its name."""
    try:
        report = json.loads(path.read_bytes())
        version = report["format_version"]
        if report["kind"] != KIND or version != FORMAT_VERSION:
            raise ValueError(f"its format version is {version}, and this release reads {FORMAT_VERSION}")
        folder = path.resolve().parent.name
        return [scores | {"name": f"{folder}/{scores['name']}"} for scores in report["recordings"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EgoForecastError(f"{path} is not a report from `ego-forecast evaluate`: {error}") from error


def _open_scene(job: Job) -> _Source | None:
    """None unless the recording is `scene` or `scene:SEED`, and no file has that name."""
    match = SCENE_NAME.fullmatch(str(job.recording))
    if not match or job.recording.exists():
        return None
    end_s = job.start_s + (SCENE_DURATION_S if math.isinf(job.duration_s) else job.duration_s)
    if end_s > MAX_SCENE_S:
        raise EgoForecastError(f"the scene lasts {MAX_SCENE_S} s at most")
    scene = Scene(int(match["seed"] or SCENE_SEED), end_s)
    forecaster = job.forecaster()
    records = scene_records(scene, forecaster, job.start_s, job.duration_s)
    return _Source(records, Report(str(job.recording)), str(forecaster), SCENE_TRUTH)


def _open_tracked(job: Job, sources: TruthSources) -> _Source | None:
    """None unless the recording is a log of tracked hands."""
    if not is_log(job.recording):
        return None
    if sources.truth_head:
        raise EgoForecastError(f"{job.recording} is a log, which is scored against itself; leave out --truth-head")
    replay = LogReplay(job)
    return _Source(map(record_from_tracking, replay), replay.report, str(replay.forecaster), LATER_TRACKED)


def _open_node_outputs(job: Job, node: str | None, stack: ExitStack) -> _Source | None:
    """None unless a node's outputs were asked for, or the recording is a bag of outputs without a camera."""
    asked = node is not None
    if not asked and not is_bag(job.recording):
        return None
    report = Report(str(job.recording), quiet=True)  # a camera's bag is opened again, and must not warn twice
    bag = stack.enter_context(open_log(job.recording, report))
    prefixes = node_prefixes(bag)
    if not asked and (has_camera(bag) or not prefixes):
        return None
    if not prefixes:
        raise EgoForecastError(f"{job.recording} has no `trajectories` topic")
    chosen = [prefix for prefix in prefixes if not node or prefix.strip("/") == node.strip("/")]
    if len(chosen) != 1:
        flags = " or ".join(f"--outputs {prefix.rstrip('/')}" for prefix in prefixes)
        raise EgoForecastError(f"{job.recording}: use {flags}")
    for note in report.notes:
        log.warning("%s: %s", report.name, note)
    report.quiet = False
    stamped = ((record.stamp_ns, record) for record in read_node_outputs(bag, chosen[0]))
    return _Source(within(stamped, job.start_s, job.duration_s), report, "as recorded")


def _open_camera(job: Job) -> _Source:
    frames = job.open()
    forecaster = job.forecaster()
    records = starmap(record_from_result, forecaster.steps(frames))
    return _Source(records, frames.report, str(forecaster))
