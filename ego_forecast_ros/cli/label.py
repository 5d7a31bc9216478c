"""`ego-forecast label`: turn recordings into a model-labelled training set."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ego_forecast_ros.cli import arguments

SUMMARY = "make a training set from recordings"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_recordings(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", default=Path("labelled"), help=arguments.DEFAULT_HELP)


def run(args: Namespace) -> None:
    from ego_forecast_ros.training.labelling.recordings import label_recordings

    jobs = arguments.jobs_from_arguments(args, args.recordings)
    for job in jobs:
        job.open()  # a bad recording fails before any work
    label_recordings((job.open() for job in jobs), args.out, jobs[0].forecaster)
