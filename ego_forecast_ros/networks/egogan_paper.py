"""EgoGAN (Jia, Liu and Rehg, ECCV 2022), `paper` preset. Its state dict is the authors' four, side by side."""

import torch
from torch import Tensor, nn

from ego_forecast_ros.networks.egogan import FutureMasks
from ego_forecast_ros.networks.i3d import I3d

STAGES = [(f"deconv{n}", f"bn{n}") for n in range(1, 8)]


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Sequential()
        for inputs, outputs in ((2048, 1024), (1024, 512)):
            self.conv.extend([nn.Conv3d(inputs, outputs, 1), nn.BatchNorm3d(outputs), nn.ReLU()])
        self.conv.append(nn.Conv3d(512, 2, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.conv(features).tanh()


class PaperDiscriminator(nn.Module):
    """Map head motion (B, 2, 4, h, w), at least 7 cells a side, to the logit that it is real."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Sequential()
        for inputs, outputs, frames in ((2, 32, 1), (32, 64, 1), (64, 128, 3)):
            self.conv.extend([nn.Conv3d(inputs, outputs, (frames, 3, 3)), nn.BatchNorm3d(outputs), nn.LeakyReLU(0.2)])
        self.fc = nn.Linear(128, 1)

    def forward(self, motion: Tensor) -> Tensor:
        return self.fc(self.conv(motion).mean((2, 3, 4)))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.flow_conv = nn.Conv3d(2, 32, 1).requires_grad_(False)  # unused, but in the authors' files
        spatial = (0, 1, 1)
        doubling = [(2050, 1024), (1024, 512), (512, 256)]
        layers = [
            *(nn.ConvTranspose3d(*widths, (1, 3, 3), (1, 2, 2), spatial, spatial) for widths in doubling),
            nn.ConvTranspose3d(256, 64, 3, padding=spatial, dilation=(2, 1, 1)),
            nn.ConvTranspose3d(64, 64, (1, 5, 5), (1, 4, 4), spatial, spatial),
            nn.Conv3d(64, 32, (4, 1, 1)),
            nn.Conv3d(32, 16, (3, 1, 1)),
        ]
        for (name, norm), layer in zip(STAGES, layers, strict=True):
            self.add_module(name, layer)
            self.add_module(norm, nn.BatchNorm3d(layer.out_channels))
        self.classifier = nn.Conv3d(16, 2, 1)
        for conv in (*layers[-2:], self.classifier):
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")

    def forward(self, features: list[Tensor], motion: Tensor) -> Tensor:
        *skips, x = features
        x = torch.cat([motion.to(x.dtype), x], 1)
        for layer, norm in STAGES:
            x = self.get_submodule(norm)(self.get_submodule(layer)(x).relu_())
            if skips:
                x = x + skips.pop()
        return self.classifier(x)


class PaperEgoGan(FutureMasks):
    """Read normalised video (B, 3, 8, H, W), with sides that are multiples of 32. Hands are not told apart."""

    def __init__(self, backbone: str, head_motion: str, horizons_s: list[float]) -> None:
        super().__init__(head_motion)
        self.encoder, self.generator = I3d(backbone), Generator()
        self.discriminator, self.decoder = PaperDiscriminator(), Decoder()

    def encode(self, inputs: Tensor) -> list[Tensor]:
        return self.encoder(inputs.contiguous(memory_format=torch.channels_last_3d))

    def decode(self, features: list[Tensor], motion: Tensor) -> Tensor:
        """Return logits (B, 2, 3, H, W): hand and, trained apart from it, background."""
        return self.decoder(features, motion)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits[:, 0, :, None].sigmoid()
