"""The work of `evaluate` on recordings: score each one that is not yet scored, and gather them into a report."""

import hashlib
import json
import logging
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from ego_forecast_ros.cli.arguments import distinct_names
from ego_forecast_ros.evaluation.pooling import UNFINISHED_NOTE, pools
from ego_forecast_ros.evaluation.recordings import FORMAT_VERSION, KIND, read_report, score_recording
from ego_forecast_ros.evaluation.report import page, tables
from ego_forecast_ros.evaluation.report.figures import Scores
from ego_forecast_ros.evaluation.report.selection import MAX_DETAILED, omission, worst
from ego_forecast_ros.evaluation.truth import TruthSources
from ego_forecast_ros.recordings.bags.storage import is_bag
from ego_forecast_ros.recordings.folder_layout import find_layout
from ego_forecast_ros.recordings.interrupts import interrupted, stopping_gracefully
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.recordings.logs.formats import logs_under
from ego_forecast_ros.recordings.output_folder import OutputFolder
from ego_forecast_ros.recordings.provenance import Provenance, describe_input, describe_job
from ego_forecast_ros.recordings.workers import raise_failures, run_all
from ego_forecast_ros.support.files import replacing
from ego_forecast_ros.support.text import aligned, write_json

REPORT_JSON = "report.json"
REPORT_HTML = "report.html"
SAVED_SCORES_DIR = ".evaluate.scores"  # holds the finished recordings' scores until the report is finished
MAX_NAMED_MISSING = 10
log = logging.getLogger(__name__)


class Scored(NamedTuple):
    scores: Scores
    is_complete: bool  # it was not interrupted


