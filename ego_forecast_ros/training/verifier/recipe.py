"""Train the verifier."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.metrics import ratio
from ego_forecast_ros.networks.verifier import MARKED_BLOCK, Verifier
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import fit, gradient_step, warm_cosine
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.sampler import Company, Sampler
from ego_forecast_ros.training.segmenter.sources import read_examples
from ego_forecast_ros.training.segmenter.trunk import freeze_and_make_optimiser, load_pretrained_trunk
from ego_forecast_ros.training.verifier.examples import Marked, mark, vary

CONFIG = {"width": 64}

# These settings are empirical.
STEPS = 9000
BATCH_SIZE = 32
TRUNK_RATE = 6e-4
DECODER_RATE = 3e-3
COMPANY = Company(person_probability=0.65, figure_probability=0.2, alone_probability=0.45)
# Making an example costs twice as much as learning from it. So they are made in chunks, each of which is drawn from
# until it has aged, and an example is used about twice.
STEPS_PER_CHUNK = 16
BATCHES_PER_CHUNK = 10
CHUNKS_IN_USE = 32
MAX_VALIDATION_DRAWS = 640


def train_verifier(run: Run) -> None:
    steps = run.steps(STEPS)
    batch_size = run.batch_size(BATCH_SIZE)
    network, config = run.network(Verifier, CONFIG)
    examples = read_examples(run.dataset)
    sampler = Sampler(run, examples, steps, run.rng(), COMPANY)
    if not sampler.has_people:
        raise EgoForecastError(f"{run.dataset} has no pictures of other people, in bystanders/train or people")
    segmenter = run.earlier_model("segmenter")
    if not run.start:
        load_pretrained_trunk(network)
    network.to(memory_format=torch.channels_last)
    optimiser = freeze_and_make_optimiser(network, MARKED_BLOCK + 1, TRUNK_RATE, DECODER_RATE)
    chunk_at = lru_cache(CHUNKS_IN_USE + 1)(partial(make_chunk, run, sampler, segmenter, steps))

    def update(step: int) -> Figures:
        rng = run.rng(step)
        newest = step // STEPS_PER_CHUNK
        indices = range(max(newest - CHUNKS_IN_USE + 1, 0), newest + 1)
        pool = [example for index in indices for example in chunk_at(index)]
        batch = [vary(pool[index], rng) for index in rng.integers(len(pool), size=batch_size)]
        logits, is_other, weights = _judge(run, network, batch)
        losses = functional.binary_cross_entropy_with_logits(logits, is_other.float(), weights, reduction="sum")
        return {"owner": gradient_step(optimiser, losses / weights.sum())}

    draws = min(MAX_VALIDATION_DRAWS, steps * batch_size)
    held_out = mark(sampler.held_out(run.rng(), draws), segmenter)
    validate = partial(_score, run, network, held_out)
    fit(run, steps, network, {optimiser: warm_cosine}, update, validate)
    export(run, steps, network, config, validate)


def make_chunk(run: Run, sampler: Sampler, segmenter: Network, steps: int, index: int) -> list[Marked]:
    rng = run.rng(steps + index)  # a seed that no step uses
    return mark(sampler.examples(rng, BATCHES_PER_CHUNK * run.batch_size(BATCH_SIZE)), segmenter)


def _judge(run: Run, network: Verifier, examples: list[Marked]) -> tuple[Tensor, Tensor, Tensor]:
    """The network's logits, their targets and their weights."""
    rgb, hand_logits, is_other, weights = (run.tensor(np.stack(field)) for field in zip(*examples, strict=True))
    with run.mixed_precision():
        return network(rgb, hand_logits).float(), is_other, weights


def _score(run: Run, network: Verifier, examples: list[Marked]) -> Figures:
    """By the weight of the cells. Only the wearers are held out: the other people are those of the training."""
    logits, is_other, weights = (tensor.cpu().numpy() for tensor in _judge(run, network, examples))
    right_weights = weights * ((logits > 0) == is_other)
    return {
        "wearer kept": float(ratio(right_weights[~is_other].sum(), weights[~is_other].sum())),
        "others refused": float(ratio(right_weights[is_other].sum(), weights[is_other].sum())),
    }
