"""Create a keyframe's landmarks, and label those that are not on the room."""

import cv2
import numpy as np

from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.head.keyframe import Keyframe, Landmarks, Tracks, is_in_front
from ego_forecast_ros.head.segmentation import MIN_INLIERS
from ego_forecast_ros.head.uncertainty import distance
from ego_forecast_ros.head.view import CELL_PX, View, find_corners

MIN_SPACING_PX = 0.6 * CELL_PX
PATCH_OFFSETS_PX = 2.0 * (np.indices((5, 5)).reshape(2, -1).T - 2)
MIN_CORRELATION = 0.4  # between two patches of one surface; empirical
# A new landmark is dynamic if enough of its nearest neighbours are.
NEIGHBOURS = 5
SEVERAL = 2
MAJORITY = 3
NEIGHBOUR_FRACTION = 0.3  # of its distance from the camera: how far away a neighbour may be
# A dynamic landmark becomes static by staying in place this long, while the wearer, who may be carrying it, moves.
PROBATION_S = 1.0
PROBATION_TRAVEL_M = 0.05
FAST_TURN_RAD_S = 0.6  # beyond this, blur and a rolling shutter displace the room's landmarks too


def first_landmarks(view: View, world_T_camera: np.ndarray, time_s: float) -> Landmarks:
    """Landmarks with no history, which are taken to be static."""
    return _at_corners(view, find_corners(view.grey), world_T_camera, time_s)


def next_landmarks(
    previous: Keyframe, tracks: Tracks, in_place: np.ndarray, view: View, world_T_camera: np.ndarray, time_s: float
) -> Landmarks:
    """Keep the tracks that are `in_place`, with their history, and fill the gaps between them with new landmarks."""
    kept = _handed_on(previous.landmarks, tracks, in_place, world_T_camera, time_s)
    corners_px = find_corners(view.grey)
    in_gaps = _squared_distances(corners_px, kept.pixels).min(1, initial=np.inf) > MIN_SPACING_PX**2
    new = _at_corners(view, corners_px[in_gaps], world_T_camera, time_s)
    static_m = kept.points_m[~kept.dynamic]
    changed, unchanged = _compare(previous, view, world_T_camera, new)
    # One changed patch is often only blur or a misplaced corner.
    changed &= is_among(new, new.points_m[changed], np.vstack([static_m, new.points_m[unchanged]]), MAJORITY)
    old = previous.landmarks
    moved = old.dynamic & view.contains(view.project(transform(invert(world_T_camera), old.points_m)))
    # The label spreads readily only from a body that is seen to move, so that a mistaken one dies out.
    if old.dynamic[tracks.indices[~in_place]].sum() < MIN_INLIERS:
        moved[tracks.indices[in_place]] = False
    beside_moved = is_among(new, np.vstack([old.points_m[moved], new.points_m[changed]]), static_m)
    _, turned_rad = distance(world_T_camera, previous.world_T_camera)
    if turned_rad > FAST_TURN_RAD_S * (time_s - previous.time_s):
        beside_moved &= ~unchanged
    amid_dynamic = is_among(new, kept.points_m[kept.dynamic], static_m, NEIGHBOURS)
    new = new._replace(dynamic=changed | beside_moved | amid_dynamic)
    return Landmarks(*map(np.concatenate, zip(kept, new, strict=True)))


def is_among(landmarks: Landmarks, dynamic_m: np.ndarray, static_m: np.ndarray, needed: int = SEVERAL) -> np.ndarray:
    """Which landmarks have the `needed` number of dynamic points among their nearest neighbours."""
    if len(dynamic_m) < needed:
        return np.zeros_like(landmarks.dynamic)
    dynamic_m2 = np.sort(_squared_distances(landmarks.points_m, dynamic_m), axis=1)[:, needed - 1]
    nearer_static = (_squared_distances(landmarks.points_m, static_m) < dynamic_m2[:, None]).sum(1)
    reach_m = NEIGHBOUR_FRACTION * np.linalg.norm(landmarks.points_m - landmarks.created_from_m, axis=1)
    return (nearer_static <= NEIGHBOURS - needed) & (dynamic_m2 < reach_m**2)


def _handed_on(
    old: Landmarks, tracks: Tracks, in_place: np.ndarray, world_T_camera: np.ndarray, time_s: float
) -> Landmarks:
    keep = in_place & ~np.isnan(tracks.matches.depths_m)
    kept = Landmarks(*(values[tracks.indices[keep]] for values in old))
    travelled_m = np.linalg.norm(kept.created_from_m - world_T_camera[:3, 3], axis=1)
    proven = (time_s - kept.created_s > PROBATION_S) & (travelled_m > PROBATION_TRAVEL_M)
    dynamic = kept.dynamic & ~proven
    # Static landmarks are measured afresh. Dynamic ones keep their positions, so that even slow motion adds up.
    measured_m = transform(world_T_camera, tracks.matches.rays[keep] * tracks.matches.depths_m[keep, None])
    points_m = np.where(dynamic[:, None], kept.points_m, measured_m)
    return kept._replace(pixels=tracks.pixels[keep], points_m=points_m, dynamic=dynamic)


def _at_corners(view: View, corners_px: np.ndarray, world_T_camera: np.ndarray, time_s: float) -> Landmarks:
    points_m = view.points_at(corners_px)
    usable = view.clear_of_hands(corners_px) & ~np.isnan(points_m[:, 2])
    count = usable.sum()
    return Landmarks(
        pixels=corners_px[usable],
        points_m=transform(world_T_camera, points_m[usable]),
        created_s=np.full(count, time_s),
        created_from_m=np.full((count, 3), world_T_camera[:3, 3]),
        dynamic=np.zeros(count, bool),
    )


def _compare(
    keyframe: Keyframe, view: View, world_T_camera: np.ndarray, new: Landmarks
) -> tuple[np.ndarray, np.ndarray]:
    """Return which new landmarks are where the keyframe saw empty space or another surface, and which it saw too."""
    if not len(new.pixels):
        return np.zeros(0, bool), np.zeros(0, bool)
    key_T_world = invert(keyframe.world_T_camera)
    in_key_m = transform(key_T_world, new.points_m)
    centres_px = keyframe.view.project(in_key_m)
    seen_m = np.where(keyframe.view.clear_of_hands(centres_px), keyframe.view.depths_at(centres_px), np.nan)
    in_free_space = is_in_front(in_key_m[:, 2], seen_m)
    on_surface = ~np.isnan(seen_m) & ~is_in_front(seen_m, in_key_m[:, 2])
    # Of the change of viewpoint, only the roll is undone: it is what turns a patch.
    roll = (key_T_world @ world_T_camera)[:2, :2]
    before = _normalised_patches(keyframe.view.grey, centres_px[:, None] + PATCH_OFFSETS_PX @ roll.T)
    after = _normalised_patches(view.grey, new.pixels[:, None] + PATCH_OFFSETS_PX)
    alike = (before * after).sum(1) > MIN_CORRELATION
    return in_free_space | (on_surface & ~alike), on_surface & alike & ~in_free_space


def _normalised_patches(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The values at pixels (N, M, 2), with zero mean and unit length along M."""
    x, y = np.moveaxis(pixels, 2, 0).astype(np.float32, order="C")
    patches = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    patches -= patches.mean(1, keepdims=True)
    return patches / np.maximum(np.linalg.norm(patches, axis=1, keepdims=True), 1)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between each of the points (N, D) and each of (M, D)."""
    return (first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T
