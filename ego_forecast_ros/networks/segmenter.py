"""The hand segmenter: a MobileNetV3-Large trunk (Howard et al., 2019), cut short, and a thin decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.networks.blocks import conv_norm_relu, double
from ego_forecast_ros.networks.shapes import INPUT_SIZE

# Expanded width, output width, kernel, stride, squeeze width. ReLU gives way to hard-swish at FIRST_HARD_SWISH.
BLOCKS = (
    (16, 16, 3, 1, 0),
    (64, 24, 3, 2, 0),
    (72, 24, 3, 1, 0),
    (72, 40, 5, 2, 24),
    (120, 40, 5, 1, 32),
    (120, 40, 5, 1, 32),
    (240, 80, 3, 2, 0),
    (200, 80, 3, 1, 0),
    (184, 80, 3, 1, 0),
    (184, 80, 3, 1, 0),
    (480, 112, 3, 1, 120),
    (672, 112, 3, 1, 168),
    (672, 160, 5, 2, 168),
)
FIRST_HARD_SWISH = 6
SKIPS = (2, 5, 11)  # the last block at strides 4, 8 and 16
IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class FoldedConv(nn.Conv2d):
    """A convolution with frozen batch normalisation folded in as `gain` and bias, which trains much faster."""

    gain: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
        self.register_buffer("gain", torch.ones(outputs, 1, 1, 1))

    def plain(self) -> nn.Conv2d:
        """The same convolution, with the gain multiplied in."""
        conv = nn.Conv2d(
            self.in_channels,
            self.out_channels,
            self.weight.shape[2],
            self.stride[0],
            self.padding[0],
            groups=self.groups,
        )
        conv.load_state_dict({"weight": self.weight * self.gain, "bias": self.bias})
        return conv.requires_grad_(False)

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight * self.gain
        if self.groups > 1 and self.stride[0] > 1 and input.requires_grad:
            # This one gradient is ten times slower in bfloat16 on a CPU.
            with torch.autocast(input.device.type, enabled=False):
                return self._conv_forward(input.float(), weight, self.bias).to(input.dtype)
        return self._conv_forward(input, weight, self.bias)


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, shape: tuple[int, int, int, int, int], activation: nn.Module) -> None:
        super().__init__()
        expanded, outputs, kernel, stride, squeezed = shape
        self.activation, self.residual = activation, inputs == outputs and stride == 1
        self.expand = FoldedConv(inputs, expanded) if expanded != inputs else None
        self.depthwise = FoldedConv(expanded, expanded, kernel, stride, expanded)
        self.excite = None
        if squeezed:
            squeeze, widen = nn.Conv2d(expanded, squeezed, 1), nn.Conv2d(squeezed, expanded, 1)
            self.excite = nn.Sequential(squeeze, nn.ReLU(), widen, nn.Hardsigmoid())
        self.project = FoldedConv(expanded, outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = self.activation(self.depthwise(self.activation(self.expand(x)) if self.expand else x))
        if self.excite:
            # The same mean: the first keeps gradients channels-last, and the second ONNX Runtime's own layout.
            mean = functional.avg_pool2d(y, y.shape[2:]) if self.training else functional.adaptive_avg_pool2d(y, 1)
            y = y * self.excite(mean)
        y = self.project(y)
        return x + y if self.residual else y


class Segmenter(nn.Module):
    """Map RGB bytes (B, 192, 256, 3) to logits (B, outputs, 48, 64).

    They are: any hand, right rather than left, palm centre and, if there is a fourth, someone else's hand.
    """

    mean: Tensor
    per_std: Tensor

    def __init__(self, widths: list[int], outputs: int = 3, expanded: list[int] | None = None) -> None:
        """`widths` are the decoder's, from stride 16 down to 4. `expanded` are the blocks', if they are pruned."""
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None], persistent=False)
        self.register_buffer("per_std", 1 / torch.tensor(IMAGENET_STD)[:, None, None], persistent=False)
        self.stem = FoldedConv(3, 16, 3, 2)
        inputs = [16, *(shape[1] for shape in BLOCKS)]
        shapes = [(expanded[n] if expanded else shape[0], *shape[1:]) for n, shape in enumerate(BLOCKS)]
        self.blocks = nn.ModuleList(
            InvertedResidual(inputs[n], shape, nn.Hardswish() if n >= FIRST_HARD_SWISH else nn.ReLU(inplace=True))
            for n, shape in enumerate(shapes)
        )
        # Telling left from right takes the whole picture, and where in it a pixel lies.
        self.position = nn.Parameter(torch.zeros(1, inputs[-1], INPUT_SIZE[1] // 32, INPUT_SIZE[0] // 32))
        self.context = nn.Sequential(conv_norm_relu(inputs[-1], widths[0], 3), conv_norm_relu(widths[0], widths[0], 3))
        skip_widths = [BLOCKS[n][1] for n in reversed(SKIPS)]
        self.laterals = nn.ModuleList(conv_norm_relu(a, b, 1) for a, b in zip(skip_widths, widths, strict=True))
        self.merges = nn.ModuleList(
            conv_norm_relu(a, b, 3) for a, b in zip(widths, [*widths[1:], widths[-1]], strict=True)
        )
        self.head = nn.Conv2d(widths[-1], outputs, 1)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(1, INPUT_SIZE[1], INPUT_SIZE[0], 3, dtype=torch.uint8),)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.decode(self.encode(rgb))

    def encode(self, rgb: Tensor) -> list[Tensor]:
        """Return the trunk's features at strides 4, 8, 16 and 32."""
        x = functional.hardswish(self.stem((rgb.permute(0, 3, 1, 2).float() - self.mean) * self.per_std))
        skips = []
        for n, block in enumerate(self.blocks):
            x = block(x)
            if n in SKIPS:
                skips.append(x)
        return [*skips, x]

    def decode(self, features: list[Tensor]) -> Tensor:
        *skips, x = features
        x = self.context(x + self.position.to(x.dtype))
        for lateral, merge in zip(self.laterals, self.merges, strict=True):
            x = merge(double(x) + lateral(skips.pop()))
        return self.head(x)
