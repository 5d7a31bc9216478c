"""`ego-forecast train`: train or fine-tune one model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ego_forecast_ros.cli import arguments
from ego_forecast_ros.networks.weights import MODEL_NAMES
from ego_forecast_ros.settings import HEAD_MOTIONS
from ego_forecast_ros.training.options import BACKBONES, CONVERGENCES, PRESETS, SHIPPED, TARGETS, Options

SUMMARY = "train or fine-tune one model; a stopped run resumes"


def add_arguments(parser: ArgumentParser) -> None:
    positive = arguments.bounded(int, 1)
    backbones = sorted({name for names in BACKBONES.values() for name in names})
    parser.add_argument("model", choices=MODEL_NAMES)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        required=True,
        help=f"{arguments.DATASETS_HELP}; logs of tracked hands; or the shipped weights' corpus",
    )
    arguments.add_axes_option(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", required=True)
    parser.add_argument("--preset", choices=PRESETS, help=f"default: {PRESETS[0]}")
    parser.add_argument("--init", metavar="PATH", help=f"fine-tune from '{SHIPPED}', a trained folder or a USST .pth")
    parser.add_argument("--steps", type=positive, help="default: the recipe's")
    parser.add_argument("--batch-size", type=positive, help="over all processes; default: the recipe's")
    parser.add_argument("--seed", type=arguments.bounded(int, 0, arguments.MAX_SEED), default=Options.seed)
    parser.add_argument("--backbone", choices=backbones)
    parser.add_argument("--backbone-weights", type=Path, metavar="FILE", help="Kinetics for EgoGAN; ImageNet for USST")
    parser.add_argument("--target", choices=TARGETS, help="paper USST's frame: the first camera's, or each frame's own")
    parser.add_argument(
        "--convergence", choices=CONVERGENCES, help="for paper USST; default: quick on labelled sets only"
    )
    parser.add_argument("--head-motion", choices=HEAD_MOTIONS, help=f"EgoGAN's variant; default: {HEAD_MOTIONS[0]}")
    parser.add_argument("--adversarial-masks", action="store_true", help="give EgoGAN a discriminator on its masks")
    parser.add_argument("--prune", action="store_true", help="make a faster segmenter that imitates the one in --init")


def run(args: Namespace) -> None:
    from ego_forecast_ros.training import recipes

    recipes.train(arguments.from_arguments(Options, args))
