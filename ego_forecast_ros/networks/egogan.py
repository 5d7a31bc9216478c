"""EgoGAN (Jia, Liu and Rehg, ECCV 2022), `realtime` preset: encoder, head-motion generator and decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ego_forecast_ros.hands.grid import GRID_SIZE
from ego_forecast_ros.masks.features import CARRIED_CHANNELS, INPUT_CHANNELS
from ego_forecast_ros.networks.blocks import conv_norm_relu, double

# Head motion is the future optical flow, two components per interval, pooled to the encoder's coarsest grid.
MOTION_INTERVALS_STEPS = (0, 5, 15, 30)
MOTION_CHANNELS = 2 * (len(MOTION_INTERVALS_STEPS) - 1)
MOTION_SIZE = (GRID_SIZE[0] // 16, GRID_SIZE[1] // 16)


class EgoGan(nn.Module):
    """Map `masks.features` inputs to probabilities (B, 3, 2, 48, 64). Time lies along the channels."""

    def __init__(self, widths: list[int]) -> None:
        """`widths` are the encoder's, at strides 2, 4, 8 and 16."""
        super().__init__()
        self.encoder = nn.ModuleList(conv_norm_relu(a, b, 3, 2) for a, b in pairwise([INPUT_CHANNELS, *widths]))
        self.generator = nn.Sequential(
            conv_norm_relu(widths[-1], widths[-1], 3), nn.Conv2d(widths[-1], MOTION_CHANNELS, 3, padding=1), nn.Tanh()
        )
        decoder_widths = [widths[-1] + MOTION_CHANNELS, *widths[-2::-1], widths[0]]
        self.decoder = nn.ModuleList(conv_norm_relu(a, b, 3) for a, b in pairwise(decoder_widths))
        self.classifier = nn.Conv2d(widths[0], 2 * CARRIED_CHANNELS, 1)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(1, INPUT_CHANNELS, *GRID_SIZE[::-1]),)

    def encode(self, inputs: Tensor) -> list[Tensor]:
        features = [inputs]
        for stage in self.encoder:
            features.append(stage(features[-1]))
        return features

    def decode(self, features: list[Tensor], motion: Tensor) -> Tensor:
        """Return logits (B, 6, 48, 64). The last skip is the carried masks, each pixel with its own trust in them."""
        inputs, *skips, x = features
        x = self.decoder[0](torch.cat([motion, x], 1))
        for stage in list(self.decoder)[1:]:
            x = stage(double(x) + skips.pop())
        base, trust = double(self.classifier(x)).chunk(2, 1)
        return base - 3 + (3 + trust) * inputs[:, -CARRIED_CHANNELS:]

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.encode(inputs)
        logits = self.decode(features, self.generator(features[-1]))
        return logits.sigmoid().reshape(-1, CARRIED_CHANNELS // 2, 2, *GRID_SIZE[::-1])


class Discriminator(nn.Sequential):
    """Tell real head motion from generated. It sees only the motion, and only in training."""

    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Conv2d(MOTION_CHANNELS, width, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, 2),
            nn.LeakyReLU(0.2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(2 * width, 1),
        )
