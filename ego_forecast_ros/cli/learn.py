"""`ego-forecast learn`: improve the forecasters on a site's own unlabelled recordings."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.training.options import Options

SUMMARY = "improve the forecasters on unlabelled recordings; a stopped run resumes"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    arguments.add_reading_options(parser)
    arguments.add_axes_option(parser)
    arguments.add_cluster_option(parser)
    arguments.add_recordings(parser, "bags, videos, RGB-D folders or logs of tracked hands")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="becomes a folder for --models")
    parser.add_argument(
        "--hold-out",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="RECORDING",
        help="judge the models on these, and never train on them; default: about a fifth of the recordings",
    )
    parser.add_argument("--steps", type=arguments.bounded(int, 1), help="for each model; default: to suit the footage")
    parser.add_argument("--seed", type=arguments.bounded(int, 0, arguments.MAX_SEED), default=Options.seed)


def run(args: Namespace) -> None:
    from ego_forecast_ros.training.learning.command import learn

    jobs = arguments.jobs_from_arguments(args, [*args.recordings, *args.hold_out])
    learn(jobs, args.hold_out, args.out.expanduser(), args.steps, args.seed)
