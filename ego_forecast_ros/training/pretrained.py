"""Start the `paper` presets' trunks from ImageNet or Kinetics weights."""

import math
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
# Caffe2's names for a batch norm's tensors.
CAFFE2_NORM_TENSORS = {"weight": "s", "bias": "b", "running_mean": "rm", "running_var": "riv"}
# The convolutions of any video ResNet. One that we do not use means that the file is of another architecture.
CAFFE2_CONVOLUTION = re.compile(r"(t_|nonlocal|res\d).*_w")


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
    state = read_state(path)
    expected = trunk.state_dict()
    if "pos_embed" in state and "pos_embed" in expected:
        state["pos_embed"] = _resize_position_embedding(state["pos_embed"], expected["pos_embed"].shape[1] - 1)
    _load_trunk(trunk, state, path)


def _resize_position_embedding(embedding: Tensor, patch_count: int) -> Tensor:
    """Fit a ViT's embedding (1, 1 + patches, width) to a smaller square of patches. The class token's is kept."""
    class_token = embedding[:, :1]
    patches = embedding[:, 1:]
    old_side = math.isqrt(patches.shape[1])
    new_side = math.isqrt(patch_count)
    grid = patches.mT.unflatten(2, (old_side, old_side))
    grid = functional.interpolate(grid, (new_side, new_side), mode="bicubic")
    return torch.cat([class_token, grid.flatten(2).mT], dim=1)


def load_kinetics(encoder: nn.Module, path: Path) -> None:
    """Read PySlowFast's I3D weights: a Caffe2 .pkl, or a torch checkpoint."""
    if path.suffix != ".pkl":
        _load_trunk(encoder, read_state(path), path)
        return
    with expecting(path, "a Caffe2 checkpoint, a dict with `blobs`"):
        blobs = read_pickle(path)["blobs"]
        names = {key: _caffe2_name(key) for key in encoder.state_dict()}
        state = {key: torch.tensor(blobs[name]) for key, name in names.items() if name in blobs}
        unused = blobs.keys() - set(names.values())
    unexpected = sorted(filter(CAFFE2_CONVOLUTION.fullmatch, unused))
    if unexpected:
        raise EgoForecastError(f"{path} is not a plain I3D of this depth: it has an unexpected {unexpected[0]}")
    _load_trunk(encoder, state, path)


def _caffe2_name(key: str) -> str:
    """For example, `s3.pathway0_res0.branch2.a_bn.bias` is `res3_0_branch2a_bn_b`."""
    stage, block, *layer_path, tensor = key.split(".")
    layer = "".join(layer_path)
    is_norm = layer.endswith("bn")
    suffix = CAFFE2_NORM_TENSORS.get(tensor, tensor) if is_norm else "w"
    if stage == "s1":
        return f"res_conv1_bn_{suffix}" if is_norm else f"conv1_{suffix}"
    return f"res{stage.removeprefix('s')}_{block.removeprefix('pathway0_res')}_{layer}_{suffix}"


def _load_trunk(trunk: nn.Module, state: dict[str, Tensor], path: Path) -> None:
    """Load strictly, except for the classifier, which we do not use, and the batch counters, which older files lack."""
    counters = {key: value for key, value in trunk.state_dict().items() if key.endswith("num_batches_tracked")}
    without_classifier = {key: value for key, value in state.items() if not key.startswith("head.")}
    load_strictly(trunk, counters | without_classifier, path)
