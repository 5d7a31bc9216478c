"""RGB-D odometry: follow a keyframe's corners with Lucas-Kanade, away from the hands."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics, rescale_px
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, Estimate, adjoint, invert, move_covariance, transform
from ego_forecast_ros.head.solver import MIN_INLIERS, Fit, fit_pose
from ego_forecast_ros.images.sampling import read_at, shrink

WORKING_PIXELS = 320 * 240
CELL_PX = 10  # one corner per cell, at half the working size
MIN_CORNER_STRENGTH = 1.5e-4
MIN_DEPTH_M, MAX_DEPTH_M = 0.1, 12.0
LK_WINDOW_PX, LK_LEVELS = 9, 3
MAX_PATCH_DIFFERENCE = 40  # mean grey levels
HAND_MARGIN = np.ones((3, 3), np.uint8)
# A keyframe is replaced when too few of its corners survive, or when the view has changed enough to warp them.
KEEP_SHARE, KEEP_TURN_RAD, KEEP_SHIFT_M = 0.6, 0.07, 0.05
# Each replacement adds an error for good, so a still camera keeps its keyframes while arms pass over the corners.
STILL_CHANGE, MIN_STILL_INLIERS, SPARE_KEYFRAMES = 0.2, 2 * MIN_INLIERS, 5
UNSEEN_MOTION = np.diag([0.1**2] * 3 + [0.3**2] * 3)  # added to the covariance at each break


@dataclass(frozen=True, eq=False)
class _View:
    """One frame, as the tracker reads it. Pixels are in the full image, except where they meet `grey`."""

    grey: np.ndarray
    depth_m: np.ndarray
    intrinsics: Intrinsics
    hands: np.ndarray  # nonzero on and beside the hands, at any size

    def pixels_in(self, image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        return rescale_px(pixels, _size(self.depth_m), _size(image))

    def pixels_from(self, image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        return rescale_px(pixels, _size(image), _size(self.depth_m))

    def depths_at(self, pixels: np.ndarray) -> np.ndarray:
        """NaN in holes and on the edges of things, where depth belongs to either side."""
        cross = max(len(self.depth_m) // 240, 1) * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        around_m = read_at(self.depth_m, pixels + cross[:, None])
        near_m, far_m = around_m.min(0), around_m.max(0)
        return np.where((near_m > MIN_DEPTH_M) & (far_m < np.minimum(1.06 * near_m, MAX_DEPTH_M)), around_m[0], np.nan)

    def clear_of_hands(self, pixels: np.ndarray) -> np.ndarray:
        inside = ((pixels >= 0) & (pixels <= np.array(_size(self.depth_m)) - 1)).all(1)
        return inside & (read_at(self.hands, self.pixels_in(self.hands, pixels)) == 0)


@dataclass(frozen=True, eq=False)
class _Keyframe:
    grey: np.ndarray
    corners_px: np.ndarray  # in `grey`
    points_m: np.ndarray
    world_T_key: np.ndarray
    covariance: np.ndarray


class _Move(NamedTuple):
    """All that follows from a fit."""

    fit: Fit
    pixels: np.ndarray  # that it rests on
    camera_T_previous: np.ndarray
    world_T_camera: np.ndarray
    covariance: np.ndarray
    estimate: Estimate
    change: float
    outworn: bool


class Odometry:
    """The world starts at the first camera, with x forward and z up. After a break it resumes from the last pose."""

    def __init__(self) -> None:
        self._keyframe: _Keyframe | None = None
        self._spares: deque[_Keyframe] = deque(maxlen=SPARE_KEYFRAMES)
        self._world_T_camera = BODY_T_OPTICAL
        self._covariance = np.zeros((6, 6))  # of a small shift and turn of the world
        self._camera_T_key = self._camera_T_previous = np.eye(4)

    def step(self, rgb: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics, hands: np.ndarray) -> Estimate | None:
        """Return the camera in the world, or None if lost. `hands` is true on what to ignore, at any resolution."""
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        scale = min((WORKING_PIXELS / grey.size) ** 0.5, 1)
        grey = shrink(grey, (round(grey.shape[1] * scale), round(grey.shape[0] * scale)))
        view, key = _View(grey, depth_m, intrinsics, _with_margin(hands)), self._keyframe
        if key is None:
            return _estimate(self._world_T_camera, self._covariance) if self._take_keyframe(view) else None
        move = self._track(view)
        if not move:
            self._camera_T_previous = np.eye(4)
            self._covariance = key.covariance + _in_world(self._world_T_camera, UNSEEN_MOTION)
            self._spares.clear()
            self._take_keyframe(view)
            return None
        self._camera_T_previous, self._camera_T_key = move.camera_T_previous, move.fit.camera_T_key
        self._world_T_camera, self._covariance = move.world_T_camera, move.covariance
        if move.change > STILL_CHANGE:
            self._spares.clear()
        if move.outworn and not self._reuse_keyframe(view):
            self._spares.append(key)
            self._take_keyframe(view)
        return move.estimate

    def _reuse_keyframe(self, view: _View) -> bool:
        """Go back to an earlier keyframe of this same view, if the arms have uncovered its corners."""
        for key in self._spares:
            followed = _follow(key, view, invert(self._world_T_camera) @ key.world_T_key)
            if followed and _change(followed[0]) < STILL_CHANGE and len(followed[1]) > 1.5 * MIN_STILL_INLIERS:
                self._spares[self._spares.index(key)] = self._keyframe or key
                self._keyframe, self._camera_T_key = key, followed[0].camera_T_key
                return True
        return False

    def _track(self, view: _View) -> _Move | None:
        if (key := self._keyframe) is None:
            return None
        followed = _follow(key, view, self._camera_T_previous @ self._camera_T_key)
        if not (followed := followed or _follow(key, view, self._camera_T_key)):  # the head may have stopped dead
            return None
        fit, pixels = followed
        world_T_camera, change = key.world_T_key @ invert(fit.camera_T_key), _change(fit)
        covariance = key.covariance + _in_world(world_T_camera, fit.covariance)
        wanted = KEEP_SHARE * len(key.points_m) if change > STILL_CHANGE else MIN_STILL_INLIERS
        return _Move(
            fit=fit,
            pixels=pixels,
            camera_T_previous=fit.camera_T_key @ invert(self._camera_T_key),
            world_T_camera=world_T_camera,
            covariance=covariance,
            estimate=_estimate(world_T_camera, covariance),
            change=change,
            outworn=change > 1 or len(pixels) < wanted,
        )

    def _take_keyframe(self, view: _View) -> bool:
        """Make this view the keyframe, if it has enough corners with depth."""
        pixels, points_m = _find_corners(view)
        if (usable := view.clear_of_hands(pixels)).sum() < 1.5 * MIN_INLIERS:
            return False
        corners_px = view.pixels_in(view.grey, pixels[usable]).astype(np.float32)
        self._keyframe = _Keyframe(view.grey, corners_px, points_m[usable], self._world_T_camera, self._covariance)
        self._camera_T_key = np.eye(4)
        return True


def _in_world(world_T_camera: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    lift = adjoint(world_T_camera)
    return lift @ covariance @ lift.T


def _estimate(world_T_camera: np.ndarray, covariance: np.ndarray) -> Estimate:
    return Estimate(world_T_camera.copy(), move_covariance(covariance, world_T_camera[:3, 3]))


def _follow(key: _Keyframe, view: _View, guess_camera_T_key: np.ndarray) -> tuple[Fit, np.ndarray] | None:
    """Return the fit, and the pixels that it rests on."""
    if key.grey.shape != view.grey.shape:
        return None
    guesses_px = np.fmax(view.intrinsics.project(transform(guess_camera_T_key, key.points_m)), -1)  # NaN is outside
    tried = np.flatnonzero(view.clear_of_hands(guesses_px))
    if len(tried) < MIN_INLIERS:
        return None
    found_px, status, difference = cv2.calcOpticalFlowPyrLK(
        key.grey,
        view.grey,
        key.corners_px[tried],
        view.pixels_in(view.grey, guesses_px[tried]).astype(np.float32),
        winSize=(LK_WINDOW_PX, LK_WINDOW_PX),
        maxLevel=LK_LEVELS,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    found_px = view.pixels_from(view.grey, found_px)
    good = (status.ravel() == 1) & (difference.ravel() < MAX_PATCH_DIFFERENCE) & view.clear_of_hands(found_px)
    fit = fit_pose(key.points_m[tried[good]], view.intrinsics.rays(found_px[good]), view.depths_at(found_px[good]))
    return fit and (fit, found_px[good][fit.inliers])


def _change(fit: Fit) -> float:
    """How far the camera is from the keyframe, as a share of what warps its corners."""
    turn_rad = math.acos(min((fit.camera_T_key[:3, :3].trace() - 1) / 2, 1))
    return max(turn_rad / KEEP_TURN_RAD, math.hypot(*fit.camera_T_key[:3, 3]) / KEEP_SHIFT_M)


def _find_corners(view: _View) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels and points of the best corner in each cell, where it has depth."""
    half = cv2.resize(view.grey, None, fx=0.5, fy=0.5)
    rows, columns = len(half) // CELL_PX, half.shape[1] // CELL_PX
    strength = cv2.cornerMinEigenVal(half, 3)[: rows * CELL_PX, : columns * CELL_PX]
    strength[:2] = strength[-2:] = strength[:, :2] = strength[:, -2:] = 0
    cells = strength.reshape(rows, CELL_PX, columns, CELL_PX).swapaxes(1, 2).reshape(-1, CELL_PX**2)
    cell = np.flatnonzero(cells.max(1) > MIN_CORNER_STRENGTH)
    best = cells[cell].argmax(1)
    corners = CELL_PX * np.array(divmod(cell, columns)) + divmod(best, CELL_PX)
    pixels = view.pixels_from(half, corners[::-1].T)
    depths_m = view.depths_at(pixels)
    known = ~np.isnan(depths_m)
    return pixels[known], view.intrinsics.rays(pixels[known]) * depths_m[known, None]


def _with_margin(hands: np.ndarray) -> np.ndarray:
    return cv2.dilate(hands.view(np.uint8), HAND_MARGIN)


def _size(image: np.ndarray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]
