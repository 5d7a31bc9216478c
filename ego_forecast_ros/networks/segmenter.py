"""The hand segmenter: a MobileNet trunk and a thin decoder."""

import torch
from torch import Tensor, nn

from ego_forecast_ros.networks.blocks import conv_norm_relu, upsample
from ego_forecast_ros.networks.mobilenet import BLOCKS, TRUNK_STRIDE, MobileNet
from ego_forecast_ros.networks.shapes import INPUT_SIZE

SKIPS = (2, 5, 11)  # the last block at strides 4, 8 and 16

# The output channels. Weights from the first release lack the last.
HAND = 0  # any hand, against the background
SIDE = 1  # right, against left
PALM = 2  # the palm's centre
OWNER = 3  # someone else's hand, against the wearer's


class Segmenter(MobileNet):
    """Map RGB bytes (B, 192, 256, 3) to logits (B, outputs, 48, 64): HAND, SIDE, PALM and OWNER."""

    def __init__(self, widths: list[int], outputs: int = 3, expanded: list[int] | None = None) -> None:
        """`widths` are the decoder's, from stride 16 down to 4. `expanded` are the blocks', if they are pruned."""
        super().__init__(expanded)
        trunk_width = BLOCKS[-1].outputs

        # Telling left from right takes a pixel's position, and context from the whole image.
        columns, rows = (side // TRUNK_STRIDE for side in INPUT_SIZE)
        self.position = nn.Parameter(torch.zeros(1, trunk_width, rows, columns))
        self.context = nn.Sequential(
            conv_norm_relu(trunk_width, widths[0], kernel=3),
            conv_norm_relu(widths[0], widths[0], kernel=3),
        )

        skip_widths = [BLOCKS[index].outputs for index in reversed(SKIPS)]
        next_widths = [*widths[1:], widths[-1]]
        self.laterals = nn.ModuleList(
            conv_norm_relu(skip_width, width, kernel=1) for skip_width, width in zip(skip_widths, widths, strict=True)
        )
        self.merges = nn.ModuleList(
            conv_norm_relu(width, next_width, kernel=3) for width, next_width in zip(widths, next_widths, strict=True)
        )
        self.head = nn.Conv2d(widths[-1], outputs, kernel_size=1)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(1, INPUT_SIZE[1], INPUT_SIZE[0], 3, dtype=torch.uint8),)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.decode(self.encode(rgb))

    def encode(self, rgb: Tensor) -> list[Tensor]:
        """Return the trunk's features at strides 4, 8, 16 and 32."""
        x = self.run_stem(rgb)
        skips = []
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index in SKIPS:
                skips.append(x)
        return [*skips, x]

    def decode(self, features: list[Tensor]) -> Tensor:
        *skips, x = features
        x = self.context(x + self.position.to(x.dtype))
        for lateral, merge in zip(self.laterals, self.merges, strict=True):
            x = merge(upsample(x) + lateral(skips.pop()))
        return self.head(x)
