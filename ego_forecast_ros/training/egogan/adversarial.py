"""EgoGAN's alternating updates of discriminator, generator and mask network, for both presets and every variant."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ego_forecast_ros.networks.egogan import Discriminator, FutureMasks
from ego_forecast_ros.settings import HEAD_MOTIONS
from ego_forecast_ros.training.loop import Schedule, gradient_step
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run

L1_WEIGHT = 10  # of the head motion's error, against its adversarial loss
MASK_ADVERSARY_WEIGHT = 0.01  # the paper gives none
MASK_DISCRIMINATOR_WIDTH = 16
ADAM_BETAS = (0.5, 0.999)

MakeOptimiser = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]


class MaskBatch(NamedTuple):
    inputs: Tensor
    targets: Tensor  # shaped as the logits
    masks: Tensor  # (B, horizons x hands, H, W)
    motion: Tensor  # the true future head motion


def egogan_network(run: Run, kind: Any, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Build either preset, for the dataset's horizons and the chosen variant."""
    horizons_s = list(run.dataset.horizons_s)
    defaults = config | {"head_motion": HEAD_MOTIONS[0], "horizons_s": horizons_s}
    network, config = run.network(kind, defaults)
    network.head_motion = run.options.head_motion or config["head_motion"]
    return network, config | {"head_motion": network.head_motion, "horizons_s": horizons_s}


class Adversaries(nn.Module):
    """A network with its discriminators.

    The updates are isolated: the head motion's loss never trains the encoder, nor the masks' loss the generator.
    """

    def __init__(self, run: Run, network: FutureMasks, motion_discriminator: nn.Module, mask_channels: int) -> None:
        super().__init__()
        self._run = run
        # These three names are keys in saved checkpoints.
        self.network = network
        self.motion_judge = motion_discriminator
        self.mask_judge = Discriminator(mask_channels, MASK_DISCRIMINATOR_WIDTH, kernel=4, stride=4)
        self.to(run.device)

    def set_optimisers(
        self,
        mask_optimiser: torch.optim.Optimizer,
        for_generator: MakeOptimiser,
        for_discriminator: MakeOptimiser,
        schedule: Schedule,
    ) -> dict[torch.optim.Optimizer, Schedule]:
        """Return the generator's and the discriminators' optimisers, each with `schedule`."""
        self._mask_optimiser = mask_optimiser
        self._generator_optimiser = for_generator(self.network.generator.parameters())
        self._motion_discriminator_optimiser = for_discriminator(self.motion_judge.parameters())
        self._mask_discriminator_optimiser = for_discriminator(self.mask_judge.parameters())
        made = [self._generator_optimiser, self._motion_discriminator_optimiser, self._mask_discriminator_optimiser]
        return dict.fromkeys(made, schedule)

    def update(self, batch: MaskBatch, mask_weight: float, max_norm: float) -> Figures:
        with self._run.mixed_precision():
            features = self.network.encode(batch.inputs)
            motion = self.network.motion(features, batch.motion).float()
            logits = self.network.decode(features, motion.detach()).float()
        losses: Figures = {}
        if self.network.head_motion in ("gan", "regressed"):
            losses |= self._update_generator(motion, batch.motion, max_norm)
        return losses | self._update_masks(logits, batch, mask_weight, max_norm)

    def _update_generator(self, motion: Tensor, true_motion: Tensor, max_norm: float) -> Figures:
        losses = {}
        loss = L1_WEIGHT * (motion - true_motion).abs().mean()
        if self.network.head_motion == "gan":
            discriminator_loss = _discriminator_loss(self.motion_judge, true_motion, motion)
            losses["discriminator"] = gradient_step(self._motion_discriminator_optimiser, discriminator_loss, max_norm)
            loss = loss + _adversarial_loss(self.motion_judge, motion)
        losses["generator"] = gradient_step(self._generator_optimiser, loss, max_norm)
        return losses

    def _update_masks(self, logits: Tensor, batch: MaskBatch, weight: float, max_norm: float) -> Figures:
        losses = {}
        loss = self.network.mask_loss(logits, batch.targets)
        if self._run.options.adversarial_masks:
            masks = self.network.probabilities(logits).flatten(1, 2)
            discriminator_loss = _discriminator_loss(self.mask_judge, batch.masks, masks)
            optimiser = self._mask_discriminator_optimiser
            losses["mask discriminator"] = gradient_step(optimiser, discriminator_loss, max_norm)
            loss = loss + MASK_ADVERSARY_WEIGHT * _adversarial_loss(self.mask_judge, masks)
        losses["masks"] = gradient_step(self._mask_optimiser, weight * loss, max_norm)
        return losses


def mask_parameters(network: FutureMasks) -> list[tuple[str, nn.Parameter]]:
    """The encoder's and the decoder's trainable parameters, with their names."""
    return [
        (name, parameter)
        for name, parameter in network.named_parameters()
        if parameter.requires_grad and not name.startswith(("generator", "discriminator"))
    ]


def _discriminator_loss(discriminator: nn.Module, real: Tensor, generated: Tensor) -> Tensor:
    on_real = softplus(-discriminator(real)).mean()
    on_generated = softplus(discriminator(generated.detach())).mean()
    return (on_real + on_generated) / 2


def _adversarial_loss(discriminator: nn.Module, generated: Tensor) -> Tensor:
    """The non-saturating loss, which falls as the discriminator takes `generated` for real."""
    return softplus(-discriminator(generated)).mean()
