"""Start a MobileNet trunk from timm's ImageNet weights, and choose which of them to train."""

from typing import Any

import torch
from torch import Tensor

from ego_forecast_ros.networks.mobilenet import FoldedConv, MobileNet
from ego_forecast_ros.training.pretrained import download, read_state

PRETRAINED = "timm/mobilenetv3_large_100.ra_in1k"
BLOCKS_PER_STAGE = (1, 2, 3, 4, 2, 1)  # how many of each of timm's stages we use
BATCH_NORM_EPS = 1e-5
WEIGHT_DECAY = 0.02


def freeze_and_make_optimiser(
    network: MobileNet, frozen_blocks: int, trunk_rate: float, decoder_rate: float
) -> torch.optim.AdamW:
    # Early and depthwise filters keep their ImageNet weights: they cost the most to train, and transfer well.
    network.stem.requires_grad_(False)
    network.blocks[:frozen_blocks].requires_grad_(False)
    for name, parameter in network.named_parameters():
        if ".depthwise." in name:
            parameter.requires_grad_(False)
    trunk = [parameter for parameter in network.blocks.parameters() if parameter.requires_grad]
    decoder = [parameter for name, parameter in network.named_parameters() if not name.startswith(("blocks", "stem"))]
    groups = [{"params": trunk, "lr": trunk_rate}, {"params": decoder, "lr": decoder_rate}]
    return torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)


def load_pretrained_trunk(network: MobileNet) -> None:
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
