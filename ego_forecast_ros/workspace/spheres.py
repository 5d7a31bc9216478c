"""Cover the body's capsules with spheres, whose distance from a zone is quick to find."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.types import REGION_SIGMAS, Trajectories
from ego_forecast_ros.workspace.body import MOTION_WEIGHTS, Body, BodyPart

# A capsule is divided into this many equal intervals, with a sphere at both ends of each.
INTERVALS = np.array([3, 3, 5, 5, 3, 3, 1, 1])
HANDS = [BodyPart.LEFT, BodyPart.RIGHT]


def _layout() -> tuple[np.ndarray, np.ndarray]:
    """Each sphere's part, and the weights (spheres, 2) of that capsule's two ends in its centre."""
    parts, fractions = [], []
    for part in BodyPart:
        on_palm = [0.0] if part in HANDS else []  # a hand starts with one more, which `cover` moves to the palm
        along = [*on_palm, *np.linspace(0, 1, INTERVALS[part] + 1)]
        parts += [part] * len(along)
        fractions += along
    return np.array(parts), np.column_stack([1 - np.array(fractions), fractions])


PART_OF_SPHERE, END_WEIGHTS = _layout()
FIRST_OF_PART = np.searchsorted(PART_OF_SPHERE, list(BodyPart))
ON_PALM = FIRST_OF_PART[HANDS]
SPHERE_MOTION_WEIGHTS = np.einsum("se,sek->sk", END_WEIGHTS, MOTION_WEIGHTS[PART_OF_SPHERE])


class Spheres(NamedTuple):
    """Times are now, and then the 30 forecast steps."""

    centres_m: np.ndarray  # (spheres, 31, 3); NaN where unknown
    radii_m: np.ndarray  # (spheres,)
    margins_m: np.ndarray  # (spheres,)
    factors_m: np.ndarray  # (spheres, 31, 3, 3): the Cholesky factor of each centre's forecast covariance


def cover(body: Body, trajectories: Trajectories, hand_radius_m: float) -> Spheres:
    ends_m = np.concatenate([body.ends_m[None], body.future_ends_m]).transpose(1, 2, 0, 3)[PART_OF_SPHERE]
    centres_m = ends_m[:, 0] + END_WEIGHTS[:, 1, None, None] * (ends_m[:, 1] - ends_m[:, 0])
    centres_m[ON_PALM, 0] = body.palms_m
    centres_m[ON_PALM, 1:] = trajectories.positions_m
    # Each sphere is enlarged just enough to close the gap between it and its neighbour, and so is its margin.
    lengths_m = np.linalg.norm(body.ends_m[:, 1] - body.ends_m[:, 0], axis=1)
    half_spacings_m = (lengths_m / INTERVALS / 2)[PART_OF_SPHERE]
    capsule_radii_m = body.radii_m[PART_OF_SPHERE]
    capsule_margins_m = (END_WEIGHTS * body.margins_m[PART_OF_SPHERE]).sum(1)
    radii_m = np.hypot(capsule_radii_m, half_spacings_m)
    margins_m = np.hypot(capsule_radii_m + capsule_margins_m, half_spacings_m) - radii_m
    radii_m[ON_PALM] = hand_radius_m
    margins_m[ON_PALM] = 0
    return Spheres(centres_m, radii_m, margins_m, _factors(body, trajectories))


def _factors(body: Body, trajectories: Trajectories) -> np.ndarray:
    """A sphere inherits the forecast errors of the palm and the head as far as it follows them."""
    factors_m = np.zeros((3, 1 + FUTURE_STEPS, 3, 3))
    known = ~np.isnan(trajectories.positions_m[..., 0])
    factors_m[:2, 1:][known] = np.linalg.cholesky(trajectories.covariances_m2[known])
    factors_m[2, 1:] = body.head_radii_m[:, None, None] / REGION_SIGMAS * np.eye(3)
    return (SPHERE_MOTION_WEIGHTS @ factors_m.reshape(3, -1)).reshape(-1, *factors_m.shape[1:])


def least_by_part(values: np.ndarray) -> np.ndarray:
    """From (zones, spheres, ...) to each part's least: (zones, parts, ...). NaN counts only where there is no other."""
    return np.fmin.reduceat(values, FIRST_OF_PART, axis=1)
