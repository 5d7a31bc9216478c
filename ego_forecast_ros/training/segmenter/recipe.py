"""Train the hand segmenter from an ImageNet trunk, fine-tune it, or prune it."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.segmenter import HAND, SIDE, Segmenter
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import fit, gradient_step, warm_cosine
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.data import LEFT, RIGHT, UNSURE, Example, find_clips, read_clip
from ego_forecast_ros.training.segmenter.losses import label_losses
from ego_forecast_ros.training.segmenter.pruning import PRUNED_WIDTHS, distillation_losses, prune
from ego_forecast_ros.training.segmenter.sampler import Sampler
from ego_forecast_ros.training.segmenter.trunk import load_pretrained_trunk

CONFIG = {"widths": [64, 32, 16], "outputs": 4}
VALIDATION_STRIDE = 3

# These settings are empirical.
STEPS = 24_000
BATCH_SIZE = 16
FROZEN_BLOCKS = 4
TRUNK_RATE = 4e-4
DECODER_RATE = 3e-3
WEIGHT_DECAY = 0.02
PRUNING_BATCHES = 96  # whose activations decide which channels to keep
DISTILLATION_STEPS = 7000
DISTILLATION_RATE = 2e-3

Losses = tuple[Tensor, dict[str, Tensor]]  # the total, and its parts by name


def train_segmenter(run: Run) -> None:
    rng = run.rng()
    pruning = run.options.prune
    steps = (run.options.steps or DISTILLATION_STEPS) if pruning else run.steps(STEPS)
    _, held_out = find_clips(run.dataset, "*.npz")
    network, config = run.network(Segmenter, CONFIG)
    if pruning and "expanded" in config:
        raise EgoForecastError(f"{run.start} is already pruned")
    validation = [example for path in held_out for example in read_clip(run.dataset, path)[::VALIDATION_STRIDE]]
    sampler = Sampler(run, steps, rng)

    if not run.start:
        load_pretrained_trunk(network)
    network.to(memory_format=torch.channels_last)
    if run.start:
        sampler.add_hard_negatives(network, rng)

    if pruning:
        original = network.eval()
        config = config | {"expanded": PRUNED_WIDTHS}
        network = Segmenter(**config).to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = (run.tensor(sampler.batch(rng, BATCH_SIZE).rgb) for _ in range(min(PRUNING_BATCHES, steps)))
        prune(original, network, images)
        optimiser = torch.optim.AdamW(network.parameters(), DISTILLATION_RATE, weight_decay=0, fused=True)
        compute_losses = partial(_losses_against_original, run, network, original)
    else:
        optimiser = _freeze_and_make_optimiser(network)
        compute_losses = partial(_losses_against_labels, run, network)
    batch_at = run.batches(lambda step: sampler.batch(run.rng(step), run.batch_size(BATCH_SIZE)), steps)

    def update(step: int) -> Figures:
        total, parts = compute_losses(batch_at(step))
        gradient_step(optimiser, total)
        return {name: part.item() for name, part in parts.items()}

    validate = partial(_score, run, network, validation)
    fit(run, steps, network, {optimiser: warm_cosine}, update, validate)
    export(run, steps, network, config, validate)


def _losses_against_labels(run: Run, network: Segmenter, batch: Example) -> Losses:
    with run.mixed_precision():
        logits = network(run.tensor(batch.rgb))
    palms_cells = rescale_px(batch.palms_px, INPUT_SIZE, GRID_SIZE).astype(np.float32)
    return label_losses(logits.float().contiguous(), run.tensor(batch.labels), run.tensor(palms_cells))


def _losses_against_original(run: Run, network: Segmenter, original: Segmenter, batch: Example) -> Losses:
    for decoder_part in (network.context, network.laterals, network.merges):
        decoder_part.eval()  # keep the original's batch norm statistics
    with run.mixed_precision():
        parts = distillation_losses(original, network, run.tensor(batch.rgb))
    return torch.stack(list(parts.values())).sum(), parts


def _freeze_and_make_optimiser(network: Segmenter) -> torch.optim.AdamW:
    # Early and depthwise filters keep their ImageNet weights: they cost the most to train, and transfer well.
    network.stem.requires_grad_(False)
    network.blocks[:FROZEN_BLOCKS].requires_grad_(False)
    for name, parameter in network.named_parameters():
        if ".depthwise." in name:
            parameter.requires_grad_(False)
    trunk = [parameter for parameter in network.blocks.parameters() if parameter.requires_grad]
    decoder = [parameter for name, parameter in network.named_parameters() if not name.startswith(("blocks", "stem"))]
    groups = [{"params": trunk, "lr": TRUNK_RATE}, {"params": decoder, "lr": DECODER_RATE}]
    return torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)


def _score(run: Run, network: Segmenter, examples: list[Example]) -> Figures:
    """The IoU of the hands, and the fraction of their correctly found pixels that are on the correct side."""
    intersection = 0
    union = 0
    on_correct_side = 0
    for example in examples:
        labels = example.labels
        logits = network(run.tensor(shrink(example.rgb, INPUT_SIZE)[None]))
        logits = functional.interpolate(logits, labels.shape, mode="bilinear")[0].cpu().numpy()
        predicted = (logits[HAND] > 0) & (labels != UNSURE)
        actual = (labels == LEFT) | (labels == RIGHT)
        same_side = (logits[SIDE] > 0) == (labels == RIGHT)
        intersection += (predicted & actual).sum()
        union += (predicted | actual).sum()
        on_correct_side += (predicted & actual & same_side).sum()
    return {"IoU": float(intersection / max(union, 1)), "sides agree": float(on_correct_side / max(intersection, 1))}
