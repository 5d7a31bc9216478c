"""Build a network and load its weights, refusing any that do not match it exactly."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.egogan import EgoGan
from ego_forecast_ros.networks.egogan_paper import PaperEgoGan
from ego_forecast_ros.networks.segmenter import Segmenter
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.networks.usst_paper import PaperUsst
from ego_forecast_ros.networks.verifier import Verifier
from ego_forecast_ros.networks.weights import Weights
from ego_forecast_ros.support.npz import open_npz

ARCHITECTURES: dict[str, Any] = {
    kind.__name__: kind for kind in (Segmenter, Verifier, Usst, EgoGan, PaperUsst, PaperEgoGan)
}
# The authors' USST checkpoints tell their dataset only by the length of their samples.
AUTHORS_DATASETS = {40: "egopat3d", 64: "h2o"}
MAX_LISTED_FAULTS = 3
MAX_STATE_BYTES = 1 << 30  # several times the largest `paper` model


def load_network(weights: Weights) -> Any:
    weights.verify()
    path = weights.state_path
    try:
        network = ARCHITECTURES[weights.architecture](**weights.config)
        state = _read_npz_state(path) if path.suffix == ".npz" else read_torch_state(path)
    except EgoForecastError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EgoForecastError(f"cannot load {path} as {weights.architecture} {weights.config}: {error}") from error
    load_strictly(network, state, path)
    return network


def _read_npz_state(path: Path) -> dict[str, Tensor]:
    with open_npz(path, "a network's weights") as npz:
        return {key: torch.from_numpy(value) for key, value in npz.arrays(MAX_STATE_BYTES).items()}


def read_torch_state(path: Path) -> dict[str, Tensor]:
    """Read a state dict, bare or inside a trainer's checkpoint, through torch's allow-list of types."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        # USST's trainer saves it under "model", and PySlowFast's under "model_state".
        state = saved.get("model", saved.get("model_state", saved))
        return {key.removeprefix("module."): value.detach() for key, value in state.items()}
    except Exception as error:  # a file that is not a checkpoint fails in many ways
        cause = error if isinstance(error, OSError) else "it is damaged, or holds more than tensors and plain values"
        raise EgoForecastError(f"cannot read {path} as a torch checkpoint: {cause}") from error


def describe_authors_usst(path: Path) -> Weights:
    """Infer an authors' checkpoint's variant from its tensors. Only the file's name tells local 3D from global."""
    state = read_torch_state(path)
    try:
        steps = state["encoder_traj.time_embed.pe"].shape[1]
        dimensions = len(state["predict.fc2.weight"])
    except KeyError as error:
        raise EgoForecastError(f"{path} is not a USST checkpoint: it lacks {error}") from error
    if steps not in AUTHORS_DATASETS:
        raise EgoForecastError(f"{path} is for {steps} frames; the authors' are for 40 (EgoPAT3D) or 64 (H2O)")
    if dimensions == 2:
        target = "2d"
    elif "local3d" in path.name:
        target = "local"
    else:
        target = "global"
    config = {
        "backbone": "vit" if "global_feature.prompt_embeddings" in state else "resnet18",
        "steps": steps,
        "target": target,
        "normalisation": AUTHORS_DATASETS[steps],
    }
    return Weights(PaperUsst.__name__, config, path)


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    """Load `state`, read from `path`, only if it has the module's keys and shapes and is finite."""
    expected = module.state_dict()
    faults = [f"it lacks {key}" for key in expected if key not in state]
    faults += [f"it has an unexpected {key}" for key in state if key not in expected]
    for key, value in state.items():
        if key in expected and value.shape != expected[key].shape:
            faults.append(f"{key} is {tuple(value.shape)}, not {tuple(expected[key].shape)}")
        elif not value.isfinite().all():
            faults.append(f"{key} is not finite")
    if faults:
        listed = "; ".join(faults[:MAX_LISTED_FAULTS])
        if len(faults) > MAX_LISTED_FAULTS:
            listed += f", and {len(faults) - MAX_LISTED_FAULTS} more"
        raise EgoForecastError(f"{path} does not fit {type(module).__name__}: {listed}")
    module.load_state_dict(state)
