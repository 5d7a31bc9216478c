"""The `ego-forecast` command's arguments. It needs no ROS."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from importlib import import_module
from pathlib import Path

from ego_forecast_ros import settings
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.weights import MODEL_NAMES
from ego_forecast_ros.settings import HEAD_MOTIONS, MAX_SIDE_PX, MIN_SIDE_PX, BagTopics, ForecasterSettings
from ego_forecast_ros.training.options import BACKBONES, CONVERGENCES, PRESETS, SHIPPED, TARGETS, Options

DATASETS = "EgoPAT3D-DT, H2O-PT, EPIC-Kitchens, EGTEA or the output of `label`"
RECORDINGS = "bags, videos or RGB-D folders"
DEFAULT = "default: %(default)s"
MAX_SECONDS = 1e7


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        if args.command != "doctor":  # it must run where OpenCV is missing
            import_module("ego_forecast_ros.support.process").configure_process()
        getattr(import_module(f"{__package__}.commands"), args.command)(args)
    except (EgoForecastError, OSError) as error:
        print(f"ego-forecast: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ego-forecast: interrupted", file=sys.stderr)
        return 130
    return 0


def _within(kind: Callable[[str], float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is outside {low} to {high}")
        return value

    return number


def _size(text: str) -> tuple[int, ...]:
    width, height = (int(_within(int, MIN_SIDE_PX, MAX_SIDE_PX)(side)) for side in text.split("x"))
    return width, height


def _shared_arguments() -> list[argparse.ArgumentParser]:
    """For choosing the models, reading a recording, and forecasting on it."""
    models, reading, forecasting = (argparse.ArgumentParser(add_help=False) for _ in range(3))
    models.add_argument("--device", choices=settings.DEVICES, default=settings.DEFAULT_DEVICE, help=DEFAULT)
    models.add_argument("--models", type=Path, metavar="PATH", help="a trained folder, or an authors' USST .pth")
    for field in fields(BagTopics):
        flag = "--" + field.name.replace("_", "-")
        reading.add_argument(flag, default=field.default, metavar="TOPIC", help=field.metadata["description"])
    for flag, low, about in (
        ("start", 0, "skip this many seconds"),
        ("duration", 0.001, "stop after this many seconds"),
    ):
        kind = _within(float, low, MAX_SECONDS)
        reading.add_argument(
            f"--{flag}", dest=f"{flag}_s", type=kind, default=argparse.SUPPRESS, metavar="S", help=about
        )
    helps = {field.name: field.metadata["description"] for field in fields(ForecasterSettings)}
    forecasting.add_argument("--odometry", choices=settings.ODOMETRIES, default=settings.ODOMETRIES[0], help=DEFAULT)
    forecasting.add_argument("--marker", type=Path, metavar="YAML", help=helps["marker"])
    forecasting.add_argument("--no-adapt", dest="adapt", action="store_false", help=f"do not {helps['adapt']}")
    forecasting.add_argument("--profile", type=Path, metavar="NPZ", help="start from a wearer's saved profile")
    return [models, reading, forecasting]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ego-forecast", description="Forecast the wearer's hands from a head camera.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    models, reading, forecasting = _shared_arguments()
    seed, show = _within(int, 0, 2**32 - 1), "watch the overlay in a browser, at the recording's pace"

    def command(name: str, about: str, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return commands.add_parser(name, parents=list(parents), help=about, description=about)

    demo = command("demo", "forecast on the built-in rendered scene", models)
    demo.add_argument("--out", type=Path, metavar="DIR", help="default: the first free out/demo-N")
    demo.add_argument("--seed", type=seed, default=settings.SCENE_SEED, help="picks the room, wearer and reaches")
    seconds = f"default: {settings.SCENE_DURATION_S:g}, or all of --motion"
    demo.add_argument("--seconds", type=_within(float, 0.1, settings.MAX_SCENE_S), help=seconds)
    demo.add_argument("--motion", type=Path, metavar="NPZ", help="recorded head and hand motion to drive the scene")
    demo.add_argument("--show", action="store_true", help=show)

    run = command("run", "write a recording's forecasts, overlay video and output topics", models, reading, forecasting)
    run.add_argument("recordings", type=Path, nargs="+", metavar="recording", help=RECORDINGS)
    run.add_argument(
        "--out", type=Path, metavar="DIR", required=True, help="several recordings each get a folder in it"
    )
    run.add_argument("--zones", type=Path, metavar="YAML", help="boxes and spheres to watch")
    run.add_argument("--show", action="store_true", help=show)

    evaluate = command(
        "evaluate", "score forecasts on recordings or a dataset, beside baselines", models, reading, forecasting
    )
    about = f"{RECORDINGS}; bags of our output topics; scene[:SEED]; earlier reports; or one of {DATASETS}"
    evaluate.add_argument("recordings", type=Path, nargs="+", metavar="recording", help=about)
    evaluate.add_argument(
        "--out", type=Path, metavar="DIR", help="write report.html and report.json, or a dataset's scores.json"
    )
    evaluate.add_argument(
        "--outputs", nargs="?", const="", metavar="NODE", help="score the recorded outputs, not the camera"
    )
    for body in ("head", "left", "right"):
        about = f"the true {body if body == 'head' else body + ' palm'}: a TUM file, or a pose topic in the bag"
        evaluate.add_argument(f"--truth-{body}", default="", metavar="SOURCE", help=about)
    evaluate.add_argument(
        "--mount", default=settings.NO_MOUNT, help="x y z qx qy qz qw of the optical frame on the true head"
    )
    evaluate.add_argument("--split", help="of a dataset; default: test, or val for a labelled set")

    label = command("label", "make a training set from recordings", models, reading)
    label.add_argument("recordings", type=Path, nargs="+", metavar="recording", help=RECORDINGS)
    label.add_argument("--out", type=Path, metavar="DIR", default=Path("labelled"), help=DEFAULT)

    fit = command("train", "train or fine-tune one model; a stopped run resumes")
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
    fit.add_argument("--prune", action="store_true", help="make a faster segmenter that imitates the one in --init")

    teach = command("teach", "have SAM 2.1 label more frames of a corpus, for training the segmenter")
    teach.add_argument("--data", type=Path, metavar="DIR", required=True, help="reads video/train, writes video/taught")

    marker = command("marker", "make the sheet of a marker, to print at true size")
    marker.add_argument("--out", type=Path, metavar="PDF", default=Path("marker.pdf"), help=DEFAULT)
    marker.add_argument("--dictionary", default=settings.MARKER_DICTIONARY, help=f"one of OpenCV's; {DEFAULT}")
    marker.add_argument("--id", type=int, default=0, help=DEFAULT)
    side = _within(float, *settings.MARKER_SIZES_M)
    marker.add_argument(
        "--size-m", type=side, default=settings.MARKER_SIZE_M, help=f"the black square's side; {DEFAULT}"
    )

    bench = command("bench", "time each stage on this machine", models, forecasting)
    bench.add_argument("recording", type=Path, nargs="?", help="default: the rendered scene")
    bench.add_argument("--size", type=_size, default="640x480", metavar="WxH", help=f"of the rendered scene; {DEFAULT}")
    bench.add_argument("--frames", type=_within(int, 1), default=600, help=DEFAULT)

    doctor = command("doctor", "check the install, weights, GPU, camera and transport")
    doctor.add_argument("--models", type=Path, metavar="PATH", help="check these weights")
    return parser
