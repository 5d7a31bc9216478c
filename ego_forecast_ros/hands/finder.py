"""Find the wearer's left and right hands, and their palm centres, in one frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import shrink, to_shares
from ego_forecast_ros.hands.depth import MAX_REACH_M
from ego_forecast_ros.hands.grid import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.timing import continues

MIN_CELLS = 5
MIN_PEAK_LOGIT = 2.0
MIN_SECOND_HAND_SHARE = 0.2  # of a blob; a smaller minority is a mislabelled part of one hand
SIDE_MEMORY, MAX_REMEMBERED_LOGIT = 0.6, 3.0
PALM_RADIUS_CELLS = 4
NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Hands:
    """What one frame shows, on the segmenter's grid."""

    probabilities: np.ndarray  # (2, 48, 64), left then right
    palms: np.ndarray  # (2, 2), in shares of the image's width and height from its centre; NaN if unseen
    grey: np.ndarray  # (48, 64) uint8

    def mask(self, size: tuple[int, int]) -> np.ndarray:
        """Return labels at (width, height): 0 background, 1 left, 2 right."""
        left, right = self.probabilities
        covered = cv2.resize(cv2.convertScaleAbs(left + right, alpha=255), size)
        lean = cv2.resize(cv2.convertScaleAbs(right - left, alpha=127, beta=127.5), size)
        sides = cv2.threshold(lean, 127, 1, cv2.THRESH_BINARY)[1] + np.uint8(1)
        return cv2.bitwise_and(sides, cv2.threshold(covered, 127, 255, cv2.THRESH_BINARY)[1])


class HandFinder:
    def __init__(self, segmenter: Network) -> None:
        self._segmenter = segmenter
        self._stamp_ns: int | None = None
        self._remembered_side = np.zeros(GRID_SIZE[::-1], np.float32)

    def step(self, frame: Frame) -> Hands:
        small = shrink(frame.rgb, INPUT_SIZE)
        hand, side, palm = self._segmenter(small[None])[0][0]
        if continues(self._stamp_ns, frame.stamp_ns):
            side = side + SIDE_MEMORY * self._remembered_side
        depth_m = (
            None
            if frame.depth_m is None
            else cv2.resize(frame.depth_m, GRID_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
        )
        cores = _label_blobs(hand, side, depth_m)
        # Soft edges go to the nearest hand.
        labels = np.where(cores > 0, cores, cv2.dilate(cores, NEIGHBOURS))
        regions = labels == np.array([1, 2], np.uint8)[:, None, None]
        self._stamp_ns = frame.stamp_ns
        self._remembered_side = side.clip(-MAX_REMEMBERED_LOGIT, MAX_REMEMBERED_LOGIT) * (labels > 0)
        return Hands(
            probabilities=regions * (0.5 + 0.5 * np.tanh(hand / 2)),
            palms=np.array([_palm(palm, region) for region in regions]),
            grey=shrink(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), GRID_SIZE),
        )


def _label_blobs(hand: np.ndarray, side: np.ndarray, depth_m: np.ndarray | None) -> np.ndarray:
    """Keep blobs that are confident and within reach, and give each its side, or both where two hands touch."""
    count, blobs = cv2.connectedComponents((hand > 0).view(np.uint8))
    labels = np.zeros(hand.shape, np.uint8)
    for blob in range(1, count):
        cells = np.flatnonzero(blobs == blob)
        if len(cells) < MIN_CELLS or hand.take(cells).max() < MIN_PEAK_LOGIT:
            continue
        if depth_m is not None:
            depths_m = depth_m.take(cells)
            if np.count_nonzero((depths_m > MAX_REACH_M) & (depths_m < np.inf)) > 0.7 * len(cells):
                continue
        right = side.take(cells) > 0
        share = np.count_nonzero(right) / len(cells)
        labels.put(cells, 1 + (right if min(share, 1 - share) >= MIN_SECOND_HAND_SHARE else share > 0.5))
    return labels


def _palm(logits: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The mean position, weighted by a softmax, around the region's best cell."""
    logits = np.where(region, logits, -np.inf)
    row, column = divmod(int(logits.argmax()), GRID_SIZE[0])
    if not region[row, column]:
        return np.full(2, np.nan)
    top, left = max(row - PALM_RADIUS_CELLS, 0), max(column - PALM_RADIUS_CELLS, 0)
    around = logits[top : row + PALM_RADIUS_CELLS + 1, left : column + PALM_RADIUS_CELLS + 1]
    weights = np.exp(around - logits[row, column])
    weights /= weights.sum()
    x, y = left + weights.sum(0) @ np.arange(around.shape[1]), top + weights.sum(1) @ np.arange(around.shape[0])
    return to_shares(np.array([x, y]), GRID_SIZE)
