"""Pick the frames of a recording that are most worth a look: doubtful ones, and unlike each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.training.labelling.clip import hands_of

CANDIDATES_PER_CLIP = 10  # one from each half second or less, since neighbouring frames teach the same
THUMBNAIL_SIZE = (16, 12)

# These are empirical.
SURE_LOGIT = 3.0
FLICKER_FRAMES = 7  # a palm that comes or goes casts doubt on this many frames
FLICKER_WEIGHT = 0.5
BASE_DOUBT = 0.1  # the segmenter can be sure and wrong, so an unusual view is worth a look in any case


class Pick(NamedTuple):
    frame: Frame
    hand_mask: np.ndarray
    doubt: float
    thumbnail: np.ndarray


class FramePicker:
    """Holds at most `count` frames, however long the recording is. With `no_hands`, every hand found is false."""

    def __init__(self, count: int, no_hands: bool) -> None:
        self._count = count
        self._no_hands = no_hands
        self._picks: list[Pick] = []

    def add_clip(self, frames: Sequence[Frame], trackings: Sequence[Tracking]) -> None:
        doubts = BASE_DOUBT + (_false_hands(trackings) if self._no_hands else _doubts(trackings))
        for span in np.array_split(np.arange(len(frames)), min(CANDIDATES_PER_CLIP, len(frames))):
            index = int(span[doubts[span].argmax()])
            thumbnail = shrink(hands_of(trackings[index]).grey, THUMBNAIL_SIZE).ravel().astype(float)
            colour_only = Frame(frames[index].stamp_ns, frames[index].rgb)
            self._picks.append(Pick(colour_only, trackings[index].hand_mask, doubts[index], thumbnail))
            if len(self._picks) > self._count:
                self._drop_least_useful()

    def picks(self) -> list[Pick]:
        return sorted(self._picks, key=lambda pick: pick.frame.stamp_ns)

    def _drop_least_useful(self) -> None:
        """A frame's use is its doubt, times its distance from the nearest frame that is more doubtful."""
        self._picks.sort(key=lambda pick: -pick.doubt)
        thumbnails = np.array([pick.thumbnail for pick in self._picks])
        products = thumbnails @ thumbnails.T
        squared_distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
        squared_distances[np.triu_indices_from(products)] = np.inf
        uses = np.sqrt(squared_distances.min(1)) * [pick.doubt for pick in self._picks]
        del self._picks[uses.argmin()]


def _false_hands(trackings: Sequence[Tracking]) -> np.ndarray:
    return np.array([tracking.hand_mask.any() for tracking in trackings], float)


def _doubts(trackings: Sequence[Tracking]) -> np.ndarray:
    """High where a palm is missing, where one has just come or gone, and where a mask is faint."""
    has_palm = np.array([np.isfinite(tracking.palms_px[:, 0]) for tracking in trackings])
    missing = 1 - has_palm.mean(1)
    changes = np.diff(has_palm, axis=0, prepend=has_palm[:1]).any(1)
    near_change = np.convolve(changes, np.ones(FLICKER_FRAMES))[FLICKER_FRAMES // 2 :][: len(trackings)] > 0
    faint = [_faint_fraction(hands_of(tracking).logits) for tracking in trackings]
    return missing + FLICKER_WEIGHT * near_change + faint


def _faint_fraction(logits: np.ndarray) -> float:
    on_hands = logits[logits > 0]
    return np.count_nonzero(on_hands < SURE_LOGIT) / max(len(on_hands), 1)