def split_inputs(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the earlier reports, each given as its file or its folder, and the recordings."""
    reports = []
    recordings = []
    for path in paths:
        if (path / REPORT_JSON).exists():
            reports.append(path / REPORT_JSON)
        elif path.suffix == ".json":
            reports.append(path)
        else:
            recordings += _logs_in(path) or [path]
    return reports, recordings


def _logs_in(path: Path) -> list[Path]:
    """Those under a folder that is not itself a recording."""
    is_plain_folder = path.is_dir() and not is_bag(path) and not any(find_layout(path))
    return logs_under(path) if is_plain_folder else []


def evaluate_recordings(
    reports: list[Path], jobs: list[Job], truth: TruthSources, node: str | None, out_dir: Path | None
) -> None:
    """Print the scores of the jobs beside those of the earlier reports. With `out_dir`, write a report too."""
    earlier = [scores for path in reports for scores in read_report(path)]
    if out_dir is None:
        with stopping_gracefully():
            outcomes = run_all(_score, [(job, truth, node, None) for job in jobs])
            _print(_gather(earlier, jobs, outcomes))
            raise_failures(outcomes)
        return

    inputs = [describe_job(job, outputs=node, **asdict(truth)) for job in jobs]
    folder = OutputFolder(out_dir, "evaluate", (REPORT_JSON, REPORT_HTML), [*map(describe_input, reports), *inputs])
    if folder.is_done():
        log.info("%s is already done", out_dir)
        _print(read_report(out_dir / REPORT_JSON))
        return
    saved_paths = [out_dir / SAVED_SCORES_DIR / _file_name(provenance) for provenance in inputs]
    with stopping_gracefully(), folder.staging() as staging:
        outcomes = _score_missing(jobs, truth, node, saved_paths)
        scored = _gather(earlier, jobs, outcomes)
        finished = all(isinstance(outcome, Scored) and outcome.is_complete for outcome in outcomes)
        try:
            if scored:
                _write_report(scored, staging)
                folder.publish(staging, finished)
                log.info("wrote %s and %s", out_dir / REPORT_JSON, out_dir / REPORT_HTML)
        finally:
            _print(scored)  # after the files, because the terminal may have closed
        if finished:
            shutil.rmtree(out_dir / SAVED_SCORES_DIR, ignore_errors=True)
        elif scored:
            log.warning("%s is unfinished; repeat the command to finish it", out_dir)
        raise_failures(outcomes)


def _score_missing(jobs: list[Job], truth: TruthSources, node: str | None, saved_paths: list[Path]) -> list[Any]:
    """Return an outcome for each job, from its saved scores if it has any."""
    outcomes: list[Any] = [_load(path) for path in saved_paths]
    tasks = {}
    for index, job in enumerate(jobs):
        if outcomes[index]:
            log.info("%s is already scored", job.recording)
        else:
            tasks[index] = job, truth, node, saved_paths[index]
    for index, outcome in zip(tasks, run_all(_score, list(tasks.values())), strict=True):
        outcomes[index] = outcome
    return outcomes


def _score(job: Job, truth: TruthSources, node: str | None, saved_path: Path | None) -> Scored:
    scores = score_recording(job, truth, node)
    is_complete = not interrupted()
    if is_complete and saved_path:
        try:
            with replacing(saved_path) as file:
                file.write(json.dumps(scores).encode())
        except OSError as error:  # the scores can still be printed
            log.warning("%s: cannot save its scores: %s", job.recording, error)
    return Scored(scores, is_complete)


def _load(saved_path: Path) -> Scored | None:
    with suppress(OSError, ValueError):
        return Scored(json.loads(saved_path.read_bytes()), is_complete=True)
    return None


def _file_name(provenance: Provenance) -> str:
    return hashlib.sha256(json.dumps(provenance, sort_keys=True).encode()).hexdigest()


def _gather(earlier: list[Scores], jobs: list[Job], outcomes: list[Any]) -> list[Scores]:
    """Return the report's recordings, with distinct names. The first notes any that are missing."""
    scored = list(earlier)
    missing = []
    for name, outcome in zip(_names([job.recording for job in jobs]), outcomes, strict=True):
        if isinstance(outcome, Scored):
            scored.append(outcome.scores | {"name": name})
        else:
            missing.append(name)
    names = distinct_names([scores["name"] for scores in scored])
    scored = [scores | {"name": name} for scores, name in zip(scored, names, strict=True)]
    if scored and missing:
        more = f" and {len(missing) - MAX_NAMED_MISSING} more" if len(missing) > MAX_NAMED_MISSING else ""
        first = scored[len(earlier) % len(scored)]  # of the fresh ones, if there is one
        first["notes"] = [*first["notes"], f"{UNFINISHED_NOTE} {', '.join(missing[:MAX_NAMED_MISSING])}{more}"]
    return scored


def _names(paths: list[Path]) -> list[str]:
    """A name that several folders share, as in a dataset of numbered episodes, gets its folder's before it."""
    counts = Counter(path.name for path in set(paths))
    return [f"{path.absolute().parent.name}:{path.name}" if counts[path.name] > 1 else path.name for path in paths]


def _print(scored: list[Scores]) -> None:
    """The pooled verdicts come last."""
    if not scored:
        return
    shown = worst(scored, MAX_DETAILED)
    if len(shown) < len(scored):
        print(omission(shown, scored), *aligned(tables.comparison(shown)), sep="\n")
    else:
        print(tables.as_text(scored))
    for pooled in pools(scored):
        print(f"\n{tables.as_text([pooled])}")


def _write_report(scored: list[Scores], folder: Path) -> None:
    pooled = pools(scored)
    shown = {scores["name"] for scores in worst(scored, MAX_DETAILED)}
    kept = [scores if scores["name"] in shown else scores | {"pictures": []} for scores in scored]  # most of the bytes
    report = {"kind": KIND, "format_version": FORMAT_VERSION, "pooled": pooled, "recordings": kept}
    write_json(report, folder / REPORT_JSON)
    with replacing(folder / REPORT_HTML) as file:
        file.write(page.as_html(scored, pooled).encode(errors="replace"))
