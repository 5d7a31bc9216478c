"""A textured room with a table and things on it."""

from dataclasses import dataclass

import numpy as np

from ego_forecast_ros.geometry.poses import rotation_from_vector, unit
from ego_forecast_ros.scene import textures
from ego_forecast_ros.scene.canvas import Light, Limb, Panel
from ego_forecast_ros.scene.recorded import UP

TABLE_SIZE_M = np.array([1.7, 0.04, 0.95])
TABLE_HEIGHT_M = 0.76


@dataclass(frozen=True)
class Room:
    panels: list[Panel]  # nearest first, which saves texturing hidden ones
    limbs: list[Limb]
    light: Light
    targets_m: np.ndarray  # (N, 3): the tops of the things to reach for


def build_room(rng: np.random.Generator, table_top_m: np.ndarray, half_width_m: float) -> Room:
    """Furnish a square room around the centre of the table top. The wearer's side is +z."""
    light = Light(unit(UP + rng.normal(0, 0.45, 3)), rng.uniform(0.4, 0.7), rng.uniform(5, 45))
    panels, limbs, targets_m = [], [], []
    places = [(x, z) for z in (0.03, -0.25) for x in (-0.52, -0.3, -0.1, 0.1, 0.3, 0.52)]
    for x, z in places + rng.uniform(-0.045, 0.045, (len(places), 2)):
        base_m, size_m = table_top_m + (x, 0, z), rng.uniform((0.05, 0.04, 0.05), (0.11, 0.11, 0.11))
        if rng.random() < 0.6:
            wrapper = textures.scatter(rng, textures.plaster(rng, (64, 64), textures.paint(rng)), 9, 45)
            panels += _box(base_m, size_m, rng.uniform(0, np.pi), [wrapper] * 5, light)
        else:
            radius_m = size_m[0] * 0.4
            ends_m = base_m + np.outer([radius_m, max(size_m[1] - radius_m, radius_m)], UP)
            limbs.append(Limb(ends_m, (radius_m, radius_m), textures.paint(rng)))
        if z > -0.1 and abs(x) < 0.4:
            targets_m.append(base_m + size_m[1] * UP)

    size = (1024, 576)
    top = textures.wood(rng, size) if rng.random() < 0.6 else textures.plaster(rng, size, textures.paint(rng))
    edge = np.ascontiguousarray(top[:16])
    faces = [textures.scatter(rng, top, 130, 95), *[edge] * 4]
    panels += _box(table_top_m - TABLE_SIZE_M * UP, TABLE_SIZE_M, 0, faces, light)
    walls = [textures.scatter(rng, textures.plaster(rng, (640, 384), textures.paint(rng)), 110, 110) for _ in range(2)]
    floor = textures.scatter(rng, textures.wood(rng, (640, 640)), 90, 50)
    floor_m, room_m = table_top_m - TABLE_HEIGHT_M * UP, np.array([2 * half_width_m, 3.0, 2 * half_width_m])
    shell = _box(floor_m, room_m, 0, [walls[0], *walls, *walls], light)
    return Room(
        [*panels, shell[0]._replace(corner_m=shell[0].corner_m - room_m * UP, texture=floor), *shell],
        limbs,
        light,
        np.array(targets_m),
    )


def _box(base_m: np.ndarray, size_m: np.ndarray, yaw_rad: float, faces: list[np.ndarray], light: Light) -> list[Panel]:
    """Return the top and four sides, with their shading baked in."""
    x, y, z = size_m[:, None] * rotation_from_vector(yaw_rad * UP).T
    corner_m = base_m + y - (x + z) / 2
    sides = [(corner_m, x, z), (corner_m, x, -y), (corner_m, z, -y), (corner_m + z, x, -y), (corner_m + x, z, -y)]
    panels = []
    for (origin_m, across_m, down_m), face in zip(sides, faces, strict=True):
        shade = light.ambient + (1 - light.ambient) * abs(unit(np.cross(across_m, down_m)) @ light.towards)
        panels.append(Panel(origin_m, across_m, down_m, textures.to_bytes(face * np.float32(shade))))
    return panels
