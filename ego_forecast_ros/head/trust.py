"""Whether the odometry's pose is still true in the world where it started, and what follows when it is not."""

import numpy as np

from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL
from ego_forecast_ros.head.uncertainty import MIN_FAULT_S, distance, unseen_motion
from ego_forecast_ros.support.timing import STEP_HZ

# Searching the map costs several times as much as tracking, so a long search skips frames.
EAGER_SEARCH_FRAMES = STEP_HZ
SEARCH_EVERY_FRAMES = 4
MAX_WALKING_M_S = 2.0
TRAVEL_SLACK_M = 0.15  # for an error in the last trusted pose


class Trust:
    def __init__(self) -> None:
        self.intact = True
        self.last_pose = BODY_T_OPTICAL  # the last world_T_camera that was trusted
        self._last_s = 0.0
        self._frames_since_loss = 0

    def renew(self, world_T_camera: np.ndarray, time_s: float) -> None:
        self.intact = True
        self.last_pose = world_T_camera
        self._last_s = time_s

    def withdraw(self) -> None:
        self.intact = False
        self._frames_since_loss = 0

    def is_search_due(self) -> bool:
        """To be asked once for each frame that could be searched for."""
        self._frames_since_loss += 1
        return self._frames_since_loss <= EAGER_SEARCH_FRAMES or self._frames_since_loss % SEARCH_EVERY_FRAMES == 0

    def could_have_reached(self, world_T_camera: np.ndarray, time_s: float) -> bool:
        """False for a place that looks like a known one, but is too far away for the time that has passed."""
        travel_m, _ = distance(world_T_camera, self.last_pose)
        return travel_m <= TRAVEL_SLACK_M + MAX_WALKING_M_S * (time_s - self._last_s)

    def missed_motion(self, time_s: float) -> np.ndarray:
        """The covariance (6, 6) of how far the head may have moved since its pose was last trusted."""
        return unseen_motion(MIN_FAULT_S + time_s - self._last_s)
