"""The space that the wearer occupies, or may within a look-ahead, as solid balls and as a lattice of points."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.trajectories.types import REGION_SIGMAS, Trajectories
from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.body import TIMES_S, Body
from ego_forecast_ros.workspace.drift import DriftMargin
from ego_forecast_ros.workspace.monitor import OUTLIER_RADIUS_M
from ego_forecast_ros.workspace.spheres import SPHERE_MOTION_WEIGHTS, cover
from ego_forecast_ros.workspace.zones import Workspace

STRETCHES = 3  # a sphere's path is covered by this many balls, which keeps a planning scene small
VOXEL_M = 0.1
MAX_VOXELS_PER_SIDE = 48  # a larger space, as with a very uncertain pose, gets larger voxels


class Balls(NamedTuple):
    centres_m: np.ndarray  # (N, 3)
    radii_m: np.ndarray  # (N,)


def occupied_space(
    camera: Estimate, body: Body, trajectories: Trajectories, workspace: Workspace, look_ahead_s: float
) -> Balls:
    """Every part with its margins and its 95% regions. An arm that has no forecast so far ahead is all of its reach."""
    count = int(np.searchsorted(TIMES_S, look_ahead_s)) + 1
    drift = DriftMargin(camera)
    spheres = cover(body, trajectories, np.arange(len(TIMES_S)), workspace.hand_radius_m, drift)
    centres_m = spheres.centres_m[:count, :3].transpose(2, 0, 1) + body.head_m[0]
    radii_m = (spheres.radii_m + spheres.margins_m)[:, None] + _region_radii_m(body, trajectories)[:, :count]

    groups = [_swept(centres_m, radii_m)]
    outlier_radius_m = OUTLIER_RADIUS_M + drift.at_distance(workspace.reach_m)
    groups += [_around(points_m, outlier_radius_m) for points_m in body.outliers_m if len(points_m)]
    if np.isnan(centres_m).any():
        groups.append(reachable_space(camera, body, workspace, look_ahead_s))
    return joined(*groups)


def reachable_space(camera: Estimate, body: Body, workspace: Workspace, look_ahead_s: float) -> Balls:
    """All that the fingertips can reach from where the head is heading."""
    count = int(np.searchsorted(TIMES_S, look_ahead_s)) + 1
    palm_reach_m = np.fmax.reduce(np.linalg.norm(body.palms_m - body.head_m[0], axis=1), initial=workspace.reach_m)
    reach_m = palm_reach_m + max(workspace.hand_radius_m, anatomy.HAND_EXTENT_M)
    radii_m = np.full((1, count), reach_m + DriftMargin(camera).at_distance(reach_m))
    return _swept(body.head_m[None, :count], radii_m)


def joined(*groups: Balls) -> Balls:
    """The same space in fewer balls: without those that are unknown, or that lie inside another."""
    centres_m, radii_m = (np.concatenate(arrays) for arrays in zip(*groups, strict=True))
    known = np.flatnonzero(np.isfinite(centres_m).all(1) & np.isfinite(radii_m))
    order = known[np.argsort(-radii_m[known])]
    centres_m, radii_m = centres_m[order], radii_m[order]
    distances_m = np.linalg.norm(centres_m[:, None] - centres_m, axis=2)
    is_inside_larger = np.tril(distances_m + radii_m[:, None] <= radii_m, -1).any(1)
    return Balls(centres_m[~is_inside_larger], radii_m[~is_inside_larger])


def voxel_centres_m(balls: Balls) -> np.ndarray:
    """The centres (N, 3) of all voxels that the balls may touch. They fill the space, so any slice of it is solid."""
    centres_m, radii_m = balls
    extent_m = (centres_m + radii_m[:, None]).max(0) - (centres_m - radii_m[:, None]).min(0)
    voxel_m = max(VOXEL_M, extent_m.max() / MAX_VOXELS_PER_SIDE)
    centres = centres_m / voxel_m
    radii = radii_m / voxel_m
    lows = np.rint(centres - radii[:, None]).astype(int)
    highs = np.rint(centres + radii[:, None]).astype(int) + 1
    origin = lows.min(0)

    is_touched = np.zeros(highs.max(0) - origin, bool)
    for centre, radius, low, high in zip(centres, radii, lows, highs, strict=True):
        # The squared distance from the ball's centre to each voxel's nearest face, along each axis.
        x, y, z = ((abs(np.arange(low[i], high[i]) - centre[i]) - 0.5).clip(0) ** 2 for i in range(3))
        block = tuple(map(slice, low - origin, high - origin))
        is_touched[block] |= x[:, None, None] + y[:, None] + z <= radius**2
    return (np.argwhere(is_touched) + origin) * voxel_m


def _region_radii_m(body: Body, trajectories: Trajectories) -> np.ndarray:
    """The longest axis of each sphere's 95% region: (spheres, 31)."""
    radii_m = np.zeros((3, len(TIMES_S)))
    largest_variances_m2 = np.linalg.eigvalsh(np.nan_to_num(trajectories.covariances_m2))[..., -1]
    radii_m[:2, 1:] = REGION_SIGMAS * np.sqrt(largest_variances_m2)
    radii_m[2, 1:] = body.head_radii_m
    return SPHERE_MOTION_WEIGHTS.T @ radii_m


def _swept(centres_m: np.ndarray, radii_m: np.ndarray) -> Balls:
    """Cover spheres (N, steps) that move and grow. Each ball is centred on the last, and so largest, of its stretch."""
    last_step = radii_m.shape[1] - 1
    ends = np.linspace(0, last_step, STRETCHES + 1).round().astype(int)
    balls = [Balls(centres_m[:, 0], radii_m[:, 0])]  # a part with no forecast still has a place now
    for first, last in pairwise(ends):
        steps = slice(first, last + 1)
        travel_m = np.linalg.norm(centres_m[:, steps] - centres_m[:, last, None], axis=2)
        balls.append(Balls(centres_m[:, last], (travel_m + radii_m[:, steps]).max(1)))
    return Balls(*map(np.concatenate, zip(*balls, strict=True)))


def _around(points_m: np.ndarray, margin_m: float | np.ndarray) -> Balls:
    """One ball for the points that are seen on an arm outside its capsules."""
    centre_m = (points_m.min(0) + points_m.max(0)) / 2
    radius_m = np.linalg.norm(points_m - centre_m, axis=1).max() + margin_m
    return Balls(centre_m[None], np.array([radius_m]))
