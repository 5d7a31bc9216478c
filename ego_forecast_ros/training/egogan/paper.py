"""Train `paper` EgoGAN with the settings of its authors' code."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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
from ego_forecast_ros.training.loop import Figures, fit
from ego_forecast_ros.training.options import BACKBONES
from ego_forecast_ros.training.pretrained import load_kinetics
from ego_forecast_ros.training.run import Run

BATCH_SIZE, CROP_PX, MAX_HEIGHT_PX = 16, 224, 320
PEAK_RATE, WARM_UP_RATE, WARM_UP_EPOCHS = 0.1875, 0.01, 2  # for that batch size; others scale it
GENERATOR_RATE, DISCRIMINATOR_RATE, WEIGHT_DECAY = 0.01, 1e-5, 1e-4
MAX_NORM_BATCHES, MAX_VALIDATION_CLIPS = 200, 64
log = logging.getLogger(__name__)


def train_paper_egogan(run: Run) -> None:
    options, dataset = run.options, run.dataset
    training, held_out = dataset.mask_clips("train"), dataset.mask_clips("val")
    network, config = egogan_network(run, PaperEgoGan, {"backbone": options.backbone or BACKBONES["egogan"][0]})
    if options.backbone_weights:
        load_kinetics(network.encoder, options.backbone_weights)
    elif not run.start:
        log.warning("the encoder starts from random weights; the paper's starts from Kinetics (--backbone-weights)")
    if run.processes > 1 and run.device.type == "cuda":
        for part in (network.generator, network.discriminator):
            nn.SyncBatchNorm.convert_sync_batchnorm(part)
    size = run.batch_size(BATCH_SIZE)
    steps = run.steps(dataset.epochs * math.ceil(len(training) / (size * run.processes)))
    held_out = held_out[:: math.ceil(len(held_out) / min(MAX_VALIDATION_CLIPS, steps // 50 + 1))]

    adversaries = Adversaries(run, network, network.discriminator, mask_channels=len(dataset.horizons_s))
    named = mask_parameters(network)
    groups = [
        {
            "params": [p for name, p in named if ("bn" in name) == is_norm],
            "weight_decay": 0 if is_norm else WEIGHT_DECAY,
        }
        for is_norm in (False, True)
    ]
    for_masks = torch.optim.SGD(groups, PEAK_RATE * size * run.processes / BATCH_SIZE, momentum=0.9, nesterov=True)
    generator, judge = (
        partial(torch.optim.Adam, lr=lr, betas=ADAM_BETAS) for lr in (GENERATOR_RATE, DISCRIMINATOR_RATE)
    )
    optimisers = adversaries.set_optimisers(for_masks, generator, judge, lambda step, steps: 1)
    optimisers[for_masks] = lambda step, steps: _rate(step / steps * dataset.epochs, dataset.epochs) / PEAK_RATE

    def load(clips: list[MaskClip], rngs: list) -> MaskBatch:
        with ThreadPoolExecutor() as pool:
            parts = zip(*pool.map(crop_sample, clips, rngs), strict=True)
            video, masks, motion = (run.tensor(np.stack(part)) for part in parts)
        return MaskBatch(video, torch.stack([masks, 1 - masks], 1), masks, motion)

    def draw(step: int) -> MaskBatch:
        return load([training[n] for n in run.epoch_batch(step, size, len(training))], run.rng(step).spawn(size))

    def validate() -> Figures:
        counts = MaskCounts()
        for clip in held_out:
            batch = load([clip], [None])
            counts.add(network(batch.inputs, batch.motion)[0][0, :, 0].cpu().numpy(), batch.masks[0].cpu().numpy())
        return {f"F1 at {t:.2f} s": score["f1"] for t, score in zip(dataset.horizons_s, counts.strict(), strict=True)}

    fit(run, steps, adversaries, optimisers, lambda step: adversaries.update(draw(step), 1, math.inf), validate)
    if run.rank == 0:
        with run.mixed_precision():
            update_bn((draw(n).inputs for n in range(min(MAX_NORM_BATCHES, steps // 8 + 1))), network.encoder)
    export(run, steps, network, config, validate)


def crop_sample(clip: MaskClip, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return video, masks and head motion under one rescale, crop and flip; without `rng`, the centre crop."""
    frames, (masks, motion) = clip_frames(clip, rng), clip.future()
    short_px = PAPER_HEIGHT_PX if rng is None else int(rng.integers(PAPER_HEIGHT_PX, MAX_HEIGHT_PX + 1))
    width, height = size = tuple(round(side * short_px / min(frames.shape[1:3])) for side in frames.shape[2:0:-1])
    left, top = (np.subtract(size, CROP_PX) * (0.5 if rng is None else rng.random(2))).astype(int)
    rows, columns = slice(top, top + CROP_PX), slice(left, left + CROP_PX)
    video = normalise_video(np.array([cv2.resize(frame, size)[rows, columns] for frame in frames]))
    masks, motion = (resize_maps(maps, (width, height))[..., rows, columns] for maps in (masks, motion))
    # Flow is a vector: it grows with the picture, and its x turns round in a mirror.
    motion = (resize_maps(motion, (CROP_PX // PAPER_CELL_PX,) * 2) * height / PAPER_HEIGHT_PX).clip(-1, 1)
    if rng is not None and rng.random() < 0.5:
        motion[0] *= -1
        return video[..., ::-1], masks[..., ::-1], motion[..., ::-1]
    return video, masks, motion


def _rate(epoch: float, epochs: int) -> float:
    cosine = PEAK_RATE * (1 + math.cos(math.pi * max(epoch, WARM_UP_EPOCHS) / epochs)) / 2
    return WARM_UP_RATE + (cosine - WARM_UP_RATE) * min(epoch / WARM_UP_EPOCHS, 1)
