"""Find the wearer's left and right hands, and their palm centres."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import normalise_px
from ego_forecast_ros.hands.blobs import find_blobs
from ego_forecast_ros.hands.identity import Identities
from ego_forecast_ros.hands.verdicts import Verdicts
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE, VERIFIER_SIZE
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.stopwatch import stage

GRID_WIDTH, GRID_HEIGHT = GRID_SIZE
PALM_RADIUS_CELLS = 4
MIN_HAND_CELLS = 10  # a smaller region is a finger showing past an occluder, and has no palm
# Masks are upsampled from logits clipped to this, which gives finer outlines than upsampling probabilities.
MAX_LOGIT = 6.0
ANY_HAND_LOGIT = 2.0  # above this a cell is no part of the room, even if it is ruled out as the wearer's
# How the verifier's logits join the segmenter's own opinion of whose a hand is. Chosen on validation pictures.
VERDICT_WEIGHT = 1.5
VERDICT_OFFSET = 1.0
HAND_LABELS = np.array([1, 2], np.uint8)[:, None, None]
DILATION_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Hands:
    """What one frame shows, on the segmenter's grid."""

    probabilities: np.ndarray  # (2, 48, 64), left then right
    palms: np.ndarray  # (2, 2), in normalised image coordinates; NaN if unseen
    grey: np.ndarray  # (48, 64) uint8
    logits: np.ndarray  # (48, 64), of either of the wearer's hands
    all_hands: np.ndarray  # (48, 64) bool: on or beside any hand, whether or not it is the wearer's

    def mask(self, size: tuple[int, int]) -> np.ndarray:
        """Return labels at (width, height): 0 background, 1 left, 2 right."""
        labels = _upsample_sign(self.logits, MAX_LOGIT, size)
        left, right = self.probabilities
        column = _separating_column(left, right)
        if column is not None:
            # The usual case needs no second upsampling: every 1 to the right of this column becomes a 2.
            first_px = round((column + 0.5) * size[0] / GRID_WIDTH)
            right_part = labels[:, first_px:]
            right_part += right_part
            return labels
        is_right = _upsample_sign(right - left, 1, size)
        cv2.bitwise_and(is_right, labels, dst=is_right)
        return cv2.add(labels, is_right, dst=labels)


class Segmentation(NamedTuple):
    picture: Picture  # at the verifier's size
    grey: np.ndarray  # (48, 64)
    logits: np.ndarray  # (channels, 48, 64)


class HandFinder:
    def __init__(self, segmenter: Network, verifier: Network) -> None:
        self._segmenter = segmenter
        self._verdicts = Verdicts(verifier)
        self._identities = Identities()

    def step(self, frame: Frame, picture: Picture | None = None) -> Hands:
        return self.identify(frame, self.segment(picture or Picture(frame.rgb)))

    @stage("hands")
    def segment(self, picture: Picture) -> Segmentation:
        """This has no state, and so may run ahead of `identify`, in another thread."""
        network_input = picture.shrunk(INPUT_SIZE)
        small = network_input.shrunk(VERIFIER_SIZE)
        grey = cv2.cvtColor(small.shrunk(GRID_SIZE).array(), cv2.COLOR_RGB2GRAY)
        return Segmentation(small, grey, self._segmenter(network_input.pixels()[None])[0][0])

    @stage("hands")
    def identify(self, frame: Frame, segmentation: Segmentation) -> Hands:
        picture, grey, logits = segmentation
        depth_m = None
        if frame.depth_m is not None:
            depth_m = cv2.resize(frame.depth_m, GRID_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)

        hand_logits, side_logits, palm_logits = logits[:3]
        blobs = find_blobs(hand_logits, depth_m)
        verdicts = self._verdicts.step(frame.stamp_ns, blobs, hand_logits, picture)
        bystander_logits = logits[3:].sum(0)  # zero for weights without that channel
        joint_logits = bystander_logits + VERDICT_WEIGHT * (verdicts + VERDICT_OFFSET)
        core_labels, certain_labels = self._identities.step(frame.stamp_ns, blobs, side_logits, joint_logits)

        # The cells around a hand take its label, so that its soft edge is kept.
        is_hand = hand_logits > 0
        labels = np.where(is_hand, core_labels, cv2.dilate(core_labels, DILATION_KERNEL))
        is_wearer = labels > 0
        regions = labels == HAND_LABELS

        left, right = regions
        near_doubted = cv2.dilate(core_labels - certain_labels, DILATION_KERNEL)
        palm_logits = np.where(near_doubted, -np.inf, palm_logits)
        palms = np.array([_palm_centre(palm_logits, left, right), _palm_centre(palm_logits, right, left)])
        for hand in (0, 1):
            if np.count_nonzero(certain_labels == hand + 1) < MIN_HAND_CELLS:
                palms[hand] = np.nan
        is_bystander = is_hand & (np.fmax(bystander_logits, joint_logits) > 0)
        return Hands(
            probabilities=regions * _sigmoid(hand_logits),
            palms=palms,
            grey=grey,
            logits=np.where(is_wearer, hand_logits.clip(-MAX_LOGIT, MAX_LOGIT), np.float32(-MAX_LOGIT)),
            all_hands=is_wearer | is_bystander | (hand_logits > ANY_HAND_LOGIT),
        )


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)  # unlike the form with `exp`, this cannot overflow


def _upsample_sign(values: np.ndarray, limit: float, size: tuple[int, int]) -> np.ndarray:
    """Interpolate values within +-`limit` to (width, height), and return 1 where they are positive and 0 elsewhere."""
    # OpenCV resizes bytes fastest, so the values are first mapped onto 0 to 255, with zero in the middle.
    image = cv2.resize(cv2.convertScaleAbs(values, alpha=127 / limit, beta=127.5), size)
    cv2.threshold(image, 127, 1, cv2.THRESH_BINARY, dst=image)
    return image


def _separating_column(left: np.ndarray, right: np.ndarray) -> int | None:
    """An empty grid column with all of the left hand before it and all of the right hand after it, if there is one."""
    right_columns = np.nonzero(right.any(0))[0]
    right_start = int(right_columns[0]) if len(right_columns) else GRID_WIDTH
    column = right_start - 1
    if column < 0 or left[:, column:].any():
        return None
    return column


def _palm_centre(logits: np.ndarray, region: np.ndarray, other_region: np.ndarray) -> np.ndarray:
    """The soft-argmax around the peak in a hand's region, in normalised image coordinates; NaN if there is none."""
    logits = np.where(region, logits, -np.inf)
    row, column = divmod(int(logits.argmax()), GRID_WIDTH)
    # A peak on the image's border, or beside the other hand, is only the nearest visible point to a hidden palm.
    is_interior = 0 < row < GRID_HEIGHT - 1 and 0 < column < GRID_WIDTH - 1
    if not is_interior or not region[row, column] or other_region[row - 1 : row + 2, column - 1 : column + 2].any():
        return np.full(2, np.nan)
    top = max(row - PALM_RADIUS_CELLS, 0)
    left = max(column - PALM_RADIUS_CELLS, 0)
    window = logits[top : row + PALM_RADIUS_CELLS + 1, left : column + PALM_RADIUS_CELLS + 1]
    moments = cv2.moments(np.exp(window - logits[row, column]))
    x = left + moments["m10"] / moments["m00"]
    y = top + moments["m01"] / moments["m00"]
    return normalise_px(np.array([x, y]), GRID_SIZE)
