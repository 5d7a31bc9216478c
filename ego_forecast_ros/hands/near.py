"""Estimate the depth of a palm that is too near for the depth sensor, from the hand's apparent size.

The constants are fitted on rendered scenes.
"""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics, rescale_px
from ego_forecast_ros.hands.depth import MAX_REACH_M, MIN_REACH_M
from ego_forecast_ros.support.timing import NS_PER_S

# A hand's size is the radius of the disc around its palm that it fills to this fraction. The disc takes in the
# fingers and the wrist, and so depends little on the details of the mask's outline.
FILL_FRACTION = 0.35
TYPICAL_RADIUS_M = 0.103
MASK_STRIDE_PX = 2

# The calibration is the error of that model while there is depth. Its recent median holds for the present posture,
# and its long one for the wearer. Medians ignore a mask's passing faults, such as leaking into a shadow.
MIN_SAMPLE_S = 0.09  # measuring the size more often would cost time and add little
POSTURE_SAMPLES = 10
WEARER_SAMPLES = 100
TYPICAL_HAND_SAMPLES = 3  # the weight of the assumption that the wearer's hand is typical
POSTURE_MEMORY_S = 2.0
DEPTH_SMOOTHING_S = 0.05
MAX_GAP_S = 0.25
POSTURE_NOISE = 0.09  # a relative change of about this much is as likely the fingers' doing as a change of depth

# Standard deviations, as fractions of the depth.
INITIAL_ERROR = 0.04
SETTLED_ERROR = 0.12
UNCALIBRATED_ERROR = 0.18
ERROR_GROWTH_S = 0.4

# The nearest valid depth in the image bounds the sensor's minimum range.
DEPTH_SAMPLE_ROWS = 60
IGNORED_SAMPLES = 4  # the very nearest may be noise
SKIN_TO_CENTRE_M = 0.03
MAX_OVERESTIMATE = 1.3  # a hand that looks further away than this times the bound lacks depth for another reason


class NearDepth(NamedTuple):
    depth_m: float
    relative_error: float


class NearRangeEstimator:
    """Follows one hand. While its palm has depth, call `follow`, and `calibrate` when that is due. Else `estimate`."""

    def __init__(self) -> None:
        self._calibrated_ns: int | None = None
        self._measured_log_depth = 0.0
        self._offsets: deque[float] = deque(maxlen=WEARER_SAMPLES)
        self._stamp_ns = 0
        self._log_depth = math.nan

    def follow(self, stamp_ns: int, depth_m: float) -> None:
        self._measured_log_depth = math.log(depth_m)
        self._stamp_ns = stamp_ns
        self._log_depth = math.log(depth_m)

    def is_calibration_due(self, stamp_ns: int) -> bool:
        return self._seconds_since_calibration(stamp_ns) >= MIN_SAMPLE_S

    def calibrate(self, stamp_ns: int, apparent_log_depth: float, depth_m: float) -> None:
        if math.isnan(apparent_log_depth):
            return
        self._offsets.append(math.log(depth_m) - apparent_log_depth)
        self._calibrated_ns = stamp_ns

    def estimate(self, stamp_ns: int, apparent_log_depth: float, nearest_m: float) -> NearDepth | None:
        """None unless the hand's size puts it nearer than `nearest_m`, the nearest depth that the sensor reports."""
        age_s = self._seconds_since_calibration(stamp_ns)
        log_depth = apparent_log_depth + self._offset(age_s)
        depth_m = math.exp(log_depth)
        is_too_near = depth_m < MAX_OVERESTIMATE * nearest_m and depth_m < MAX_REACH_M  # NaN is not
        if not is_too_near:
            return None
        if age_s < math.inf:
            change = log_depth - self._measured_log_depth
            log_depth = self._measured_log_depth + change * change**2 / (change**2 + POSTURE_NOISE**2)
        log_depth = min(log_depth, math.log(nearest_m + SKIN_TO_CENTRE_M))
        elapsed_s = (stamp_ns - self._stamp_ns) / NS_PER_S
        if 0 < elapsed_s <= MAX_GAP_S and not math.isnan(self._log_depth):
            log_depth = self._log_depth + _gain(elapsed_s, DEPTH_SMOOTHING_S) * (log_depth - self._log_depth)
        self._stamp_ns = stamp_ns
        self._log_depth = log_depth

        error = INITIAL_ERROR + _gain(age_s, ERROR_GROWTH_S) * (SETTLED_ERROR - INITIAL_ERROR)
        return NearDepth(math.exp(log_depth), UNCALIBRATED_ERROR if math.isinf(age_s) else error)

    def _offset(self, age_s: float) -> float:
        """The posture's calibration gives way to the wearer's as it ages."""
        offsets = list(self._offsets)
        if not offsets:
            return 0.0
        posture = median(offsets[-POSTURE_SAMPLES:])
        wearer = median(offsets) * len(offsets) / (len(offsets) + TYPICAL_HAND_SAMPLES)
        return posture + _gain(age_s, POSTURE_MEMORY_S) * (wearer - posture)

    def _seconds_since_calibration(self, stamp_ns: int) -> float:
        if self._calibrated_ns is None or stamp_ns < self._calibrated_ns:
            return math.inf
        return (stamp_ns - self._calibrated_ns) / NS_PER_S


