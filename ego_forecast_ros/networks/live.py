"""Networks as the live pipeline calls them: on what its windows hold, at fixed sizes, for the outputs it reads."""

import torch
from torch import Tensor, nn

from ego_forecast_ros.images.thumbnail import IMAGE_PX
from ego_forecast_ros.networks.egogan import EgoGan
from ego_forecast_ros.networks.egogan_paper import PaperEgoGan
from ego_forecast_ros.networks.egogan_paper_inputs import PAPER_FRAMES, scale_video
from ego_forecast_ros.networks.prompted import EMBEDDING
from ego_forecast_ros.networks.shapes import part_channels
from ego_forecast_ros.networks.usst_paper import PaperUsst
from ego_forecast_ros.networks.usst_paper_inputs import observed_count, scale_images


class EmbedFrame(nn.Module):
    """Map a thumbnail (64, 64, 3) to its embedding (256,)."""

    def __init__(self, usst: PaperUsst) -> None:
        super().__init__()
        self.trunk = usst.global_feature

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(IMAGE_PX, IMAGE_PX, 3, dtype=torch.uint8),)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.trunk(scale_images(rgb.float()).permute(2, 0, 1)[None])[0]


class ForecastBothHands(nn.Module):
    """Map the observed frames' embeddings, and two tracks (2, steps, D), to the tracks' positions."""

    def __init__(self, usst: PaperUsst) -> None:
        super().__init__()
        self.usst = usst

    def example_inputs(self) -> tuple[Tensor, ...]:
        steps, dimensions = self.usst.encoder_traj.time_embed.pe.shape[1], self.usst.predict.fc2.out_features
        return torch.zeros(observed_count(steps), EMBEDDING), torch.zeros(2, steps, dimensions)

    def forward(self, embeddings: Tensor, points: Tensor) -> Tensor:
        return self.usst.positions(self.usst.emit(embeddings[None], points, None))


class ForecastMasks(nn.Module):
    """Map frames (8, H, W, 3) to the probability of either hand (3, H, W)."""

    def __init__(self, egogan: PaperEgoGan) -> None:
        super().__init__()
        self.egogan = egogan

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(PAPER_FRAMES, 64, 96, 3, dtype=torch.uint8),)

    def forward(self, frames: Tensor) -> Tensor:
        return self.egogan(scale_video(frames.float()).permute(3, 0, 1, 2)[None])[0][0, :, 0]


class MasksFromParts(nn.Module):
    """`realtime` EgoGAN on `masks.features.input_parts`, so that they are joined where it runs."""

    def __init__(self, egogan: EgoGan, habit: bool) -> None:
        super().__init__()
        self.egogan, self.channels = egogan, part_channels(habit)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return self.egogan.example_inputs()[0][0].split(self.channels)

    def forward(self, *parts: Tensor) -> tuple[Tensor, Tensor]:
        return self.egogan(torch.cat(parts)[None])


def live_parts(network: PaperUsst | PaperEgoGan) -> list[nn.Module]:
    if isinstance(network, PaperUsst):
        return [EmbedFrame(network).eval(), ForecastBothHands(network).eval()]
    return [ForecastMasks(network).eval()]
