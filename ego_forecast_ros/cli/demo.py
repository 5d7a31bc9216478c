"""`ego-forecast demo`: `run` on the built-in scene."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.cli.run import run_jobs
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.settings import MAX_SCENE_S, SCENE_DURATION_S, SCENE_SEED

SUMMARY = "forecast on the built-in rendered scene"
MIN_SCENE_S = 0.1
log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_options(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the first free out/demo-N")
    parser.add_argument(
        "--seed",
        type=arguments.bounded(int, 0, arguments.MAX_SEED),
        default=SCENE_SEED,
        help="picks the room, wearer and reaches",
    )
    parser.add_argument(
        "--seconds",
        type=arguments.bounded(float, MIN_SCENE_S, MAX_SCENE_S),
        help=f"default: {SCENE_DURATION_S:g}, or all of --motion",
    )
    parser.add_argument("--motion", type=Path, metavar="NPZ", help="recorded head and hand motion to drive the scene")
    arguments.add_show_option(parser)


def run(args: Namespace) -> None:
    from ego_forecast_ros.recordings.results.run import next_demo_dir
    from ego_forecast_ros.scene.bag import scene_bag

    bag = scene_bag(args.seed, args.seconds, args.motion)
    log.info("replaying the rendered scene in %s", bag)
    job = arguments.from_arguments(Job, args, recording=bag)
    run_jobs([job], [args.out or next_demo_dir()], args.show)
