"""Build a network and fill it, strictly, from its weights file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.egogan import EgoGan
from ego_forecast_ros.networks.egogan_paper import PaperEgoGan
from ego_forecast_ros.networks.segmenter import Segmenter
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.networks.usst_paper import PaperUsst
from ego_forecast_ros.networks.weights import Weights

ARCHITECTURES: dict[str, Any] = {kind.__name__: kind for kind in (Segmenter, Usst, EgoGan, PaperUsst, PaperEgoGan)}


def load_network(weights: Weights) -> Any:
    path = weights.state_path
    try:
        network = ARCHITECTURES[weights.architecture](**weights.config)
        if path.suffix == ".npz":
            with np.load(path) as arrays:
                state = {key: torch.from_numpy(value) for key, value in arrays.items()}
        else:
            state = read_torch_state(path)
    except EgoForecastError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise EgoForecastError(f"cannot load {path} as {weights.architecture} {weights.config}: {error}") from error
    load_strictly(network, state, path)
    return network


def read_torch_state(path: Path) -> dict[str, Tensor]:
    """Read a state dict, bare or inside a trainer's checkpoint, through torch's allow-list of types."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        state = saved.get("model", saved.get("model_state", saved))
        return {key.removeprefix("module."): value.detach() for key, value in state.items()}
    except Exception as error:  # a file that is not a checkpoint fails in many ways
        cause = error if isinstance(error, OSError) else "it is damaged, or holds more than tensors and plain values"
        raise EgoForecastError(f"cannot read {path} as a torch checkpoint: {cause}") from error


def describe_authors_usst(path: Path) -> Weights:
    """Work out the variant of an authors' checkpoint from its tensors. Only its name tells local from global."""
    state = read_torch_state(path)
    try:
        steps, dimensions = state["encoder_traj.time_embed.pe"].shape[1], len(state["predict.fc2.weight"])
    except KeyError as error:
        raise EgoForecastError(f"{path} is not a USST checkpoint: it lacks {error}") from error
    if steps not in (40, 64):
        raise EgoForecastError(f"{path} is for {steps} frames; the authors' are for 40 (EgoPAT3D) or 64 (H2O)")
    config = {
        "backbone": "vit" if "global_feature.prompt_embeddings" in state else "resnet18",
        "steps": steps,
        "target": "2d" if dimensions == 2 else "local" if "local3d" in path.name else "global",
        "normalisation": "egopat3d" if steps == 40 else "h2o",
    }
    return Weights(PaperUsst.__name__, config, path)


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    wanted = module.state_dict()
    faults = [f"it lacks {key}" for key in wanted if key not in state]
    faults += [f"it has an unexpected {key}" for key in state if key not in wanted]
    for key, value in state.items():
        if key in wanted and value.shape != wanted[key].shape:
            faults.append(f"{key} is {tuple(value.shape)}, not {tuple(wanted[key].shape)}")
        elif not value.isfinite().all():
            faults.append(f"{key} is not finite")
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise EgoForecastError(f"{path} does not fit {type(module).__name__}: {'; '.join(faults[:3])}{more}")
    module.load_state_dict(state)
