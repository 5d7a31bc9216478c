"""EgoGAN's alternating, isolated updates, for both presets and every variant."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from ego_forecast_ros.networks.egogan import Discriminator, FutureMasks
from ego_forecast_ros.settings import HEAD_MOTIONS
from ego_forecast_ros.training.loop import Figures, Schedule, descend
from ego_forecast_ros.training.run import Run

L1_WEIGHT = 10
MASK_ADVERSARY_WEIGHT = 0.01  # the paper gives none
MASK_JUDGE_WIDTH = 16
ADAM_BETAS = (0.5, 0.999)

MakeOptimiser = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]


class MaskBatch(NamedTuple):
    inputs: Tensor
    targets: Tensor  # shaped as the logits
    masks: Tensor  # (B, horizons x hands, H, W)
    motion: Tensor


def egogan_network(run: Run, kind: Any, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Build either preset, for the dataset's horizons and the chosen variant."""
    horizons_s = list(run.dataset.horizons_s)
    network, config = run.network(kind, config | {"head_motion": HEAD_MOTIONS[0], "horizons_s": horizons_s})
    network.head_motion = run.options.head_motion or config["head_motion"]
    return network, config | {"head_motion": network.head_motion, "horizons_s": horizons_s}


class Adversaries(nn.Module):
    """Motion never trains the encoder, and masks never train the generator."""

    def __init__(self, run: Run, network: FutureMasks, motion_judge: nn.Module, mask_channels: int) -> None:
        super().__init__()
        self._run, self.network, self.motion_judge = run, network, motion_judge
        self.mask_judge = Discriminator(mask_channels, MASK_JUDGE_WIDTH, kernel=4, stride=4)
        self.to(run.device)

    def set_optimisers(
        self, masks: torch.optim.Optimizer, generator: MakeOptimiser, judge: MakeOptimiser, schedule: Schedule
    ) -> dict[torch.optim.Optimizer, Schedule]:
        """`schedule` is for the generator and the discriminators; the caller adds the masks' own."""
        self._for_masks, self._for_generator = masks, generator(self.network.generator.parameters())
        self._for_motion_judge, self._for_mask_judge = (
            judge(j.parameters()) for j in (self.motion_judge, self.mask_judge)
        )
        return dict.fromkeys([self._for_generator, self._for_motion_judge, self._for_mask_judge], schedule)

    def update(self, batch: MaskBatch, mask_weight: float, max_norm: float) -> Figures:
        network, losses = self.network, {}
        with self._run.mixed_precision():
            features = network.encode(batch.inputs)
            motion = network.motion(features, batch.motion).float()
            logits = network.decode(features, motion.detach()).float()
        if network.head_motion in ("gan", "regressed"):
            loss = L1_WEIGHT * (motion - batch.motion).abs().mean()
            if network.head_motion == "gan":
                losses["discriminator"] = descend(
                    self._for_motion_judge, _judged(self.motion_judge, batch.motion, motion), max_norm
                )
                loss = loss + softplus(-self.motion_judge(motion)).mean()
            losses["generator"] = descend(self._for_generator, loss, max_norm)
        loss = binary_cross_entropy_with_logits(logits, batch.targets)
        if self._run.options.adversarial_masks:
            masks = network.probabilities(logits).flatten(1, 2)
            losses["mask discriminator"] = descend(
                self._for_mask_judge, _judged(self.mask_judge, batch.masks, masks), max_norm
            )
            loss = loss + MASK_ADVERSARY_WEIGHT * softplus(-self.mask_judge(masks)).mean()
        return losses | {"masks": descend(self._for_masks, mask_weight * loss, max_norm)}


def mask_parameters(network: FutureMasks) -> list[tuple[str, nn.Parameter]]:
    """The encoder's and decoder's."""
    named = network.named_parameters()
    return [(name, p) for name, p in named if p.requires_grad and not name.startswith(("generator", "discriminator"))]


def _judged(judge: nn.Module, real: Tensor, made: Tensor) -> Tensor:
    return (softplus(-judge(real)).mean() + softplus(judge(made.detach())).mean()) / 2
