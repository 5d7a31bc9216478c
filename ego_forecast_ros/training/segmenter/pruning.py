"""Make a trained segmenter faster: drop the channels that others can stand in for, then imitate the original."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.networks.segmenter import InvertedResidual, Segmenter

# Each block's expanded width. ONNX Runtime pads channels to multiples of 16.
PRUNED_WIDTHS = [16, 64, 64, 64, 96, 96, 160, 128, 128, 128, 256, 320, 256]
SAMPLES_PER_IMAGE = 64
RIDGE = 1e-3
SURE_LOGIT = 9.0  # beyond every threshold that inference applies


@torch.no_grad()
def prune(original: Segmenter, pruned: Segmenter, batches: Iterable[Tensor]) -> None:
    """Fill `pruned` from `original`. A layer that loses inputs is refitted to give what it gave on these images."""
    seen: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        pixels = inputs[0].flatten(2).transpose(1, 2)
        seen[layer].append(pixels[:, torch.randperm(pixels.shape[1])[:SAMPLES_PER_IMAGE]].flatten(0, 1))

    blocks = [block for block in original.blocks if isinstance(block, InvertedResidual)]
    hooks = [layer.register_forward_pre_hook(note) for block in blocks for layer in _readers(block).values()]
    for rgb in batches:
        original(rgb)
    for hook in hooks:
        hook.remove()

    state, wanted = original.state_dict(), pruned.state_dict()
    for n, block in enumerate(blocks):
        name, count = f"blocks.{n}.", len(wanted[f"blocks.{n}.depthwise.bias"])
        if count == block.depthwise.out_channels:
            continue
        samples = {key: torch.cat(seen[layer]).double() for key, layer in _readers(block).items()}
        kept = _most_telling(samples["project"], (block.project.weight * block.project.gain).flatten(1).double(), count)
        for key in state:
            if key.startswith((f"{name}expand.", f"{name}depthwise.", f"{name}excite.2.")):
                state[key] = state[key][kept]
        for key, inputs in samples.items():
            weight, gain = state[f"{name}{key}.weight"], state.get(f"{name}{key}.gain", 1)
            mix, offset = _stand_ins(inputs, kept)
            state[f"{name}{key}.weight"] = (weight.flatten(1) @ mix)[..., None, None]
            state[f"{name}{key}.bias"] = state[f"{name}{key}.bias"] + (weight * gain).flatten(1) @ offset
    pruned.load_state_dict(state)


def imitation_losses(original: Segmenter, pruned: Segmenter, rgb: Tensor) -> dict[str, Tensor]:
    """Match the trunk's features, and the original's logits averaged over each image and its mirror image."""
    with torch.no_grad():
        features = original.encode(torch.cat([rgb, rgb.flip(2)]))
        direct, mirrored = original.decode(features).float().chunk(2)
        mirrored[:, 1] *= -1  # left and right
        target = (direct + mirrored.flip(3)) / 2
    own = pruned.encode(rgb)
    logits = pruned.decode(own).float()
    pairs = [(ours.float(), theirs[: len(rgb)].float()) for ours, theirs in zip(own, features, strict=True)]
    trunk = torch.stack([functional.mse_loss(ours, theirs) / theirs.var((0, 2, 3)).mean() for ours, theirs in pairs])

    near = functional.max_pool2d(target[:, :1].sigmoid(), 3, 1, 1)
    misses = functional.smooth_l1_loss(logits, target, reduction="none")
    agreed = (logits[:, :1] < -SURE_LOGIT) & (target[:, :1] < -SURE_LOGIT)
    entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], target[:, 0].sigmoid())
    return {
        "trunk": trunk.mean(),
        "hand": 10 * entropy + 0.1 * (misses[:, :1] * ~agreed).mean(),
        "on hands": 0.3 * (misses * near).sum() / (near.sum() * logits.shape[1] + 1),
    }


def _readers(block: InvertedResidual) -> dict[str, nn.Module]:
    """The layers that read all of a block's expanded channels."""
    return {"project": block.project} | ({"excite.0": block.excite[0]} if block.excite else {})


def _most_telling(samples: Tensor, weight: Tensor, count: int) -> Tensor:
    """Pick channels one by one, each explaining the most of what is left of the layer's output."""
    left, kept = samples.T.cov(), list[int]()
    floor = 1e-6 * left.diag().mean()
    for _ in range(count):
        gains = (weight @ left).square().sum(0) / (left.diag() + floor)
        gains[kept] = -1
        kept.append(best := int(gains.argmax()))
        left = left - torch.outer(left[best], left[best]) / (left[best, best] + floor)
    return torch.tensor(sorted(kept), device=samples.device)


def _stand_ins(samples: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    """Return `mix` (all, kept) and `offset` (all,) that best rebuild every channel from those kept."""
    covariance, mean = samples.T.cov(), samples.mean(0)
    own = covariance[kept][:, kept]
    mix = torch.linalg.solve(own + (RIDGE * own.diag() + 1e-9).diag(), covariance[kept]).T
    return mix.float(), (mean - mix @ mean[kept]).float()
