"""`ego-forecast evaluate`: score forecasts on recordings, or on a dataset by its paper's protocol."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.settings import NO_MOUNT
from ego_forecast_ros.support.files import refuse_existing, replacing
from ego_forecast_ros.support.text import write_json

SUMMARY = "score forecasts on recordings or a dataset, beside baselines"
REPORT_JSON = "report.json"
REPORT_HTML = "report.html"
log = logging.getLogger(__name__)

Scores = dict[str, Any]  # of one recording


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_forecasting_options(parser)
    arguments.add_recordings(
        parser,
        f"{arguments.RECORDINGS_HELP}; bags of our output topics; scene[:SEED]; earlier reports; "
        f"or one of {arguments.DATASETS_HELP}",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write report.html and report.json, or a dataset's scores.json"
    )
    parser.add_argument(
        "--outputs", nargs="?", const="", metavar="NODE", help="score the recorded outputs, not the camera"
    )
    for flag, body in (("--truth-head", "head"), ("--truth-left", "left palm"), ("--truth-right", "right palm")):
        description = f"the true {body}: a TUM file, or a pose topic in the bag"
        parser.add_argument(flag, default="", metavar="SOURCE", help=description)
    parser.add_argument("--mount", default=NO_MOUNT, help="x y z qx qy qz qw of the optical frame on the true head")
    parser.add_argument("--split", help="of a dataset; default: test, or val for a labelled set")


def run(args: Namespace) -> None:
    from ego_forecast_ros.evaluation.datasets.find import find_dataset

    for path in args.recordings:
        dataset = find_dataset(path)
        if dataset:
            _evaluate_dataset(dataset, args)
            return
    if args.split:
        raise EgoForecastError("--split applies only to a dataset")
    _evaluate_recordings(args)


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


def _evaluate_recordings(args: Namespace) -> None:
    from ego_forecast_ros.evaluation.recordings import read_report, score_recording
    from ego_forecast_ros.evaluation.report import tables
    from ego_forecast_ros.evaluation.truth import TruthSources
    from ego_forecast_ros.recordings.workers import raise_failures, run_all

    if args.out:
        refuse_existing(args.out / REPORT_JSON, args.out / REPORT_HTML)
    reports, recordings = _split_inputs(args.recordings)
    scored = [scores for path in reports for scores in read_report(path)]
    jobs = arguments.jobs_from_arguments(args, recordings)
    truth = arguments.from_arguments(TruthSources, args)
    outcomes = run_all(score_recording, [(job, truth, args.outputs) for job in jobs])
    scored += [outcome for outcome in outcomes if isinstance(outcome, dict)]
    if scored:
        scored = _named_distinctly(scored)
        print(tables.as_text(scored))
        if args.out:
            _write_report(scored, args.out)
    raise_failures(outcomes)


def _split_inputs(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the earlier reports, each given as its file or its folder, and the recordings."""
    reports = []
    recordings = []
    for path in paths:
        if (path / REPORT_JSON).exists():
            reports.append(path / REPORT_JSON)
        elif path.suffix == ".json":
            reports.append(path)
        else:
            recordings.append(path)
    return reports, recordings


def _named_distinctly(scored: list[Scores]) -> list[Scores]:
    names = arguments.distinct_names([scores["name"] for scores in scored])
    return [scores | {"name": name} for scores, name in zip(scored, names, strict=True)]


def _write_report(scored: list[Scores], out_dir: Path) -> None:
    from ego_forecast_ros.evaluation.recordings import FORMAT_VERSION, KIND
    from ego_forecast_ros.evaluation.report import page

    write_json({"kind": KIND, "format_version": FORMAT_VERSION, "recordings": scored}, out_dir / REPORT_JSON)
    with replacing(out_dir / REPORT_HTML) as file:
        file.write(page.as_html(scored).encode(errors="replace"))
    log.info("wrote %s and %s", out_dir / REPORT_JSON, out_dir / REPORT_HTML)
