"""A small z-buffer renderer for textured rectangles and round-ended limbs."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import invert, transform

NEAR_M = 0.04
CUBE = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
Box = tuple[slice, slice]


class Panel(NamedTuple):
    """A rectangle, seen from both sides; its edges run along the texture's width and height."""

    corner_m: np.ndarray
    across_m: np.ndarray
    down_m: np.ndarray
    texture: np.ndarray


class Limb(NamedTuple):
    """A sphere swept from one end to the other, changing radius as it goes."""

    ends_m: np.ndarray  # (2, 3)
    radii_m: tuple[float, float]
    colour: np.ndarray
    label: int = 0


@dataclass(frozen=True)
class Light:
    towards: np.ndarray  # unit vector, in the world
    ambient: float
    shine: float


class Canvas:
    """One view. After drawing, it holds `rgb`, `depth_m` and each pixel's `labels`."""

    def __init__(self, intrinsics: Intrinsics, size: tuple[int, int], world_T_camera: np.ndarray) -> None:
        self.intrinsics, self.size, self.camera_T_world = intrinsics, size, invert(world_T_camera)
        self.rgb = np.zeros((size[1], size[0], 3), np.uint8)
        self.depth_m = np.full(size[::-1], np.inf, np.float32)
        self.labels = np.zeros(size[::-1], np.uint8)
        self._x = ((np.arange(size[0]) - intrinsics.cx) / intrinsics.fx).astype(np.float32)[None]
        self._y = ((np.arange(size[1]) - intrinsics.cy) / intrinsics.fy).astype(np.float32)[:, None]

    def draw_panel(self, panel: Panel) -> None:
        corner = transform(self.camera_T_world, panel.corner_m)
        across, down = np.array([panel.across_m, panel.down_m]) @ self.camera_T_world[:3, :3].T
        box = self._bounds(_clip_near(corner + np.array([0 * down, across, across + down, down])))
        basis = np.column_stack([across, down, corner])
        if box is None or abs(np.linalg.det(basis)) < 1e-9:
            return
        x, y = self._x[:, box[1]], self._y[box[0]]
        u, v, inverse_depth = (a * x + (b * y + c) for a, b, c in np.linalg.inv(basis).tolist())
        depth_m = 1 / np.maximum(inverse_depth, 1e-6)
        u *= depth_m
        v *= depth_m
        front = (np.maximum(abs(u - 0.5), abs(v - 0.5)) <= 0.5001) & (depth_m < np.minimum(self.depth_m[box], 1e5))
        if part := _around(front):
            height, width = panel.texture.shape[:2]
            x, y = u[part].clip(0, 1) * (width - 1), v[part].clip(0, 1) * (height - 1)
            cv2.copyTo(
                cv2.remap(panel.texture, x, y, cv2.INTER_LINEAR), front[part].view(np.uint8), self.rgb[box][part]
            )
            np.copyto(self.depth_m[box][part], depth_m[part], where=front[part])

    def draw_limbs(self, limbs: list[Limb], light: Light) -> None:
        """Draw limbs over the panels, shading them together so that joints blend like flesh."""
        normals, covered = np.zeros((self.depth_m.size, 3), np.float32), np.zeros(self.depth_m.size, bool)
        rgb = self.rgb.reshape(-1, 3)
        for limb in limbs:
            if hit := self._hit(limb):
                where, depth_m, normal = hit
                self.depth_m.ravel()[where], self.labels.ravel()[where] = depth_m, limb.label
                normals[where], covered[where], rgb[where] = normal, True, limb.colour
        where, blur = np.flatnonzero(covered), self.size[0] // 200 * 2 + 1
        normal = cv2.blur(normals.reshape(self.rgb.shape), (blur, blur)).reshape(-1, 3).take(where, 0)
        towards = self.camera_T_world[:3, :3] @ light.towards
        halfway = towards - (0, 0, 1)
        gleam = (normal @ halfway / np.linalg.norm(halfway)).clip(0, 1) ** 14
        shade = light.ambient * (0.7 - 0.3 * normal[:, 2]) + (1.15 - light.ambient) * (normal @ towards).clip(0, 1)
        rgb[where] = (rgb.take(where, 0) * shade[:, None] + light.shine * gleam[:, None]).clip(0, 255)

    def _hit(self, limb: Limb) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Intersect each ray with the swept sphere that is centred nearest to it: flat indices, depths and normals."""
        ends = transform(self.camera_T_world, limb.ends_m)
        cube = max(limb.radii_m) * CUBE
        box = self._bounds((_clip_near(ends)[:, None] + cube).reshape(-1, 3))
        if box is None:
            return None
        x, y = self._x[:, box[1]], self._y[box[0]]
        start, axis = ends[0].astype(np.float32), (ends[1] - ends[0]).astype(np.float32)
        per_length2 = 1 / (x * x + (y * y + 1))
        ray_start, ray_axis = (v[0] * x + (v[1] * y + v[2]) for v in (start, axis))
        across2 = np.maximum(axis @ axis - ray_axis * ray_axis * per_length2, 1e-9)
        along = ((ray_start * ray_axis * per_length2 - start @ axis) / across2).clip(0, 1)
        ray_centre = ray_start + along * ray_axis
        radius_m = limb.radii_m[0] + along * (limb.radii_m[1] - limb.radii_m[0])
        centre2 = start @ start + along * (2 * (start @ axis) + along * (axis @ axis))
        inside2 = radius_m * radius_m - centre2 + ray_centre * ray_centre * per_length2
        depth_m = ray_centre * per_length2 - np.sqrt(np.maximum(inside2, 0) * per_length2)
        front = (inside2 > 0) & (depth_m > NEAR_M) & (depth_m < self.depth_m[box])
        hits = np.flatnonzero(front)
        rows, columns = np.divmod(hits, front.shape[1])
        depth_m = depth_m.take(hits)
        surface_m = np.array([x.take(columns) * depth_m, y.take(rows) * depth_m, depth_m])
        normals = (surface_m - start[:, None] - along.take(hits) * axis[:, None]) / radius_m.take(hits)
        return (rows + box[0].start) * self.size[0] + columns + box[1].start, depth_m, normals.T

    def _bounds(self, points_m: np.ndarray) -> Box | None:
        if not len(points_m):
            return None
        pixels = self.intrinsics.project(np.maximum(points_m, [-np.inf, -np.inf, NEAR_M / 2]))
        (left, top), (right, bottom) = pixels.min(0).tolist(), pixels.max(0).tolist()
        left, right = max(math.floor(left), 0), min(math.ceil(right) + 1, self.size[0])
        top, bottom = max(math.floor(top), 0), min(math.ceil(bottom) + 1, self.size[1])
        return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None


def _around(flags: np.ndarray) -> Box | None:
    left, top, width, height = cv2.boundingRect(flags.view(np.uint8))
    return (slice(top, top + height), slice(left, left + width)) if width else None


def _clip_near(polygon_m: np.ndarray) -> np.ndarray:
    """Return the corners of the part of a polygon, or of a segment, that is in front of the camera."""
    kept = [point for point in polygon_m if point[2] >= NEAR_M]
    if len(kept) < len(polygon_m):
        for a, b in zip(polygon_m, np.roll(polygon_m, 1, 0), strict=True):
            if (a[2] >= NEAR_M) != (b[2] >= NEAR_M):
                kept.append(a + (b - a) * (NEAR_M - a[2]) / (b[2] - a[2]))
    return np.array(kept).reshape(-1, 3)
