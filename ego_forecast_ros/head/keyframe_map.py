"""A bounded map of trusted keyframes, for closing loops and for recovering the pose after a break."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.geometry.poses import invert, pose_from, rotation_from_vector, transform
from ego_forecast_ros.head.background import contradicts
from ego_forecast_ros.head.keyframe import Keyframe, Tracks, is_in_front
from ego_forecast_ros.head.segmentation import MIN_INLIERS, Segmentation, segment
from ego_forecast_ros.head.view import View

MAX_KEYFRAMES = 64  # about 0.4 MB each
# Distances between viewpoints are in these units. The map keeps its keyframes at least one unit apart.
SPACING_M = 0.15
SPACING_RAD = 0.25
MAX_LOOP_DISTANCE = 1.6  # Lucas-Kanade still follows a warped keyframe from this far

# A pose is confirmed if it finds these fractions of the landmarks that should be visible. All are empirical.
MIN_CONFIRMED_FRACTION = 0.45
FAR_FRACTION = 0.25  # the farthest landmarks are the least likely to be on something that has moved
MIN_FAR_CONFIRMED_FRACTION = 0.35
MIN_FAR_CONFIRMED = 4

ORB_FEATURES = 600
ORB_LEVELS = 4
ORB_PATCH_PX = 21
ORB_FAST_THRESHOLD = 7
CLAHE_CLIP_LIMIT = 3.0
CLAHE_TILES = (4, 4)
MAX_MATCH_RATIO = 0.85  # Lowe's test, of the best match's distance to the second best's
TWIN_BITS = 36  # descriptors this alike, in different places of one image, are repeated texture
TWIN_APART_PX = 8
PNP_ITERATIONS = 300
PNP_ERROR_RAD = 0.015
MIN_PNP_INLIERS = 8
MOTIONS_TRIED = 2  # the best consensus may be on something that has moved


class Location(NamedTuple):
    """A view's pose, measured against a keyframe."""

    keyframe: Keyframe
    tracks: Tracks
    segmentation: Segmentation

    @property
    def world_T_camera(self) -> np.ndarray:
        return invert(self.segmentation.fit.camera_T_world)


class _Features(NamedTuple):
    pixels: np.ndarray
    descriptors: np.ndarray


class KeyframeMap:
    def __init__(self) -> None:
        self._keyframes: list[Keyframe] = []  # the one that was longest unused comes first
        self._features: dict[Keyframe, _Features] = {}  # computed only when the pose is lost
        self._attempts = 0

    def __len__(self) -> int:
        return len(self._keyframes)

    def add(self, keyframe: Keyframe) -> None:
        if keyframe not in self._keyframes:
            self._keep([*self._keyframes[1 - MAX_KEYFRAMES :], keyframe])

    def add_if_new(self, keyframe: Keyframe) -> None:
        """Add a keyframe unless the map has its viewpoint already."""
        if not self._keyframes or self._distances(keyframe.world_T_camera).min() > 1:
            self.add(keyframe)

    def discard_since(self, time_s: float) -> None:
        """Forget the keyframes that may have been corrupted. The world's first keyframe defines it, and so stays."""
        self._keep([key for key in self._keyframes if key.time_s < time_s or not key.covariance.any()])

    def close_loop(self, view: View, world_T_camera: np.ndarray, covariance: np.ndarray) -> Location | None:
        """Measure the pose against a nearby keyframe whose own pose is known better than `covariance`."""
        if not self._keyframes:
            return None
        distances = self._distances(world_T_camera)
        nearby = [self._keyframes[index] for index in np.argsort(distances) if distances[index] < MAX_LOOP_DISTANCE]
        better = [key for key in nearby if key.covariance.trace() < covariance.trace()]
        if not better:
            return None
        # After a failure the next best is tried, because a place may have changed since its keyframe.
        better.sort(key=lambda key: key.covariance.trace())
        keyframe = better[self._attempts % len(better)]
        # The tracked pose guards against a false match, so any part of the nearer room may have changed.
        location = _confirm(keyframe, view, invert(world_T_camera), min_fraction=0)
        self._record(location)
        return location

    def relocalise(self, view: View, last_world_T_camera: np.ndarray) -> Location | None:
        """Search for the view, with no prediction of its pose. Each call tries two keyframes at most."""
        if not self._keyframes:
            return None
        features = _describe(view)
        if len(features.pixels) < MIN_PNP_INLIERS:
            return None
        # The wearer is usually still near the last pose, so those keyframes come round more often than the rest.
        by_distance = np.argsort(self._distances(last_world_T_camera))
        nearest = by_distance[: math.isqrt(len(by_distance))]
        chosen = [nearest[self._attempts % len(nearest)], by_distance[-1 - self._attempts % len(by_distance)]]
        for keyframe in [self._keyframes[index] for index in dict.fromkeys(chosen)]:
            if keyframe not in self._features:
                self._features[keyframe] = _distinctive(_describe(keyframe.view), keyframe)
            for camera_T_world in _poses_from_features(keyframe, self._features[keyframe], view, features):
                if location := _confirm(keyframe, view, camera_T_world, MIN_CONFIRMED_FRACTION):
                    self._record(location)
                    return location
        self._record(None)
        return None

    def _record(self, location: Location | None) -> None:
        if location:
            self._attempts = 0
            self._keyframes.remove(location.keyframe)
            self._keyframes.append(location.keyframe)
        else:
            self._attempts += 1

    def _keep(self, keyframes: list[Keyframe]) -> None:
        self._keyframes = keyframes
        self._features = {key: features for key, features in self._features.items() if key in keyframes}

    def _distances(self, world_T_camera: np.ndarray) -> np.ndarray:
        poses = np.array([key.world_T_camera for key in self._keyframes])
        translations_m = np.linalg.norm(poses[:, :3, 3] - world_T_camera[:3, 3], axis=1)
        cosines = ((poses[:, :3, :3] * world_T_camera[:3, :3]).sum((1, 2)) - 1) / 2
        return np.hypot(translations_m / SPACING_M, np.arccos(cosines.clip(-1, 1)) / SPACING_RAD)


