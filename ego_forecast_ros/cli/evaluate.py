"""`ego-forecast evaluate`: score forecasts on recordings, or on a dataset by its paper's protocol."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.settings import NO_MOUNT
from ego_forecast_ros.support.files import refuse_existing
from ego_forecast_ros.support.text import write_json

SUMMARY = "score forecasts on recordings or a dataset, beside baselines"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_axes_option(parser)
    arguments.add_forecasting_options(parser)
    arguments.add_cluster_option(parser)
    arguments.add_recordings(
        parser,
        f"{arguments.RECORDINGS_HELP}; logs of tracked hands; bags of our output topics; scene[:SEED]; "
        f"earlier reports; or one of {arguments.DATASETS_HELP}",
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
    from ego_forecast_ros.cli.scoring import evaluate_recordings, split_inputs
    from ego_forecast_ros.evaluation.truth import TruthSources

    reports, recordings = split_inputs(args.recordings)
    jobs = arguments.jobs_from_arguments(args, recordings)
    truth = arguments.from_arguments(TruthSources, args)
    evaluate_recordings(reports, jobs, truth, args.outputs, args.out)
