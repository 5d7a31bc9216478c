"""Train `paper` USST with its authors' loss and schedule."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.evaluation.datasets.samples import TrackSample, track_samples
from ego_forecast_ros.images.thumbnail import IMAGE_PX
from ego_forecast_ros.networks.usst_paper import PaperUsst
from ego_forecast_ros.networks.usst_paper_inputs import Targets, normalise_images
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import Figures, descend, fit
from ego_forecast_ros.training.options import BACKBONES, TARGETS
from ego_forecast_ros.training.pretrained import load_imagenet
from ego_forecast_ros.training.run import Run

BATCH_SIZES = {"resnet18": 128, "vit": 64}
PEAK_RATE, FLOOR_RATE, WARM_UP_EPOCHS = 1e-4, 1e-7, 10
HUBER_DELTA, DEPTH_TEMPERATURE, VELOCITY_WEIGHT, LOSS_SCALE = 1e-5, 0.1, 10, 1000
MIN_STEPS = 1500  # a small set has too few in its epochs to learn anything
VALIDATION_BATCHES = 4


def paper_loss(outputs: tuple[Tensor, Tensor, Tensor], points: Tensor, observed: Tensor, lengths: Tensor) -> Tensor:
    """The uncertainty-aware, depth-robust displacement loss, plus the velocity and warp losses."""
    positions, log_variances, velocities = outputs
    steps = torch.arange(points.shape[1], device=points.device)
    past, valid = steps < observed[:, None], steps < lengths[:, None]
    future = valid & ~past

    def huber(a: Tensor, b: Tensor) -> Tensor:
        return functional.huber_loss(a, b, reduction="none", delta=HUBER_DELTA)

    moves = points.diff(dim=1, prepend=torch.zeros_like(points[:, :1]))
    log_variances = log_variances[..., [0, 0, 1][: points.shape[2]]]
    terms = torch.exp(-log_variances) * huber(positions, points) + log_variances
    per_step = terms[..., :2].sum(2) + VELOCITY_WEIGHT * huber(velocities, moves).sum(2)
    if points.shape[2] == 3:
        jumps = moves[..., 2].abs() * (steps > 0)
        trust = lengths[:, None] * (-jumps / DEPTH_TEMPERATURE).masked_fill(~valid, -math.inf).softmax(1)
        per_step = per_step + trust * terms[..., 2]
    last = points[torch.arange(len(points)), observed - 1, None]
    warp = huber(last + (velocities * future[..., None]).cumsum(1), positions).sum(2)
    per_clip = (per_step * past).sum(1) / past.sum(1) + ((per_step + warp) * future).sum(1) / future.sum(1)
    return LOSS_SCALE * per_clip.mean()


def paper_rate(epoch: int, epochs: int) -> float:
    def cosine(epoch: int) -> float:
        return FLOOR_RATE + (PEAK_RATE - FLOOR_RATE) * (1 + math.cos(math.pi * epoch / epochs)) / 2

    if epoch > WARM_UP_EPOCHS:
        return cosine(epoch - 1)
    return FLOOR_RATE + (cosine(WARM_UP_EPOCHS) - FLOOR_RATE) * epoch / WARM_UP_EPOCHS


def train_paper_usst(run: Run) -> None:
    options, dataset = run.options, run.dataset
    config: dict[str, Any] = {
        "backbone": options.backbone or BACKBONES[options.model][0],
        "steps": dataset.sample_length,
        "target": "2d" if options.model == "usst_image" else options.target or TARGETS[0],
        "normalisation": dataset.normalisation,
    }
    network, config = run.network(PaperUsst, config)
    if options.convergence == "quick" if options.convergence else isinstance(dataset, Labelled):
        # As published, the uncertainty term drowns the other gradients and the untrained velocity head drags the
        # forecast to the image's edge, both for longer than a small set trains.
        network.isolated = True
        if not run.start:
            torch.nn.init.zeros_(network.predict_velo.bn2.weight)
    targets, length = Targets(config["target"], config["normalisation"]), config["steps"]
    training, held_out = (track_samples(dataset, split, targets.dimensions, length) for split in ("train", "val"))
    if not run.start:
        load_imagenet(network.global_feature.backbone, config["backbone"], options.backbone_weights)
    size = run.batch_size(BATCH_SIZES[config["backbone"]])
    steps = run.steps(max(dataset.epochs * math.ceil(len(training) / (size * run.processes)), MIN_STEPS))
    held_out = held_out[:: math.ceil(len(held_out) / (VALIDATION_BATCHES * size))]
    optimiser = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], PEAK_RATE, fused=True)

    def forward(samples: list[TrackSample]) -> tuple[Tensor, Tensor]:
        """Return the loss, and the summed errors of the forecast and of holding still, in the network's units."""
        images = np.zeros((len(samples), length, 3, IMAGE_PX, IMAGE_PX), np.float32)
        tracks = np.zeros((len(samples), length, targets.dimensions), np.float32)
        for n, sample in enumerate(samples):
            images[n, : sample.observed] = normalise_images(sample.thumbnails()[: sample.observed])
            tracks[n, : len(sample.frames)] = targets.encode(sample.points, sample.reference(targets, dataset))
        points, (observed, lengths) = (
            run.tensor(tracks),
            run.tensor(np.array([(s.observed, len(s.frames)) for s in samples]).T),
        )
        # As published, blank future frames count in the ResNet's batch statistics. Elsewhere they change nothing.
        counted = length if network.training and config["backbone"] == "resnet18" else int(observed.max())
        with run.mixed_precision():  # the trunk alone: positions need more than eight bits
            embeddings = network.embed(run.tensor(images[:, :counted]))
        outputs = network(embeddings.float(), points, observed)
        errors = [
            torch.stack([outputs[0][n, c:end].detach() - points[n, c:end], points[n, c - 1] - points[n, c:end]])
            for n, (c, end) in enumerate(zip(observed.tolist(), lengths.tolist(), strict=True))
        ]
        return paper_loss(outputs, points, observed, lengths), torch.stack([e.norm(dim=2).mean(1) for e in errors]).sum(
            0
        )

    def update(step: int) -> Figures:
        loss, errors = forward([training[n] for n in run.epoch_batch(step, size, len(training))])
        return {"loss": descend(optimiser, loss, math.inf), "ADE": float(errors[0]) / size}

    def validate() -> Figures:
        errors = torch.stack([forward(held_out[n : n + size])[1] for n in range(0, len(held_out), size)]).sum(0)
        return {"ADE / hold still": float(errors[0] / errors[1])}

    def schedule(step: int, steps: int) -> float:
        return paper_rate(step * dataset.epochs // steps, dataset.epochs) / PEAK_RATE

    fit(run, steps, network, {optimiser: schedule}, update, validate)
    export(run, steps, network, config, validate)
