"""Train `paper` EgoGAN with the settings of its authors' code."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import update_bn

from ego_forecast_ros.evaluation.datasets.base import MaskClip
from ego_forecast_ros.evaluation.datasets.samples import clip_frames
from ego_forecast_ros.evaluation.metrics import MaskCounts
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.networks.egogan_paper import PaperEgoGan
from ego_forecast_ros.networks.egogan_paper_inputs import normalise_video
from ego_forecast_ros.networks.shapes import PAPER_CELL_PX, PAPER_HEIGHT_PX
from ego_forecast_ros.training.egogan.adversarial import (
    ADAM_BETAS,
    Adversaries,
    MaskBatch,
    egogan_network,
    mask_parameters,
)
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import fit
from ego_forecast_ros.training.options import BACKBONES
from ego_forecast_ros.training.pretrained import load_kinetics
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run

# The authors' settings.
BATCH_SIZE = 16
CROP_PX = 224
MAX_SHORT_SIDE_PX = 320
MIRROR_PROBABILITY = 0.5
PEAK_RATE = 0.1875  # for that batch size; it is scaled in proportion to any other
WARM_UP_RATE = 0.01
WARM_UP_EPOCHS = 2
MOMENTUM = 0.9
WEIGHT_DECAY = 1e-4
GENERATOR_RATE = 0.01
DISCRIMINATOR_RATE = 1e-5
MAX_NORM_BATCHES = 200  # over which the encoder's batch norm statistics are recomputed at the end

# These keep validation, and that last pass, from taking longer than a short run itself.
MAX_VALIDATION_CLIPS = 64
STEPS_PER_VALIDATION_CLIP = 50
STEPS_PER_NORM_BATCH = 8

log = logging.getLogger(__name__)


def train_paper_egogan(run: Run) -> None:
    dataset = run.dataset
    training = dataset.mask_clips("train")
    held_out = dataset.mask_clips("val")
    network, config = _starting_network(run)
    batch_size = run.batch_size(BATCH_SIZE)
    total_batch_size = batch_size * run.processes
    steps = run.steps(dataset.epochs * math.ceil(len(training) / total_batch_size))
    validation_count = min(MAX_VALIDATION_CLIPS, steps // STEPS_PER_VALIDATION_CLIP + 1)
    validation_clips = held_out[:: math.ceil(len(held_out) / validation_count)]

    def mask_schedule(step: int, steps: int) -> float:
        return _learning_rate(step / steps * dataset.epochs, dataset.epochs) / PEAK_RATE

    adversaries = Adversaries(run, network, network.discriminator, mask_channels=len(dataset.horizons_s))
    mask_optimiser = _mask_optimiser(network, total_batch_size)
    optimisers = adversaries.set_optimisers(
        mask_optimiser,
        for_generator=partial(torch.optim.Adam, lr=GENERATOR_RATE, betas=ADAM_BETAS),
        for_discriminator=partial(torch.optim.Adam, lr=DISCRIMINATOR_RATE, betas=ADAM_BETAS),
        schedule=lambda step, steps: 1,
    )
    optimisers[mask_optimiser] = mask_schedule

    def training_batch(step: int) -> MaskBatch:
        clips = [training[index] for index in run.epoch_batch(step, batch_size, len(training))]
        return _load_batch(run, clips, run.rng(step).spawn(batch_size))

    def update(step: int) -> Figures:
        return adversaries.update(training_batch(step), mask_weight=1, max_norm=math.inf)

    validate = partial(_score, run, network, validation_clips)
    fit(run, steps, adversaries, optimisers, update, validate)
    if run.rank == 0:
        batch_count = min(MAX_NORM_BATCHES, steps // STEPS_PER_NORM_BATCH + 1)
        with run.mixed_precision():
            update_bn((training_batch(step).inputs for step in range(batch_count)), network.encoder)
    export(run, steps, network, config, validate)


def _starting_network(run: Run) -> tuple[PaperEgoGan, dict[str, Any]]:
    options = run.options
    network, config = egogan_network(run, PaperEgoGan, {"backbone": options.backbone or BACKBONES["egogan"][0]})
    if options.backbone_weights:
        load_kinetics(network.encoder, options.backbone_weights)
    elif not run.start:
        log.warning("the encoder starts from random weights; the paper's starts from Kinetics (--backbone-weights)")
    if run.processes > 1 and run.device.type == "cuda":
        for part in (network.generator, network.discriminator):
            nn.SyncBatchNorm.convert_sync_batchnorm(part)
    return network, config


def _mask_optimiser(network: PaperEgoGan, total_batch_size: int) -> torch.optim.SGD:
    """Batch norms have no weight decay."""
    named = mask_parameters(network)
    groups = [
        {"params": [parameter for name, parameter in named if "bn" not in name], "weight_decay": WEIGHT_DECAY},
        {"params": [parameter for name, parameter in named if "bn" in name], "weight_decay": 0},
    ]
    return torch.optim.SGD(groups, PEAK_RATE * total_batch_size / BATCH_SIZE, momentum=MOMENTUM, nesterov=True)


def _learning_rate(epoch: float, epochs: int) -> float:
    """A cosine decay, joined by a linear warm-up."""
    cosine = PEAK_RATE * (1 + math.cos(math.pi * max(epoch, WARM_UP_EPOCHS) / epochs)) / 2
    return WARM_UP_RATE + (cosine - WARM_UP_RATE) * min(epoch / WARM_UP_EPOCHS, 1)


def _score(run: Run, network: PaperEgoGan, clips: Sequence[MaskClip]) -> Figures:
    counts = MaskCounts()
    for clip in clips:
        batch = _load_batch(run, [clip], [None])
        probabilities, _ = network(batch.inputs, batch.motion)
        counts.add(probabilities[0, :, 0].cpu().numpy(), batch.masks[0].cpu().numpy())
    scores = zip(run.dataset.horizons_s, counts.strict(), strict=True)
    return {f"F1 at {horizon_s:.2f} s": score["f1"] for horizon_s, score in scores}


def _load_batch(run: Run, clips: Sequence[MaskClip], rngs: Sequence[np.random.Generator | None]) -> MaskBatch:
    with ThreadPoolExecutor() as pool:
        samples = list(pool.map(crop_sample, clips, rngs))
    video, masks, motion = (run.tensor(np.stack(part)) for part in zip(*samples, strict=True))
    hand_and_background = torch.stack([masks, 1 - masks], dim=1)
    return MaskBatch(video, hand_and_background, masks, motion)


def crop_sample(clip: MaskClip, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return video, masks and head motion, with the same random rescale, crop and flip; without `rng`, centred."""
    frames = clip_frames(clip, rng)
    masks, motion = clip.future()
    short_side_px = PAPER_HEIGHT_PX if rng is None else int(rng.integers(PAPER_HEIGHT_PX, MAX_SHORT_SIDE_PX + 1))
    source_height, source_width = frames.shape[1:3]
    source_short_side = min(source_width, source_height)
    width = round(source_width * short_side_px / source_short_side)
    height = round(source_height * short_side_px / source_short_side)
    size = (width, height)

    placement = 0.5 if rng is None else rng.random(2)
    left, top = (np.subtract(size, CROP_PX) * placement).astype(int)
    rows = slice(top, top + CROP_PX)
    columns = slice(left, left + CROP_PX)
    video = normalise_video(np.array([cv2.resize(frame, size)[rows, columns] for frame in frames]))
    masks = resize_maps(masks, size)[..., rows, columns]
    motion = resize_maps(motion, size)[..., rows, columns]

    # Flow is a vector: it scales with the image, and its x changes sign in a mirror image.
    cells = CROP_PX // PAPER_CELL_PX
    motion = (resize_maps(motion, (cells, cells)) * height / PAPER_HEIGHT_PX).clip(-1, 1)
    if rng is not None and rng.random() < MIRROR_PROBABILITY:
        motion[0] *= -1
        return video[..., ::-1], masks[..., ::-1], motion[..., ::-1]
    return video, masks, motion
