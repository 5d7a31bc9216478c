"""When, and how probably, the forecast takes each part of the body into each zone."""

from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.trajectories.types import REGION_SIGMAS, error_draws
from ego_forecast_ros.workspace.body import BodyPart
from ego_forecast_ros.workspace.shapes import Sweep, lengths
from ego_forecast_ros.workspace.spheres import PART_OF_SPHERE, Spheres, least_by_part
from ego_forecast_ros.workspace.steps import first_touch_s

DRAW_COUNT = 64  # the bits of one word
DRAWS = np.vstack([error_draws(DRAW_COUNT).T, np.ones(DRAW_COUNT)]).astype(np.float32)  # homogeneous columns
MIN_LENGTH_M = np.float32(1e-9)  # avoids dividing by zero
BITS_SET = np.array([byte.bit_count() for byte in range(256)], float)
FRACTION_PER_BIT = np.full(8, 1 / DRAW_COUNT)  # for each byte of a word


class Gaps(NamedTuple):
    """Each is (steps, rows, spheres), from a zone's surface, and is NaN where the sphere's place is unknown."""

    surfaces_m: np.ndarray  # to the sphere
    margins_m: np.ndarray  # to its margin
    regions_m: np.ndarray  # to its margin and its 95% region, measured towards the zone
    local_m: np.ndarray  # (steps, 3, rows, spheres): its centre in the zone's axes


class Entries(NamedTuple):
    """Each is (zones, parts)."""

    probabilities: np.ndarray
    probabilities_with_margins: np.ndarray
    earliest_s: np.ndarray  # when the 95% region, with its margin, first touches
    least_gaps_m: np.ndarray  # between the zone and that region, over the second


def measure_gaps(sweep: Sweep, spheres: Spheres) -> Gaps:
    local_m = sweep.to_local(spheres.centres_m)
    outside_m = sweep.outside(local_m)
    lengths_m = lengths(outside_m)
    surfaces_m = lengths_m - (sweep.radii_m[:, None] + spheres.radii_m)
    margins_m = surfaces_m - spheres.margins_m

    in_world_m = np.einsum("tirj,tirs->tjrs", sweep.row_T_origin[..., :3], outside_m)
    projected_m2 = np.einsum("tjks,tjrs->tkrs", spheres.factors_m, in_world_m)
    sigmas_m = lengths(projected_m2) / (lengths_m + MIN_LENGTH_M)
    return Gaps(surfaces_m, margins_m, margins_m - REGION_SIGMAS * sigmas_m, local_m)


def forecast_entries(sweep: Sweep, spheres: Spheres, gaps: Gaps, steps: np.ndarray, skipped: np.ndarray) -> Entries:
    """Probabilities are not worked out where `skipped` (rows, parts), nor where the 95% region misses: under 1%."""
    part_gaps_m = least_by_part(gaps.regions_m)
    touching = (gaps.regions_m <= 0) & ~skipped[:, PART_OF_SPHERE]
    fractions = sweep.gravest(_entering_fractions(sweep, spheres, gaps, touching), np.maximum)
    return Entries(
        probabilities=fractions[..., 0],
        probabilities_with_margins=fractions[..., 1],
        earliest_s=sweep.gravest(first_touch_s(part_gaps_m, steps)),
        least_gaps_m=sweep.gravest(np.fmin.reduce(part_gaps_m)),
    )


def _entering_fractions(sweep: Sweep, spheres: Spheres, gaps: Gaps, touching: np.ndarray) -> np.ndarray:
    """The fractions (rows, parts, 2) of the drawn paths that enter, without the margins and with them.

    A path keeps its place in the region as the region grows.
    """
    words = np.zeros((len(sweep.radii_m), len(BodyPart), 2), np.uint64)  # a bit for each path that enters
    step, row, sphere = np.unravel_index(np.flatnonzero(touching), touching.shape)
    if not len(row):
        return np.zeros(words.shape)
    rotations = sweep.row_T_origin.transpose(1, 3, 0, 2).reshape(3, 4, -1).take(step * len(words) + row, 2)[:, :3]
    factors_m = spheres.factors_m.transpose(1, 2, 0, 3).reshape(3, 3, -1).take(step * len(PART_OF_SPHERE) + sphere, 2)
    local_T_draw = np.empty((3, 4, len(row)), np.float32)
    np.einsum("ijn,jkn->ikn", rotations, factors_m, out=local_T_draw[:, :3])
    local_T_draw[:, 3] = gaps.local_m[step, :, row, sphere].T

    # These are the largest arrays of the stage, (3, N, draws), so each line works in place.
    outside_m = local_T_draw.swapaxes(1, 2) @ DRAWS
    np.abs(outside_m, out=outside_m)
    outside_m -= sweep.half_sizes_m.take(row, 1)[..., None]
    axes_m = outside_m.reshape(3, -1)
    cv2.threshold(axes_m, 0, 0, cv2.THRESH_TOZERO, dst=axes_m)  # several times faster than np.maximum
    squares_m2 = np.einsum("in,in->n", axes_m, axes_m).reshape(len(row), -1)

    radii_m = sweep.radii_m[row] + spheres.radii_m[sphere]
    pair = row * len(BodyPart) + PART_OF_SPHERE[sphere]
    for pair_words, limits_m in zip(
        words.reshape(-1, 2).T, (radii_m, radii_m + spheres.margins_m[sphere]), strict=True
    ):
        entering = squares_m2 <= (limits_m**2)[:, None]
        np.bitwise_or.at(pair_words, pair, np.packbits(entering).view(np.uint64))
    return (BITS_SET.take(words.view(np.uint8)).reshape(-1, 8) @ FRACTION_PER_BIT).reshape(words.shape)
