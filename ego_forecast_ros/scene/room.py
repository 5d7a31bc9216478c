"""A textured room with a table and things on it."""

from dataclasses import dataclass

import numpy as np

from ego_forecast_ros.geometry.poses import rotation_from_vector, unit
from ego_forecast_ros.scene import textures
from ego_forecast_ros.scene.canvas import Light, Limb, Panel
from ego_forecast_ros.scene.recorded import UP

TABLE_SIZE_M = np.array([1.7, 0.04, 0.95])
TABLE_HEIGHT_M = 0.76
ROOM_HEIGHT_M = 3.0
WOODEN_TABLE_PROBABILITY = 0.6

# Objects stand on a jittered grid on the table, measured from its centre. Each is a box or an upright capsule.
OBJECT_COLUMNS_M = (-0.52, -0.3, -0.1, 0.1, 0.3, 0.52)
OBJECT_ROWS_M = (0.03, -0.25)
OBJECT_JITTER_M = 0.045
MIN_OBJECT_SIZE_M = (0.05, 0.04, 0.05)
MAX_OBJECT_SIZE_M = (0.11, 0.11, 0.11)
BOX_PROBABILITY = 0.6
CAPSULE_RADIUS_FRACTION = 0.4  # of the object's width
# The wearer reaches only for objects in the near row, and not for those at its ends.
MIN_TARGET_Z_M = -0.1
MAX_TARGET_X_M = 0.4

# Texture sizes, as (width, height).
BOX_TEXTURE_PX = (64, 64)
TABLE_TEXTURE_PX = (1024, 576)
WALL_TEXTURE_PX = (640, 384)
FLOOR_TEXTURE_PX = (640, 640)
TABLE_EDGE_ROWS = 16  # of the table's texture, reused for its edges


@dataclass(frozen=True)
class Room:
    panels: list[Panel]  # nearest first, which saves texturing hidden ones
    limbs: list[Limb]
    light: Light
    targets_m: np.ndarray  # (N, 3): the tops of the objects to reach for


def build_room(rng: np.random.Generator, table_top_m: np.ndarray, half_width_m: float) -> Room:
    """Furnish a square room around the centre of the table top. The wearer's side is +z."""
    light = Light(towards=unit(UP + rng.normal(0, 0.45, 3)), ambient=rng.uniform(0.4, 0.7), shine=rng.uniform(5, 45))
    boxes, capsules, targets_m = _objects(rng, table_top_m, light)
    table = _table(rng, table_top_m, light)
    enclosure = _enclosure(rng, table_top_m - TABLE_HEIGHT_M * UP, half_width_m, light)
    return Room(boxes + table + enclosure, capsules, light, targets_m)


def _objects(
    rng: np.random.Generator, table_top_m: np.ndarray, light: Light
) -> tuple[list[Panel], list[Limb], np.ndarray]:
    """Return the boxes' panels, the capsules, and the tops of the objects that are within reach."""
    panels = []
    capsules = []
    targets_m = []
    grid_m = np.array([(x, z) for z in OBJECT_ROWS_M for x in OBJECT_COLUMNS_M])
    for x, z in grid_m + rng.uniform(-OBJECT_JITTER_M, OBJECT_JITTER_M, grid_m.shape):
        base_m = table_top_m + (x, 0, z)
        size_m = rng.uniform(MIN_OBJECT_SIZE_M, MAX_OBJECT_SIZE_M)
        width_m, height_m, _ = size_m
        if rng.random() < BOX_PROBABILITY:
            plain = textures.plaster(rng, BOX_TEXTURE_PX, textures.paint(rng))
            face = textures.scatter(rng, plain, count=9, largest_px=45)
            panels += _box(base_m, size_m, rng.uniform(0, np.pi), [face] * 5, light)
        else:
            radius_m = width_m * CAPSULE_RADIUS_FRACTION
            end_heights_m = [radius_m, max(height_m - radius_m, radius_m)]
            capsules.append(Limb(base_m + np.outer(end_heights_m, UP), (radius_m, radius_m), textures.paint(rng)))
        if z > MIN_TARGET_Z_M and abs(x) < MAX_TARGET_X_M:
            targets_m.append(base_m + height_m * UP)
    return panels, capsules, np.array(targets_m)


def _table(rng: np.random.Generator, table_top_m: np.ndarray, light: Light) -> list[Panel]:
    if rng.random() < WOODEN_TABLE_PROBABILITY:
        plain = textures.wood(rng, TABLE_TEXTURE_PX)
    else:
        plain = textures.plaster(rng, TABLE_TEXTURE_PX, textures.paint(rng))
    top = textures.scatter(rng, plain, count=130, largest_px=95)
    edge = top[:TABLE_EDGE_ROWS]
    return _box(table_top_m - TABLE_SIZE_M * UP, TABLE_SIZE_M, 0, [top] + [edge] * 4, light)


def _enclosure(rng: np.random.Generator, floor_m: np.ndarray, half_width_m: float, light: Light) -> list[Panel]:
    """The floor, the ceiling and four walls."""
    wall_textures = []
    for _ in range(2):
        plain = textures.plaster(rng, WALL_TEXTURE_PX, textures.paint(rng))
        wall_textures.append(textures.scatter(rng, plain, count=110, largest_px=110))
    floor_texture = textures.scatter(rng, textures.wood(rng, FLOOR_TEXTURE_PX), count=90, largest_px=50)
    size_m = np.array([2 * half_width_m, ROOM_HEIGHT_M, 2 * half_width_m])
    ceiling, *walls = _box(floor_m, size_m, 0, [wall_textures[0], *wall_textures, *wall_textures], light)
    floor = ceiling._replace(corner_m=ceiling.corner_m - size_m * UP, texture=floor_texture)
    return [floor, ceiling, *walls]


def _box(base_m: np.ndarray, size_m: np.ndarray, yaw_rad: float, faces: list[np.ndarray], light: Light) -> list[Panel]:
    """The top and four sides of a box whose bottom is centred on `base_m`, with their shading baked in."""
    x_edge_m, y_edge_m, z_edge_m = size_m[:, None] * rotation_from_vector(yaw_rad * UP).T
    top_corner_m = base_m + y_edge_m - (x_edge_m + z_edge_m) / 2
    rectangles = [
        (top_corner_m, x_edge_m, z_edge_m),
        (top_corner_m, x_edge_m, -y_edge_m),
        (top_corner_m, z_edge_m, -y_edge_m),
        (top_corner_m + z_edge_m, x_edge_m, -y_edge_m),
        (top_corner_m + x_edge_m, z_edge_m, -y_edge_m),
    ]
    panels = []
    for (corner_m, across_m, down_m), face in zip(rectangles, faces, strict=True):
        normal = unit(np.cross(across_m, down_m))
        shade = light.ambient + (1 - light.ambient) * abs(normal @ light.towards)
        panels.append(Panel(corner_m, across_m, down_m, textures.to_bytes(face * np.float32(shade))))
    return panels
