"""Start the segmenter's trunk from timm's ImageNet weights."""

from typing import Any

from torch import Tensor

from ego_forecast_ros.networks.segmenter import FoldedConv, Segmenter
from ego_forecast_ros.training.pretrained import download, read_state

PRETRAINED = "timm/mobilenetv3_large_100.ra_in1k"
BLOCKS_PER_STAGE = (1, 2, 3, 4, 2, 1)  # how many of each of timm's stages we use
BATCH_NORM_EPS = 1e-5


def load_pretrained_trunk(network: Segmenter) -> None:
    state = read_state(download(PRETRAINED))
    _load_folded(network.stem, state, "conv_stem", "bn1")
    names = [f"blocks.{stage}.{index}" for stage, count in enumerate(BLOCKS_PER_STAGE) for index in range(count)]
    for block, name in zip(network.blocks, names, strict=True):
        _load_block(block, state, name)


def _load_block(block: Any, state: dict[str, Tensor], name: str) -> None:
    if block.expand:
        convs = {"conv_pw": block.expand, "conv_dw": block.depthwise, "conv_pwl": block.project}
    else:
        convs = {"conv_dw": block.depthwise, "conv_pw": block.project}
    for number, (conv_name, conv) in enumerate(convs.items(), start=1):
        _load_folded(conv, state, f"{name}.{conv_name}", f"{name}.bn{number}")
    if block.excite:
        for conv_name, conv in (("conv_reduce", block.excite[0]), ("conv_expand", block.excite[2])):
            conv.load_state_dict({key: state[f"{name}.se.{conv_name}.{key}"] for key in ("weight", "bias")})


def _load_folded(conv: FoldedConv, state: dict[str, Tensor], conv_name: str, norm_name: str) -> None:
    gain = state[f"{norm_name}.weight"] / (state[f"{norm_name}.running_var"] + BATCH_NORM_EPS).sqrt()
    bias = state[f"{norm_name}.bias"] - gain * state[f"{norm_name}.running_mean"]
    conv.load_state_dict({"weight": state[f"{conv_name}.weight"], "gain": gain.view(-1, 1, 1, 1), "bias": bias})
