"""USST's annotation steps: blend flow tracks between detections, and repair depth by a cubic-plus-sine fit."""

from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ego_forecast_ros.support.windows import true_runs

ANCHOR_FRAMES = 6  # between the detections that are tracked forward and backward by flow
MAX_MISSED_FRAMES = 3  # a longer gap in the detections ends a track
PATCH_RADIUS_PX = 6  # flow is averaged over the hand's pixels this near the point
OFF_HAND_WEIGHT = 1e-3  # so that a patch without any such pixels still has an average
MIN_FORWARD_WEIGHT = 0.3  # as in USST

MEDIAN_FRAMES = 5
MAX_DEPTH_JUMP_M = 0.15  # from the median of that many neighbouring depths
FIT_DEPTHS = 10
MAX_FIT_DISTANCE_FRAMES = 20
MAX_EXTRAPOLATED_FRAMES = 2
CUBIC_TERMS = 4
SINE_RATES_RAD = np.linspace(0.05, 0.5, 10)  # per frame; a faster sine would fit the noise


def blend_tracks(detected_px: np.ndarray, forward: np.ndarray, backward: np.ndarray, on_hand: np.ndarray) -> np.ndarray:
    """Return one hand's track (N, 2) from its detections, NaN where missed.

    `forward[n]` is the flow (H, W, 2) from frame n to n + 1, and `backward[n]` from n + 1 to n.
    """
    track_px = np.full_like(detected_px, np.nan)
    detected = ~np.isnan(detected_px[:, 0])
    for span in true_runs(_close_short_gaps(detected)):
        detections = [frame for frame in span if detected[frame]]
        anchors = sorted({*detections[::ANCHOR_FRAMES], detections[-1]})
        track_px[anchors[0]] = detected_px[anchors[0]]
        for first, last in pairwise(anchors):
            forward_px = _follow_flow(detected_px[first], forward[first:last], on_hand[first:last])
            backward_px = _follow_flow(detected_px[last], backward[first:last][::-1], on_hand[last:first:-1])[::-1]
            weights = _forward_weights(last - first)
            track_px[first + 1 : last + 1] = weights * forward_px[1:] + (1 - weights) * backward_px[1:]
    return track_px


def _close_short_gaps(detected: np.ndarray) -> np.ndarray:
    present = detected.copy()
    for gap in true_runs(~detected):
        between_detections = gap.start > 0 and gap.stop < len(detected)
        present[gap] = between_detections and len(gap) <= MAX_MISSED_FRAMES
    return present


def _follow_flow(start_px: np.ndarray, flows: np.ndarray, on_hand: np.ndarray) -> np.ndarray:
    """Return the start, and the point's position after each of the flows."""
    side_px = 2 * PATCH_RADIUS_PX + 1
    patch_size = (side_px, side_px)
    points_px = [start_px]
    for flow, hand in zip(flows, on_hand, strict=True):
        centre = points_px[-1].tolist()
        weights = cv2.getRectSubPix(hand.view(np.uint8), patch_size, centre) + OFF_HAND_WEIGHT
        patches = [cv2.getRectSubPix(flow[..., axis], patch_size, centre) for axis in (0, 1)]
        points_px.append(points_px[-1] + [np.average(patch, weights=weights) for patch in patches])
    return np.array(points_px)


def _forward_weights(count: int) -> np.ndarray:
    """The forward track's weights (count, 1): a sigmoid that falls as the track gets further from its start."""
    frames = np.arange(1, count + 1)[:, None]
    return MIN_FORWARD_WEIGHT + (1 - MIN_FORWARD_WEIGHT) / (1 + np.exp(frames - count / 2))


def repair_depth(depths_m: np.ndarray) -> np.ndarray:
    """Replace missing depths and outliers by a fit to the nearest good depths, or by NaN if there are too few."""
    good = _inlier_frames(depths_m)
    repaired_m = np.full_like(depths_m, np.nan)
    repaired_m[good] = depths_m[good]
    for frame in np.flatnonzero(np.isnan(repaired_m)):
        nearest = _frames_to_fit(good, int(frame))
        if len(nearest) < FIT_DEPTHS:
            continue
        if nearest[0] - MAX_EXTRAPOLATED_FRAMES <= frame <= nearest[-1] + MAX_EXTRAPOLATED_FRAMES:
            repaired_m[frame] = _fit_at_zero(nearest - frame, depths_m[nearest])
    return repaired_m


def _inlier_frames(depths_m: np.ndarray) -> np.ndarray:
    measured = np.flatnonzero(~np.isnan(depths_m))
    if len(measured) == 0:
        return measured
    padded_m = np.pad(depths_m[measured], MEDIAN_FRAMES // 2, "reflect")
    medians_m = np.median(sliding_window_view(padded_m, MEDIAN_FRAMES), axis=1)
    return measured[abs(depths_m[measured] - medians_m) < MAX_DEPTH_JUMP_M]


def _frames_to_fit(good: np.ndarray, frame: int) -> np.ndarray:
    """Take half from each side where possible, so that a long gap is interpolated rather than extrapolated into."""
    nearby = good[abs(good - frame) <= MAX_FIT_DISTANCE_FRAMES]
    before = nearby[nearby < frame]
    after = nearby[nearby > frame]
    count_before = max(FIT_DEPTHS // 2, FIT_DEPTHS - len(after))
    count_after = max(FIT_DEPTHS // 2, FIT_DEPTHS - len(before))
    return np.append(before[-count_before:], after[:count_after])


def _fit_at_zero(times: np.ndarray, depths_m: np.ndarray) -> float:
    """Fit a cubic plus a sine, and return its value at time zero. For a given sine, the least squares are linear."""
    cubic = np.vander(times / MAX_FIT_DISTANCE_FRAMES, CUBIC_TERMS)
    fits = []
    for rate in SINE_RATES_RAD:
        basis = np.column_stack([cubic, np.sin(rate * times)])
        coefficients = np.linalg.lstsq(basis, depths_m, rcond=None)[0]
        squared_error = np.square(basis @ coefficients - depths_m).sum()
        constant_term = coefficients[CUBIC_TERMS - 1]
        fits.append((squared_error, constant_term))
    _, depth_m = min(fits)
    return depth_m
