"""EgoGAN (Jia, Liu and Rehg, ECCV 2022): the structure that both presets share, and the `realtime` preset."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ego_forecast_ros.networks.blocks import conv_norm_relu, double
from ego_forecast_ros.networks.shapes import CARRIED_CHANNELS, GRID_SIZE, MOTION_CHANNELS, part_channels


class FutureMasks(nn.Module):
    """An encoder, a head-motion generator and a decoder. `head_motion` is one of `settings.HEAD_MOTIONS`."""

    generator: nn.Module

    def __init__(self, head_motion: str) -> None:
        super().__init__()
        self.head_motion = head_motion

    def encode(self, inputs: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def decode(self, features: list[Tensor], motion: Tensor) -> Tensor:
        raise NotImplementedError

    def probabilities(self, logits: Tensor) -> Tensor:
        """Return (B, horizons, hands, H, W)."""
        raise NotImplementedError

    def motion(self, features: list[Tensor], given: Tensor | None) -> Tensor:
        """The head motion that the decoder gets. It never trains the encoder."""
        if self.head_motion == "given" and given is not None:
            return given
        generated = self.generator(features[-1].detach())
        return torch.zeros_like(generated) if self.head_motion == "none" else generated

    def forward(self, inputs: Tensor, given: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features = self.encode(inputs)
        motion = self.motion(features, given)
        return self.probabilities(self.decode(features, motion)), motion


class EgoGan(FutureMasks):
    """Read `masks.features` inputs, whose time lies along the channels. Left and right are kept apart."""

    def __init__(self, widths: list[int], head_motion: str, horizons_s: list[float], habit: bool = False) -> None:
        """`widths` are the encoder's, at strides 2, 4, 8 and 16."""
        super().__init__(head_motion)
        self.inputs = sum(part_channels(habit))
        self.encoder = nn.ModuleList(conv_norm_relu(a, b, 3, 2) for a, b in pairwise([self.inputs, *widths]))
        self.generator = nn.Sequential(
            conv_norm_relu(widths[-1], widths[-1], 3), nn.Conv2d(widths[-1], MOTION_CHANNELS, 3, padding=1), nn.Tanh()
        )
        decoder_widths = [widths[-1] + MOTION_CHANNELS, *widths[-2::-1], widths[0]]
        self.decoder = nn.ModuleList(conv_norm_relu(a, b, 3) for a, b in pairwise(decoder_widths))
        self.classifier = nn.Conv2d(widths[0], 2 * CARRIED_CHANNELS, 1)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(1, self.inputs, *GRID_SIZE[::-1]),)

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
        base, trust = double(self.classifier(x).float()).chunk(2, 1)
        return base - 3 + (3 + trust) * inputs[:, -CARRIED_CHANNELS:]

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid().reshape(-1, CARRIED_CHANNELS // 2, 2, *GRID_SIZE[::-1])


class Discriminator(nn.Sequential):
    """Map motion or masks (B, channels, h, w) to the logit that they are real. Only training uses it."""

    def __init__(self, channels: int, width: int, kernel: int, stride: int) -> None:
        super().__init__(
            nn.Conv2d(channels, width, kernel, stride),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 2 * width, kernel, stride),
            nn.LeakyReLU(0.2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(2 * width, 1),
        )
