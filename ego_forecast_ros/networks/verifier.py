"""The verifier: a second look at the whole picture, which says whether what the segmenter marked is the wearer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.networks.blocks import conv_norm_relu, upsample
from ego_forecast_ros.networks.mobilenet import BLOCKS, TRUNK_STRIDE, MobileNet
from ego_forecast_ros.networks.shapes import GRID_SIZE, VERIFIER_SIZE

SKIPS = (5, 11)  # the last block at strides 8 and 16
MARKED_BLOCK = 2  # the last at stride 4; the earlier ones see the picture alone
SURE_LOGIT = 8.0


class Verifier(MobileNet):
    """Map RGB bytes (B, 96, 128, 3) and hand logits (B, 48, 64) to logits (B, 48, 64) of "not the wearer's".

    They mean something only where the hand logits are positive.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        trunk_width = BLOCKS[-1].outputs
        self.marks = nn.Conv2d(2, BLOCKS[MARKED_BLOCK].outputs, kernel_size=4, stride=2, padding=1)
        nn.init.normal_(self.marks.weight, std=0.1)

        columns, rows = (side // TRUNK_STRIDE for side in VERIFIER_SIZE)
        self.position = nn.Parameter(torch.zeros(1, trunk_width, rows, columns))
        self.context = nn.Sequential(
            conv_norm_relu(trunk_width, width, kernel=3), conv_norm_relu(width, width, kernel=3)
        )
        skip_widths = [BLOCKS[index].outputs for index in reversed(SKIPS)]
        self.laterals = nn.ModuleList(conv_norm_relu(skip_width, width, kernel=1) for skip_width in skip_widths)
        self.merges = nn.ModuleList(conv_norm_relu(width, width, kernel) for kernel in (3, 1))
        self.head = nn.Conv2d(width, 1, kernel_size=1)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return torch.zeros(1, *VERIFIER_SIZE[::-1], 3, dtype=torch.uint8), torch.zeros(1, *GRID_SIZE[::-1])

    def forward(self, rgb: Tensor, hand_logits: Tensor) -> Tensor:
        outline = hand_logits.clamp(0, 1)
        confidence = (hand_logits / SURE_LOGIT).clamp(0, 1)
        x = self.run_stem(rgb)
        skips = []
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index == MARKED_BLOCK:
                x = x + self.marks(torch.stack([outline, confidence], dim=1))
            if index in SKIPS:
                skips.append(x)

        x = self.context(x + self.position.to(x.dtype))
        for lateral, merge in zip(self.laterals, self.merges, strict=True):
            x = merge(upsample(x) + lateral(skips.pop()))
        return functional.interpolate(self.head(x), GRID_SIZE[::-1], mode="bilinear")[:, 0]