def apparent_log_depth(
    hand_mask: np.ndarray, label: int, palm_px: np.ndarray, image_size: tuple[int, int], intrinsics: Intrinsics
) -> float:
    """The log of the depth in metres at which a typical hand has this one's size; NaN if it is too thin to tell.

    `hand_mask` may be of any size.
    """
    on_hand = hand_mask[::MASK_STRIDE_PX, ::MASK_STRIDE_PX] == label
    height, width = on_hand.shape
    rows, columns = np.divmod(np.flatnonzero(on_hand), width)
    palm_column, palm_row = rescale_px(palm_px, image_size, (width, height)).tolist()
    # A cell's sides, at a depth of one.
    cell_x = image_size[0] / width / intrinsics.fx
    cell_y = image_size[1] / height / intrinsics.fy
    radii = np.hypot(cell_x * (columns - palm_column), cell_y * (rows - palm_row))
    order = radii.argsort()
    radii = radii[order]
    hand_areas = cell_x * cell_y * np.arange(1, len(radii) + 1)
    hand_areas += _area_past_border(radii, columns[order], palm_column, width, cell_x, cell_y)
    hand_areas += _area_past_border(radii, rows[order], palm_row, height, cell_y, cell_x)
    filled = np.flatnonzero(hand_areas >= FILL_FRACTION * math.pi * radii**2)
    if len(filled) < 2:
        return math.nan
    return math.log(TYPICAL_RADIUS_M / radii[filled[-1]])


def nearest_depth_m(depth_m: np.ndarray) -> float:
    """About the smallest valid depth in the image; NaN if there is hardly any."""
    stride = max(len(depth_m) // DEPTH_SAMPLE_ROWS, 1)
    samples_m = depth_m[::stride, ::stride]
    valid_m = samples_m[(samples_m > MIN_REACH_M) & (samples_m < math.inf)]
    if len(valid_m) <= IGNORED_SAMPLES:
        return math.nan
    return float(np.partition(valid_m, IGNORED_SAMPLES)[IGNORED_SAMPLES])


def _area_past_border(
    radii: np.ndarray, indices: np.ndarray, palm_index: float, size: int, cell_across: float, cell_along: float
) -> np.ndarray | float:
    """Estimate how much hand each disc holds beyond the image's nearer border along one axis.

    The hand is taken to fill as much of the disc's segment as it does of the segment's chord.
    """
    border = 0 if palm_index < size / 2 else size - 1
    on_border = indices == border
    if not on_border.any():
        return 0.0
    distance = cell_across * abs(border - palm_index)
    half_chords = np.sqrt(np.maximum(radii**2 - distance**2, 0))
    segment_areas = radii**2 * np.arctan2(half_chords, distance) - distance * half_chords
    return segment_areas * cell_along * on_border.cumsum() / (2 * half_chords + cell_along)


def _gain(elapsed_s: float, time_constant_s: float) -> float:
    """How far a first-order filter moves towards its input in this time."""
    return -math.expm1(-elapsed_s / time_constant_s)
