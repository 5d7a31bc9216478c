"""The TF tree that others publish, and where the odometry's frame may join it.

REP 105 gives each frame one parent, and the tree has no loops. Our own edges are never added here.
"""

from typing import Any, NamedTuple

import numpy as np

from ego_forecast_ros.geometry.poses import invert, pose_from_parts


class Edge(NamedTuple):
    parent: str
    child: str
    parent_T_child: np.ndarray


def frame_names(transform: Any) -> tuple[str, str]:
    """The parent and the child of a TransformStamped. As in tf2, a leading slash means nothing."""
    return transform.header.frame_id.lstrip("/"), transform.child_frame_id.lstrip("/")


class FrameTree:
    """Static edges are kept with their poses; of moving ones, only the parent. One thread may add while one reads."""

    def __init__(self, odom_frame: str = "") -> None:
        self.odom_frame = odom_frame
        self._static: dict[str, Edge] = {}  # by child
        self._moving_parents: dict[str, str] = {}  # by child
        self._named: set[str] = set()
        self._odom_is_below_camera = False

    def add_static(self, parent: str, child: str, parent_T_child: np.ndarray) -> None:
        self._static[child] = Edge(parent, child, parent_T_child)
        self._named.update((parent, child))

    def add_moving(self, parent: str, child: str) -> None:
        self._moving_parents[child] = parent
        self._named.update((parent, child))

    def remove_moving(self, child: str) -> None:
        del self._moving_parents[child]

    def add_message(self, message: Any) -> None:
        """Take a TFMessage from /tf_static."""
        for stamped in message.transforms:
            pose = pose_from_parts(stamped.transform.translation, stamped.transform.rotation)
            if pose is not None:
                self.add_static(*frame_names(stamped), pose)

    def has_named(self, frame: str) -> bool:
        """Whether any edge has ever had this frame at either end."""
        return frame in self._named

    def parent(self, frame: str) -> str | None:
        edge = self._static.get(frame)
        return edge.parent if edge else self._moving_parents.get(frame)

    def connects(self, a: str, b: str) -> bool:
        """Whether static or moving edges join the two frames."""
        return not self._ancestors(a).isdisjoint(self._ancestors(b))

    def between(self, a: str, b: str) -> np.ndarray | None:
        """Return a_T_b, if static edges join the two."""
        a_root, root_T_a = self._static_root(a)
        b_root, root_T_b = self._static_root(b)
        return invert(root_T_a) @ root_T_b if a_root == b_root else None

    def edge(self, optical_frame: str, odom_T_optical: np.ndarray) -> Edge | None:
        """The edge that joins the odometry's frame to the camera; None if either direction would break the tree."""
        if self.connects(self.odom_frame, optical_frame):
            return None
        root, root_T_optical = self._static_root(optical_frame)
        odom_T_root = odom_T_optical @ invert(root_T_optical)

        # An optical frame without a parent is waiting for its driver's, so that place is not free either.
        root_is_free = root != optical_frame and self.parent(root) is None
        if root_is_free and not self._odom_is_below_camera:
            return Edge(self.odom_frame, root, odom_T_root)
        if self.parent(self.odom_frame) is not None:
            return None
        # Listeners remember this edge, so turning it round later would give them a loop.
        self._odom_is_below_camera = True
        return Edge(root, self.odom_frame, invert(odom_T_root))

    def may_anchor(self, world_frame: str, optical_frame: str) -> bool:
        """Whether `world_frame` may be the parent of the odometry's frame, given the last `edge`."""
        has_parent = self._odom_is_below_camera or self.parent(self.odom_frame) is not None
        is_below = self.connects(world_frame, self.odom_frame) or self.connects(world_frame, optical_frame)
        return not has_parent and not is_below

    def _ancestors(self, frame: str) -> set[str]:
        """The frame itself and all above it. The walk ends even if someone has published a loop."""
        found = {frame}
        parent = self.parent(frame)
        while parent is not None and parent not in found:
            found.add(parent)
            parent = self.parent(parent)
        return found

    def _static_root(self, frame: str) -> tuple[str, np.ndarray]:
        """The highest frame that is rigidly joined to this one, and root_T_frame."""
        root = frame
        root_T_frame = np.eye(4)
        visited = {frame}
        while (edge := self._static.get(root)) and edge.parent not in visited:
            root = edge.parent
            root_T_frame = edge.parent_T_child @ root_T_frame
            visited.add(root)
        return root, root_T_frame
