"""Train the hand segmenter from an ImageNet trunk, fine-tune it, or prune it."""

import logging
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.networks.segmenter import HAND, OWNER, Segmenter
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import fit, gradient_step, warm_cosine
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.data import Example
from ego_forecast_ros.training.segmenter.losses import label_losses, rehearsal_loss, retention_loss
from ego_forecast_ros.training.segmenter.pruning import PRUNED_WIDTHS, distillation_losses, prune
from ego_forecast_ros.training.segmenter.renders import render_bare_hands
from ego_forecast_ros.training.segmenter.sampler import Sampler
from ego_forecast_ros.training.segmenter.scores import comparison, score
from ego_forecast_ros.training.segmenter.sources import Examples, read_examples
from ego_forecast_ros.training.segmenter.trunk import freeze_and_make_optimiser, load_pretrained_trunk

CONFIG = {"widths": [64, 32, 16], "outputs": 4}

# These settings are empirical.
STEPS = 24_000
BATCH_SIZE = 16
FROZEN_BLOCKS = 4
TRUNK_RATE = 4e-4
DECODER_RATE = 3e-3
# Of the trunk and the decoder. Other people take new features, whereas a few corrected frames must not erase old ones.
RATES_WITH_PEOPLE = (1.2e-3, DECODER_RATE)
RATES_WITH_CORRECTIONS = (3e-4, 6e-4)
PRUNING_BATCHES = 96  # whose activations decide which channels to keep
DISTILLATION_STEPS = 7000
DISTILLATION_RATE = 2e-3

# Learning from few people costs accuracy elsewhere, so the result is averaged with the starting weights
# (Wortsman et al., 2022).
FINE_TUNED_WEIGHT = 0.8
# After learning from other people, these are added to the logits. They are chosen on validation pictures.
HAND_LOGIT_OFFSET = 0.4  # restores the sensitivity to dim hands that the many new negatives take away
OWNER_LOGIT_OFFSET = 0.5  # makes up for the average with weights that took other people for the wearer
BARE_HANDS_ROOMS = 4

log = logging.getLogger(__name__)

Losses = tuple[Tensor, dict[str, Tensor]]  # the total, and its parts by name


def train_segmenter(run: Run) -> None:
    rng = run.rng()
    pruning = run.options.prune
    steps = (run.options.steps or DISTILLATION_STEPS) if pruning else run.steps(STEPS)
    network, config = run.network(Segmenter, CONFIG)
    if pruning and "expanded" in config:
        raise EgoForecastError(f"{run.start} is already pruned")
    examples = read_examples(run.dataset)
    sampler = Sampler(run, examples, steps, rng)

    if not run.start:
        load_pretrained_trunk(network)
    network.to(memory_format=torch.channels_last)
    if run.start:
        sampler.add_hard_negatives(network, rng)

    start = deepcopy(network).eval() if run.start else None
    retains = start is not None and not pruning and (sampler.has_people or examples.is_from_user)
    if pruning:
        original = network.eval()
        config = config | {"expanded": PRUNED_WIDTHS}
        network = Segmenter(**config).to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = (run.tensor(sampler.batch(rng, BATCH_SIZE).rgb) for _ in range(min(PRUNING_BATCHES, steps)))
        prune(original, network, images)
        optimiser = torch.optim.AdamW(network.parameters(), DISTILLATION_RATE, weight_decay=0, fused=True)
        compute_losses = partial(_losses_against_original, run, network, original)
    elif retains:
        rates = RATES_WITH_PEOPLE if sampler.has_people else RATES_WITH_CORRECTIONS
        optimiser = freeze_and_make_optimiser(network, FROZEN_BLOCKS, *rates)
        compute_losses = partial(_losses_against_labels, run, network, start, rehearses=not sampler.has_people)
    else:
        optimiser = freeze_and_make_optimiser(network, FROZEN_BLOCKS, TRUNK_RATE, DECODER_RATE)
        compute_losses = partial(_losses_against_labels, run, network, None)
    batch_at = run.batches(lambda step: sampler.batch(run.rng(step), run.batch_size(BATCH_SIZE)), steps)

    def update(step: int) -> Figures:
        if pruning or (run.start and examples.is_from_user):
            _keep_batch_statistics(network)
        total, parts = compute_losses(batch_at(step))
        gradient_step(optimiser, total)
        return {name: part.item() for name, part in parts.items()}

    verifier = run.earlier_model("verifier")

    def validate() -> Figures:
        return score(run, network, verifier, examples.validation)

    fit(run, steps, network, {optimiser: warm_cosine}, update, validate)
    if start is not None and retains and sampler.has_people:
        _average_with_start(network, start)
        _offset_logits(network)
    final_scores = validate if start is None else partial(_compare, run, start, network, verifier, examples)
    export(run, steps, network, config, final_scores)


def _compare(run: Run, start: Segmenter, network: Segmenter, verifier: Network, examples: Examples) -> Figures:
    """Log the scores before and after fine-tuning, and return both. Rendered bare hands show a gross loss of them."""
    bare_hands = render_bare_hands(BARE_HANDS_ROOMS if examples.is_from_user else 0)
    before, after = (score(run, each, verifier, examples.validation) for each in (start, network))
    if bare_hands:
        before["rendered bare IoU"], after["rendered bare IoU"] = (
            score(run, each, verifier, bare_hands)["IoU"] for each in (start, network)
        )
    log.info("%s", comparison(before, after))
    return after | {f"{name} before": value for name, value in before.items()}


@torch.no_grad()
def _average_with_start(network: Segmenter, start: Segmenter) -> None:
    for tuned, original in zip(network.state_dict().values(), start.state_dict().values(), strict=True):
        if tuned.is_floating_point():
            tuned.lerp_(original, 1 - FINE_TUNED_WEIGHT)


@torch.no_grad()
def _offset_logits(network: Segmenter) -> None:
    bias = network.get_parameter("head.bias")
    bias[HAND] += HAND_LOGIT_OFFSET
    bias[OWNER:] += OWNER_LOGIT_OFFSET


def _losses_against_labels(
    run: Run, network: Segmenter, start: Segmenter | None, batch: Example, rehearses: bool = False
) -> Losses:
    """With `start`, the network is also held to what those weights get right; more closely if it `rehearses`."""
    rgb = run.tensor(batch.rgb)
    labels = run.tensor(batch.labels)
    with run.mixed_precision():
        logits = network(rgb).float().contiguous()
    palms_cells = rescale_px(batch.palms_px, INPUT_SIZE, GRID_SIZE).astype(np.float32)
    total, parts = label_losses(logits, labels, run.tensor(palms_cells))
    if start is None:
        return total, parts
    with torch.no_grad(), run.mixed_precision():
        start_logits = start(rgb).float().contiguous()
    retention = retention_loss(logits, start_logits, labels)
    if rehearses:
        retention = retention + rehearsal_loss(logits, start_logits, labels)
    return total + retention, parts | {"retention": retention}


def _losses_against_original(run: Run, network: Segmenter, original: Segmenter, batch: Example) -> Losses:
    with run.mixed_precision():
        parts = distillation_losses(original, network, run.tensor(batch.rgb))
    return torch.stack(list(parts.values())).sum(), parts


def _keep_batch_statistics(network: Segmenter) -> None:
    for decoder_part in (network.context, network.laterals, network.merges):
        decoder_part.eval()
