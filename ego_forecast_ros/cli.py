"""The `ego-forecast` command, which needs no ROS."""

import argparse
import logging
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.outputs.run import next_demo_dir, run
from ego_forecast_ros.process import configure_process
from ego_forecast_ros.settings import DEFAULT_DEVICE, DEVICES, SCENE_DURATION_S, SCENE_SEED, BagTopics
from ego_forecast_ros.sources.recording import open_recording
from ego_forecast_ros.training import recipes

MAX_SCENE_S = 3600
log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    configure_process()
    try:
        args.command(args)
    except (EgoForecastError, OSError) as error:
        print(f"ego-forecast: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ego-forecast: interrupted", file=sys.stderr)
        return 130
    return 0


def _demo(args: argparse.Namespace) -> None:
    from ego_forecast_ros.scene.bag import scene_bag  # rosbags is slow to import

    bag = scene_bag(args.seed, args.seconds, args.motion)
    log.info("replaying the rendered scene in %s", bag)
    _forecast(args, bag, BagTopics(), args.out or next_demo_dir())


def _run(args: argparse.Namespace) -> None:
    _forecast(args, args.recording, BagTopics(*(getattr(args, f.name) for f in fields(BagTopics))), args.out)


def _forecast(args: argparse.Namespace, recording: Path, topics: BagTopics, out_dir: Path) -> None:
    frames, forecaster = open_recording(recording, topics), Forecaster(args.device, args.models)
    log.info("%s", forecaster.device)
    run(forecaster, frames, out_dir)


def _train(args: argparse.Namespace) -> None:
    recipes.train(args.model, args.data, args.out, args.steps, args.seed)


def _within(kind: Callable[[str], float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is outside {low} to {high}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ego-forecast", description="Forecast the wearer's hands from a head camera.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    models = argparse.ArgumentParser(add_help=False)
    models.add_argument("--device", choices=DEVICES, default=DEFAULT_DEVICE, help="default: %(default)s")
    models.add_argument("--models", type=Path, metavar="DIR", help="weights that replace the shipped ones")
    seed = _within(int, 0, 2**32 - 1)

    demo = commands.add_parser("demo", parents=[models], help="forecast on the built-in rendered scene")
    demo.add_argument("--out", type=Path, metavar="DIR", help="default: the first free out/demo-N")
    demo.add_argument("--seed", type=seed, default=SCENE_SEED, help="picks the room, wearer and reaches")
    seconds = f"default: {SCENE_DURATION_S:g}, or all of --motion"
    demo.add_argument("--seconds", type=_within(float, 0.1, MAX_SCENE_S), help=seconds)
    demo.add_argument("--motion", type=Path, metavar="NPZ", help="recorded head and hand motion to drive the scene")
    demo.set_defaults(command=_demo)

    run = commands.add_parser("run", parents=[models], help="write forecasts and an overlay video for a recording")
    run.add_argument("recording", type=Path, help="a bag, a video or an RGB-D folder")
    run.add_argument("--out", type=Path, metavar="DIR", required=True)
    for field in fields(BagTopics):
        flag = "--" + field.name.replace("_", "-")
        run.add_argument(flag, default=field.default, metavar="TOPIC", help=field.metadata["description"])
    run.set_defaults(command=_run)

    train = commands.add_parser("train", help="train one model; a stopped run resumes")
    train.add_argument("model", choices=list(recipes.RECIPES))
    train.add_argument("--data", type=Path, metavar="DIR", required=True, help="holds video/train and motion/train")
    train.add_argument("--out", type=Path, metavar="DIR", required=True)
    train.add_argument("--steps", type=_within(int, 1), help="default: as for the shipped weights")
    train.add_argument("--seed", type=seed, default=recipes.DEFAULT_SEED)
    train.set_defaults(command=_train)
    return parser
