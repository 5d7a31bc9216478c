"""Ask the verifier whose the blobs are, and carry its verdicts along with them, so that most frames need not ask."""

import numpy as np

from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.timing import NS_PER_S

MAX_AGE_S = 0.3
MIN_KNOWN_FRACTION = 0.4  # of a blob's cells, which a blob of the last frame covered; with less it may be another


class Verdicts:
    def __init__(self, verifier: Network) -> None:
        self._verifier = verifier
        self._asked_ns = 0
        self._logits = _unknown()

    def step(self, stamp_ns: int, blobs: list[np.ndarray], hand_logits: np.ndarray, picture: Picture) -> np.ndarray:
        """Return logits of "not the wearer's" on the grid, which are NaN off the blobs."""
        is_recent = 0 < stamp_ns - self._asked_ns < MAX_AGE_S * NS_PER_S
        verdicts = self._carried(blobs) if is_recent else None
        if verdicts is None:
            verdicts = self._asked(stamp_ns, blobs, hand_logits, picture)
        self._logits = _unknown()
        for cells, logits in zip(blobs, verdicts, strict=True):
            self._logits.put(cells, logits)
        return self._logits

    def _carried(self, blobs: list[np.ndarray]) -> list[np.ndarray] | None:
        """A cell that a blob has moved onto takes the blob's mean. None if some blob is new."""
        verdicts = [self._logits.take(cells) for cells in blobs]
        for logits in verdicts:
            is_new = np.isnan(logits)
            known = logits[~is_new]
            if len(known) < MIN_KNOWN_FRACTION * len(logits):
                return None
            logits[is_new] = known.sum() / len(known)
        return verdicts

    def _asked(
        self, stamp_ns: int, blobs: list[np.ndarray], hand_logits: np.ndarray, picture: Picture
    ) -> list[np.ndarray]:
        if not blobs:
            return []
        self._asked_ns = stamp_ns
        (logits,) = self._verifier(picture.pixels()[None], hand_logits[None])
        return [logits.take(cells) for cells in blobs]


def _unknown() -> np.ndarray:
    return np.full(GRID_SIZE[::-1], np.nan, np.float32)
