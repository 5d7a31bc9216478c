"""Start the `paper` presets' trunks from ImageNet or Kinetics weights."""

import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import expecting
from ego_forecast_ros.evaluation.datasets.pickles import read_pickle
from ego_forecast_ros.networks.load import load_strictly, read_torch_state

IMAGENET = {"resnet18": "timm/resnet18.tv_in1k", "vit": "timm/vit_base_patch16_224.augreg_in21k_ft_in1k"}
CAFFE2_ENDINGS = {"bn.weight": "bn_s", "bn.bias": "bn_b", "bn.running_mean": "bn_rm", "bn.running_var": "bn_riv"}


def download(repository: str) -> Path:
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise EgoForecastError(f"cannot fetch the pretrained {repository} from huggingface.co: {error}") from error


def read_state(path: Path) -> dict[str, Tensor]:
    if path.suffix != ".safetensors":
        return read_torch_state(path)
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise EgoForecastError(f"cannot read {path} as safetensors: {error}") from error


def load_imagenet(trunk: nn.Module, backbone: str, path: Path | None) -> None:
    path = path or download(IMAGENET[backbone])
    state, wanted = read_state(path), trunk.state_dict()
    if "pos_embed" in state and "pos_embed" in wanted:  # resize the position table to our smaller grid of patches
        first, grid = state["pos_embed"].split([1, state["pos_embed"].shape[1] - 1], 1)
        theirs, ours = round(grid.shape[1] ** 0.5), round((wanted["pos_embed"].shape[1] - 1) ** 0.5)
        grid = functional.interpolate(grid.mT.unflatten(2, (theirs, theirs)), (ours, ours), mode="bicubic")
        state["pos_embed"] = torch.cat([first, grid.flatten(2).mT], 1)
    _load_trunk(trunk, state, path)


def load_kinetics(encoder: nn.Module, path: Path) -> None:
    """Read PySlowFast's I3D weights: a Caffe2 .pkl, or a torch checkpoint."""
    if path.suffix != ".pkl":
        _load_trunk(encoder, read_state(path), path)
        return
    with expecting(path, "a Caffe2 checkpoint, a dict with `blobs`"):
        blobs, names = read_pickle(path)["blobs"], {key: _caffe2_name(key) for key in encoder.state_dict()}
        state = {key: torch.tensor(blobs[name]) for key, name in names.items() if name in blobs}
        unused = blobs.keys() - set(names.values())
    if others := sorted(name for name in unused if re.fullmatch(r"(t_|nonlocal|res\d).*_w", name)):
        raise EgoForecastError(f"{path} is not a plain I3D of this depth: it has an unexpected {others[0]}")
    _load_trunk(encoder, state, path)


def _caffe2_name(key: str) -> str:
    stage, block, layer = key.split(".", 2)
    layer = layer.replace("branch2.", "branch2").removesuffix(".weight" if "bn." not in layer else "")
    ending = next((ending for ending in CAFFE2_ENDINGS if layer.endswith(ending)), None)
    layer = layer.replace(ending, CAFFE2_ENDINGS[ending]) if ending else f"{layer}_w"
    if stage == "s1":
        return f"res_conv1_{layer}" if ending else layer.replace("conv", "conv1")
    return f"res{stage[1]}_{block.removeprefix('pathway0_res')}_{layer}"


def _load_trunk(trunk: nn.Module, state: dict[str, Tensor], path: Path) -> None:
    """Strict, but for the classifier that we do not use and the batch counters that older files lack."""
    counters = {key: value for key, value in trunk.state_dict().items() if key.endswith("num_batches_tracked")}
    load_strictly(trunk, counters | {key: value for key, value in state.items() if not key.startswith("head.")}, path)
