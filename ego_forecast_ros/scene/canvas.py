"""A small z-buffer renderer for textured rectangles and round-ended limbs."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import invert, transform

NEAR_M = 0.04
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
        if front.any():
            height, width = panel.texture.shape[:2]
            colour = cv2.remap(panel.texture, u.clip(0, 1) * (width - 1), v.clip(0, 1) * (height - 1), cv2.INTER_LINEAR)
            cv2.copyTo(colour, front.view(np.uint8), self.rgb[box])
            np.copyto(self.depth_m[box], depth_m, where=front)

    def draw_limbs(self, limbs: list[Limb], light: Light) -> None:
        """Draw limbs over the panels, shading them together so that joints blend like flesh."""
        normals = np.zeros((*self.depth_m.shape, 3), np.float32)
        covered = np.zeros_like(self.labels)
        for limb in limbs:
            if hit := self._hit(limb):
                box, front, depth_m, normal = hit
                self.depth_m[box][front], normals[box][front], covered[box][front] = depth_m, normal, 1
                self.rgb[box][front], self.labels[box][front] = limb.colour, limb.label
        where = np.nonzero(covered)
        blur = self.size[0] // 200 * 2 + 1
        normal = cv2.blur(normals, (blur, blur))[where]
        towards = self.camera_T_world[:3, :3] @ light.towards
        halfway = towards - (0, 0, 1)
        gleam = (normal @ halfway / np.linalg.norm(halfway)).clip(0, 1) ** 14
        shade = light.ambient * (0.7 - 0.3 * normal[:, 2]) + (1.15 - light.ambient) * (normal @ towards).clip(0, 1)
        self.rgb[where] = (self.rgb[where] * shade[:, None] + light.shine * gleam[:, None]).clip(0, 255)

    def _hit(self, limb: Limb) -> tuple[Box, np.ndarray, np.ndarray, np.ndarray] | None:
        """Intersect each ray with the swept sphere that is centred nearest to it."""
        ends = transform(self.camera_T_world, limb.ends_m)
        cube = max(limb.radii_m) * np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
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
        rows, columns = np.nonzero(front)
        depth_m = depth_m[front]
        surface_m = np.column_stack([x[0, columns] * depth_m, y[rows, 0] * depth_m, depth_m])
        return box, front, depth_m, (surface_m - start - along[front][:, None] * axis) / radius_m[front][:, None]

    def _bounds(self, points_m: np.ndarray) -> Box | None:
        if not len(points_m):
            return None
        pixels = self.intrinsics.project(np.maximum(points_m, [-np.inf, -np.inf, NEAR_M / 2]))
        left, top = np.floor(pixels.min(0)).clip(0, self.size).astype(int)
        right, bottom = (np.ceil(pixels.max(0)) + 1).clip(0, self.size).astype(int)
        return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None


def _clip_near(polygon_m: np.ndarray) -> np.ndarray:
    """Return the corners of the part of a polygon, or of a segment, that is in front of the camera."""
    kept = [point for point in polygon_m if point[2] >= NEAR_M]
    if len(kept) < len(polygon_m):
        for a, b in zip(polygon_m, np.roll(polygon_m, 1, 0), strict=True):
            if (a[2] >= NEAR_M) != (b[2] >= NEAR_M):
                kept.append(a + (b - a) * (NEAR_M - a[2]) / (b[2] - a[2]))
    return np.array(kept).reshape(-1, 3)
