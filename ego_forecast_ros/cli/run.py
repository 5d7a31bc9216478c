"""`ego-forecast run`: forecast on recordings, and write the results to files."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.interrupts import stopping_gracefully
from ego_forecast_ros.recordings.jobs import Job

SUMMARY = "write a recording's forecasts, overlay video and output topics"
log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_axes_option(parser)
    arguments.add_forecasting_options(parser)
    arguments.add_recordings(parser, f"{arguments.RECORDINGS_HELP}; or logs of tracked hands")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", required=True, help="several recordings each get a folder in it"
    )
    parser.add_argument("--zones", type=Path, metavar="YAML", help="boxes, spheres and capsules to watch")
    arguments.add_show_option(parser)
    arguments.add_cluster_option(parser)


def run(args: Namespace) -> None:
    from ego_forecast_ros.workspace.zones import read_zones

    if args.show and "cluster" in args:
        raise EgoForecastError("--show works only on this machine, and not with --cluster")
    if args.zones:
        read_zones(args.zones)  # a bad file fails once, before any work
    jobs = arguments.jobs_from_arguments(args, args.recordings)
    run_jobs(jobs, _out_dirs(args.recordings, args.out), args.show)


def run_jobs(jobs: Sequence[Job], out_dirs: Sequence[Path], show: bool) -> None:
    from ego_forecast_ros.recordings.results.job import output_folder, run_job
    from ego_forecast_ros.recordings.workers import raise_failures, run_all

    tasks = []
    for job, out_dir in zip(jobs, out_dirs, strict=True):
        folder = output_folder(job, out_dir)
        if folder.is_done():
            log.info("%s is already done", out_dir)
        else:
            tasks.append((job, folder, show))
    with stopping_gracefully():
        raise_failures(run_all(run_job, tasks))


def _out_dirs(recordings: Sequence[Path], out: Path) -> list[Path]:
    if len(recordings) == 1:
        return [out]
    return [out / name for name in arguments.distinct_names([path.stem for path in recordings])]
