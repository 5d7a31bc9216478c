"""The `ego-forecast` command, which needs no ROS."""

import argparse
import logging
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ego_forecast_ros.datasets.find import open_dataset
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation import report
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.labelling.recordings import label_recordings
from ego_forecast_ros.outputs.run import next_demo_dir, run
from ego_forecast_ros.outputs.video import refuse_existing
from ego_forecast_ros.process import configure_process
from ego_forecast_ros.runtimes.weights import MODEL_NAMES
from ego_forecast_ros.settings import DEFAULT_DEVICE, DEVICES, HEAD_MOTIONS, SCENE_DURATION_S, SCENE_SEED, BagTopics
from ego_forecast_ros.sources.recording import open_recording
from ego_forecast_ros.training.options import BACKBONES, CONVERGENCES, PRESETS, SHIPPED, TARGETS, Options
from ego_forecast_ros.training.recipes import train

MAX_SCENE_S = 3600
DATASETS = "EgoPAT3D-DT, H2O-PT, EPIC-Kitchens, EGTEA or the output of `label`"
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
    _forecast(args, args.recording, _gather(BagTopics, args), args.out)


def _forecast(args: argparse.Namespace, recording: Path, topics: BagTopics, out_dir: Path) -> None:
    frames, forecaster = open_recording(recording, topics), Forecaster(args.device, args.models)
    log.info("%s", forecaster)
    run(forecaster, frames, out_dir)


def _label(args: argparse.Namespace) -> None:
    topics = _gather(BagTopics, args)
    for path in args.recordings:  # fail before any work
        open_recording(path, topics)
    recordings = (open_recording(path, topics) for path in args.recordings)
    label_recordings(recordings, args.out, lambda: Forecaster(args.device, args.models))


def _evaluate(args: argparse.Namespace) -> None:
    if args.out:
        refuse_existing(args.out / report.FILE_NAME)
    scores = report.evaluate(open_dataset(args.dataset), args.split, args.device, args.models)
    print(report.as_text(scores))
    if args.out:
        report.write_json(scores, args.out / report.FILE_NAME)


def _gather(kind: Any, args: argparse.Namespace) -> Any:
    return kind(**{field.name: getattr(args, field.name) for field in fields(kind)})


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
    models.add_argument("--models", type=Path, metavar="PATH", help="a trained folder, or an authors' USST .pth")
    topics = argparse.ArgumentParser(add_help=False)
    for field in fields(BagTopics):
        flag = "--" + field.name.replace("_", "-")
        topics.add_argument(flag, default=field.default, metavar="TOPIC", help=field.metadata["description"])
    seed = _within(int, 0, 2**32 - 1)

    demo = commands.add_parser("demo", parents=[models], help="forecast on the built-in rendered scene")
    demo.add_argument("--out", type=Path, metavar="DIR", help="default: the first free out/demo-N")
    demo.add_argument("--seed", type=seed, default=SCENE_SEED, help="picks the room, wearer and reaches")
    seconds = f"default: {SCENE_DURATION_S:g}, or all of --motion"
    demo.add_argument("--seconds", type=_within(float, 0.1, MAX_SCENE_S), help=seconds)
    demo.add_argument("--motion", type=Path, metavar="NPZ", help="recorded head and hand motion to drive the scene")
    demo.set_defaults(command=_demo)

    run = commands.add_parser("run", parents=[models, topics], help="write a recording's forecasts and overlay video")
    run.add_argument("recording", type=Path, help="a bag, a video or an RGB-D folder")
    run.add_argument("--out", type=Path, metavar="DIR", required=True)
    run.set_defaults(command=_run)

    label = commands.add_parser("label", parents=[models, topics], help="make a training set from recordings")
    label.add_argument("recordings", type=Path, nargs="+", metavar="recording", help="bags, videos or RGB-D folders")
    label.add_argument("--out", type=Path, metavar="DIR", default=Path("labelled"), help="default: %(default)s")
    label.set_defaults(command=_label)

    evaluate = commands.add_parser("evaluate", parents=[models], help="score models on a dataset, beside baselines")
    evaluate.add_argument("dataset", type=Path, help=DATASETS)
    evaluate.add_argument("--split", help="default: test, or val for a labelled set")
    evaluate.add_argument("--out", type=Path, metavar="DIR", help=f"also write {report.FILE_NAME} there")
    evaluate.set_defaults(command=_evaluate)

    fit = commands.add_parser("train", help="train or fine-tune one model; a stopped run resumes")
    fit.add_argument("model", choices=MODEL_NAMES)
    fit.add_argument(
        "--data", type=Path, metavar="DIR", required=True, help=f"{DATASETS}, or the shipped weights' corpus"
    )
    fit.add_argument("--out", type=Path, metavar="DIR", required=True)
    fit.add_argument("--preset", choices=PRESETS, help=f"default: {PRESETS[0]}")
    fit.add_argument("--init", metavar="PATH", help=f"fine-tune from '{SHIPPED}', a trained folder or a USST .pth")
    fit.add_argument("--steps", type=_within(int, 1), help="default: the recipe's")
    fit.add_argument("--batch-size", type=_within(int, 1), help="over all processes; default: the recipe's")
    fit.add_argument("--seed", type=seed, default=Options.seed)
    fit.add_argument("--backbone", choices=sorted({name for names in BACKBONES.values() for name in names}))
    fit.add_argument("--backbone-weights", type=Path, metavar="FILE", help="Kinetics for EgoGAN; ImageNet for USST")
    fit.add_argument("--target", choices=TARGETS, help="paper USST's frame: the first camera's, or each frame's own")
    fit.add_argument("--convergence", choices=CONVERGENCES, help="for paper USST; default: quick on labelled sets only")
    fit.add_argument("--head-motion", choices=HEAD_MOTIONS, help=f"EgoGAN's variant; default: {HEAD_MOTIONS[0]}")
    fit.add_argument("--adversarial-masks", action="store_true", help="give EgoGAN a discriminator on its masks")
    fit.set_defaults(command=lambda args: train(_gather(Options, args)))
    return parser
