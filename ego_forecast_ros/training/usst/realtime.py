"""Train USST for close forecasts and small 95% regions, then calibrate its regions on people it never saw."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.find import Corpus
from ego_forecast_ros.networks.shapes import PAST_STEPS
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.training.clip_data import perceive_clips
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import Figures, descend, fit, warm_cosine
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.usst.motion_data import (
    SHORTEST_TRACK,
    Batch,
    Tracks,
    load_sources,
    observe,
    projected_windows,
    world_batch,
)
from ego_forecast_ros.trajectories.types import CHI2_95, MISS_SHARE

WORLD_CONFIG = {"dimensions": 3, "width": 48, "heads": 2, "layers": 1, "tokens": 6, "transitions": 2, "summary": 256}
IMAGE_CONFIG = {"dimensions": 2, "width": 32, "heads": 2, "layers": 1, "tokens": 6, "transitions": 2, "summary": 96}
WORLD_STEPS, IMAGE_STEPS, BATCH_SIZE = 20_000, 4_000, 256
VIDEO_SHARE = 0.2  # of an image batch, since more overfits; the rest is recorded motion, projected
VALIDATION_SIZE = 4000
MIN_CALIBRATION_FRAMES = 3000  # fewer may widen the regions, but are too few to justify shrinking them
TAIL_DEGREES = 30  # of the Student t likelihood


def train_world(run: Run) -> None:
    rng, size = run.rng(), run.batch_size(BATCH_SIZE)
    training, held_out = load_sources(run.dataset, rng)
    validation = {name: world_batch([source], VALIDATION_SIZE, rng, vary=False) for name, source in held_out.items()}
    frames = sum(len(source.in_view) for source in held_out.values())
    draw = partial(world_batch, list(training.values()), size, vary=True)
    train(run, run.steps(WORLD_STEPS), WORLD_CONFIG, draw, validation, frames)


def train_image(run: Run) -> None:
    rng, size, sources = run.rng(), run.batch_size(BATCH_SIZE), []
    if isinstance(run.dataset, Corpus):
        sources = list(load_sources(run.dataset, rng)[0].values())
        splits = [[clip.palms for clip in clips] for clips in perceive_clips(run)]
    else:
        splits = [[track.palms for track in run.dataset.tracks(split)] for split in ("train", "val")]
    training, held_out = (Tracks([palms.reshape(-1, 4) for palms in split], 2) for split in splits)
    candidates = np.argwhere(training.usable)
    if not (len(candidates) and held_out.usable.any()):
        raise EgoForecastError(
            f"{run.dataset} needs tracks of over {SHORTEST_TRACK} frames, to train and to validate on"
        )

    def batch(palms: np.ndarray, hands: np.ndarray, noise: np.ndarray, rng: np.random.Generator, vary: bool) -> Batch:
        return observe(palms[:, :PAST_STEPS], palms[np.arange(len(hands)), PAST_STEPS:, hands], hands, noise, rng, vary)

    def draw(rng: np.random.Generator) -> Batch:
        count = math.ceil(VIDEO_SHARE * size) if sources else size
        frames, hands = rng.choice(candidates, count).T
        zoom = np.exp(rng.normal(0.15, 0.25, (count, 1, 1, 1)) + rng.normal(0, 0.12, (count, 1, 1, 2)))
        filmed = training.windows(frames, rng).reshape(count, -1, 2, 2)
        filmed += (filmed - filmed[np.arange(count), PAST_STEPS - 1, hands][:, None, None]) * (zoom - 1)
        filmed += rng.normal((0, -0.05), 0.08, (count, 1, 1, 2))
        noise = rng.uniform(0, 0.004, (size, 1, 1, 1))
        noise[:count] /= 3  # filmed palms bring their own
        if count == size:
            return batch(filmed, hands, noise, rng, vary=True)
        projected, projected_hands = projected_windows(sources, size - count, rng)
        return batch(np.concatenate([filmed, projected]), np.append(hands, projected_hands), noise, rng, vary=True)

    frames, hands = rng.permutation(np.argwhere(held_out.usable))[:VALIDATION_SIZE].T
    validation = batch(held_out.windows(frames, None).reshape(len(frames), -1, 2, 2), hands, np.zeros(1), rng, False)
    train(run, run.steps(IMAGE_STEPS), IMAGE_CONFIG, draw, {"video": validation}, len(frames))


def train(
    run: Run,
    steps: int,
    config: dict[str, int],
    draw: Callable[[np.random.Generator], Batch],
    validation: dict[str, Batch],
    validation_frames: int,
) -> None:
    network, config = run.network(Usst, config)
    optimiser = torch.optim.AdamW(network.parameters(), 2e-3, betas=(0.9, 0.98), weight_decay=0.2, fused=True)

    def update(step: int) -> Figures:
        rng = run.rng(step)
        while not len((batch := draw(rng)).future):  # a faster pace can run off the end of every short track
            pass
        features, to_input, future = map(run.tensor, batch)
        with run.mixed_precision():
            offsets, factors, velocities, _ = network(features)
        miss = future / to_input[:, None] - offsets
        # Errors are Laplacian in the input's units, tempered so that small motions count too.
        weight = (to_input[:, 1:2] / 0.05) ** 0.85
        displacement = (weight * miss.norm(dim=2)).mean()
        velocity = (weight * (future.diff(dim=1) / to_input[:, None] - velocities[:, 1:]).norm(dim=2)).mean()
        distances2, size = _mahalanobis2(miss.detach(), factors), factors.diagonal(dim1=2, dim2=3).log().mean(2)
        tail = (TAIL_DEGREES + network.dimensions) / 2 * torch.log1p(distances2 / TAIL_DEGREES)
        likelihood = (tail + network.dimensions * size).mean()
        # Likelihood fits the bulk of the errors. This quantile loss puts the region's edge at 95% of them.
        region = (size + (distances2 / CHI2_95[network.dimensions]).clamp(min=1).log() / (2 * MISS_SHARE)).mean()
        descend(optimiser, displacement + velocity + 0.02 * likelihood + 0.12 * region)
        return {"displacement": displacement.item(), "likelihood": likelihood.item(), "region": region.item()}

    def score(batch: Batch) -> tuple[float, Tensor]:
        features, to_input, future = map(run.tensor, batch)
        offsets, factors = network(features)[:2]
        error = (future - offsets * to_input[:, None]).norm(dim=2).mean()
        return float(error / future.norm(dim=2).mean()), _mahalanobis2(future / to_input[:, None] - offsets, factors)

    def validate() -> Figures:
        return {f"{name} ADE / hold still": score(batch)[0] for name, batch in validation.items()}

    fit(run, steps, network, {optimiser: warm_cosine}, update, validate)
    with torch.no_grad():
        distances2 = torch.cat([score(batch)[1] for batch in validation.values()])
        scale = (distances2.quantile(1 - MISS_SHARE, dim=0) / CHI2_95[network.dimensions]).sqrt()[:, None, None]
        network.calibration *= scale if validation_frames >= MIN_CALIBRATION_FRAMES else scale.clamp(min=1)
    export(run, steps, network, config, validate)


def _mahalanobis2(miss: Tensor, factors: Tensor) -> Tensor:
    """Forward substitution, written out: the library's solver is slow on thousands of tiny systems."""
    whitened: list[Tensor] = []
    for error, row in zip(miss.unbind(2), factors.unbind(2), strict=True):
        terms = row.unbind(2)
        whitened.append((error - sum(t * w for t, w in zip(terms, whitened, strict=False))) / terms[len(whitened)])
    return torch.stack(whitened).square().sum(0)
