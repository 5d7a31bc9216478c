"""When, and how probably, the forecast takes each part of the body into each zone."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.trajectories.types import REGION_SIGMAS, error_draws
from ego_forecast_ros.workspace.body import TIMES_S, BodyPart
from ego_forecast_ros.workspace.spheres import PART_OF_SPHERE, Spheres, least_by_part
from ego_forecast_ros.workspace.zones import ZoneShapes

STEPS = np.arange(len(TIMES_S))
DRAWS = error_draws(64).T.astype(np.float32)
DRAWN_STEP_STRIDE = 5  # paths are tested six times a second, and at their closest approach


class Entries(NamedTuple):
    """Each is (zones, parts)."""

    probabilities: np.ndarray
    probabilities_with_margins: np.ndarray
    earliest_s: np.ndarray  # when the 95% region, with its margin, first touches
    least_gaps_m: np.ndarray  # between the zone and that region, over the second


def forecast_entries(shapes: ZoneShapes, spheres: Spheres, gaps_m: np.ndarray, skipped: np.ndarray) -> Entries:
    """Count the drawn paths that enter. A path keeps its place in the region as the region grows.

    `gaps_m` (zones, spheres, 31) lie between the surfaces. Pairs of zone and part that are `skipped` are not worked
    out. Nor are those that the 95% region misses, whose probability is under 1%.
    """
    region_gaps_m = _region_gaps(shapes, spheres, gaps_m)
    touching = (region_gaps_m <= 0) & ~skipped[:, PART_OF_SPHERE, None]
    earliest_s = least_by_part(np.where(touching.any(2), TIMES_S[touching.argmax(2)], np.inf))

    closest_steps = np.fmin(gaps_m, np.inf).argmin(2)
    tested = (STEPS % DRAWN_STEP_STRIDE == 0) | (closest_steps[..., None] == STEPS)
    zone, sphere, step = np.nonzero(touching & tested)
    pair = zone * len(BodyPart) + PART_OF_SPHERE[sphere]
    factors_m = (shapes.rotations[zone] @ spheres.factors_m[sphere, step]).astype(np.float32)
    drawn_m = (factors_m.reshape(-1, 3) @ DRAWS).reshape(len(zone), *DRAWS.shape)
    drawn_m += shapes.to_local(spheres.centres_m[sphere, step, :, None], zone)
    drawn_gaps_m = shapes.distances_m(drawn_m, zone) - spheres.radii_m[sphere, None]
    entering = drawn_gaps_m <= 0
    within_margins = drawn_gaps_m <= spheres.margins_m[sphere, None]
    return Entries(
        probabilities=_fraction_of_paths(entering, pair, skipped.shape),
        probabilities_with_margins=_fraction_of_paths(within_margins, pair, skipped.shape),
        earliest_s=earliest_s,
        least_gaps_m=least_by_part(np.fmin.reduce(region_gaps_m, 2)),
    )


def _region_gaps(shapes: ZoneShapes, spheres: Spheres, gaps_m: np.ndarray) -> np.ndarray:
    """What each sphere's margin and 95% region, measured towards the zone, leave of its gap: (zones, spheres, 31)."""
    directions = shapes.directions_to(spheres.centres_m)
    factors_m = np.ascontiguousarray(spheres.factors_m.reshape(-1, 3, 3).transpose(1, 2, 0), np.float32)
    projected_m = np.einsum("zin,ijn->zjn", directions, factors_m)
    sigmas_m = np.sqrt(np.einsum("zjn,zjn->zn", projected_m, projected_m)).reshape(gaps_m.shape)
    return gaps_m - spheres.margins_m[:, None] - REGION_SIGMAS * sigmas_m


def _fraction_of_paths(flags: np.ndarray, pair: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A path counts if it is flagged in any row of its pair of zone and part. The rows are sorted by pair."""
    fractions = np.zeros(shape)
    if len(pair):
        starts = np.flatnonzero(np.diff(pair, prepend=-1))
        # The 64 flags of a row are packed into one word, so that one `or` joins two rows.
        words = np.bitwise_or.reduceat(np.packbits(flags).view(np.uint64), starts)
        fractions.flat[pair[starts]] = np.unpackbits(words.view(np.uint8)).reshape(len(starts), -1).mean(1)
    return fractions
