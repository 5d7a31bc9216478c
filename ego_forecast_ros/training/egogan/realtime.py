"""Train `realtime` EgoGAN."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ego_forecast_ros.evaluation.datasets.find import Corpus
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.networks.egogan import Discriminator, EgoGan
from ego_forecast_ros.networks.shapes import CARRIED_CHANNELS, FRAME_CHANNELS, MOTION_CHANNELS
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.training.clip_data import perceive_clips
from ego_forecast_ros.training.egogan.adversarial import (
    ADAM_BETAS,
    Adversaries,
    MaskBatch,
    egogan_network,
    mask_parameters,
)
from ego_forecast_ros.training.egogan.mask_data import Moment, Moments, cut_moments, given_moment, to_sample
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import Figures, fit, warm_cosine
from ego_forecast_ros.training.run import Run

CONFIG = {"widths": [16, 32, 48, 64], "habit": True}
STEPS, BATCH_SIZE = 2_500, 32  # longer runs learn the few scenes by heart
DISCRIMINATOR_WIDTH = 32
MASK_WEIGHT, MAX_NORM = 20, 2.0
MAX_VALIDATION_CLIPS, VALIDATION_STRIDE = 500, 6


def train_egogan(run: Run) -> None:
    training, held_out = _moments(run)
    network, config = egogan_network(run, EgoGan, CONFIG)
    judge = Discriminator(MOTION_CHANNELS, DISCRIMINATOR_WIDTH, kernel=2, stride=1)
    adversaries = Adversaries(run, network.to(memory_format=torch.channels_last), judge, CARRIED_CHANNELS)
    for_masks = torch.optim.AdamW([p for _, p in mask_parameters(network)], 3e-3, weight_decay=0.1, fused=True)
    for_generator = partial(torch.optim.AdamW, lr=1e-3, betas=ADAM_BETAS, weight_decay=0.1, fused=True)
    for_judges = partial(torch.optim.Adam, lr=1e-4, betas=ADAM_BETAS, fused=True)
    optimisers = adversaries.set_optimisers(for_masks, for_generator, for_judges, warm_cosine) | {
        for_masks: warm_cosine
    }

    def stack(moments: list[Moment], rng: np.random.Generator | None) -> MaskBatch:
        samples = [to_sample(moment, config, rng) for moment in moments]
        inputs, masks, motion = (run.tensor(np.stack(part)) for part in zip(*samples, strict=True))
        return MaskBatch(inputs.contiguous(memory_format=torch.channels_last), masks, masks, motion)

    def update(step: int) -> Figures:
        rng = run.rng(step)
        clips = [training[n] for n in rng.integers(len(training), size=run.batch_size(BATCH_SIZE))]
        return adversaries.update(stack([c.at(int(rng.integers(c.length))) for c in clips], rng), MASK_WEIGHT, MAX_NORM)

    settled = [c.at(n) for c in held_out for n in range(min(FUTURE_STEPS, c.length - 1), c.length, VALIDATION_STRIDE)]
    validation = stack(settled, None)

    def validate() -> Figures:
        (masks, motion), truth = network(validation.inputs), validation.masks.unflatten(1, (-1, 2)).sum(2) > 0.5
        now = -CARRIED_CHANNELS - FRAME_CHANNELS
        still = _f1(validation.inputs[:, None, now : now + 2].sum(2) > 0.5, truth)
        margins = zip(config["horizons_s"], (_f1(masks.sum(2) >= MASK_THRESHOLD, truth) - still).tolist(), strict=True)
        error = float((motion - validation.motion).abs().mean() / validation.motion.abs().mean().clamp(min=1e-6))
        return {f"F1 over hold still at {t:.2f} s": margin for t, margin in margins} | {
            "head motion error / zero": error
        }

    steps = run.steps(STEPS)
    fit(run, steps, adversaries, optimisers, update, validate)
    export(run, steps, network, config, validate)


def _moments(run: Run) -> list[list[Moments]]:
    """Return training and validation clips."""
    usst_image = run.earlier_model("usst_image")
    if usst_image.weights.preset == "paper":  # it would need every frame's pixels kept
        usst_image = load_networks(["usst_image"])[0][0]
    if isinstance(run.dataset, Corpus | Labelled):
        return [[cut_moments(clip, usst_image) for clip in clips] for clips in perceive_clips(run)]
    splits = run.dataset.mask_clips("train"), run.dataset.mask_clips("val")[:MAX_VALIDATION_CLIPS]
    segmenter = run.earlier_model("segmenter")
    return [
        [given_moment(clip, segmenter, usst_image) for clip in progress(clips, "reading clips")] for clips in splits
    ]


def _f1(marked: Tensor, truth: Tensor) -> Tensor:
    return 200 * (marked & truth).sum((0, 2, 3)) / (marked.sum((0, 2, 3)) + truth.sum((0, 2, 3))).clamp(min=1)
