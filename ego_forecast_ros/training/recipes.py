"""Start the recipe that `ego-forecast train` asks for."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.find import open_dataset
from ego_forecast_ros.networks.weights import SHIPPED_MODELS, Weights
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.training.options import PRESETS, SHIPPED, Options

REQUIRED = ("torch", "onnx", "huggingface_hub", "safetensors", "tensorboard", "tqdm")
# Each is imported only when it runs, because importing torch is slow and the install may lack it.
RECIPES = {
    ("segmenter", "realtime"): "segmenter.recipe.train_segmenter",
    ("verifier", "realtime"): "verifier.recipe.train_verifier",
    ("usst", "realtime"): "usst.realtime.train_world",
    ("usst_image", "realtime"): "usst.realtime.train_image",
    ("egogan", "realtime"): "egogan.realtime.train_egogan",
    ("usst", "paper"): "usst.paper.train_paper_usst",
    ("usst_image", "paper"): "usst.paper.train_paper_usst",
    ("egogan", "paper"): "egogan.paper.train_paper_egogan",
}


def train(options: Options) -> None:
    """Train one model into a folder, resuming from a checkpoint there. Finished weights are never replaced."""
    require_training_packages()
    if (options.out / f"{options.model}.json").exists():
        raise EgoForecastError(f"{options.out} already holds a trained {options.model}; choose another --out")
    dataset = open_dataset(options.data, options.axes)
    start = _starting_weights(options)
    preset = start.preset if start else (options.preset or PRESETS[0])
    options.check(preset)
    from ego_forecast_ros.training.run import Run, torch_session

    module, function = RECIPES[options.model, preset].rsplit(".", 1)
    recipe = getattr(import_module(f"{__package__}.{module}"), function)
    with torch_session(options.seed):
        recipe(Run(options, dataset, start))


def require_training_packages() -> None:
    missing = [module for module in REQUIRED if not find_spec(module)]
    if missing:
        raise EgoForecastError(f'training needs {", ".join(missing)}; run `pip install ".[train]"` in the checkout')


def _starting_weights(options: Options) -> Weights | None:
    """The weights that `--init` names, which the other options must not contradict."""
    if not options.init:
        return None
    found = read_weights(SHIPPED_MODELS if options.init == SHIPPED else Path(options.init).expanduser())
    if options.model not in found:
        raise EgoForecastError(f"{options.init} holds {', '.join(found)}, not {options.model}")
    start = found[options.model]
    stored = start.config | {"preset": start.preset}
    for name in ("preset", "backbone", "target"):
        if getattr(options, name) not in (None, stored.get(name)):
            raise EgoForecastError(f"--{name} is {getattr(options, name)}, but {start} has {stored.get(name)}")
    return start
