"""A small z-buffer renderer for textured rectangles and round-ended limbs."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import invert, transform

NEAR_M = 0.04  # the near clipping plane
FAR_M = 1e5
MIN_INVERSE_DEPTH = 1e-6  # puts whatever is behind the camera beyond FAR_M
EPSILON = 1e-9  # for a panel seen edge-on, and a limb seen end-on
PANEL_HALF_EXTENT = 0.5001  # panels overlap slightly, so that no cracks show between them

# Blinn-Phong shading of the limbs. The numbers only set a plausible look.
SPECULAR_EXPONENT = 14
PEAK_BRIGHTNESS = 1.15  # ambient plus diffuse
EDGE_AMBIENT = 0.7  # the fraction of the ambient light on a surface seen edge-on
FACING_AMBIENT = 0.3  # the further fraction on a surface that faces the camera
WIDTH_PER_BLUR_RADIUS = 200  # normals are blurred over this part of the image's width

CUBE_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
Box = tuple[slice, slice]  # rows and columns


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
    ambient: float  # from 0 to 1
    shine: float  # the highlight's brightness, in 8-bit levels


class _Hits(NamedTuple):
    """Where a limb is visible."""

    pixels: np.ndarray  # flat indices into the image
    depths_m: np.ndarray
    normals: np.ndarray


class Canvas:
    """One view. After drawing, it holds `rgb`, `depth_m` and each pixel's `labels`."""

    def __init__(self, intrinsics: Intrinsics, size: tuple[int, int], world_T_camera: np.ndarray) -> None:
        width, height = size
        self.intrinsics = intrinsics
        self.size = size
        self.camera_T_world = invert(world_T_camera)
        self.rgb = np.zeros((height, width, 3), np.uint8)
        self.depth_m = np.full((height, width), np.inf, np.float32)
        self.labels = np.zeros((height, width), np.uint8)
        # Each pixel's ray is (x, y, 1).
        self._ray_x = ((np.arange(width) - intrinsics.cx) / intrinsics.fx).astype(np.float32)[None]
        self._ray_y = ((np.arange(height) - intrinsics.cy) / intrinsics.fy).astype(np.float32)[:, None]

    def draw_panel(self, panel: Panel) -> None:
        corner_m = transform(self.camera_T_world, panel.corner_m)
        across_m, down_m = np.array([panel.across_m, panel.down_m]) @ self.camera_T_world[:3, :3].T
        outline_m = corner_m + np.array([np.zeros(3), across_m, across_m + down_m, down_m])
        box = self._bounds(_clip_near(outline_m))
        panel_to_camera = np.column_stack([across_m, down_m, corner_m])
        if box is None or abs(np.linalg.det(panel_to_camera)) < EPSILON:
            return

        # The inverse homography takes each ray to (u, v, 1) / depth, where u and v run from 0 to 1 over the panel.
        x, y = self._rays(box)
        u, v, inverse_depth = (_dot_with_rays(row, x, y) for row in np.linalg.inv(panel_to_camera).tolist())
        depth_m = 1 / np.maximum(inverse_depth, MIN_INVERSE_DEPTH)
        u *= depth_m
        v *= depth_m
        is_on_panel = np.maximum(abs(u - 0.5), abs(v - 0.5)) <= PANEL_HALF_EXTENT
        is_visible = is_on_panel & (depth_m < np.minimum(self.depth_m[box], FAR_M))
        part = _bounding_box(is_visible)
        if part is None:
            return

        height, width = panel.texture.shape[:2]
        texture_x = u[part].clip(0, 1) * (width - 1)
        texture_y = v[part].clip(0, 1) * (height - 1)
        colours = cv2.remap(panel.texture, texture_x, texture_y, cv2.INTER_LINEAR)
        cv2.copyTo(colours, is_visible[part].view(np.uint8), self.rgb[box][part])
        np.copyto(self.depth_m[box][part], depth_m[part], where=is_visible[part])

    def draw_limbs(self, limbs: list[Limb], light: Light) -> None:
        """Draw limbs over the panels. They are shaded together, with blurred normals, so that joints look smooth."""
        normals = np.zeros((self.depth_m.size, 3), np.float32)
        is_covered = np.zeros(self.depth_m.size, bool)
        rgb = self.rgb.reshape(-1, 3)
        for limb in limbs:
            hits = self._intersect(limb)
            if hits is None:
                continue
            self.depth_m.ravel()[hits.pixels] = hits.depths_m
            self.labels.ravel()[hits.pixels] = limb.label
            rgb[hits.pixels] = limb.colour
            normals[hits.pixels] = hits.normals
            is_covered[hits.pixels] = True

        blur_px = 2 * (self.size[0] // WIDTH_PER_BLUR_RADIUS) + 1
        normals_image = cv2.blur(normals.reshape(self.rgb.shape), (blur_px, blur_px))
        pixels = np.flatnonzero(is_covered)
        rgb[pixels] = self._shade(rgb.take(pixels, 0), normals_image.reshape(-1, 3).take(pixels, 0), light)

    def _shade(self, colours: np.ndarray, normals: np.ndarray, light: Light) -> np.ndarray:
        to_light = self.camera_T_world[:3, :3] @ light.towards
        halfway = to_light - (0, 0, 1)  # between the directions to the light and to the camera
        ambient = light.ambient * (EDGE_AMBIENT - FACING_AMBIENT * normals[:, 2])
        diffuse = (PEAK_BRIGHTNESS - light.ambient) * (normals @ to_light).clip(0, 1)
        specular = (normals @ halfway / np.linalg.norm(halfway)).clip(0, 1) ** SPECULAR_EXPONENT
        return (colours * (ambient + diffuse)[:, None] + light.shine * specular[:, None]).clip(0, 255)

    def _intersect(self, limb: Limb) -> _Hits | None:
        """Intersect each ray with the limb's sphere that is centred nearest to it. None if the limb is out of view."""
        ends_m = transform(self.camera_T_world, limb.ends_m)
        hull_m = _clip_near(ends_m)[:, None] + max(limb.radii_m) * CUBE_CORNERS
        box = self._bounds(hull_m.reshape(-1, 3))
        if box is None:
            return None
        x, y = self._rays(box)
        start = ends_m[0].astype(np.float32)
        axis = (ends_m[1] - ends_m[0]).astype(np.float32)

        # The point on the limb's axis that is nearest to each ray, as a fraction from its start. A "2" means squared.
        inverse_ray_length2 = 1 / (x * x + (y * y + 1))
        ray_dot_start = _dot_with_rays(start, x, y)
        ray_dot_axis = _dot_with_rays(axis, x, y)
        axis_across_ray2 = np.maximum(axis @ axis - ray_dot_axis * ray_dot_axis * inverse_ray_length2, EPSILON)
        fraction = (ray_dot_start * ray_dot_axis * inverse_ray_length2 - start @ axis) / axis_across_ray2
        fraction = fraction.clip(0, 1)

        # The nearer intersection of each ray with the sphere at that point.
        start_radius_m, end_radius_m = limb.radii_m
        radius_m = start_radius_m + fraction * (end_radius_m - start_radius_m)
        ray_dot_centre = ray_dot_start + fraction * ray_dot_axis
        centre_distance2 = start @ start + fraction * (2 * (start @ axis) + fraction * (axis @ axis))
        half_chord2 = radius_m * radius_m - centre_distance2 + ray_dot_centre * ray_dot_centre * inverse_ray_length2
        depth_m = ray_dot_centre * inverse_ray_length2 - np.sqrt(np.maximum(half_chord2, 0) * inverse_ray_length2)
        is_visible = (half_chord2 > 0) & (depth_m > NEAR_M) & (depth_m < self.depth_m[box])

        visible = np.flatnonzero(is_visible)
        rows, columns = np.divmod(visible, is_visible.shape[1])
        depths_m = depth_m.take(visible)
        surface_m = np.array([x.take(columns) * depths_m, y.take(rows) * depths_m, depths_m])
        normals = (surface_m - start[:, None] - fraction.take(visible) * axis[:, None]) / radius_m.take(visible)
        pixels = (rows + box[0].start) * self.size[0] + columns + box[1].start
        return _Hits(pixels, depths_m, normals.T)

    def _rays(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """The rays' x (1, W) and y (H, 1) within a box."""
        rows, columns = box
        return self._ray_x[:, columns], self._ray_y[rows]

    def _bounds(self, points_m: np.ndarray) -> Box | None:
        """The part of the image that holds the points' projections. None if it is empty."""
        if not len(points_m):
            return None
        in_front_m = np.maximum(points_m, [-np.inf, -np.inf, NEAR_M / 2])
        pixels = self.intrinsics.project(in_front_m)
        min_x, min_y = pixels.min(0).tolist()
        max_x, max_y = pixels.max(0).tolist()
        width, height = self.size
        columns = slice(max(math.floor(min_x), 0), min(math.ceil(max_x) + 1, width))
        rows = slice(max(math.floor(min_y), 0), min(math.ceil(max_y) + 1, height))
        if columns.start >= columns.stop or rows.start >= rows.stop:
            return None
        return rows, columns


def _dot_with_rays(vector: np.ndarray | list[float], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return vector[0] * x + (vector[1] * y + vector[2])


def _bounding_box(flags: np.ndarray) -> Box | None:
    left, top, width, height = cv2.boundingRect(flags.view(np.uint8))
    if not width:
        return None
    return slice(top, top + height), slice(left, left + width)


def _clip_near(polygon_m: np.ndarray) -> np.ndarray:
    """Return the corners, in any order, of the part of a polygon or segment that is beyond the near plane."""
    corners_m = [point_m for point_m in polygon_m if point_m[2] >= NEAR_M]
    if len(corners_m) < len(polygon_m):
        for a, b in zip(polygon_m, np.roll(polygon_m, 1, 0), strict=True):
            crosses_plane = (a[2] >= NEAR_M) != (b[2] >= NEAR_M)
            if crosses_plane:
                corners_m.append(a + (b - a) * (NEAR_M - a[2]) / (b[2] - a[2]))
    return np.array(corners_m).reshape(-1, 3)
