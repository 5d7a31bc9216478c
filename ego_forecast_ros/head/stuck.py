"""Notice an external tracker that repeats one pose while the camera moves."""

import cv2
import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.head.view import find_corners, size_of, track_corners, working_grey
from ego_forecast_ros.images.sampling import read_at
from ego_forecast_ros.support.timing import NS_PER_S, Throttle

CHECK_PERIOD_NS = NS_PER_S * 9 // 100
MIN_REPEAT_S = 0.05  # a tracker that is slower than the camera may give one pose to two frames
MIN_CORNERS = 24
# All empirical. Arms and objects may move much of the view, but only the camera's motion leaves no part of it still.
MOVED_PX = 6.0  # of the working image: about 1.5 degrees
MIN_MOVED_FRACTION = 0.3
MAX_UNMOVED_FRACTION = 0.1
STILL_PX = 0.5
# Between these fractions of exactly still corners, the scene has changed and the camera has not.
MIN_STILL_FRACTION = 0.25
MAX_STILL_FRACTION = 0.5


class StuckPoseDetector:
    """Reads the images only while the pose repeats exactly, which a working tracker's seldom does."""

    def __init__(self) -> None:
        self._pose = np.zeros((4, 4))
        self._since_ns = 0
        self._throttle = Throttle(CHECK_PERIOD_NS)
        self._reference: tuple[np.ndarray, np.ndarray] | None = None  # an image at this pose, and its corners
        self._stuck = False

    def step(self, frame: Frame, pose: np.ndarray, hands: np.ndarray) -> float:
        """Return for how many seconds the pose has been stuck, or 0 if it is not."""
        if not np.array_equal(pose, self._pose) or frame.stamp_ns < self._since_ns:
            self._pose = pose.copy()
            self._since_ns = frame.stamp_ns
            self._reference = None
            self._stuck = False
        repeated_s = (frame.stamp_ns - self._since_ns) / NS_PER_S
        if repeated_s > MIN_REPEAT_S and self._throttle.allows(frame.stamp_ns):
            self._compare(cv2.equalizeHist(working_grey(frame.rgb)), frame.rgb, hands)
        return repeated_s if self._stuck else 0.0

    def _compare(self, grey: np.ndarray, rgb: np.ndarray, hands: np.ndarray) -> None:
        if self._reference is None or self._reference[0].shape != grey.shape:
            self._take_reference(grey, rgb, hands)
            return
        reference, corners_px = self._reference
        corners_px = _away_from(hands, corners_px, grey)
        if len(corners_px) < MIN_CORNERS:
            return
        found_px, found = track_corners(reference, grey, corners_px, corners_px)
        distances_px = np.linalg.norm(found_px - corners_px, axis=1)
        moved = distances_px > MOVED_PX
        if (found & ~moved).mean() > MAX_UNMOVED_FRACTION:
            self._stuck = False
        elif (found & moved).mean() > MIN_MOVED_FRACTION:
            self._stuck = True
        still = found & (distances_px < STILL_PX)
        if MIN_STILL_FRACTION < still.mean() < MAX_STILL_FRACTION:
            self._take_reference(grey, rgb, hands)

    def _take_reference(self, grey: np.ndarray, rgb: np.ndarray, hands: np.ndarray) -> None:
        corners_px = _away_from(hands, find_corners(working_grey(rgb)), grey)  # equalised grain would have corners
        self._reference = (grey, corners_px) if len(corners_px) >= MIN_CORNERS else None


def _away_from(hands: np.ndarray, pixels: np.ndarray, image: np.ndarray) -> np.ndarray:
    return pixels[~read_at(hands, rescale_px(pixels, size_of(image), size_of(hands)))]
