"""Batches for the segmenter: real and rendered examples, mixed and augmented. The proportions are empirical."""

from collections.abc import Iterator
from heapq import nlargest
from operator import itemgetter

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
PERSON_PROBABILITY = 0.4  # that an example shows someone else, if the data has such pictures
FIGURE_PROBABILITY = 0.45  # that they are drawn from parts, if the data has portraits

# Fine-tuning augments some examples gently, and repeats the backgrounds that its starting weights take for hands.
GENTLE_FRACTION = 0.5
CANDIDATES_PER_STEP = 2
HARD_NEGATIVE_FRACTION = 0.04  # of the candidates
HARD_NEGATIVE_REPEATS = 2
MINING_BATCH_SIZE = 16
AS_RECORDED_FRACTION = 0.3  # of a user's own frames keep their scene, which is what was corrected


class Sampler:
    def __init__(self, run: Run, real: Examples, steps: int, rng: np.random.Generator) -> None:
        self._run = run
        self._steps = steps
        self._is_from_user = real.is_from_user
        real_sources = real.training
        weights = np.array([len(examples) ** SOURCE_SIZE_EXPONENT for examples in real_sources])
        rendered_fraction = RENDERED_FRACTION_WITH_CORRECTIONS if real.is_from_user else RENDERED_FRACTION
        real_probabilities = weights / weights.sum() * (1 - rendered_fraction)
        self._probabilities = [*real_probabilities, rendered_fraction]

        for_backgrounds = []
        for examples in real_sources:
            for_backgrounds += examples[:: len(examples) // MAX_BACKGROUNDS_PER_SOURCE + 1]
        self._backgrounds = make_backgrounds(for_backgrounds, rng) + read_photos(run.dataset.root / PHOTOS_FOLDER)
        room_count = min(MAX_ROOMS, steps // STEPS_PER_ROOM + 1)
        self._sources = [*real_sources, render_examples(room_count, rng)]
        self._people = read_people(run.dataset.root)
        self._portraits = read_photos(run.dataset.root / PORTRAITS_FOLDER)
        self._figure_hands = [example for source in real_sources for example in source if len(usable_hands(example))]

    @property
    def has_people(self) -> bool:
        return bool(self._people)

    def batch(self, rng: np.random.Generator, size: int) -> Example:
        """Return augmented examples, with each of their fields stacked."""
        source_pairs = rng.choice(len(self._sources), (size, 2), p=self._probabilities).tolist()
        pairs = [(self._pick(first, rng), self._pick(second, rng)) for first, second in source_pairs]
        examples = []
        for wearer, stranger in pairs:
            if self._is_from_user and rng.random() < AS_RECORDED_FRACTION:
                examples.append(vary_slightly(wearer, rng))
                continue
            gentle = self._run.start is not None and rng.random() < GENTLE_FRACTION
            examples.append(augment(wearer, stranger, self._backgrounds, rng, gentle, self._pick_person(rng)))
        return Example(*(np.stack(field) for field in zip(*examples, strict=True)))

    def add_hard_negatives(self, network: Segmenter, rng: np.random.Generator) -> None:
        """Add, as further backgrounds, the background crops in which the network sees the most hand."""
        count = CANDIDATES_PER_STEP * self._steps
        candidates = self._scored_crops(network.eval(), count, rng)
        hardest = nlargest(round(HARD_NEGATIVE_FRACTION * count), candidates, key=itemgetter(0))
        self._backgrounds += HARD_NEGATIVE_REPEATS * [crop for _, crop in hardest]

    def _pick(self, source: int, rng: np.random.Generator) -> Example:
        examples = self._sources[source]
        return examples[rng.integers(len(examples))]

    def _pick_person(self, rng: np.random.Generator) -> Person | Figure | None:
        if not self._people or rng.random() >= PERSON_PROBABILITY:
            return None
        if self._portraits and self._figure_hands and rng.random() < FIGURE_PROBABILITY:
            portrait = self._portraits[rng.integers(len(self._portraits))]
            return Figure(portrait, self._figure_hands[rng.integers(len(self._figure_hands))])
        source = self._people[rng.integers(len(self._people))]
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
