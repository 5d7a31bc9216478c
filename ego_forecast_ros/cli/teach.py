"""`ego-forecast teach`: label frames with a large teacher model, for training the segmenter."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

SUMMARY = "have SAM 2.1 label more frames of a corpus, for training the segmenter"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, metavar="DIR", required=True, help="reads video/train, writes video/taught"
    )


def run(args: Namespace) -> None:
    from ego_forecast_ros.training.segmenter import teacher

    teacher.teach(args.data)
