"""Confidence intervals by the block bootstrap, in memory that does not grow with the recording."""

from typing import Any

import numpy as np

FIRST_BLOCK_S = 2.0  # twice the forecast horizon, so that few outcomes are shared between blocks
MAX_BLOCKS = 128  # when they are full, neighbours merge into blocks twice as long
MIN_BLOCKS = 4  # fewer give no interval
RESAMPLES = 400
INTERVAL_QUANTILES = (0.025, 0.975)


class BlockSums:
    """Sums over blocks of time. Neighbouring frames are correlated, so whole blocks are resampled."""

    def __init__(self, *shape: int) -> None:
        self.block_s = FIRST_BLOCK_S
        self.sums = np.zeros((MAX_BLOCKS, *shape))

    def add(self, time_s: float, values: np.ndarray) -> None:
        while time_s >= self.block_s * MAX_BLOCKS:
            merged = self.sums[::2] + self.sums[1::2]
            self.sums = np.concatenate([merged, np.zeros_like(merged)])
            self.block_s *= 2
        self.sums[int(time_s / self.block_s)] += values

    def resampled(self) -> np.ndarray:
        return resampled_totals(self.sums[self.sums.reshape(MAX_BLOCKS, -1).any(1)])


def resampled_totals(blocks: np.ndarray) -> np.ndarray:
    """Row 0 is the blocks' total. If there are enough of them, the totals of the resamples follow."""
    count = len(blocks)
    weights = np.ones((1, count))
    if count >= MIN_BLOCKS:
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        weights = np.vstack([weights, draws])
    return np.tensordot(weights, blocks, 1)


def with_interval(values: np.ndarray) -> dict[str, Any]:
    """From a figure computed on each row of `BlockSums.resampled`, return its value and its 95% interval."""
    resamples = values[1:][np.isfinite(values[1:])]
    interval = np.quantile(resamples, INTERVAL_QUANTILES).tolist() if len(resamples) else None
    return {"value": float(values[0]), "interval": interval}
