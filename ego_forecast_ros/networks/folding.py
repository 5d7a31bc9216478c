"""Rewrite a trained network so that it gives the same outputs from fewer, cheaper kernels."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ego_forecast_ros.networks.egogan_paper import Decoder
from ego_forecast_ros.networks.mobilenet import FoldedConv, MobileNet
from ego_forecast_ros.networks.transformer import Attention, FoldedAttention, linear
from ego_forecast_ros.networks.usst_paper import MEMORY_WIDTH, PaperTransition

CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose3d)


def for_inference(network: Any, device: torch.device | str = "cpu", half: bool = False) -> Any:
    """Return a folded copy on `device`. With `half`, call the copy under autocast."""
    network = deepcopy(network).eval().requires_grad_(False)
    for module in list(network.modules()):
        if isinstance(module, Decoder):
            _fold_norms_into_next(module)
        else:
            _fold_norms_into_previous(module)
        _replace_children(module)
        if isinstance(module, PaperTransition):
            _fold_prior(module)
    if isinstance(network, MobileNet):
        _fold_input_scale(network)
    for layer in network.to(device).modules():
        if isinstance(layer, CONVOLUTIONS):
            layout = torch.channels_last if layer.weight.ndim == 4 else torch.channels_last_3d
            layer.weight.data = layer.weight.contiguous(memory_format=layout)
        if half and isinstance(layer, (*CONVOLUTIONS, nn.Linear)):
            layer.half()
    return network


def _fold_norms_into_previous(parent: nn.Module) -> None:
    """Fold each batch norm into the convolution that is declared just before it, which also runs just before it."""
    for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
            setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))  # type: ignore[type-var]
            setattr(parent, norm_name, nn.Identity())


def _fold_norms_into_next(decoder: Decoder) -> None:
    """The decoder's batch norms follow a ReLU, so they can only fold forward, into a convolution without padding."""
    for (norm_name, norm), (_, conv) in pairwise(list(decoder.named_children())):
        if isinstance(norm, nn.BatchNorm3d) and isinstance(conv, nn.Conv3d):
            _absorb_input_norm(conv, norm)
            setattr(decoder, norm_name, nn.Identity())


def _absorb_input_norm(conv: Any, norm: Any) -> None:
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    offset = norm.bias - gain * norm.running_mean
    conv.bias += conv.weight.sum((2, 3, 4)) @ offset
    conv.weight *= gain[:, None, None, None]


def _replace_children(parent: nn.Module) -> None:
    """Swap the layers that have a cheaper form for inference."""
    for name, child in parent.named_children():
        if isinstance(child, FoldedConv):
            setattr(parent, name, child.plain())
        elif isinstance(child, Attention) and child.proj.in_features <= MEMORY_WIDTH:
            setattr(parent, name, FoldedAttention(child))


def _fold_prior(transition: Any) -> None:
    """Merge the three consecutive linear layers between the prior's hidden units and the next state's."""
    prior_output = transition.prior_mlp.pop(-1)
    prior_mean = transition.prior_mean.pop(0)
    state_input = transition.phi_z[0]
    belief_weight, latent_weight = state_input.weight.split(2 * MEMORY_WIDTH, dim=1)
    weight = torch.cat([belief_weight, latent_weight @ prior_mean.weight @ prior_output.weight], dim=1)
    bias = state_input.bias + latent_weight @ prior_mean(prior_output.bias)
    transition.phi_z[0] = linear(weight, bias)


def _fold_input_scale(trunk: Any) -> None:
    trunk.stem.weight *= trunk.inverse_std
    trunk.inverse_std = torch.tensor(1.0)  # ONNX Runtime drops a multiplication by one
