"""Tell from one frame which way up the camera is: the way in which the segmenter sees the wearer's arms.

Two things mislead. One arm that enters from the side looks like one that enters a rolled picture from below, so an arm
alone counts for little. And someone else's arms look like the wearer's from their own side of the table, so depth may
overrule them. The thresholds are empirical.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.runtimes.frames import Frames
from ego_forecast_ros.runtimes.select import Network

GRID_WIDTH, GRID_HEIGHT = GRID_SIZE
# Each cell's place, as a fraction of the way across the picture and of the way down it.
ACROSS, DOWN = np.meshgrid((np.arange(GRID_WIDTH) + 0.5) / GRID_WIDTH, (np.arange(GRID_HEIGHT) + 0.5) / GRID_HEIGHT)

MIN_LOW_CELLS = 10  # a roll is tried only if it brings this much of a hand into the picture's lower part
LOW_FRACTION = 0.4
MIN_MARGIN = 1.3  # of the best roll's score over the next
MIN_ONE_ARM_MARGIN = 3.0  # over the upright picture's score, before one arm may turn it
# The mean certainty, in logits, that a vote needs.
UPRIGHT_CERTAINTY = 2.0
WITH_DEPTH_CERTAINTY = 3.0
NEAR_ARMS_CERTAINTY = 3.5  # without depth, if the arms are as large as only the wearer's are
OTHER_CERTAINTY = 5.5
MIN_BORDER_CELLS = 9  # the wearer's forearms are near, and so wide, where they enter
MIN_NEAR_SCORE = 2500
MIN_SECOND_ARM_FRACTION = 0.12  # of the score

MAX_ENTRY_DEPTH_M = 0.7  # where the wearer's arms enter the picture
ENTRY_QUANTILE = 0.75  # of the arms' rows; what is lower counts as their entry
# A table or a floor is nearer at the bottom of an upright picture. Slopes are relative changes in inverse depth over
# the picture's side: a table that is seen from 70 degrees above has about 0.4.
MIN_FLOOR_SLOPE = 0.35
MIN_CONTRARY_SLOPE = 0.45
MIN_SCENE_FRACTION = 0.25  # of the cells, that must have depth
PLANE_ROUNDS = 3
PLANE_INLIER_QUANTILE = 0.7

NEAR_ARMS_WEIGHT = 1.6
TWO_ARMS_WEIGHT = 1.0
ONE_ARM_OVER_FLOOR_WEIGHT = 0.5
ONE_ARM_WEIGHT = 0.05  # and only for upright


class Vote(NamedTuple):
    roll: Roll
    weight: float


class _Arms(NamedTuple):
    """What the segmenter makes of a picture in one orientation."""

    cells: np.ndarray  # (48, 64) bool: surely one of the wearer's arms
    score: float
    certainty: float
    is_pair: bool  # a left arm, and to the right of it a right arm

    @property
    def look_near(self) -> bool:
        return self.score >= MIN_NEAR_SCORE and int(np.count_nonzero(self.cells[-1])) >= MIN_BORDER_CELLS


def vote_on_roll(frame: Frame, hands: np.ndarray, segmenter: Network, frames: Frames) -> Vote | None:
    """`hands` is true on anyone's hands, at any resolution, in the frame's own orientation. None if in doubt."""
    tried = [roll for roll in Roll if _has_low_hand(roll.turn_mask(hands))]
    if not tried:
        return None
    arms = {roll: _find_arms(_segment(frame, roll, segmenter, frames)) for roll in tried}
    scores = np.array([arms[roll].score if roll in arms else 0 for roll in Roll])
    roll = Roll(int(scores.argmax()))
    if scores[roll] <= MIN_MARGIN * np.sort(scores)[-2]:
        return None

    best = arms[roll]
    depth_m = _depth_on_grid(frame, roll)
    slope = _scene_slope(depth_m, best.cells)
    if best.certainty < _needed_certainty(roll, best, has_depth=slope is not None):
        return None
    if _enter_from_afar(best.cells, depth_m) or _is_contrary(slope):
        return None

    if best.is_pair:
        return Vote(roll, NEAR_ARMS_WEIGHT if best.look_near else TWO_ARMS_WEIGHT)
    beats_upright = not roll or best.score > MIN_ONE_ARM_MARGIN * scores[Roll.UPRIGHT]
    if _is_floor(slope) and beats_upright:
        return Vote(roll, ONE_ARM_OVER_FLOOR_WEIGHT)
    return None if roll else Vote(roll, ONE_ARM_WEIGHT)


def _has_low_hand(hands: np.ndarray) -> bool:
    low_rows = round(LOW_FRACTION * len(hands))
    return int(np.count_nonzero(hands[-low_rows:])) >= MIN_LOW_CELLS


def _segment(frame: Frame, roll: Roll, segmenter: Network, frames: Frames) -> np.ndarray:
    rgb = roll.turn_image(shrink(frame.rgb, roll.turn_size(INPUT_SIZE)))
    return segmenter(frames.picture(Frame(frame.stamp_ns, rgb)).pixels()[None])[0][0]


def _find_arms(logits: np.ndarray) -> _Arms:
    """A cell is as certain as the least certain of three decisions: a hand, which hand, and the wearer's."""
    hand_logits, side_logits = logits[:2]
    wearer_logits = -logits[3:]  # empty for weights without that channel
    certainties = np.min([hand_logits, abs(side_logits), *wearer_logits], axis=0).clip(0)
    scores = certainties**2 * DOWN
    score = float(scores.sum())
    left = scores * (side_logits < 0)
    right = scores - left
    has_two = min(left.sum(), right.sum()) > MIN_SECOND_ARM_FRACTION * score
    is_pair = has_two and np.average(ACROSS, weights=left) < np.average(ACROSS, weights=right)
    certainty = float(certainties.sum()) / max(int(np.count_nonzero(hand_logits > 0)), 1)
    return _Arms(certainties > 0, score, certainty, bool(is_pair))


