"""Batches for the segmenter: real and rendered examples, mixed and augmented. The proportions are empirical."""

from collections.abc import Iterator, Sequence, Sized
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch

from ego_forecast_ros.networks.segmenter import HAND, Segmenter
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.augment import augment, vary_slightly
from ego_forecast_ros.training.segmenter.backgrounds import PHOTOS_FOLDER, make_backgrounds, random_crop, read_photos
from ego_forecast_ros.training.segmenter.bystanders import Person, read_people
from ego_forecast_ros.training.segmenter.data import Example
from ego_forecast_ros.training.segmenter.figures import PORTRAITS_FOLDER, Figure, usable_hands
from ego_forecast_ros.training.segmenter.photometric import degrade
from ego_forecast_ros.training.segmenter.renders import render_examples
from ego_forecast_ros.training.segmenter.sources import Examples

SOURCE_SIZE_EXPONENT = 0.4  # a real source is drawn in proportion to this power of its size
RENDERED_FRACTION = 0.18
RENDERED_FRACTION_WITH_CORRECTIONS = 0.3  # they may be the only bare hands
MAX_ROOMS = 400
STEPS_PER_ROOM = 30  # a short run renders fewer
MAX_BACKGROUNDS_PER_SOURCE = 250
PEOPLE_SIZE_EXPONENT = 0.5
EMPTY_PROBABILITY = 0.08  # that an example without another person lacks the wearer too

# Fine-tuning augments some examples gently, and repeats the backgrounds that its starting weights take for hands.
GENTLE_FRACTION = 0.5
CANDIDATES_PER_STEP = 2
HARD_NEGATIVE_FRACTION = 0.04  # of the candidates
HARD_NEGATIVE_REPEATS = 2
MINING_BATCH_SIZE = 16
AS_RECORDED_FRACTION = 0.3  # of a user's own frames keep their scene, which is what was corrected


class Company(NamedTuple):
    """How often other people appear, if the data has pictures of them."""

    person_probability: float  # that an example shows someone else
    figure_probability: float  # that they are drawn from parts, if the data has portraits
    alone_probability: float  # that the wearer is then absent


USUAL_COMPANY = Company(person_probability=0.4, figure_probability=0.45, alone_probability=0.35)


def _source_probabilities(sources: Sequence[Sized], size_exponent: float) -> np.ndarray:
    weights = np.array([len(source) ** size_exponent for source in sources])
    return weights / weights.sum()


class Sampler:
    def __init__(
        self, run: Run, real: Examples, steps: int, rng: np.random.Generator, company: Company = USUAL_COMPANY
    ) -> None:
        self._run = run
        self._company = company
        self._validation = real.validation
        self._steps = steps
        self._is_from_user = real.is_from_user
        real_sources = real.training
        rendered_fraction = RENDERED_FRACTION_WITH_CORRECTIONS if real.is_from_user else RENDERED_FRACTION
        real_probabilities = _source_probabilities(real_sources, SOURCE_SIZE_EXPONENT) * (1 - rendered_fraction)
        self._probabilities = [*real_probabilities, rendered_fraction]

        for_backgrounds = []
        for examples in real_sources:
            for_backgrounds += examples[:: len(examples) // MAX_BACKGROUNDS_PER_SOURCE + 1]
        self._backgrounds = make_backgrounds(for_backgrounds, rng) + read_photos(run.dataset.root / PHOTOS_FOLDER)
        room_count = min(MAX_ROOMS, steps // STEPS_PER_ROOM + 1)
        self._sources = [*real_sources, render_examples(room_count, rng)]
        self._people = read_people(run.dataset.root)
        self._people_probabilities = _source_probabilities(self._people, PEOPLE_SIZE_EXPONENT)
        self._portraits = read_photos(run.dataset.root / PORTRAITS_FOLDER)
        self._figure_hands = [example for source in real_sources for example in source if len(usable_hands(example))]

    @property
    def has_people(self) -> bool:
        return bool(self._people)

    def batch(self, rng: np.random.Generator, size: int) -> Example:
        """Return augmented examples, with each of their fields stacked."""
        return Example(*(np.stack(field) for field in zip(*self.examples(rng, size), strict=True)))

    def examples(self, rng: np.random.Generator, count: int) -> Iterator[Example]:
        for _ in range(count):
            yield self._augmented(self._pick(rng), rng)

    def held_out(self, rng: np.random.Generator, count: int) -> Iterator[Example]:
        """The same, with wearers from the validation clips."""
        for index in rng.integers(len(self._validation), size=count):
            yield self._augmented(self._validation[index], rng)

    def add_hard_negatives(self, network: Segmenter, rng: np.random.Generator) -> None:
        """Add, as further backgrounds, the background crops in which the network sees the most hand."""
        count = CANDIDATES_PER_STEP * self._steps
        candidates = self._scored_crops(network.eval(), count, rng)
        hardest = nlargest(round(HARD_NEGATIVE_FRACTION * count), candidates, key=itemgetter(0))
        self._backgrounds += HARD_NEGATIVE_REPEATS * [crop for _, crop in hardest]

    def _augmented(self, wearer: Example, rng: np.random.Generator) -> Example:
        if self._is_from_user and rng.random() < AS_RECORDED_FRACTION:
            return vary_slightly(wearer, rng)
        gentle = self._run.start is not None and rng.random() < GENTLE_FRACTION
        person = self._pick_person(rng)
        no_wearer_probability = self._company.alone_probability if person else EMPTY_PROBABILITY
        return augment(wearer, self._pick(rng), self._backgrounds, rng, gentle, person, no_wearer_probability)

    def _pick(self, rng: np.random.Generator) -> Example:
        examples = self._sources[rng.choice(len(self._sources), p=self._probabilities)]
        return examples[rng.integers(len(examples))]

    def _pick_person(self, rng: np.random.Generator) -> Person | Figure | None:
        if not self._people or rng.random() >= self._company.person_probability:
            return None
        if self._portraits and self._figure_hands and rng.random() < self._company.figure_probability:
            portrait = self._portraits[rng.integers(len(self._portraits))]
            return Figure(portrait, self._figure_hands[rng.integers(len(self._figure_hands))])
        source = self._people[rng.choice(len(self._people), p=self._people_probabilities)]
        return source[rng.integers(len(source))]

    def _scored_crops(
        self, network: Segmenter, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[float, np.ndarray]]:
        for _ in range(count // MINING_BATCH_SIZE):
            crops = [random_crop(self._backgrounds, rng) for _ in range(MINING_BATCH_SIZE)]
            images = np.stack([degrade(crop, rng) for crop in crops])
            with torch.no_grad(), self._run.mixed_precision():
                logits = network(self._run.tensor(images))
            hand_areas = logits[:, HAND].float().sigmoid().sum((1, 2))
            yield from zip(hand_areas.tolist(), crops, strict=True)
