"""Remember how the network erred at moments like this one."""

import math

import numpy as np

from ego_forecast_ros.networks.shapes import PAST_STEPS, channel_count
from ego_forecast_ros.support.timing import FUTURE_STEPS

CAPACITY = 3072  # about five minutes of one hand; the oldest go first
BLOCK = 32  # one large product would wake BLAS's threads, which then spin between frames
NEIGHBOURS = 10
SHARPNESS = 14.0
DOUBT = 0.4  # the weight of "no correction", in perfect neighbours
TYPICAL_MISS = 8.0  # in the network's units; a neighbour that missed by more counts for less


class Memory:
    """Everything is in the network's own units, so one hand's experience serves the other, anywhere in the room."""

    def __init__(self) -> None:
        self._added = 0
        # Only these two are saved, since they hold for any weights.
        self._features = np.zeros((CAPACITY, PAST_STEPS, channel_count(3)), np.float16)
        self._futures = np.zeros((CAPACITY, FUTURE_STEPS, 3), np.float32)
        self._keys = np.zeros((0, 0), np.float32)
        self._misses = np.zeros((CAPACITY, FUTURE_STEPS * 3), np.float32)
        self._trust = np.zeros(CAPACITY, np.float32)

    def __len__(self) -> int:
        return min(self._added, CAPACITY)

    def add(self, features: np.ndarray, future: np.ndarray, description: np.ndarray, offsets: np.ndarray) -> None:
        if not self._added:
            self._keys = np.zeros((CAPACITY, len(description)), np.float32)
        slot, miss = self._added % CAPACITY, (future - offsets).ravel()
        self._features[slot], self._futures[slot] = features, future
        self._keys[slot], self._misses[slot] = _key(description), miss
        self._trust[slot] = 1 / (1 + np.sqrt(miss @ miss / FUTURE_STEPS) / TYPICAL_MISS)
        self._added += 1

    def correction(self, descriptions: np.ndarray) -> np.ndarray:
        """Return what to add to the offsets (B, 30, 3) of windows with these descriptions (B, N)."""
        corrections = np.zeros((len(descriptions), FUTURE_STEPS * 3), np.float32)
        if len(self) > NEIGHBOURS:
            blocks = self._keys.reshape(-1, BLOCK, self._keys.shape[1])[: math.ceil(len(self) / BLOCK)]
            # Each block meets every key in turn, so that it is fetched from memory once.
            likenesses = (blocks[:, None] @ _key(descriptions)[..., None]).swapaxes(0, 1).reshape(len(descriptions), -1)
            for correction, likeness in zip(corrections, likenesses[:, : len(self)], strict=True):
                nearest = likeness.argpartition(-NEIGHBOURS)[-NEIGHBOURS:]
                weights = np.exp(SHARPNESS * (likeness[nearest] - 1)) * self._trust[nearest]
                correction[:] = weights @ self._misses[nearest] / (weights.sum() + DOUBT)
        return corrections.reshape(-1, FUTURE_STEPS, 3)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The features and true futures, oldest first."""
        order = np.arange(self._added - len(self), self._added) % CAPACITY
        return self._features[order], self._futures[order]


def _key(description: np.ndarray) -> np.ndarray:
    return description / np.sqrt((description * description).sum(-1, keepdims=True) + 1e-9)
