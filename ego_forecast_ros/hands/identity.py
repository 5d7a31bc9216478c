"""Decide whose hand each blob is, from this frame's evidence and what was there before."""

import math

import cv2
import numpy as np

from ego_forecast_ros.hands.depth import MAX_REACH_M
from ego_forecast_ros.hands.grid import GRID_SIZE
from ego_forecast_ros.timing import NS_PER_S, STEP_HZ

MIN_CELLS = 5
MIN_PEAK_LOGIT = 2.0
MIN_SECOND_HAND_SHARE, MIN_SECOND_HAND_CELLS = 0.2, 40  # a smaller minority is a mislabelled part of one hand
MAX_VOTE = 3.0  # the most that one frame counts for, in logits
BELIEF_HALF_LIFE_S, MAX_BELIEF = 0.15, 10.0
SHARED_BLOB_MEMORY = 0.15  # where two hands touch, either may have moved onto a cell, so the past counts for less
NEIGHBOURS = np.ones((3, 3), np.uint8)


class Identities:
    def __init__(self) -> None:
        self._stamp_ns = 0
        # Per cell, the logits of "right" and of "someone else's". They fade, so they outlast a brief occlusion.
        self._beliefs = np.zeros((2, GRID_SIZE[0] * GRID_SIZE[1]), np.float32)

    def step(
        self, stamp_ns: int, hand: np.ndarray, side: np.ndarray, stranger: np.ndarray, depth_m: np.ndarray | None
    ) -> np.ndarray:
        """From logits on the grid, return labels: 1 and 2 for the wearer's left and right, 0 for all else."""
        elapsed_s, self._stamp_ns = (stamp_ns - self._stamp_ns) / NS_PER_S, stamp_ns
        self._beliefs *= 0.5 ** (elapsed_s / BELIEF_HALF_LIFE_S) if elapsed_s > 0 else 0
        weight = min(elapsed_s * STEP_HZ, 1) if elapsed_s > 0 else 1
        count, blobs = cv2.connectedComponents((hand > 0).view(np.uint8))
        labels = np.zeros(hand.shape, np.uint8)
        for blob in range(1, count):
            cells = np.flatnonzero(blobs == blob)
            if len(cells) < MIN_CELLS or hand.take(cells).max() < MIN_PEAK_LOGIT or _out_of_reach(depth_m, cells):
                continue
            cells = cells[~_vote(stranger.take(cells), self._beliefs[1], cells, weight)]
            if len(cells):
                labels.put(cells, 1 + _vote(side.take(cells), self._beliefs[0], cells, weight))
        return labels


def _out_of_reach(depth_m: np.ndarray | None, cells: np.ndarray) -> bool:
    if depth_m is None:
        return False
    depths_m = depth_m.take(cells)
    known_m = depths_m[(depths_m > 0) & (depths_m < math.inf)]
    return bool(np.count_nonzero(known_m > MAX_REACH_M) > 0.7 * max(len(known_m), len(cells) / 2))


def _vote(logits: np.ndarray, beliefs: np.ndarray, cells: np.ndarray, weight: float) -> np.ndarray:
    """Return yes or no for each cell of a blob, and update `beliefs`. A blob splits only if it holds two hands."""
    before, votes = beliefs[cells], np.minimum(np.maximum(logits, -MAX_VOTE), MAX_VOTE)
    yes = logits + SHARED_BLOB_MEMORY * before > 0
    minority = min(count := np.count_nonzero(yes), len(cells) - count)
    if minority >= min(MIN_SECOND_HAND_SHARE * len(cells), MIN_SECOND_HAND_CELLS):
        beliefs[cells] = np.where(yes, MAX_BELIEF / 2, -MAX_BELIEF / 2)
        return yes
    belief = float((before + weight * votes).sum()) / len(cells)
    beliefs[cells] = min(max(belief, -MAX_BELIEF), MAX_BELIEF)
    return np.full(len(cells), belief > 0)
