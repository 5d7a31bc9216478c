"""`ego-forecast marker`: write the printable sheet of a fiducial marker."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ego_forecast_ros.cli.arguments import DEFAULT_HELP, bounded
from ego_forecast_ros.settings import MARKER_DICTIONARY, MARKER_SIZE_M, MARKER_SIZES_M

SUMMARY = "make the sheet of a marker, to print at true size"
log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="PDF", default=Path("marker.pdf"), help=DEFAULT_HELP)
    parser.add_argument("--dictionary", default=MARKER_DICTIONARY, help=f"one of OpenCV's; {DEFAULT_HELP}")
    parser.add_argument("--id", type=int, default=0, help=DEFAULT_HELP)
    parser.add_argument(
        "--size-m",
        type=bounded(float, *MARKER_SIZES_M),
        default=MARKER_SIZE_M,
        help=f"the black square's side; {DEFAULT_HELP}",
    )


def run(args: Namespace) -> None:
    from ego_forecast_ros.drawing.sheet import write_sheet

    write_sheet(args.out, args.dictionary, args.id, args.size_m)
    log.info("wrote %s; print it at 100%%, on matt paper, and fix it flat", args.out)
