"""Decide whose hand each blob is, from this frame's evidence and what was there before."""

import math

import cv2
import numpy as np

from ego_forecast_ros.hands.depth import MAX_REACH_M
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ

MIN_CELLS = 5
EDGE_PEAK_LOGIT, PEAK_LOGIT, UNLIKELY_PEAK_LOGIT = 1.0, 2.0, 6.5
MIN_SKIN_WARMTH = 4  # red over blue, in grey levels
ENTRY_LOGIT = 2.5
USUAL_REACH_M = 0.8
AT_EDGE = np.pad(np.zeros((GRID_SIZE[1] - 1, GRID_SIZE[0] - 2), bool), ((0, 1), (1, 1)), constant_values=True)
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
        self,
        stamp_ns: int,
        hand: np.ndarray,
        side: np.ndarray,
        stranger: np.ndarray,
        rgb: np.ndarray,
        depth_m: np.ndarray | None,
    ) -> np.ndarray:
        """From logits, colour and depth on the grid, label the wearer's left hand 1, right hand 2, and all else 0."""
        elapsed_s, self._stamp_ns = (stamp_ns - self._stamp_ns) / NS_PER_S, stamp_ns
        self._beliefs *= 0.5 ** (elapsed_s / BELIEF_HALF_LIFE_S) if elapsed_s > 0 else 0
        weight = min(elapsed_s * STEP_HZ, 1) if elapsed_s > 0 else 1
        count, blobs = cv2.connectedComponents((hand > 0).view(np.uint8))
        labels = np.zeros(hand.shape, np.uint8)
        marked = np.flatnonzero(blobs)
        for blob in range(1, count):
            cells = marked[blobs.take(marked) == blob]
            if len(cells) < MIN_CELLS or not _believable(hand.take(cells).max(), cells, rgb, depth_m):
                continue
            cells = cells[~_vote(stranger.take(cells) + _from_afar(cells), self._beliefs[1], cells, weight)]
            if len(cells):
                labels.put(cells, 1 + _vote(side.take(cells), self._beliefs[0], cells, weight))
        return labels


def _believable(peak_logit: float, cells: np.ndarray, rgb: np.ndarray, depth_m: np.ndarray | None) -> bool:
    """The wearer's arms come in from the picture's edge and stay near, and most are bare: all else must look surer."""
    sure = peak_logit > UNLIKELY_PEAK_LOGIT
    if depth_m is not None:
        depths_m = depth_m.take(cells)
        known_m = depths_m[(depths_m > 0) & (depths_m < math.inf)]
        # Background shows past a mask's edge, and through a hand that is too near for the sensor.
        far = np.count_nonzero(known_m > (MAX_REACH_M if sure else USUAL_REACH_M))
        if len(known_m) > len(cells) / 2 and far > 0.7 * len(known_m):
            return False
    if sure or (peak_logit > EDGE_PEAK_LOGIT and AT_EDGE.take(cells).any()):
        return True
    red, _, blue = rgb.reshape(-1, 3)[cells].mean(0)
    return bool(peak_logit > PEAK_LOGIT and red - blue > MIN_SKIN_WARMTH)


def _from_afar(cells: np.ndarray) -> float:
    """The wearer's arms come from below, and those of someone opposite from above."""
    top, lowest = cells[0] < GRID_SIZE[0], cells[-1] // GRID_SIZE[0] / (GRID_SIZE[1] - 1)
    return ENTRY_LOGIT * (-1 if lowest == 1 else 1 if top else min(2.4 - 3 * lowest, 1))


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
