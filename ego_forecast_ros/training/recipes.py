"""The recipes behind `ego-forecast train`. Importing this needs no torch."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ego_forecast_ros.errors import EgoForecastError

DEFAULT_SEED = 0


class Recipe(NamedTuple):
    module: str
    function: str
    steps: int


RECIPES = {
    "segmenter": Recipe("segmenter", "train_segmenter", 18_000),
    "usst": Recipe("usst", "train_world", 24_000),
    "usst_image": Recipe("usst", "train_image", 8_000),
    "egogan": Recipe("egogan", "train_egogan", 8_000),
}


def train(name: str, data_dir: Path, out_dir: Path, steps: int | None = None, seed: int = DEFAULT_SEED) -> None:
    """Train one model into `out_dir`, resuming from a checkpoint there. Finished weights are never replaced."""
    if missing := [module for module in ("torch", "onnx", "huggingface_hub", "safetensors") if not find_spec(module)]:
        raise EgoForecastError(f'training needs {", ".join(missing)}; run `pip install ".[train]"` in the checkout')
    if (out_dir / f"{name}.json").exists():
        raise EgoForecastError(f"{out_dir} already holds a trained {name}; choose another --out")
    if not data_dir.is_dir():
        raise EgoForecastError(f"{data_dir} is not a folder")
    import torch

    from ego_forecast_ros.training.loop import Run

    out_dir.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    recipe = RECIPES[name]
    run = Run(name, data_dir, out_dir, steps or recipe.steps, seed)
    torch.set_flush_denormal(True)  # decayed weights would otherwise slow the CPU many times over
    try:
        getattr(import_module(f"{__package__}.{recipe.module}"), recipe.function)(run)
    finally:
        torch.set_flush_denormal(False)
    run.checkpoint_path.unlink(missing_ok=True)
