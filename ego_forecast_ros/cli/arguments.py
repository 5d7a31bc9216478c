"""Arguments that several commands share, and the settings objects that are built from them."""

import math
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ego_forecast_ros.recordings.frame_rate import MAX_FPS, MIN_FPS
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.settings import AXES, DEFAULT_DEVICE, DEVICES, ODOMETRIES, ROLLS, BagTopics, ForecasterSettings

DATASETS_HELP = "EgoPAT3D-DT, H2O-PT, EPIC-Kitchens, EGTEA or the output of `label`"
RECORDINGS_HELP = "bags, videos or RGB-D folders"
DEFAULT_HELP = "default: %(default)s"
MIN_DURATION_S = 0.001
MAX_TIME_S = 1e7  # longer than any recording; the bound keeps infinity out
MAX_SEED = 2**32 - 1
PROGRESS_ROWS = 8  # the progress bars of parallel jobs share this many lines of the terminal


def bounded(parse: Callable[[str], Any], low: float, high: float = math.inf) -> Callable[[str], Any]:
    """Return an argparse type for numbers from `low` to `high`."""

    def number(text: str) -> Any:
        value = parse(text)
        if not low <= value <= high:
            raise ArgumentTypeError(f"{text} is outside {low} to {high}")
        return value

    return number


def add_recordings(parser: ArgumentParser, description: str = RECORDINGS_HELP) -> None:
    parser.add_argument("recordings", type=Path, nargs="+", metavar="recording", help=description)


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default=DEFAULT_DEVICE, help=DEFAULT_HELP)
    parser.add_argument("--models", type=Path, metavar="PATH", help="a trained folder, or an authors' USST .pth")


def add_reading_options(parser: ArgumentParser) -> None:
    """Which topics of a recording to read, and which part of it."""
    for field in fields(BagTopics):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, default=field.default, metavar="TOPIC", help=field.metadata["description"])
    # With SUPPRESS, the defaults are those of `Job`.
    parser.add_argument(
        "--start",
        dest="start_s",
        type=bounded(float, 0, MAX_TIME_S),
        default=SUPPRESS,
        metavar="S",
        help="skip this many seconds",
    )
    parser.add_argument(
        "--duration",
        dest="duration_s",
        type=bounded(float, MIN_DURATION_S, MAX_TIME_S),
        default=SUPPRESS,
        metavar="S",
        help="stop after this many seconds",
    )
    parser.add_argument(
        "--fps",
        type=bounded(float, MIN_FPS, MAX_FPS),
        default=SUPPRESS,
        metavar="HZ",
        help="the rate of a folder whose images are named by their index",
    )
    parser.add_argument("--roll", choices=ROLLS, default=SUPPRESS, help="how the camera is mounted; default: auto")


def add_axes_option(parser: ArgumentParser) -> None:
    description = "the head's axes in logs of tracked hands; a CSV needs them, and an .npz's default to optical"
    parser.add_argument("--axes", type=str.lower, choices=AXES, help=description)


def add_forecasting_options(parser: ArgumentParser) -> None:
    """The forecaster node's parameters that also apply offline."""
    descriptions = {field.name: field.metadata["description"] for field in fields(ForecasterSettings)}
    parser.add_argument("--odometry", choices=ODOMETRIES, default=ODOMETRIES[0], help=DEFAULT_HELP)
    parser.add_argument("--marker", type=Path, metavar="YAML", help=descriptions["marker"])
    parser.add_argument("--target-frame", metavar="FRAME", help=descriptions["target_frame"])
    parser.add_argument("--fixed-frame", metavar="FRAME", help=descriptions["fixed_frame"])
    parser.add_argument("--pose-topic", metavar="TOPIC", help=descriptions["pose_topic"])
    parser.add_argument("--pose-mount", metavar="NUMBERS", help=descriptions["mount"])
    parser.add_argument("--no-adapt", dest="adapt", action="store_false", help=f"do not {descriptions['adapt']}")
    parser.add_argument("--profile", type=Path, metavar="NPZ", help="start from a wearer's saved profile")


def add_cluster_option(parser: ArgumentParser) -> None:
    description = "spread the recordings over the Dask cluster at this address, whose workers see the same files"
    parser.add_argument("--cluster", default=SUPPRESS, metavar="ADDRESS", help=description)


def add_show_option(parser: ArgumentParser) -> None:
    parser.add_argument("--show", action="store_true", help="watch the overlay in a browser, at the recording's pace")


def from_arguments(settings_class: Any, args: Namespace, **overrides: Any) -> Any:
    """Build a dataclass from the arguments that are named like its fields."""
    given = {field.name: getattr(args, field.name) for field in fields(settings_class) if field.name in args}
    return settings_class(**(given | overrides))


def jobs_from_arguments(args: Namespace, recordings: Sequence[Path]) -> list[Job]:
    topics = from_arguments(BagTopics, args)
    return [
        from_arguments(Job, args, recording=path.expanduser(), topics=topics, progress_row=index % PROGRESS_ROWS)
        for index, path in enumerate(recordings)
    ]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats: `take`, `take-2`, `take-3`."""
    distinct: dict[str, None] = {}  # an ordered set
    repeats: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in distinct:
            repeats[name] += 1
            candidate = f"{name}-{repeats[name] + 1}"
        distinct[candidate] = None
    return list(distinct)
