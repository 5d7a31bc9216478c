"""Score a segmenter by what the forecaster would report with it, on single frames without depth."""

from collections import Counter
from typing import Any

import cv2
import numpy as np
import torch

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.networks.segmenter import Segmenter
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.training.reporting import Figures
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.data import LEFT, RIGHT, UNSURE, Example

MIN_HAND_FRACTION = 0.002  # of the image; a smaller hand is not counted
FOUND_FRACTION = 0.25  # of a hand's pixels
FALSE_FRACTION = 0.1  # a reported hand is false if less of it than this is on the wearer


@torch.no_grad()
def score(run: Run, network: Segmenter, verifier: Network, examples: list[Example]) -> Figures:
    """The fractions of hands found, of frames with a false hand, and of found pixels on the correct side; and IoU."""

    def run_network(rgb: np.ndarray) -> list[np.ndarray]:
        return [network(run.tensor(rgb)).cpu().numpy()]

    segmenter: Any = run_network
    counts: Counter[str] = Counter()
    for example in examples:
        frame = Frame(0, example.rgb)
        counts.update(_count(HandFinder(segmenter, verifier).step(frame).mask(frame.size), example.labels))
    return {
        "hands found": counts["found"] / max(counts["hands"], 1),
        "false hands": counts["with_false_hand"] / max(len(examples), 1),
        "IoU": counts["intersection"] / max(counts["union"], 1),
        "sides agree": counts["same_side"] / max(counts["intersection"], 1),
    }


def comparison(before: Figures, after: Figures) -> str:
    rows = [[name, f"{before[name]:.3f}", f"{after[name]:.3f}"] for name in before]
    return "\n".join(aligned([["held out", "before", "after"], *rows]))


def _count(mask: np.ndarray, labels: np.ndarray) -> dict[str, int]:
    mask[labels == UNSURE] = 0
    predicted = mask > 0
    actual = (labels == LEFT) | (labels == RIGHT)
    min_hand_px = MIN_HAND_FRACTION * labels.size
    hands = [hand for hand in (labels == LEFT, labels == RIGHT) if hand.sum() >= min_hand_px]
    blob_count, blobs = cv2.connectedComponents(predicted.view(np.uint8))
    reported = [blob for index in range(1, blob_count) if (blob := blobs == index).sum() >= min_hand_px]
    counts = {
        "hands": len(hands),
        "found": sum(predicted[hand].mean() >= FOUND_FRACTION for hand in hands),
        "with_false_hand": any(actual[blob].mean() < FALSE_FRACTION for blob in reported),
        "intersection": (predicted & actual).sum(),
        "union": (predicted | actual).sum(),
        "same_side": (actual & (mask == labels)).sum(),
    }
    return {name: int(count) for name, count in counts.items()}