def _needed_certainty(roll: Roll, arms: _Arms, has_depth: bool) -> float:
    if roll == Roll.UPRIGHT:
        return UPRIGHT_CERTAINTY
    if has_depth:
        return WITH_DEPTH_CERTAINTY
    return NEAR_ARMS_CERTAINTY if arms.look_near else OTHER_CERTAINTY


def _depth_on_grid(frame: Frame, roll: Roll) -> np.ndarray:
    """Turned, and NaN where it is unknown."""
    if frame.depth_m is None:
        return np.full(DOWN.shape, np.nan)
    size = roll.turn_size(GRID_SIZE)
    depth_m = roll.turn_image(cv2.resize(frame.depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT))
    return np.where(np.isfinite(depth_m) & (depth_m > 0), depth_m, np.nan)


def _enter_from_afar(arms: np.ndarray, depth_m: np.ndarray) -> bool:
    """Cells without depth count as near, since they may be inside the sensor's minimum range."""
    entry = arms & (np.quantile(DOWN[arms], ENTRY_QUANTILE) <= DOWN)
    return bool(np.mean(depth_m[entry] > MAX_ENTRY_DEPTH_M) > 0.5)


def _scene_slope(depth_m: np.ndarray, arms: np.ndarray) -> np.ndarray | None:
    """How fast the scene's main plane comes nearer, across the picture and down it. None without enough depth."""
    known = ~np.isnan(depth_m) & ~arms
    if known.mean() < MIN_SCENE_FRACTION:
        return None
    nearness = 1 / depth_m[known].astype(float)
    places = np.column_stack([ACROSS[known], DOWN[known], np.ones(len(nearness))])
    inliers = np.ones(len(nearness), bool)
    for _ in range(PLANE_ROUNDS):
        plane = np.linalg.lstsq(places[inliers], nearness[inliers], rcond=None)[0]
        errors = abs(places @ plane - nearness)
        inliers = errors <= np.quantile(errors, PLANE_INLIER_QUANTILE)
    return plane[:2] / nearness[inliers].mean()


def _is_floor(slope: np.ndarray | None) -> bool:
    return slope is not None and bool(slope[1] > max(MIN_FLOOR_SLOPE, abs(slope[0])))


def _is_contrary(slope: np.ndarray | None) -> bool:
    """Whether the scene would be a floor with another side of the picture down, and not with this one."""
    if slope is None:
        return False
    across, down = slope
    return bool(down < MIN_FLOOR_SLOPE and max(abs(across), -down) > MIN_CONTRARY_SLOPE)
