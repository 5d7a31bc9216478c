"""Train `realtime` EgoGAN."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from ego_forecast_ros.evaluation.datasets.find import Corpus
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.evaluation.metrics import TRUE_MASK_THRESHOLD, count_pixels, mask_scores
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.networks.egogan import Discriminator, EgoGan
from ego_forecast_ros.networks.shapes import FRAME_CHANNELS, MOTION_CHANNELS, SHIFTED_MASK_CHANNELS
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.training.clip_data import Site, palm_network, perceive_clips
from ego_forecast_ros.training.egogan.adversarial import (
    ADAM_BETAS,
    Adversaries,
    MaskBatch,
    egogan_network,
    mask_parameters,
)
from ego_forecast_ros.training.egogan.mask_data import (
    ANY_LENS,
    SAME_LENS,
    ClipSamples,
    Sample,
    joined,
    sample_from_dataset,
    samples_from_video,
    to_arrays,
)
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import MAX_GRADIENT_NORM, fit, warm_cosine
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run

CONFIG = {"widths": [16, 32, 48, 64], "habit": True, "warp": True}
STEPS = 3_000
BATCH_SIZE = 32

# These settings are empirical.
DISCRIMINATOR_WIDTH = 32
MASK_LOSS_WEIGHT = 20
MASK_RATE = 5e-3
SITE_RATE_GAIN = 3  # `learn` may stray further from its starting weights, because it discards a worse result
GENERATOR_RATE = 1e-3
DISCRIMINATOR_RATE = 1e-4
WEIGHT_DECAY = 0.1

MAX_VALIDATION_CLIPS = 500
MAX_VALIDATION_SAMPLES = 500
MIN_MEAN_MOTION = 1e-6  # a camera that never moves has none to divide by


def train_egogan(run: Run) -> None:
    training, held_out = map(joined, _read_clips(run))
    network, config = egogan_network(run, EgoGan, CONFIG)
    network.to(memory_format=torch.channels_last)
    discriminator = Discriminator(MOTION_CHANNELS, DISCRIMINATOR_WIDTH, kernel=2, stride=1)
    adversaries = Adversaries(run, network, discriminator, SHIFTED_MASK_CHANNELS)
    parameters = [parameter for _, parameter in mask_parameters(network)]
    mask_rate = MASK_RATE * (SITE_RATE_GAIN if run.start and isinstance(run.dataset, Site) else 1)
    mask_optimiser = torch.optim.AdamW(parameters, mask_rate, weight_decay=WEIGHT_DECAY, fused=True)
    optimisers = adversaries.set_optimisers(
        mask_optimiser,
        partial(torch.optim.AdamW, lr=GENERATOR_RATE, betas=ADAM_BETAS, weight_decay=WEIGHT_DECAY, fused=True),
        partial(torch.optim.Adam, lr=DISCRIMINATOR_RATE, betas=ADAM_BETAS, fused=True),
        warm_cosine,
    )
    optimisers[mask_optimiser] = warm_cosine

    def update(step: int) -> Figures:
        rng = run.rng(step)
        indices = rng.integers(training.length, size=run.batch_size(BATCH_SIZE)).tolist()
        samples = [training.at(index) for index in indices]
        return adversaries.update(_stack(run, samples, config, rng), MASK_LOSS_WEIGHT, MAX_GRADIENT_NORM)

    validation = _stack(run, _validation_samples(held_out), config, rng=None)
    validate = partial(_score, network, validation, config["horizons_s"])
    steps = run.steps(STEPS)
    fit(run, steps, adversaries, optimisers, update, validate)
    export(run, steps, network, config, validate)


def _read_clips(run: Run) -> list[list[ClipSamples]]:
    """Return training and validation clips."""
    if isinstance(run.dataset, Corpus | Labelled | Site):
        return [[samples_from_video(clip) for clip in clips] for clips in perceive_clips(run)]
    usst_image = palm_network(run)
    training = run.dataset.mask_clips("train")
    held_out = run.dataset.mask_clips("val")[:MAX_VALIDATION_CLIPS]
    hand_networks = run.hand_networks()
    return [
        [sample_from_dataset(clip, hand_networks, usst_image) for clip in progress(clips, "reading clips")]
        for clips in (training, held_out)
    ]


def _validation_samples(held_out: ClipSamples) -> list[Sample]:
    """Evenly spread, and few enough to be one batch."""
    stride = math.ceil(held_out.length / MAX_VALIDATION_SAMPLES)
    return [held_out.at(index) for index in range(0, held_out.length, stride)]


def _stack(run: Run, samples: list[Sample], config: dict[str, Any], rng: np.random.Generator | None) -> MaskBatch:
    lenses = SAME_LENS if isinstance(run.dataset, Site) else ANY_LENS
    arrays = [to_arrays(sample, config, rng, lenses) for sample in samples]
    inputs, masks, motion = (run.tensor(np.stack(part)) for part in zip(*arrays, strict=True))
    return MaskBatch(inputs.contiguous(memory_format=torch.channels_last), masks, masks, motion)


def _score(network: EgoGan, batch: MaskBatch, horizons_s: list[float]) -> Figures:
    """Score the masks against leaving the current ones in place, and the head motion against none."""
    masks, motion = network(batch.inputs)
    newest_frame = -SHIFTED_MASK_CHANNELS - FRAME_CHANNELS
    current_masks = batch.inputs[:, None, newest_frame : newest_frame + 2]
    # Each of these is (B, horizons, H, W), with both hands together.
    forecast = masks.sum(2) >= MASK_THRESHOLD
    held_still = current_masks.sum(2) > TRUE_MASK_THRESHOLD
    truth = batch.masks.unflatten(1, (-1, 2)).sum(2) > TRUE_MASK_THRESHOLD
    gains = _pooled_f1(forecast, truth) - _pooled_f1(held_still, truth)
    scores = {
        f"F1 over hold still at {horizon_s:.2f} s": gain
        for horizon_s, gain in zip(horizons_s, gains.tolist(), strict=True)
    }
    motion_error = (motion - batch.motion).abs().mean()
    scores["head motion error / zero"] = float(motion_error / batch.motion.abs().mean().clamp(min=MIN_MEAN_MOTION))
    return scores


def _pooled_f1(predicted: torch.Tensor, truth: torch.Tensor) -> np.ndarray:
    """F1 at each horizon, over the whole batch. It is 0 if there is no hand at all."""
    counts = count_pixels(predicted.cpu().numpy(), truth.cpu().numpy()).sum(0)
    return np.nan_to_num(mask_scores(counts).f1)
