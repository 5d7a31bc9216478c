"""Make a trained segmenter faster: drop its redundant channels, then distil the original into what is left."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.networks.mobilenet import InvertedResidual
from ego_forecast_ros.networks.segmenter import HAND, SIDE, Segmenter

# Each block's expanded width. ONNX Runtime pads channels to multiples of 16.
PRUNED_WIDTHS = [16, 64, 64, 64, 96, 96, 160, 128, 128, 128, 256, 320, 256]
SAMPLES_PER_IMAGE = 64
# A block's layers that have one filter for each expanded channel.
PER_CHANNEL_LAYERS = ("expand", "depthwise", "excite.2")
# These keep the regressions well conditioned when a channel is constant, or repeats another.
RIDGE = 1e-3
MIN_RIDGE = 1e-9
VARIANCE_FLOOR = 1e-6  # as a fraction of the mean variance

CERTAIN_LOGIT = 9.0  # beyond every threshold that inference applies
# Empirical weights.
CROSS_ENTROPY_WEIGHT = 10
HAND_LOGIT_WEIGHT = 0.1
ON_HANDS_WEIGHT = 0.3


@torch.no_grad()
def prune(original: Segmenter, pruned: Segmenter, batches: Iterable[Tensor]) -> None:
    """Fill `pruned` from `original`. A layer that loses inputs is refitted to keep its outputs on these images."""
    blocks = [block for block in original.blocks if isinstance(block, InvertedResidual)]
    activations = _sample_activations(original, blocks, batches)
    state = original.state_dict()
    pruned_state = pruned.state_dict()
    for index, block in enumerate(blocks):
        prefix = f"blocks.{index}."
        width = len(pruned_state[f"{prefix}depthwise.bias"])
        if width == block.depthwise.out_channels:
            continue
        samples = {name: torch.cat(activations[layer]).double() for name, layer in _consumers(block).items()}
        projection = (block.project.weight * block.project.gain).flatten(1).double()
        kept = _select_channels(samples["project"], projection, width)
        per_channel_prefixes = tuple(f"{prefix}{layer}." for layer in PER_CHANNEL_LAYERS)
        for key in state:
            if key.startswith(per_channel_prefixes):
                state[key] = state[key][kept]
        for name, layer_samples in samples.items():
            _refit(state, f"{prefix}{name}", layer_samples, kept)
    pruned.load_state_dict(state)


def _consumers(block: InvertedResidual) -> dict[str, nn.Module]:
    """The layers that read all of a block's expanded channels, by name."""
    layers: dict[str, nn.Module] = {"project": block.project}
    if block.excite:
        layers["excite.0"] = block.excite[0]
    return layers


def _sample_activations(
    network: Segmenter, blocks: list[InvertedResidual], batches: Iterable[Tensor]
) -> dict[nn.Module, list[Tensor]]:
    """For each of the blocks' consumers, its inputs (N, channels) at random pixels of each batch."""
    activations: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        pixels = inputs[0].flatten(2).transpose(1, 2)
        chosen = torch.randperm(pixels.shape[1])[:SAMPLES_PER_IMAGE]
        activations[layer].append(pixels[:, chosen].flatten(0, 1))

    hooks = [layer.register_forward_pre_hook(record) for block in blocks for layer in _consumers(block).values()]
    for rgb in batches:
        network(rgb)
    for hook in hooks:
        hook.remove()
    return activations


def _select_channels(samples: Tensor, weight: Tensor, count: int) -> Tensor:
    """Pick channels greedily. Each explains the most of the remaining variance in the layer's output."""
    residual_covariance = samples.T.cov()
    floor = VARIANCE_FLOOR * residual_covariance.diag().mean()
    kept: list[int] = []
    for _ in range(count):
        variances = residual_covariance.diag() + floor
        explained = (weight @ residual_covariance).square().sum(0) / variances
        explained[kept] = -1
        best = int(explained.argmax())
        kept.append(best)
        with_best = residual_covariance[best]
        residual_covariance = residual_covariance - torch.outer(with_best, with_best) / variances[best]
    return torch.tensor(sorted(kept), device=samples.device)


def _refit(state: dict[str, Tensor], layer: str, samples: Tensor, kept: Tensor) -> None:
    """Make a 1x1 convolution read only the kept channels, by folding in a regression of all channels on those."""
    covariance = samples.T.cov()
    mean = samples.mean(0)
    kept_covariance = covariance[kept][:, kept]
    ridge = (RIDGE * kept_covariance.diag() + MIN_RIDGE).diag()
    coefficients = torch.linalg.solve(kept_covariance + ridge, covariance[kept]).T
    intercepts = mean - coefficients @ mean[kept]

    weight = state[f"{layer}.weight"]
    effective_weight = weight * state.get(f"{layer}.gain", 1)
    state[f"{layer}.weight"] = (weight.flatten(1) @ coefficients.float())[..., None, None]
    state[f"{layer}.bias"] = state[f"{layer}.bias"] + effective_weight.flatten(1) @ intercepts.float()


def distillation_losses(original: Segmenter, pruned: Segmenter, rgb: Tensor) -> dict[str, Tensor]:
    """Match the original's trunk features, and its logits averaged over each image and its mirror image."""
    with torch.no_grad():
        original_features = original.encode(torch.cat([rgb, rgb.flip(2)]))
        direct, mirrored = original.decode(original_features).float().chunk(2)
        mirrored[:, SIDE] *= -1
        target = (direct + mirrored.flip(3)) / 2
    features = pruned.encode(rgb)
    logits = pruned.decode(features).float()

    feature_errors = []
    for stage, original_stage in zip(features, original_features, strict=True):
        stage_target = original_stage[: len(rgb)].float()
        feature_errors.append(functional.mse_loss(stage.float(), stage_target) / stage_target.var((0, 2, 3)).mean())

    near_hands = functional.max_pool2d(target[:, HAND, None].sigmoid(), kernel_size=3, stride=1, padding=1)
    errors = functional.smooth_l1_loss(logits, target, reduction="none")
    both_certain_of_background = (logits[:, HAND] < -CERTAIN_LOGIT) & (target[:, HAND] < -CERTAIN_LOGIT)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits[:, HAND], target[:, HAND].sigmoid())
    hand_logit_error = (errors[:, HAND] * ~both_certain_of_background).mean()
    return {
        "trunk": torch.stack(feature_errors).mean(),
        "hand": CROSS_ENTROPY_WEIGHT * cross_entropy + HAND_LOGIT_WEIGHT * hand_logit_error,
        "on hands": ON_HANDS_WEIGHT * (errors * near_hands).sum() / (near_hands.sum() * logits.shape[1] + 1),
    }
