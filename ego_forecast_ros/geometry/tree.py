"""Decide which TF edge ties our odometry frame to the camera, so that no frame gets two parents (REP 105)."""

import numpy as np

from ego_forecast_ros.geometry.poses import invert


class FrameTree:
    def __init__(self, odom_frame: str) -> None:
        self.odom_frame = odom_frame
        self._static: dict[str, tuple[str, np.ndarray]] = {}
        self._moving: set[str] = set()

    def add_static(self, parent: str, child: str, parent_T_child: np.ndarray) -> None:
        self._static[child] = parent, parent_T_child

    def add_moving(self, parent: str, child: str) -> None:
        if self.odom_frame not in (parent, child):
            self._moving.add(child)

    def edge(self, optical_frame: str, odom_T_optical: np.ndarray) -> tuple[str, str, np.ndarray] | None:
        """Return parent, child and parent_T_child; None if the odometry frame can be neither."""
        chain, root_T_optical = [optical_frame], np.eye(4)
        while (link := self._static.get(chain[-1])) and link[0] not in chain:
            chain.append(link[0])
            root_T_optical = link[1] @ root_T_optical
        if self.odom_frame in chain:
            return None
        root, odom_T_root = chain[-1], odom_T_optical @ invert(root_T_optical)
        # An optical frame with no parent yet is waiting for its driver's.
        if root not in self._moving and root != optical_frame:
            return self.odom_frame, root, odom_T_root
        return None if self.odom_frame in self._static else (root, self.odom_frame, invert(odom_T_root))
