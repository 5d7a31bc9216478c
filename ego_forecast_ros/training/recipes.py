"""Start the recipe that `ego-forecast train` asks for."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.find import open_dataset
from ego_forecast_ros.networks.weights import SHIPPED_MODELS, Weights
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.training.options import PRESETS, SHIPPED, Options

REQUIRED = ("torch", "onnx", "huggingface_hub", "safetensors", "tensorboard", "tqdm")
RECIPES = {
    ("segmenter", "realtime"): "segmenter.recipe.train_segmenter",
    ("usst", "realtime"): "usst.realtime.train_world",
    ("usst_image", "realtime"): "usst.realtime.train_image",
    ("egogan", "realtime"): "egogan.realtime.train_egogan",
    ("usst", "paper"): "usst.paper.train_paper_usst",
    ("usst_image", "paper"): "usst.paper.train_paper_usst",
    ("egogan", "paper"): "egogan.paper.train_paper_egogan",
}


def train(options: Options) -> None:
    """Train one model into a folder, resuming from a checkpoint there. Finished weights are never replaced."""
    if missing := [module for module in REQUIRED if not find_spec(module)]:
        raise EgoForecastError(f'training needs {", ".join(missing)}; run `pip install ".[train]"` in the checkout')
    if (options.out / f"{options.model}.json").exists():
        raise EgoForecastError(f"{options.out} already holds a trained {options.model}; choose another --out")
    dataset, start = open_dataset(options.data), _starting_weights(options)
    preset = start.preset if start else options.preset or PRESETS[0]
    options.check(preset)
    import torch

    from ego_forecast_ros.training.run import Run

    module, function = RECIPES[options.model, preset].rsplit(".", 1)
    recipe = getattr(import_module(f"{__package__}.{module}"), function)
    distributed = int(os.environ.get("WORLD_SIZE", 1)) > 1  # torchrun sets it
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if distributed:
        torch.distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)  # decayed weights would otherwise slow the CPU many times over
    try:
        recipe(Run(options, dataset, start))
    finally:
        torch.set_flush_denormal(False)
        if distributed:
            torch.distributed.destroy_process_group()


def _starting_weights(options: Options) -> Weights | None:
    if not options.init:
        return None
    found = read_weights(SHIPPED_MODELS if options.init == SHIPPED else Path(options.init).expanduser())
    if options.model not in found:
        raise EgoForecastError(f"{options.init} holds {', '.join(found)}, not {options.model}")
    start = found[options.model]
    known = start.config | {"preset": start.preset}
    for name in ("preset", "backbone", "target"):
        if getattr(options, name) not in (None, known.get(name)):
            raise EgoForecastError(f"--{name} is {getattr(options, name)}, but {start} has {known.get(name)}")
    return start
