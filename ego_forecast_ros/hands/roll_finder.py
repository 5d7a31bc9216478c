"""The roll stage: find which way up the camera is mounted, from the votes of frames with hands in them."""

import logging

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.hands.roll_vote import ONE_ARM_WEIGHT, vote_on_roll
from ego_forecast_ros.runtimes.frames import Frames
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.stopwatch import stage
from ego_forecast_ros.support.timing import NS_PER_S

# A vote costs up to four passes of the segmenter, so votes are frequent only while they are making progress.
QUICK_PERIOD_S = 0.09
SLOW_PERIOD_S = 0.39
REVIEW_PERIOD_S = 1.0  # once the picture has been turned
QUICK_FOR_S = 1.0  # after hands first appear, and after each clear vote
MIN_HAND_CELLS = 20
# The lead over every other roll that settles it, in frames that show two arms.
UPRIGHT_LEAD = 0.99
TURNED_LEAD = 3.0
HALF_LIFE_S = 2.0  # of the votes for turning, so that stray ones never add up

log = logging.getLogger(__name__)


class RollFinder:
    """Unless its roll is `given`, the camera counts as upright until the votes say otherwise.

    Finding it upright is final, and costs nothing from then on. Any other finding stays under review, and gives way
    only to a roll that has had more votes in all.
    """

    def __init__(self, given: Roll | None, segmenter: Network, frames: Frames) -> None:
        self._segmenter = segmenter
        self._frames = frames
        self._is_final = given is not None
        self.is_known = self._is_final
        self.roll = given or Roll.UPRIGHT
        self._tally = np.zeros(len(Roll))
        self._voted_ns: int | None = None
        self._quick_left_s = QUICK_FOR_S

    @stage("roll")
    def step(self, frame: Frame, hands: np.ndarray) -> bool:
        """Return whether `roll` has changed. `hands` is true on anyone's hands, in the frame's own orientation."""
        if self._is_final or np.count_nonzero(hands) < MIN_HAND_CELLS:
            return False
        elapsed_s = 0.0
        if self._voted_ns is not None:
            elapsed_s = abs(frame.stamp_ns - self._voted_ns) / NS_PER_S
            if elapsed_s < self._period_s():
                return False
        self._voted_ns = frame.stamp_ns
        self._quick_left_s -= elapsed_s
        if not self.is_known:
            self._tally[Roll.UPRIGHT + 1 :] *= 0.5 ** (elapsed_s / HALF_LIFE_S)

        vote = vote_on_roll(frame, hands, self._segmenter, self._frames)
        if vote is None:
            return False
        self._tally[vote.roll] += vote.weight
        if vote.weight > ONE_ARM_WEIGHT:
            self._quick_left_s = QUICK_FOR_S
        lead = float(self._tally[vote.roll] - np.delete(self._tally, vote.roll).max())
        return lead >= (TURNED_LEAD if vote.roll else UPRIGHT_LEAD) and self._settle(vote.roll)

    def _period_s(self) -> float:
        if self.is_known:
            return REVIEW_PERIOD_S
        return QUICK_PERIOD_S if self._quick_left_s > 0 else SLOW_PERIOD_S

    def _settle(self, roll: Roll) -> bool:
        has_changed = roll != self.roll
        if has_changed:
            log.warning("the camera's roll is found to be %s; set roll to that to skip the search", roll.key)
        self.roll = roll
        self.is_known = True
        self._is_final = roll == Roll.UPRIGHT
        return has_changed
