"""`ego-forecast run`: forecast on recordings, and write the results to files."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.interrupts import stopping_gracefully
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.recordings.live import names

SUMMARY = "write a recording's forecasts, overlay video and output topics"
log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_axes_option(parser)
    arguments.add_forecasting_options(parser)
    # As text, because a `Path` would drop one of a URL's slashes.
    description = f"{arguments.RECORDINGS_HELP}; logs of tracked hands; or one live source: {names.HELP}"
    parser.add_argument("recordings", nargs="+", metavar="recording", help=description)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="several recordings each get a folder in it; optional with --show on a live source",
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
    live = next(filter(None, map(names.live_source, args.recordings)), None)
    if live:
        _run_live(live, args)
    elif args.out is None:
        raise EgoForecastError("--out DIR is required")
    else:
        paths = list(map(Path, args.recordings))
        run_jobs(arguments.jobs_from_arguments(args, paths), _out_dirs(paths, args.out), args.show)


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


def _run_live(source: names.LiveSource, args: Namespace) -> None:
    from ego_forecast_ros.recordings.results.live import run_live

    if len(args.recordings) > 1 or "cluster" in args:
        raise EgoForecastError(f"{source.name} is live, so it must be run alone, and without --cluster")
    if not (args.out or args.show):
        raise EgoForecastError(f"add --show to watch {source.name}, or --out DIR to keep its results")
    (job,) = arguments.jobs_from_arguments(args, [Path(source.kind)])
    if job.target_frame or job.fixed_frame or job.pose_topic or job.pose_mount:
        raise EgoForecastError(f"{source.name} has no TF or pose topics; use --marker, or the ROS node")
    with stopping_gracefully(is_normal_end=True):
        run_live(job, source, args.out, args.show)


def _out_dirs(recordings: Sequence[Path], out: Path) -> list[Path]:
    if len(recordings) == 1:
        return [out]
    return [out / name for name in arguments.distinct_names([path.stem for path in recordings])]
