"""A simulated robot arm whose tool goes round a level circle, as fast as a speed scale allows."""

import numpy as np

from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.geometry.tree import Edge
from ego_forecast_ros.scene.motion import SEATED_TABLE_TOP_M

TOOL_SPEED_M_S = 0.5
ACCELERATION_M_S2 = 2.0  # so it takes a quarter of a second to stop
CIRCLE_RADIUS_M = 0.25
TOOL_RADIUS_M = 0.05

# In the base's frame, whose x points at the wearer and whose z is up. Each link lies along its own z.
BASE_FRAME = "base_link"
CIRCLE_CENTRE_M = np.array([0.45, 0, 0.15])
SHOULDER_M = np.array([0, 0, 0.2])
LINK_LENGTH_M = 0.4  # of the upper arm and the forearm alike
# The base stands across the rendered table from the wearer. The scene's y is up, and its z points at the wearer.
BASE_ROTATION = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
SCENE_T_BASE = pose_from(BASE_ROTATION, SEATED_TABLE_TOP_M + (0, 0, -0.88))


class Drive:
    """The motion of any number of tools along their circles."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.angle_rad = np.full(shape, np.pi)
        self.speed_m_s = np.zeros(shape)

    def step(self, scale: float | np.ndarray, elapsed_s: float) -> None:
        most_m_s = ACCELERATION_M_S2 * elapsed_s
        self.speed_m_s = self.speed_m_s + np.clip(scale * TOOL_SPEED_M_S - self.speed_m_s, -most_m_s, most_m_s)
        self.angle_rad = self.angle_rad + self.speed_m_s * elapsed_s / CIRCLE_RADIUS_M

    @property
    def offset_m(self) -> np.ndarray:
        """From the circle's centre to the tool: (..., 3)."""
        return CIRCLE_RADIUS_M * _level_direction(self.angle_rad)

    @property
    def velocity_m_s(self) -> np.ndarray:
        return self.speed_m_s[..., None] * _level_direction(self.angle_rad + np.pi / 2)


def arm_edges(tool_m: np.ndarray) -> list[Edge]:
    """The links' TF edges that put `tool0` at a point, with the elbow up."""
    x_m, y_m, z_m = reach_m = tool_m - SHOULDER_M
    half_bend_rad = np.arccos(np.linalg.norm(reach_m) / (2 * LINK_LENGTH_M))
    tilt_rad = np.arctan2(np.hypot(x_m, y_m), z_m) - half_bend_rad
    shoulder = rotation_from_vector(np.array([0, 0, np.arctan2(y_m, x_m)])) @ _about_y(tilt_rad)
    link_end_m = np.array([0, 0, LINK_LENGTH_M])
    return [
        Edge(BASE_FRAME, "upper_arm_link", pose_from(shoulder, SHOULDER_M)),
        Edge("upper_arm_link", "forearm_link", pose_from(_about_y(2 * half_bend_rad), link_end_m)),
        Edge("forearm_link", "tool0", pose_from(np.eye(3), link_end_m)),
    ]


def _about_y(angle_rad: float) -> np.ndarray:
    return rotation_from_vector(np.array([0, angle_rad, 0]))


def _level_direction(angle_rad: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angle_rad), np.sin(angle_rad), np.zeros_like(angle_rad)], -1)
