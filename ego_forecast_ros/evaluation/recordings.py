"""Score one recording: a camera's, the forecaster's own outputs, or the built-in scene."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.moments import Moment, moment_of, on_grid, output_prefixes, recorded_moments
from ego_forecast_ros.evaluation.scorer import Scorer
from ego_forecast_ros.evaluation.truth import LATER_SEEN, Captured, TruthSources, into_true_world
from ego_forecast_ros.recordings.bags.frames import has_camera
from ego_forecast_ros.recordings.bags.reader import open_log
from ego_forecast_ros.recordings.bags.storage import is_bag
from ego_forecast_ros.recordings.jobs import Job, interrupted
from ego_forecast_ros.recordings.recording import within
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import MAX_SCENE_S, SCENE_DURATION_S, SCENE_SEED
from ego_forecast_ros.support.threads import read_ahead

KIND, FORMAT_VERSION = "ego_forecast report", 1
SCENE_TRUTH = "the rendered scene's ground truth"
log = logging.getLogger(__name__)


def score_recording(job: Job, sources: TruthSources, outputs: str | None = None) -> dict[str, Any]:
    """`outputs` scores the recorded topics of that node, or of the only one if empty, even beside a camera's."""
    scorer, truth = Scorer(), LATER_SEEN
    with ExitStack() as stack:
        report, models = Report(str(job.recording)), "as recorded"
        if scene := scene_named(job):
            forecaster, truth = job.forecaster(), SCENE_TRUTH
            moments, models = scene_moments(scene, forecaster, job), str(forecaster)
        elif (recorded := _recorded(job, outputs, report, stack)) is not None:
            moments = recorded
        else:
            frames, forecaster = job.open(), job.forecaster()
            moments = (moment_of(frame, forecaster.step(frame)) for frame in read_ahead(frames))
            report, models = frames.report, str(forecaster)
        log.info("%s: %s", job.recording, models)
        captured = Captured(sources, job.recording) if sources.truth_head and not scene else None
        try:
            for moment in job.watch(moments):
                if captured:
                    captured.apply(moment)
                scorer.add(moment)
        except EgoForecastError as error:
            if not scorer.frames:
                raise
            report.note(f"reading stopped after {scorer.duration_s:.1f} s: {error}", partial=True)
    scorer.finish()
    if not scorer.frames:
        raise EgoForecastError(f"{job.recording} holds no frames to score")
    if captured and not captured.matched:
        raise EgoForecastError(
            f"{sources.truth_head} has no pose near any frame of {job.recording}; do the clocks agree?"
        )
    if interrupted():
        report.note(f"interrupted after {scorer.duration_s:.1f} s", partial=True)
    about = {"name": job.recording.name, "models": models, "truth": captured.description if captured else truth}
    return about | {"partial": report.partial, "notes": report.notes} | scorer.summary()


def scene_named(job: Job) -> Scene | None:
    """`scene` or `scene:SEED`, unless a file has that name."""
    if job.recording.exists() or not (match := re.fullmatch(r"scene(?::(\d{1,9}))?", str(job.recording))):
        return None
    duration_s = job.start_s + (SCENE_DURATION_S if job.duration_s == float("inf") else job.duration_s)
    if duration_s > MAX_SCENE_S:
        raise EgoForecastError(f"the scene lasts {MAX_SCENE_S} s at most")
    return Scene(int(match[1] or SCENE_SEED), duration_s)


def scene_moments(scene: Scene, forecaster: Any, job: Job) -> Iterator[Moment]:
    for frame, truth in within(((f.stamp_ns, (f, t)) for f, t in scene), job.start_s, job.duration_s):
        moment = moment_of(frame, forecaster.step(frame))
        into_true_world(moment, truth.world_T_camera, list(truth.palms_m))
        moment.true_masks = on_grid(truth.hand_mask)
        yield moment


def _recorded(job: Job, outputs: str | None, report: Report, stack: ExitStack) -> Iterator[Moment] | None:
    if outputs is None and not is_bag(job.recording):
        return None
    quiet = Report(report.name, quiet=True)
    bag = stack.enter_context(open_log(job.recording, quiet))
    prefixes = output_prefixes(bag)
    if outputs is None and (has_camera(bag) or not prefixes):
        return None
    chosen = [prefix for prefix in prefixes if not outputs or prefix.strip("/") == outputs.strip("/")]
    if len(chosen) != 1:
        flags = " or ".join(f"--outputs {prefix.rstrip('/')}" for prefix in prefixes)
        raise EgoForecastError(
            f"{job.recording}: use {flags}" if flags else f"{job.recording} has no `trajectories` topic"
        )
    for note in quiet.notes:
        report.note(note, quiet.partial)
    return within(((m.stamp_ns, m) for m in recorded_moments(bag, chosen[0])), job.start_s, job.duration_s)


def read_report(path: Path) -> list[dict[str, Any]]:
    """Return the recordings of an earlier report, named after its folder too."""
    try:
        report = json.loads(path.read_bytes())
        if report["kind"] != KIND or report["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"its format version is {report['format_version']}, and this release reads {FORMAT_VERSION}"
            )
        return [scores | {"name": f"{path.resolve().parent.name}/{scores['name']}"} for scores in report["recordings"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EgoForecastError(f"{path} is not a report from `ego-forecast evaluate`: {error}") from error
