"""Layers that the convolutional networks share."""

from torch import Tensor, nn
from torch.nn import functional

LEAKY_RELU_SLOPE = 0.2  # in the discriminators, as in EgoGAN's code


def conv_norm_relu(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def upsample(x: Tensor) -> Tensor:
    """Double the width and the height."""
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")
