"""`ego-forecast label`: turn recordings into a model-labelled training set."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.training.labelling.options import DEFAULT_REVIEW_FRAMES, MAX_REVIEW_FRAMES

if TYPE_CHECKING:
    from ego_forecast_ros.frame import Frame

SUMMARY = "make a training set from recordings"
MIN_RECORDINGS_FOR_WORKERS = 3  # with fewer, the threads of one process keep as many cores busy


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_recordings(parser)
    arguments.add_cluster_option(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", default=Path("labelled"), help=arguments.DEFAULT_HELP)
    parser.add_argument(
        "--review",
        type=arguments.bounded(int, 0, MAX_REVIEW_FRAMES),
        default=DEFAULT_REVIEW_FRAMES,
        metavar="N",
        help=f"how many frames to pick for correcting; {arguments.DEFAULT_HELP}",
    )
    parser.add_argument(
        "--no-hands",
        type=Path,
        action="append",
        default=[],
        metavar="RECORDING",
        help="a further recording that never shows the wearer's hands; may be repeated",
    )


def run(args: Namespace) -> None:
    from ego_forecast_ros.recordings.provenance import describe_job
    from ego_forecast_ros.training.labelling.recordings import label_recordings
    from ego_forecast_ros.training.labelling.spread import label_on_workers

    jobs = arguments.jobs_from_arguments(args, args.recordings)
    empty_jobs = arguments.jobs_from_arguments(args, args.no_hands)
    for job in jobs + empty_jobs:
        job.open()  # a bad recording fails before any work
    inputs = [describe_job(job, review=args.review) for job in jobs]
    inputs += [describe_job(job, no_hands=True) for job in empty_jobs]
    if jobs[0].cluster or len(inputs) >= MIN_RECORDINGS_FOR_WORKERS:
        label_on_workers(jobs, empty_jobs, args.out, inputs, args.review)
        return
    label_recordings(
        [_frames(job) for job in jobs],
        args.out,
        jobs[0].forecaster,
        inputs,
        review_frames=args.review,
        without_hands=[_frames(job) for job in empty_jobs],
    )


def _frames(job: Job) -> Iterator["Frame"]:
    """The recording is opened when its first frame is wanted."""
    yield from job.open()
