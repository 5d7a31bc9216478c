"""What each `ego-forecast` command does. Imports are local, so that each loads only what it needs."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.jobs import Job, interrupted, run_all
from ego_forecast_ros.settings import BagTopics
from ego_forecast_ros.support.files import refuse_existing, replacing
from ego_forecast_ros.support.text import write_json

REPORT_NAMES = ("report.json", "report.html")
log = logging.getLogger(__name__)


def demo(args: Namespace) -> None:
    from ego_forecast_ros.recordings.results.run import next_demo_dir
    from ego_forecast_ros.scene.bag import scene_bag

    bag = scene_bag(args.seed, args.seconds, args.motion)
    log.info("replaying the rendered scene in %s", bag)
    _finish(run_all(_run_one, [(_gather(Job, args, recording=bag), args.out or next_demo_dir(), args.show)]))


def run(args: Namespace) -> None:
    from ego_forecast_ros.recordings.results.run import FILE_NAMES
    from ego_forecast_ros.workspace.zones import read_zones

    jobs = _jobs(args, args.recordings)
    if args.zones:
        read_zones(args.zones)  # fail once, before any work
    folders = (
        [args.out / name for name in _distinct([p.stem for p in args.recordings])] if len(jobs) > 1 else [args.out]
    )
    refuse_existing(*(folder / name for folder in folders for name in FILE_NAMES))
    _finish(run_all(_run_one, [(job, folder, args.show) for job, folder in zip(jobs, folders, strict=True)]))


def evaluate(args: Namespace) -> None:
    from ego_forecast_ros.evaluation import recordings
    from ego_forecast_ros.evaluation.datasets.find import find_dataset
    from ego_forecast_ros.evaluation.report import page, tables
    from ego_forecast_ros.evaluation.truth import TruthSources

    if dataset := next(filter(None, map(find_dataset, args.recordings)), None):
        return _evaluate_dataset(dataset, args)
    if args.split:
        raise EgoForecastError("--split applies only to a dataset")
    paths = [args.out / name for name in REPORT_NAMES] if args.out else []
    refuse_existing(*paths)
    stored = [path / REPORT_NAMES[0] if (path / REPORT_NAMES[0]).exists() else path for path in args.recordings]
    earlier = [scores for path in stored if path.suffix == ".json" for scores in recordings.read_report(path)]
    jobs, truth = _jobs(args, [path for path in stored if path.suffix != ".json"]), _gather(TruthSources, args)
    outcomes = run_all(recordings.score_recording, [(job, truth, args.outputs) for job in jobs])
    if scored := earlier + [outcome for outcome in outcomes if isinstance(outcome, dict)]:
        scored = [
            scores | {"name": name} for scores, name in zip(scored, _distinct([s["name"] for s in scored]), strict=True)
        ]
        print(tables.as_text(scored))
        if paths:
            write_json(
                {"kind": recordings.KIND, "format_version": recordings.FORMAT_VERSION, "recordings": scored}, paths[0]
            )
            with replacing(paths[1]) as file:
                file.write(page.as_html(scored).encode(errors="replace"))
            log.info("wrote %s and %s", *paths)
    return _finish(outcomes)


def label(args: Namespace) -> None:
    from ego_forecast_ros.training.labelling.recordings import label_recordings

    jobs = _jobs(args, args.recordings)
    for job in jobs:  # fail before any work
        job.open()
    label_recordings((job.open() for job in jobs), args.out, jobs[0].forecaster)


def train(args: Namespace) -> None:
    from ego_forecast_ros.training import options, recipes

    recipes.train(_gather(options.Options, args))


def teach(args: Namespace) -> None:
    from ego_forecast_ros.training.segmenter import teacher

    teacher.teach(args.data)


def marker(args: Namespace) -> None:
    from ego_forecast_ros.drawing.sheet import write_sheet

    write_sheet(args.out, args.dictionary, args.id, args.size_m)
    log.info("wrote %s; print it at 100%%, on matt paper, and fix it flat", args.out)


def bench(args: Namespace) -> None:
    from ego_forecast_ros.cli.bench import bench

    print("\n".join(bench(_gather(Job, args), args.size, args.frames)))


def doctor(args: Namespace) -> None:
    from ego_forecast_ros.cli.doctor import examine

    findings = list(examine(args.models))
    print("\n".join(map(str, findings)))
    if failed := sum(finding.level == "FAIL" for finding in findings):
        raise EgoForecastError(f"{failed} of {len(findings)} checks failed")


def _run_one(job: Job, out_dir: Path, show: bool) -> None:
    from ego_forecast_ros.recordings.results.run import run

    frames, forecaster = job.open(), job.forecaster()
    log.info("%s", forecaster)
    run(forecaster, job.watch(frames), out_dir, show)


def _evaluate_dataset(dataset: Any, args: Namespace) -> None:
    from ego_forecast_ros.evaluation.protocols import report

    if len(args.recordings) > 1:
        raise EgoForecastError(f"{dataset} is a dataset, and must be evaluated alone")
    if args.out:
        refuse_existing(args.out / report.FILE_NAME)
    scores = report.evaluate(dataset, args.split, args.device, args.models)
    print(report.as_text(scores))
    if args.out:
        write_json(scores, args.out / report.FILE_NAME)


def _jobs(args: Namespace, paths: Sequence[Path]) -> list[Job]:
    job = _gather(Job, args, recording=Path(), topics=_gather(BagTopics, args))
    return [replace(job, recording=path.expanduser(), row=row % 8) for row, path in enumerate(paths)]


def _gather(kind: Any, args: Namespace, **others: Any) -> Any:
    return kind(**{field.name: getattr(args, field.name) for field in fields(kind) if field.name in args} | others)


def _distinct(names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        taken.append(
            next(new for new in (name, *(f"{name}-{n}" for n in range(2, len(names) + 2))) if new not in taken)
        )
    return taken


def _finish(outcomes: Sequence[object]) -> None:
    """Only after every recording has had its turn."""
    if errors := [str(outcome) for outcome in outcomes if isinstance(outcome, Exception)]:
        raise EgoForecastError("\n".join(errors))
    if interrupted():
        raise KeyboardInterrupt
