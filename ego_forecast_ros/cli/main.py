"""The `ego-forecast` command: parse the arguments, run one subcommand, and turn its failure into an exit status.

Each subcommand is a module with a `SUMMARY`, an `add_arguments` and a `run`. It imports NumPy, OpenCV and the rest
only inside `run`, so that `--help` is fast and `doctor` can report a broken install.
"""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from ego_forecast_ros.cli import bench, demo, doctor, evaluate, label, learn, marker, run, teach, train
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.interrupts import termination_as_ctrl_c

COMMANDS = {
    "demo": demo,
    "run": run,
    "evaluate": evaluate,
    "learn": learn,
    "label": label,
    "train": train,
    "teach": teach,
    "marker": marker,
    "bench": bench,
    "doctor": doctor,
}
EXIT_FAILED = 1
EXIT_INTERRUPTED = 130  # what a shell reports after Ctrl-C


class _PrintVersion(argparse.Action):
    """Unlike argparse's own action, this looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version("ego_forecast"))
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        with termination_as_ctrl_c():
            _run_command(args)
    except (EgoForecastError, OSError) as error:
        print(f"ego-forecast: {error}", file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        print("ego-forecast: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ego-forecast", description="Forecast the wearer's hands from a head camera.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        command.add_arguments(subparser)
    return parser


def _run_command(args: argparse.Namespace) -> None:
    command = COMMANDS[args.command]
    if command is not doctor:  # the doctor must run where OpenCV is missing
        from ego_forecast_ros.support.process import configure_process

        configure_process()
    command.run(args)
