"""Rewrite a trained network so that it gives the same outputs from fewer, cheaper kernels."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ego_forecast_ros.networks.egogan_paper import Decoder
from ego_forecast_ros.networks.segmenter import FoldedConv, Segmenter
from ego_forecast_ros.networks.transformer import Attention, FoldedAttention, linear
from ego_forecast_ros.networks.usst_paper import MEMORY, PaperTransition

CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose3d)


def for_inference(network: Any, device: torch.device | str = "cpu", half: bool = False) -> Any:
    """Return a copy. With `half`, call it under autocast."""
    network = deepcopy(network).eval().requires_grad_(False)
    for parent in list(network.modules()):
        _fold_children(parent)
        if isinstance(parent, PaperTransition):
            _fold_prior(parent)
    if isinstance(network, Segmenter):
        network.stem.weight *= network.per_std
        network.per_std = torch.tensor(1.0)  # which ONNX Runtime drops
    for layer in network.to(device).modules():
        if isinstance(layer, CONVOLUTIONS):
            layout = torch.channels_last if layer.weight.ndim == 4 else torch.channels_last_3d
            layer.weight.data = layer.weight.contiguous(memory_format=layout)
        if half and isinstance(layer, (*CONVOLUTIONS, nn.Linear)):
            layer.half()
    return network


def _fold_children(parent: nn.Module) -> None:
    """Outside the decoder, a norm that is declared right after a convolution also runs right after it."""
    for (name, before), (next_name, after) in pairwise(list(parent.named_children())):
        if isinstance(parent, Decoder):
            if isinstance(before, nn.BatchNorm3d) and isinstance(after, nn.Conv3d):
                _fold_forward(before, after)
                setattr(parent, name, nn.Identity())
        elif isinstance(after, nn.BatchNorm2d | nn.BatchNorm3d):
            setattr(parent, name, fuse_conv_bn_eval(before, after))  # type: ignore[type-var]
            setattr(parent, next_name, nn.Identity())
    for name, child in parent.named_children():
        if isinstance(child, FoldedConv):
            setattr(parent, name, child.plain())
        elif isinstance(child, Attention) and child.proj.in_features <= MEMORY:
            setattr(parent, name, FoldedAttention(child))


def _fold_prior(transition: Any) -> None:
    """Nothing but linear layers lies between the prior's hidden units and the next state's."""
    last, mean, reader = transition.prior_mlp.pop(-1), transition.prior_mean.pop(0), transition.phi_z[0]
    of_belief, of_latent = reader.weight.split(2 * MEMORY, 1)
    weight = torch.cat([of_belief, of_latent @ mean.weight @ last.weight], 1)
    transition.phi_z[0] = linear(weight, reader.bias + of_latent @ mean(last.bias))


def _fold_forward(norm: Any, conv: Any) -> None:
    """Move a norm into the convolution that reads it, which must not pad."""
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    conv.bias += conv.weight.sum((2, 3, 4)) @ (norm.bias - gain * norm.running_mean)
    conv.weight *= gain[:, None, None, None]
