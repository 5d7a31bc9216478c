"""Wrappers that give each network the fixed inputs and outputs of the live pipeline, so that it runs as one graph."""

import torch
from torch import Tensor, nn

from ego_forecast_ros.images.thumbnail import IMAGE_PX
from ego_forecast_ros.networks.egogan import EgoGan
from ego_forecast_ros.networks.egogan_paper import PaperEgoGan
from ego_forecast_ros.networks.egogan_paper_inputs import PAPER_FRAMES, scale_video
from ego_forecast_ros.networks.prompted import EMBEDDING_WIDTH
from ego_forecast_ros.networks.shapes import PAPER_CELL_PX, part_channels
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
        image = scale_images(rgb.float()).permute(2, 0, 1)
        return self.trunk(image[None])[0]


class ForecastBothHands(nn.Module):
    """Map the observed frames' embeddings, and two tracks (2, steps, D), to the tracks' positions."""

    def __init__(self, usst: PaperUsst) -> None:
        super().__init__()
        self.usst = usst

    def example_inputs(self) -> tuple[Tensor, ...]:
        steps = self.usst.encoder_traj.time_embed.pe.shape[1]
        dimensions = self.usst.predict.fc2.out_features
        return torch.zeros(observed_count(steps), EMBEDDING_WIDTH), torch.zeros(2, steps, dimensions)

    def forward(self, embeddings: Tensor, points: Tensor) -> Tensor:
        emissions = self.usst.emit(embeddings[None], points, padding_mask=None)
        return self.usst.positions(emissions)


class ForecastMasks(nn.Module):
    """Map frames (8, H, W, 3) to the probability of either hand (3, H, W)."""

    def __init__(self, egogan: PaperEgoGan) -> None:
        super().__init__()
        self.egogan = egogan

    def example_inputs(self) -> tuple[Tensor, ...]:
        """Small frames, which are enough to check the network against another runtime."""
        return (torch.zeros(PAPER_FRAMES, 2 * PAPER_CELL_PX, 3 * PAPER_CELL_PX, 3, dtype=torch.uint8),)

    def forward(self, frames: Tensor) -> Tensor:
        video = scale_video(frames.float()).permute(3, 0, 1, 2)
        masks, _ = self.egogan(video[None])
        return masks[0, :, 0]


class MasksFromParts(nn.Module):
    """`realtime` EgoGAN on `masks.features.input_parts`, which are concatenated on the network's own device."""

    def __init__(self, egogan: EgoGan, habit: bool) -> None:
        super().__init__()
        self.egogan = egogan
        self.channels = part_channels(habit)

    def example_inputs(self) -> tuple[Tensor, ...]:
        (batch,) = self.egogan.example_inputs()
        return batch[0].split(self.channels)

    def forward(self, *parts: Tensor) -> tuple[Tensor, Tensor]:
        return self.egogan(torch.cat(parts)[None])


def live_parts(network: PaperUsst | PaperEgoGan) -> list[nn.Module]:
    """The graphs that the live pipeline runs for a `paper` network, in the order in which it calls them."""
    if isinstance(network, PaperUsst):
        return [EmbedFrame(network).eval(), ForecastBothHands(network).eval()]
    return [ForecastMasks(network).eval()]
