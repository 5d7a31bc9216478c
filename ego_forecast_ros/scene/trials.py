"""Scripted trials on the built-in scene, for tests and benchmarks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import look_at, pose_from, rotation_from_vector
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
RESTING = Posture(look_at(SEATED_HEAD_M, REST_M.mean(0) - (0, 0, 0.08), UP), REST_M, np.full(2, 0.2), np.full(2, 0.3))


def play(
    scene: Scene, posture_at: Callable[[float], Posture], extras_at: Callable[[float], list[Limb]] = lambda _: []
) -> Iterator[tuple[Frame, Truth]]:
    for index in range(scene.frame_count):
        yield scene.render(index, posture_at(index / scene.rate_hz), extras_at(index / scene.rate_hz))


def travelling(time_s: float) -> Posture:
    """The wearer walks a circle before the table at 0.3 m/s, looking at it."""
    angle_rad = time_s * 0.3 / 0.25
    shift_m = 0.25 * np.array([np.sin(angle_rad), 0, 1 - np.cos(angle_rad)])
    head = look_at(SEATED_HEAD_M + shift_m, SEATED_TABLE_TOP_M + 0.6 * shift_m, UP)
    return RESTING._replace(world_T_head=head, palms_m=REST_M + shift_m + 0.1 * UP)


def sweeping(time_s: float) -> Posture:
    """The head is still, and the arms swing across the view, close enough to fill much of it."""
    swing = np.sin(np.array([[2.3], [1.7]]) * time_s + [[0], [2]])
    local_m = np.array([[-0.05, -0.03, 0.2], [0.05, -0.05, 0.23]]) + swing * (0.07, 0.015, 0.01)
    return RESTING._replace(palms_m=local_m @ RESTING.world_T_head[:3, :3].T + SEATED_HEAD_M)


def crossing(time_s: float) -> Posture:
    """The hands trade sides, the right above the left, and return, every four seconds."""
    share = (1 - np.cos(np.pi * time_s / 2)) / 2
    return RESTING._replace(palms_m=REST_M + np.array([[0.24 * share, 0, -0.04], [-0.24 * share, 0.07, 0.02]]))


def across_the_table(
    person: Wearer, posture: Posture, turn_rad: float = 0, nearer_m: float = 0, label: int = 0
) -> list[Limb]:
    """The arms of someone who sits opposite, in the posture that a wearer in their seat would have."""
    turn, centre_m = rotation_from_vector((np.pi + turn_rad) * UP), SEATED_TABLE_TOP_M + (0, 0, nearer_m)
    return [
        limb._replace(ends_m=(limb.ends_m - centre_m) @ turn.T + centre_m, label=limb.label and label)
        for limb in both_arms(person, posture)
    ]


def dressed(scene: Scene, **changes: object) -> Scene:
    scene.wearer = replace(scene.wearer, **changes)  # type: ignore[arg-type]
    return scene


def with_marker(scene: Scene, marker: Marker) -> Scene:
    """Put the marker's sheet in the room. The scene's world is the robot's frame."""
    cells = np.pad(marker_cells(marker.dictionary, marker.id), 1, constant_values=255)
    side_m = marker.size_m * len(cells) / (len(cells) - 2)
    (right, up, _, centre_m), texture = marker.robot_T_marker[:3].T, (cells * 0.8 + 20).astype(np.uint8)
    texture = texture.repeat(48, 0).repeat(48, 1)[..., None].repeat(3, 2)
    scene.room.panels.insert(0, Panel(centre_m + side_m * (up - right) / 2, side_m * right, -side_m * up, texture))
    return scene
