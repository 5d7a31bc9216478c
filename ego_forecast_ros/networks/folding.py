"""Rewrite a trained network so that it gives the same outputs from fewer, cheaper kernels."""

from copy import deepcopy
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ego_forecast_ros.networks.egogan_paper import Decoder
from ego_forecast_ros.networks.segmenter import FoldedConv

CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose3d)


def for_inference(network: nn.Module, device: torch.device, half: bool) -> nn.Module:
    """Return a copy. With `half`, call it under autocast."""
    network = deepcopy(network).eval().requires_grad_(False)
    for parent in list(network.modules()):
        _fold_children(parent)
    for layer in network.to(device).modules():
        if isinstance(layer, CONVOLUTIONS):
            layout = torch.channels_last if layer.weight.ndim == 4 else torch.channels_last_3d
            layer.weight.data = layer.weight.contiguous(memory_format=layout)
        if half and isinstance(layer, (*CONVOLUTIONS, nn.Linear)):
            layer.half()
    return network


def _fold_children(parent: nn.Module) -> None:
    """Except in the decoder, a norm that is declared right after a convolution also runs right after it."""
    for (name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d) and not isinstance(parent, Decoder):
            setattr(parent, name, fuse_conv_bn_eval(conv, norm))
            setattr(parent, norm_name, nn.Identity())
    for name, child in parent.named_children():
        if isinstance(child, FoldedConv):
            setattr(parent, name, child.plain())
