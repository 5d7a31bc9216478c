"""MobileNetV3-Large (Howard et al., 2019), truncated: the trunk of the segmenter and of the verifier."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class BlockShape(NamedTuple):
    expanded: int
    outputs: int
    kernel: int
    stride: int
    squeezed: int  # the width inside squeeze-and-excitation, or 0 for a block without it


STEM_WIDTH = 16
BLOCKS = (
    BlockShape(16, 16, 3, 1, 0),
    BlockShape(64, 24, 3, 2, 0),
    BlockShape(72, 24, 3, 1, 0),
    BlockShape(72, 40, 5, 2, 24),
    BlockShape(120, 40, 5, 1, 32),
    BlockShape(120, 40, 5, 1, 32),
    BlockShape(240, 80, 3, 2, 0),
    BlockShape(200, 80, 3, 1, 0),
    BlockShape(184, 80, 3, 1, 0),
    BlockShape(184, 80, 3, 1, 0),
    BlockShape(480, 112, 3, 1, 120),
    BlockShape(672, 112, 3, 1, 168),
    BlockShape(672, 160, 5, 2, 168),
)
FIRST_HARD_SWISH = 6  # the blocks before this one use ReLU
TRUNK_STRIDE = 32
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


class FoldedConv(nn.Conv2d):
    """A convolution with frozen batch normalisation folded in as `gain` and bias, which trains much faster."""

    gain: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups)
        self.register_buffer("gain", torch.ones(outputs, 1, 1, 1))

    def plain(self) -> nn.Conv2d:
        """The same convolution, with the gain multiplied in."""
        conv = nn.Conv2d(
            self.in_channels,
            self.out_channels,
            kernel_size=self.kernel_size[0],
            stride=self.stride[0],
            padding=self.kernel_size[0] // 2,
            groups=self.groups,
        )
        conv.load_state_dict({"weight": self.weight * self.gain, "bias": self.bias})
        return conv.requires_grad_(False)

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight * self.gain
        if self.groups > 1 and self.stride[0] > 1 and input.requires_grad:
            # On a CPU, a strided depthwise convolution's gradient is ten times slower in bfloat16.
            with torch.autocast(input.device.type, enabled=False):
                return self._convolve(input.float(), weight).to(input.dtype)
        return self._convolve(input, weight)

    def _convolve(self, input: Tensor, weight: Tensor) -> Tensor:
        return functional.conv2d(input, weight, self.bias, self.stride, self.padding, groups=self.groups)


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, shape: BlockShape, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation
        self.residual = inputs == shape.outputs and shape.stride == 1
        self.expand = FoldedConv(inputs, shape.expanded) if shape.expanded != inputs else None
        self.depthwise = FoldedConv(shape.expanded, shape.expanded, shape.kernel, shape.stride, groups=shape.expanded)
        self.excite = None
        if shape.squeezed:
            self.excite = nn.Sequential(
                nn.Conv2d(shape.expanded, shape.squeezed, kernel_size=1),
                nn.ReLU(),
                nn.Conv2d(shape.squeezed, shape.expanded, kernel_size=1),
                nn.Hardsigmoid(),
            )
        self.project = FoldedConv(shape.expanded, shape.outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = self.activation(self.expand(x)) if self.expand else x
        y = self.activation(self.depthwise(y))
        if self.excite:
            y = y * self.excite(self._global_mean(y))
        y = self.project(y)
        return x + y if self.residual else y

    def _global_mean(self, x: Tensor) -> Tensor:
        """Both forms give the same mean. Each avoids a change of memory layout where it is used."""
        if self.training:
            return functional.avg_pool2d(x, x.shape[2:])  # keeps the gradients channels-last
        return functional.adaptive_avg_pool2d(x, 1)  # keeps ONNX Runtime's own layout


class MobileNet(nn.Module):
    """The layers alone. A subclass runs them, and adds its own."""

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, expanded: list[int] | None = None) -> None:
        """`expanded` are the blocks' widths, if they are pruned."""
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None], persistent=False)
        self.register_buffer("inverse_std", 1 / torch.tensor(IMAGENET_STD)[:, None, None], persistent=False)

        self.stem = FoldedConv(3, STEM_WIDTH, kernel=3, stride=2)
        self.blocks = nn.ModuleList()
        width = STEM_WIDTH
        for index, shape in enumerate(BLOCKS):
            if expanded:
                shape = shape._replace(expanded=expanded[index])
            activation = nn.Hardswish() if index >= FIRST_HARD_SWISH else nn.ReLU(inplace=True)
            self.blocks.append(InvertedResidual(width, shape, activation))
            width = shape.outputs

    def run_stem(self, rgb: Tensor) -> Tensor:
        """Map RGB bytes (B, H, W, 3) to features at stride 2."""
        standardised = (rgb.permute(0, 3, 1, 2).float() - self.mean) * self.inverse_std
        return functional.hardswish(self.stem(standardised))
