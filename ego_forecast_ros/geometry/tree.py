"""The static part of TF, and which edge ties our frames to it so that none gets two parents (REP 105)."""

from typing import Any

import numpy as np

from ego_forecast_ros.geometry.poses import invert, pose_from_parts

Edge = tuple[str, str, np.ndarray]  # parent, child and parent_T_child


class FrameTree:
    def __init__(self, odom_frame: str = "") -> None:
        self.odom_frame = odom_frame
        self._static: dict[str, tuple[str, np.ndarray]] = {}
        self._moving: set[str] = set()

    def add_static(self, parent: str, child: str, parent_T_child: np.ndarray) -> None:
        self._static[child] = parent, parent_T_child

    def add_moving(self, parent: str, child: str) -> None:
        if self.odom_frame not in (parent, child):
            self._moving.add(child)

    def add_message(self, message: Any, static: bool = True) -> None:
        """Take a TFMessage."""
        for edge in message.transforms:
            frames = edge.header.frame_id.lstrip("/"), edge.child_frame_id.lstrip("/")
            if not static:
                self.add_moving(*frames)
            elif (pose := pose_from_parts(edge.transform.translation, edge.transform.rotation)) is not None:
                self.add_static(*frames, pose)

    def between(self, a: str, b: str) -> np.ndarray | None:
        """Return a_T_b, if static edges join the two."""
        (a_chain, root_T_a), (b_chain, root_T_b) = self._up(a), self._up(b)
        return invert(root_T_a) @ root_T_b if a_chain[-1] == b_chain[-1] else None

    def edge(self, optical_frame: str, odom_T_optical: np.ndarray) -> Edge | None:
        """None if the odometry frame can be neither parent nor child."""
        chain, root_T_optical = self._up(optical_frame)
        if self.odom_frame in chain:
            return None
        root, odom_T_root = chain[-1], odom_T_optical @ invert(root_T_optical)
        # An optical frame with no parent yet is waiting for its driver's.
        if root not in self._moving and root != optical_frame:
            return self.odom_frame, root, odom_T_root
        return None if self.odom_frame in self._static else (root, self.odom_frame, invert(odom_T_root))

    def _up(self, frame: str) -> tuple[list[str], np.ndarray]:
        chain, root_T_frame = [frame], np.eye(4)
        while (link := self._static.get(chain[-1])) and link[0] not in chain:
            chain.append(link[0])
            root_T_frame = link[1] @ root_T_frame
        return chain, root_T_frame
