"""Train `paper` USST with its authors' loss and schedule."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.evaluation.datasets.samples import TrackSample, track_samples
from ego_forecast_ros.evaluation.metrics import ade, displacement_errors, ratio
from ego_forecast_ros.images.thumbnail import IMAGE_PX
from ego_forecast_ros.networks.usst_paper import PaperUsst
from ego_forecast_ros.networks.usst_paper_inputs import Targets, normalise_images
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import fit, gradient_step
from ego_forecast_ros.training.options import BACKBONES, TARGETS
from ego_forecast_ros.training.pretrained import load_imagenet
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run

# The authors' settings.
BATCH_SIZES = {"resnet18": 128, "vit": 64}
PEAK_RATE = 1e-4
FLOOR_RATE = 1e-7
WARM_UP_EPOCHS = 10
HUBER_DELTA = 1e-5
DEPTH_TEMPERATURE = 0.1
VELOCITY_WEIGHT = 10
LOSS_SCALE = 1000
VARIANCE_OF_AXIS = [0, 0, 1]  # x and y share one log-variance, and depth has its own

MIN_STEPS = 1500  # the published number of epochs is too few steps to learn anything from a small set
VALIDATION_BATCHES = 4


class BatchResult(NamedTuple):
    """The errors are in the network's units, and are summed over the samples."""

    loss: Tensor
    ade: float
    hold_still_ade: float


def paper_loss(outputs: tuple[Tensor, Tensor, Tensor], points: Tensor, observed: Tensor, lengths: Tensor) -> Tensor:
    """The uncertainty-aware, depth-robust displacement loss, plus the velocity and warp losses."""
    positions, log_variances, velocities = outputs
    dimensions = points.shape[2]
    steps = torch.arange(points.shape[1], device=points.device)
    past = steps < observed[:, None]
    valid = steps < lengths[:, None]
    future = valid & ~past

    true_velocities = points.diff(dim=1, prepend=torch.zeros_like(points[:, :1]))
    log_variances = log_variances[..., VARIANCE_OF_AXIS[:dimensions]]
    per_axis = torch.exp(-log_variances) * _huber(positions, points) + log_variances
    per_step = per_axis[..., :2].sum(2) + VELOCITY_WEIGHT * _huber(velocities, true_velocities).sum(2)
    if dimensions == 3:
        # A step at which the true depth jumps is likely to be mislabelled, so it counts for less.
        depth_jumps = true_velocities[..., 2].abs() * (steps > 0)
        depth_logits = (-depth_jumps / DEPTH_TEMPERATURE).masked_fill(~valid, -math.inf)
        depth_weights = lengths[:, None] * depth_logits.softmax(1)
        per_step = per_step + depth_weights * per_axis[..., 2]

    # The warp loss asks the integrated velocities to agree with the positions.
    last_observed = points[torch.arange(len(points)), observed - 1, None]
    integrated = last_observed + (velocities * future[..., None]).cumsum(1)
    warp = _huber(integrated, positions).sum(2)

    past_loss = (per_step * past).sum(1) / past.sum(1)
    future_loss = ((per_step + warp) * future).sum(1) / future.sum(1)
    return LOSS_SCALE * (past_loss + future_loss).mean()


def _huber(predicted: Tensor, target: Tensor) -> Tensor:
    return functional.huber_loss(predicted, target, reduction="none", delta=HUBER_DELTA)


def paper_rate(epoch: int, epochs: int) -> float:
    """A linear warm-up, then a cosine decay that runs one epoch late, as in the authors' code."""

    def cosine(epoch: int) -> float:
        return FLOOR_RATE + (PEAK_RATE - FLOOR_RATE) * (1 + math.cos(math.pi * epoch / epochs)) / 2

    if epoch > WARM_UP_EPOCHS:
        return cosine(epoch - 1)
    return FLOOR_RATE + (cosine(WARM_UP_EPOCHS) - FLOOR_RATE) * epoch / WARM_UP_EPOCHS


