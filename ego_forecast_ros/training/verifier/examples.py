"""The verifier's examples: augmented pictures, with the segmenter's blobs in them and whose those really are."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.hands.blobs import MIN_BLOB_CELLS
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.segmenter import HAND
from ego_forecast_ros.networks.shapes import GRID_SIZE, VERIFIER_SIZE
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.training.segmenter.data import LEFT, RIGHT, STRANGER, UNSURE, Example

# These settings are empirical.
MIN_WEARER_FRACTION = 0.3  # of a blob that is the wearer's; the rest is its soft outline, or a tool
MAX_UNSURE_FRACTION = 0.3  # of any other blob
SMALL_BLOB_CELLS = 30
CONFIDENCE_LOG_MEAN = -0.1  # the segmenter is less sure in unseen rooms than in those that it was trained on
CONFIDENCE_LOG_STD = 0.3
MIRROR_PROBABILITY = 0.5


class Marked(NamedTuple):
    rgb: np.ndarray  # (96, 128, 3)
    hand_logits: np.ndarray  # (48, 64), like the rest
    is_other: np.ndarray
    weights: np.ndarray  # in the loss; zero off the blobs


def mark(examples: Iterable[Example], segmenter: Network) -> list[Marked]:
    """Examples in which the segmenter marks nothing are left out, since the verifier is never asked about those."""
    marked = []
    for example in examples:
        hand_logits = segmenter(example.rgb[None])[0][0, HAND].copy()
        labels = cv2.resize(example.labels, GRID_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
        is_other, weights = blob_targets(hand_logits, labels)
        if weights.any():
            marked.append(Marked(shrink(example.rgb, VERIFIER_SIZE), hand_logits, is_other, weights))
    return marked


def blob_targets(hand_logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are not the wearer's, and their weights. A blob weighs in by the square root of its area."""
    blobs = cv2.connectedComponents((hand_logits > 0).view(np.uint8))[1].astype(int)
    areas = np.bincount(blobs.ravel()).clip(1)
    on_wearer = (labels == LEFT) | (labels == RIGHT)
    is_wearers = np.bincount(blobs.ravel(), on_wearer.ravel()) >= MIN_WEARER_FRACTION * areas
    is_unsure = np.bincount(blobs.ravel(), (labels == UNSURE).ravel()) >= MAX_UNSURE_FRACTION * areas
    counts = (areas >= MIN_BLOB_CELLS) & (is_wearers | ~is_unsure)
    counts[0] = False  # the background
    weights = (counts / np.sqrt(areas.clip(SMALL_BLOB_CELLS))).astype(np.float32)
    return (~is_wearers[blobs] & ~on_wearer) | (labels == STRANGER), weights[blobs]


def vary(example: Marked, rng: np.random.Generator) -> Marked:
    """Cheap changes, for an example that is drawn more than once."""
    if rng.random() < MIRROR_PROBABILITY:
        example = Marked(*(field[:, ::-1] for field in example))
    return example._replace(hand_logits=example.hand_logits * rng.lognormal(CONFIDENCE_LOG_MEAN, CONFIDENCE_LOG_STD))
