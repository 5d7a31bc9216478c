"""EgoGAN (Jia, Liu and Rehg, ECCV 2022), `paper` preset.

Its state dict joins those of the authors' four networks, so the layers have their names and sizes.
"""

import torch
from torch import Tensor, nn

from ego_forecast_ros.networks.blocks import LEAKY_RELU_SLOPE
from ego_forecast_ros.networks.egogan import FutureMasks
from ego_forecast_ros.networks.i3d import I3d

# The names of each decoder stage's convolution and batch norm.
STAGES = [(f"deconv{n}", f"bn{n}") for n in range(1, 8)]


class Generator(nn.Module):
    """Map the encoder's last features to the future head motion (B, 2, 4, h, w)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Sequential()
        for inputs, outputs in ((2048, 1024), (1024, 512)):
            self.conv.append(nn.Conv3d(inputs, outputs, kernel_size=1))
            self.conv.append(nn.BatchNorm3d(outputs))
            self.conv.append(nn.ReLU())
        self.conv.append(nn.Conv3d(512, 2, kernel_size=1))

    def forward(self, features: Tensor) -> Tensor:
        return self.conv(features).tanh()


class PaperDiscriminator(nn.Module):
    """Map head motion (B, 2, 4, h, w), at least 7 cells a side, to the logit that it is real."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Sequential()
        for inputs, outputs, frames in ((2, 32, 1), (32, 64, 1), (64, 128, 3)):
            self.conv.append(nn.Conv3d(inputs, outputs, kernel_size=(frames, 3, 3)))
            self.conv.append(nn.BatchNorm3d(outputs))
            self.conv.append(nn.LeakyReLU(LEAKY_RELU_SLOPE))
        self.fc = nn.Linear(128, 1)

    def forward(self, motion: Tensor) -> Tensor:
        return self.fc(self.conv(motion).mean((2, 3, 4)))


class Decoder(nn.Module):
    """Upsample the features and the head motion to the input's size, and reduce time to the three horizons."""

    def __init__(self) -> None:
        super().__init__()
        self.flow_conv = nn.Conv3d(2, 32, 1).requires_grad_(False)  # unused, but in the authors' files
        layers: list[nn.ConvTranspose3d | nn.Conv3d] = [
            _spatial_upsampling(2050, 1024, kernel=3, stride=2),
            _spatial_upsampling(1024, 512, kernel=3, stride=2),
            _spatial_upsampling(512, 256, kernel=3, stride=2),
            nn.ConvTranspose3d(256, 64, kernel_size=3, padding=(0, 1, 1), dilation=(2, 1, 1)),
            _spatial_upsampling(64, 64, kernel=5, stride=4),
            nn.Conv3d(64, 32, kernel_size=(4, 1, 1)),
            nn.Conv3d(32, 16, kernel_size=(3, 1, 1)),
        ]
        for (conv_name, norm_name), layer in zip(STAGES, layers, strict=True):
            self.add_module(conv_name, layer)
            self.add_module(norm_name, nn.BatchNorm3d(layer.out_channels))
        self.classifier = nn.Conv3d(16, 2, kernel_size=1)
        for conv in (*layers[-2:], self.classifier):
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")

    def forward(self, features: list[Tensor], motion: Tensor) -> Tensor:
        *skips, x = features
        x = torch.cat([motion.to(x.dtype), x], dim=1)
        for conv_name, norm_name in STAGES:
            x = self.get_submodule(conv_name)(x).relu_()
            x = self.get_submodule(norm_name)(x)
            if skips:
                x = x + skips.pop()
        return self.classifier(x)


class PaperEgoGan(FutureMasks):
    """Read normalised video (B, 3, 8, H, W), with sides that are multiples of 32. Hands are not told apart."""

    def __init__(self, backbone: str, head_motion: str, horizons_s: list[float]) -> None:
        super().__init__(head_motion)
        self.encoder = I3d(backbone)
        self.generator = Generator()
        self.discriminator = PaperDiscriminator()
        self.decoder = Decoder()

    def encode(self, inputs: Tensor) -> list[Tensor]:
        return self.encoder(inputs.contiguous(memory_format=torch.channels_last_3d))

    def decode(self, features: list[Tensor], motion: Tensor) -> Tensor:
        """Return logits (B, 2, 3, H, W): for hand, then for background. They are independent, not a softmax."""
        return self.decoder(features, motion)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits[:, 0, :, None].sigmoid()


def _spatial_upsampling(inputs: int, outputs: int, kernel: int, stride: int) -> nn.ConvTranspose3d:
    """Enlarge each frame by `stride`, without mixing frames."""
    return nn.ConvTranspose3d(
        inputs, outputs, (1, kernel, kernel), (1, stride, stride), padding=(0, 1, 1), output_padding=(0, 1, 1)
    )
