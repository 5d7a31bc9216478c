"""RViz's basic shapes, as Marker messages without a header or an id."""

from typing import Any

import numpy as np

from ego_forecast_ros.geometry.poses import pose_from, unit
from ego_forecast_ros.messages.build import Messages

CUBE, SPHERE, CYLINDER, LINE_STRIP, SPHERE_LIST, TEXT = 1, 2, 3, 4, 7, 9  # Marker's types
TEXT_HEIGHT_M = 0.035
SPACE_WIDTH_M = 0.4 * TEXT_HEIGHT_M  # RViz 2 takes the width of a space from scale.x
MIN_LENGTH_M = 1e-3  # RViz warns about a scale of zero
Colour = tuple[int, ...]


class Shapes:
    def __init__(self, messages: Messages) -> None:
        self._messages = messages

    def box(self, pose: np.ndarray, size_m: np.ndarray, colour: Colour, opacity: float) -> Any:
        return self._marker(CUBE, pose, size_m, colour, opacity)

    def ellipsoid(
        self, centre_m: np.ndarray, axes: np.ndarray, diameters_m: np.ndarray, colour: Colour, opacity: float = 1.0
    ) -> Any:
        """`axes` are orthonormal columns, of either handedness."""
        rotation = axes * np.sign(np.linalg.det(axes))
        return self._marker(SPHERE, pose_from(rotation, centre_m), diameters_m, colour, opacity)

    def capsule(self, ends_m: np.ndarray, radius_m: float, colour: Colour, opacity: float) -> list[Any]:
        """A cylinder, and the spheres at its ends."""
        axis_m = ends_m[1] - ends_m[0]
        length_m = max(float(np.linalg.norm(axis_m)), MIN_LENGTH_M)
        # A half turn about the bisector takes the cylinder's z axis onto the capsule's, or its opposite.
        bisector = unit(unit(axis_m) * np.copysign(1, axis_m[2]) + (0, 0, 1))
        pose = pose_from(2 * np.outer(bisector, bisector) - np.eye(3), ends_m.mean(0))
        cylinder = self._marker(CYLINDER, pose, np.array([2 * radius_m, 2 * radius_m, length_m]), colour, opacity)
        spheres = self._marker(SPHERE_LIST, None, np.full(3, 2 * radius_m), colour, opacity)
        spheres.points = [self._messages.point(end_m) for end_m in ends_m]
        return [cylinder, spheres]

    def line(self, points_m: np.ndarray, colour: Colour, width_m: float, opacity: float = 1.0) -> Any:
        line = self._marker(LINE_STRIP, None, np.array([width_m, 0, 0]), colour, opacity)
        line.points = [self._messages.point(point_m) for point_m in points_m]
        return line

    def text(self, position_m: np.ndarray, text: str, colour: Colour) -> Any:
        label = self._marker(
            TEXT, pose_from(np.eye(3), position_m), np.array([SPACE_WIDTH_M, 0, TEXT_HEIGHT_M]), colour, 1.0
        )
        label.text = text
        return label

    def _marker(self, kind: int, pose: np.ndarray | None, size_m: np.ndarray, colour: Colour, opacity: float) -> Any:
        """Without a pose, the marker's points are in the header's frame."""
        messages = self._messages
        red, green, blue = (channel / 255 for channel in colour)
        marker = messages.make(
            "visualization_msgs/Marker",
            type=kind,
            scale=messages.vector(size_m),
            color=messages.make("std_msgs/ColorRGBA", r=red, g=green, b=blue, a=opacity),
        )
        if pose is None:
            marker.pose.orientation.w = 1.0
        else:
            marker.pose = messages.pose(pose)
        return marker
