"""`ego-forecast label`: turn recordings into a model-labelled training set."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.recordings.jobs import Job

if TYPE_CHECKING:
    from ego_forecast_ros.frame import Frame

SUMMARY = "make a training set from recordings"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_recordings(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", default=Path("labelled"), help=arguments.DEFAULT_HELP)


def run(args: Namespace) -> None:
    from ego_forecast_ros.recordings.provenance import describe_job
    from ego_forecast_ros.training.labelling.recordings import label_recordings

    jobs = arguments.jobs_from_arguments(args, args.recordings)
    for job in jobs:
        job.open()  # a bad recording fails before any work
    inputs = [describe_job(job) for job in jobs]
    label_recordings([_frames(job) for job in jobs], args.out, jobs[0].forecaster, inputs)


def _frames(job: Job) -> Iterator["Frame"]:
    """The recording is opened when its first frame is wanted."""
    yield from job.open()