def train_paper_usst(run: Run) -> None:
    dataset = run.dataset
    network, config = run.network(PaperUsst, _default_config(run))
    if _converges_quickly(run):
        # As published, the uncertainty term swamps the other gradients, and the untrained velocity head drags the
        # forecast to the image's edge. Both last for more steps than a small set is trained for.
        network.detach_uncertainty = True
        if not run.start:
            torch.nn.init.zeros_(network.predict_velo.bn2.weight)
    dimensions = Targets(config["target"], config["normalisation"]).dimensions
    training = track_samples(dataset, "train", dimensions, config["steps"])
    held_out = track_samples(dataset, "val", dimensions, config["steps"])
    if not run.start:
        load_imagenet(network.global_feature.backbone, config["backbone"], run.options.backbone_weights)

    batch_size = run.batch_size(BATCH_SIZES[config["backbone"]])
    steps_per_epoch = math.ceil(len(training) / (batch_size * run.processes))
    steps = run.steps(max(dataset.epochs * steps_per_epoch, MIN_STEPS))
    validation = held_out[:: math.ceil(len(held_out) / (VALIDATION_BATCHES * batch_size))]
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.Adam(trainable, PEAK_RATE, fused=True)

    def update(step: int) -> Figures:
        samples = [training[index] for index in run.epoch_batch(step, batch_size, len(training))]
        result = _run_batch(run, network, config, samples)
        return {"loss": gradient_step(optimiser, result.loss, max_norm=math.inf), "ADE": result.ade / batch_size}

    def validate() -> Figures:
        batches = [validation[start : start + batch_size] for start in range(0, len(validation), batch_size)]
        results = [_run_batch(run, network, config, samples) for samples in batches]
        model_ade = np.sum([result.ade for result in results])
        hold_still_ade = np.sum([result.hold_still_ade for result in results])
        return {"ADE / hold still": float(ratio(np.asarray(model_ade), np.asarray(hold_still_ade)))}

    def schedule(step: int, steps: int) -> float:
        return paper_rate(step * dataset.epochs // steps, dataset.epochs) / PEAK_RATE

    fit(run, steps, network, {optimiser: schedule}, update, validate)
    export(run, steps, network, config, validate)


def _default_config(run: Run) -> dict[str, Any]:
    options = run.options
    target_3d = options.target or TARGETS[0]
    return {
        "backbone": options.backbone or BACKBONES[options.model][0],
        "steps": run.dataset.sample_length,
        "target": "2d" if options.model == "usst_image" else target_3d,
        "normalisation": run.dataset.normalisation,
    }


def _converges_quickly(run: Run) -> bool:
    if run.options.convergence:
        return run.options.convergence == "quick"
    return isinstance(run.dataset, Labelled)


def _run_batch(run: Run, network: PaperUsst, config: dict[str, Any], samples: list[TrackSample]) -> BatchResult:
    targets = Targets(config["target"], config["normalisation"])
    images = np.zeros((len(samples), config["steps"], 3, IMAGE_PX, IMAGE_PX), np.float32)
    tracks = np.zeros((len(samples), config["steps"], targets.dimensions), np.float32)
    for index, sample in enumerate(samples):
        images[index, : sample.observed] = normalise_images(sample.thumbnails()[: sample.observed])
        tracks[index, : len(sample.frames)] = targets.encode(sample.points, sample.reference(targets, run.dataset))
    points = run.tensor(tracks)
    observed = run.tensor(np.array([sample.observed for sample in samples]))
    lengths = run.tensor(np.array([len(sample.frames) for sample in samples]))

    # As published, the blank future frames count in the ResNet's batch statistics. Otherwise they have no effect.
    blanks_matter = network.training and config["backbone"] == "resnet18"
    if not blanks_matter:
        images = images[:, : int(observed.max())]
    with run.mixed_precision():  # for the trunk alone, because positions need more than bfloat16's eight bits
        embeddings = network.embed(run.tensor(images))
    outputs = network(embeddings.float(), points, observed)

    model_ade = 0.0
    hold_still_ade = 0.0
    for sample, forecast, track in zip(samples, outputs[0].detach().cpu().numpy(), tracks, strict=True):
        future = slice(sample.observed, len(sample.frames))
        model_ade += float(ade(displacement_errors(forecast[future], track[future])))
        hold_still_ade += float(ade(displacement_errors(track[sample.observed - 1], track[future])))
    return BatchResult(paper_loss(outputs, points, observed, lengths), model_ade, hold_still_ade)
