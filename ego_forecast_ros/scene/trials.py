"""Scripted trials on the built-in scene, for tests and benchmarks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import look_at, pose_from, rotation_from_vector, transform
from ego_forecast_ros.head.marker import Marker, marker_cells
from ego_forecast_ros.scene.arms import Wearer, both_arms
from ego_forecast_ros.scene.canvas import Limb, Panel
from ego_forecast_ros.scene.motion import SEATED_HEAD_M, SEATED_TABLE_TOP_M, Posture
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.scene import Scene, Truth

REST_M = SEATED_TABLE_TOP_M + np.array([[-0.14, 0.07, 0.16], [0.14, 0.07, 0.16]])
# Flat on the table, between the hands, with the top of the page away from the wearer.
MARKER = Marker(
    "robot",
    pose_from(rotation_from_vector(np.array([-np.pi / 2, 0, 0])), SEATED_TABLE_TOP_M + (0, 0.002, 0.19)),
    size_m=0.12,
)
RESTING = Posture(
    world_T_head=look_at(SEATED_HEAD_M, REST_M.mean(0) - (0, 0, 0.08), UP),
    palms_m=REST_M,
    grips=np.full(2, 0.2),
    rolls_rad=np.full(2, 0.3),
)

WALK_SPEED_M_S = 0.3
WALK_RADIUS_M = 0.25
WALK_GAZE_FRACTION = 0.6  # of the head's shift, by which the point that it looks at moves
WALK_PALM_LIFT_M = 0.1

# Rows are the left and the right hand, and positions are in the optical frame.
SWEEP_CENTRES_M = np.array([[-0.05, -0.03, 0.2], [0.05, -0.05, 0.23]])
SWEEP_AMPLITUDE_M = (0.07, 0.015, 0.01)
SWEEP_RATES_RAD_S = np.array([[2.3], [1.7]])
SWEEP_PHASES_RAD = np.array([[0], [2]])

CROSSING_PERIOD_S = 4
CROSSING_TRAVEL_M = 0.24

# The marker's sheet is neither pure black nor pure white.
SHEET_CONTRAST = 0.8
SHEET_BLACK_LEVEL = 20
SHEET_CELL_PX = 48


def play(
    scene: Scene, posture_at: Callable[[float], Posture], extras_at: Callable[[float], list[Limb]] = lambda _: []
) -> Iterator[tuple[Frame, Truth]]:
    """Render the scene's frames with the posture, and any extra limbs, given as functions of the time in seconds."""
    for index in range(scene.frame_count):
        time_s = index / scene.rate_hz
        yield scene.render(index, posture_at(time_s), extras_at(time_s))


def travelling(time_s: float) -> Posture:
    """The wearer walks in a circle in front of the table, looking at it."""
    angle_rad = time_s * WALK_SPEED_M_S / WALK_RADIUS_M
    shift_m = WALK_RADIUS_M * np.array([np.sin(angle_rad), 0, 1 - np.cos(angle_rad)])
    world_T_head = look_at(SEATED_HEAD_M + shift_m, SEATED_TABLE_TOP_M + WALK_GAZE_FRACTION * shift_m, UP)
    return RESTING._replace(world_T_head=world_T_head, palms_m=REST_M + shift_m + WALK_PALM_LIFT_M * UP)


def sweeping(time_s: float) -> Posture:
    """The head is still, and the arms swing across the view, close enough to fill much of it."""
    swing = np.sin(SWEEP_RATES_RAD_S * time_s + SWEEP_PHASES_RAD)
    in_camera_m = SWEEP_CENTRES_M + swing * SWEEP_AMPLITUDE_M
    return RESTING._replace(palms_m=transform(RESTING.world_T_head, in_camera_m))


def crossing(time_s: float) -> Posture:
    """The hands repeatedly swap sides and return, the right passing above the left."""
    progress = (1 - np.cos(2 * np.pi * time_s / CROSSING_PERIOD_S)) / 2
    travel_m = CROSSING_TRAVEL_M * progress
    left_offset_m = (travel_m, 0, -0.04)
    right_offset_m = (-travel_m, 0.07, 0.02)
    return RESTING._replace(palms_m=REST_M + np.array([left_offset_m, right_offset_m]))


def across_the_table(
    person: Wearer, posture: Posture, turn_rad: float = 0, nearer_m: float = 0, label: int = 0
) -> list[Limb]:
    """The arms of someone who sits opposite, in the posture that a wearer in their seat would have.

    `turn_rad` moves their seat round the table, and `label` is what their hands get in the truth's mask.
    """
    rotation = rotation_from_vector((np.pi + turn_rad) * UP)
    centre_m = SEATED_TABLE_TOP_M + (0, 0, nearer_m)
    limbs = []
    for limb in both_arms(person, posture):
        ends_m = (limb.ends_m - centre_m) @ rotation.T + centre_m
        limbs.append(limb._replace(ends_m=ends_m, label=label if limb.label else 0))
    return limbs


def dressed(scene: Scene, **changes: object) -> Scene:
    """Change fields of the scene's `Wearer`, in place."""
    scene.wearer = replace(scene.wearer, **changes)  # type: ignore[arg-type]
    return scene


def with_marker(scene: Scene, marker: Marker) -> Scene:
    """Put the marker's sheet in the room. The scene's world is the robot's frame."""
    cells = marker_cells(marker.dictionary, marker.id)
    sheet = np.pad(cells, 1, constant_values=255)  # a white margin of one cell
    side_m = marker.size_m * len(sheet) / len(cells)
    grey = (sheet * SHEET_CONTRAST + SHEET_BLACK_LEVEL).astype(np.uint8)
    grey = grey.repeat(SHEET_CELL_PX, 0).repeat(SHEET_CELL_PX, 1)
    right, up, _, centre_m = marker.robot_T_marker[:3].T
    top_left_m = centre_m + side_m * (up - right) / 2
    scene.room.panels.insert(0, Panel(top_left_m, side_m * right, -side_m * up, np.dstack([grey] * 3)))
    return scene
