"""Find the wearer's left and right hands, and their palm centres."""

from dataclasses import dataclass

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import normalise_px
from ego_forecast_ros.hands.identity import NEIGHBOURS, Identities
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.stopwatch import stage

PALM_RADIUS_CELLS = 4
MIN_PALM_CELLS = 10  # less is a finger showing past whatever hides the hand
EDGE_LOGIT = 6.0  # logits are interpolated, not probabilities, which keeps outlines finer than the grid
LABELS = np.array([1, 2], np.uint8)[:, None, None]


@dataclass(frozen=True, eq=False)
class Hands:
    """What one frame shows, on the segmenter's grid."""

    probabilities: np.ndarray  # (2, 48, 64), left then right
    palms: np.ndarray  # (2, 2), in shares of the image's width and height from its centre; NaN if unseen
    grey: np.ndarray  # (48, 64) uint8
    logits: np.ndarray  # (48, 64), of either hand
    all_hands: np.ndarray  # (48, 64) bool: on or beside any hand, whether or not it is the wearer's

    def mask(self, size: tuple[int, int]) -> np.ndarray:
        """Return labels at (width, height): 0 background, 1 left, 2 right."""
        left, right = self.probabilities
        covered = cv2.resize(cv2.convertScaleAbs(self.logits, alpha=127 / EDGE_LOGIT, beta=127.5), size)
        cv2.threshold(covered, 127, 1, cv2.THRESH_BINARY, covered)
        gap = [*right.any(0).tolist(), True].index(True) - 1  # the last column before the right hand
        if gap >= 0 and not left[:, gap:].any():  # as usual, it parts the hands
            rightwards = covered[:, round((gap + 0.5) * size[0] / GRID_SIZE[0]) :]
            np.add(rightwards, rightwards, rightwards)
            return covered
        lean = cv2.resize(cv2.convertScaleAbs(right - left, alpha=127, beta=127.5), size)
        cv2.threshold(lean, 127, 1, cv2.THRESH_BINARY, lean)
        return cv2.add(covered, cv2.bitwise_and(lean, covered, lean), covered)


class HandFinder:
    def __init__(self, segmenter: Network) -> None:
        self._segmenter, self._identities = segmenter, Identities()

    @stage("hands")
    def step(self, frame: Frame, picture: Picture | None = None) -> Hands:
        small = (picture or Picture(frame.rgb)).shrunk(INPUT_SIZE)
        rgb, depth_m = small.shrunk(GRID_SIZE).array(), frame.depth_m
        batch, grey = small.pixels()[None], cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        logits = self._segmenter(batch)[0][0]
        (hand, side, palm), stranger = logits[:3], logits[3:].sum(0)
        if depth_m is not None:
            depth_m = cv2.resize(depth_m, GRID_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
        cores = self._identities.step(frame.stamp_ns, hand, side, stranger, rgb, depth_m)
        # Soft edges go to the nearest hand.
        labels = np.where(hand > 0, cores, cv2.dilate(cores, NEIGHBOURS))
        regions = labels == LABELS
        palms = np.array([_palm(palm, *pair) for pair in (regions, regions[::-1])])
        palms[np.bincount(cores.ravel(), minlength=3)[1:] < MIN_PALM_CELLS] = np.nan
        return Hands(
            probabilities=regions * (0.5 + 0.5 * np.tanh(hand / 2)),
            palms=palms,
            grey=grey,
            logits=np.where(labels > 0, hand.clip(-EDGE_LOGIT, EDGE_LOGIT), np.float32(-EDGE_LOGIT)),
            all_hands=(labels > 0) | ((hand > 0) & (stranger > 0)),
        )


def _palm(logits: np.ndarray, region: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The mean position, weighted by a softmax, around the region's best cell."""
    logits = np.where(region, logits, -np.inf)
    row, column = divmod(int(logits.argmax()), GRID_SIZE[0])
    # A peak at the image's edge, or at the other hand's, is only the nearest place to a palm that is hidden.
    inside = region[row, column] and 0 < row < GRID_SIZE[1] - 1 and 0 < column < GRID_SIZE[0] - 1
    if not inside or other[row - 1 : row + 2, column - 1 : column + 2].any():
        return np.full(2, np.nan)
    top, left = max(row - PALM_RADIUS_CELLS, 0), max(column - PALM_RADIUS_CELLS, 0)
    around = logits[top : row + PALM_RADIUS_CELLS + 1, left : column + PALM_RADIUS_CELLS + 1]
    weights = np.exp(around - logits[row, column])
    weights /= weights.sum()
    x, y = left + weights.sum(0) @ np.arange(around.shape[1]), top + weights.sum(1) @ np.arange(around.shape[0])
    return normalise_px(np.array([x, y]), GRID_SIZE)