def _confirm(keyframe: Keyframe, view: View, camera_T_world: np.ndarray, min_fraction: float) -> Location | None:
    """Refine a pose against a keyframe. None unless the room, near and far, is where the keyframe has it."""
    landmarks = keyframe.landmarks
    predicted_m = transform(camera_T_world, landmarks.points_m)
    predicted_px = view.project(predicted_m)
    in_view = view.contains(predicted_px) & ~landmarks.dynamic
    if in_view.sum() < MIN_INLIERS:
        return None
    tracks = keyframe.track(view, camera_T_world, warp=True)
    if not tracks:
        return None
    ages_s = keyframe.time_s - landmarks.created_s[tracks.indices]
    segmentation = segment(tracks.matches, camera_T_world, ~landmarks.dynamic[tracks.indices], ages_s)
    if not segmentation or segmentation.rival:
        return None
    landmarks.dynamic[tracks.indices[segmentation.moving]] = True

    confirmed = np.zeros_like(in_view)
    confirmed[tracks.indices[segmentation.fit.inliers]] = True
    depths_m = predicted_m[:, 2]
    hidden = is_in_front(view.depths_at(predicted_px), depths_m) | ~view.clear_of_hands(predicted_px)
    visible = in_view & ~hidden & ~landmarks.dynamic
    far = in_view & (depths_m >= np.quantile(depths_m[in_view], 1 - FAR_FRACTION))
    if confirmed.sum() < min_fraction * visible.sum():
        return None
    if (confirmed & far).sum() < max(MIN_FAR_CONFIRMED, MIN_FAR_CONFIRMED_FRACTION * (visible & far).sum()):
        return None
    if contradicts(keyframe, view, tracks, segmentation.fit):
        return None
    return Location(keyframe, tracks, segmentation)


def _describe(view: View) -> _Features:
    orb = cv2.ORB.create(
        ORB_FEATURES,
        nlevels=ORB_LEVELS,
        edgeThreshold=ORB_PATCH_PX // 2,
        patchSize=ORB_PATCH_PX,
        fastThreshold=ORB_FAST_THRESHOLD,
    )
    allowed = cv2.resize((view.hands == 0).view(np.uint8), view.size, interpolation=cv2.INTER_NEAREST)
    # ORB keeps the strongest corners, so without local equalisation one bold print would take them all.
    equalised = cv2.createCLAHE(CLAHE_CLIP_LIMIT, CLAHE_TILES).apply(view.grey)
    keypoints, descriptors = orb.detectAndCompute(equalised, 255 * allowed)
    if not keypoints:
        return _Features(np.zeros((0, 2)), np.zeros((0, orb.descriptorSize()), np.uint8))
    return _Features(np.array([keypoint.pt for keypoint in keypoints]), descriptors)


def _distinctive(features: _Features, keyframe: Keyframe) -> _Features:
    """Keep the features that have depth and are not on repeated texture."""
    signs = 2 * np.unpackbits(features.descriptors, axis=1).astype(np.float32) - 1
    differing_bits = (signs.shape[1] - signs @ signs.T) / 2
    first, second = np.nonzero(differing_bits < TWIN_BITS)
    apart = np.linalg.norm(features.pixels[first] - features.pixels[second], axis=1) > TWIN_APART_PX
    kept = ~np.isnan(keyframe.view.depths_at(features.pixels))
    kept[first[apart]] = False
    return _Features(features.pixels[kept], features.descriptors[kept])


def _poses_from_features(keyframe: Keyframe, known: _Features, view: View, seen: _Features) -> Iterator[np.ndarray]:
    """Yield each camera_T_world on which enough matched features agree."""
    if len(known.pixels) < MIN_PNP_INLIERS:
        return
    candidates = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(known.descriptors, seen.descriptors, 2)
    matched = [best for best, second in candidates if best.distance < MAX_MATCH_RATIO * second.distance]
    points_m = keyframe.view.points_at(known.pixels[[match.queryIdx for match in matched]])
    rays = view.intrinsics.rays(seen.pixels[[match.trainIdx for match in matched]])
    for _ in range(MOTIONS_TRIED):
        if len(points_m) < MIN_PNP_INLIERS:
            return
        found, rotation_rad, translation_m, inliers = cv2.solvePnPRansac(
            points_m,
            rays[:, :2].copy(),
            np.eye(3),
            np.zeros(4),
            iterationsCount=PNP_ITERATIONS,
            reprojectionError=PNP_ERROR_RAD,
            flags=cv2.SOLVEPNP_AP3P,
        )
        if not found or len(inliers) < MIN_PNP_INLIERS or not np.isfinite(np.append(rotation_rad, translation_m)).all():
            return
        # The last step of solvePnPRansac is inexact for points on one plane.
        chosen = inliers.ravel().astype(int)
        rotation_rad, translation_m = cv2.solvePnPRefineLM(
            points_m[chosen], rays[chosen, :2], np.eye(3), np.zeros(4), rotation_rad, translation_m
        )
        yield pose_from(rotation_from_vector(rotation_rad), translation_m.ravel()) @ invert(keyframe.world_T_camera)
        points_m = np.delete(points_m, chosen, axis=0)
        rays = np.delete(rays, chosen, axis=0)
