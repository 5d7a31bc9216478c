"""USST's annotation steps: blend flow tracks between detections, and repair depth by a cubic-plus-sine fit."""

from itertools import pairwise

import cv2
import numpy as np

from ego_forecast_ros.support.windows import true_runs

ANCHOR_FRAMES = 6  # between the detections that flow carries forward and backward
MAX_MISSED_FRAMES = 3
PATCH_RADIUS_PX = 6
MIN_GOOD_DEPTHS, MAX_FIT_REACH_FRAMES, MAX_EXTRAPOLATED_FRAMES = 10, 20, 2
MAX_DEPTH_JUMP_M = 0.15
SINE_RATES_RAD = np.linspace(0.05, 0.5, 10)  # per frame; a faster sine would fit the noise


def blend_tracks(detected_px: np.ndarray, forward: np.ndarray, backward: np.ndarray, on_hand: np.ndarray) -> np.ndarray:
    """Return one hand's track (N, 2) from its detections, NaN where missed.

    `forward[n]` is the flow (H, W, 2) from frame n to n + 1, and `backward[n]` from n + 1 to n.
    """
    track_px, seen = np.full_like(detected_px, np.nan), ~np.isnan(detected_px[:, 0])
    present = seen.copy()
    for gap in true_runs(~seen):
        present[gap] = len(gap) <= MAX_MISSED_FRAMES and gap.start > 0 and gap.stop < len(seen)
    for stretch in true_runs(present):
        found = [n for n in stretch if seen[n]]
        track_px[found[0]] = detected_px[found[0]]
        for first, last in pairwise(dict.fromkeys([*found[::ANCHOR_FRAMES], found[-1]])):
            ahead = _carry(detected_px[first], forward[first:last], on_hand[first:last])
            behind = _carry(detected_px[last], backward[first:last][::-1], on_hand[last:first:-1])[::-1]
            steps = np.arange(1, last - first + 1)[:, None]
            weight = 0.3 + 0.7 / (1 + np.exp(steps - len(steps) / 2))
            track_px[first + 1 : last + 1] = weight * ahead[1:] + (1 - weight) * behind[1:]
    return track_px


def repair_depth(depths_m: np.ndarray) -> np.ndarray:
    """Fill NaN, and replace lone jumps, by fitting a cubic plus a sine to the nearest good depths. Else NaN."""
    good = np.flatnonzero(~np.isnan(depths_m))
    if len(good):
        local_m = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(depths_m[good], 2, "reflect"), 5), 1)
        good = good[abs(depths_m[good] - local_m) < MAX_DEPTH_JUMP_M]
    repaired_m = np.full_like(depths_m, np.nan)
    repaired_m[good] = depths_m[good]
    for frame in np.flatnonzero(np.isnan(repaired_m)):
        # Take as many from each side as there are, so that a long hole is bridged and not extrapolated into.
        within = good[abs(good - frame) <= MAX_FIT_REACH_FRAMES]
        before, after = within[within < frame], within[within > frame]
        half = MIN_GOOD_DEPTHS // 2
        near = np.append(
            before[-max(half, MIN_GOOD_DEPTHS - len(after)) :], after[: max(half, MIN_GOOD_DEPTHS - len(before))]
        )
        if (
            len(near) >= MIN_GOOD_DEPTHS
            and near[0] - MAX_EXTRAPOLATED_FRAMES <= frame <= near[-1] + MAX_EXTRAPOLATED_FRAMES
        ):
            repaired_m[frame] = _fit_at_zero(near - frame, depths_m[near])
    return repaired_m


def _carry(start_px: np.ndarray, flows: np.ndarray, on_hand: np.ndarray) -> np.ndarray:
    points_px, patch = [start_px], (2 * PATCH_RADIUS_PX + 1,) * 2
    for flow, hand in zip(flows, on_hand, strict=True):
        centre = points_px[-1].tolist()
        weights = cv2.getRectSubPix(hand.view(np.uint8), patch, centre) + 1e-3
        moves = [np.average(cv2.getRectSubPix(flow[..., axis], patch, centre), weights=weights) for axis in (0, 1)]
        points_px.append(points_px[-1] + moves)
    return np.array(points_px)


def _fit_at_zero(times: np.ndarray, depths_m: np.ndarray) -> float:
    """Least squares, linear once the sine's rate is chosen."""
    fits = []
    for rate in SINE_RATES_RAD:
        basis = np.column_stack([np.vander(times / MAX_FIT_REACH_FRAMES, 4), np.sin(rate * times)])
        terms = np.linalg.lstsq(basis, depths_m, rcond=None)[0]
        fits.append((np.square(basis @ terms - depths_m).sum(), terms[3]))
    return min(fits)[1]
