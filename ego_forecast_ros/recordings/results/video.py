"""Write pictures to a video that plays at their true pace."""

from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.files import refuse_existing
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ

MAX_HOLD_FRAMES = STEP_HZ  # longer pauses are cut to this


class VideoFile:
    """An MP4 at 30 frames a second, the size of its first picture. Pictures are held or skipped to keep time."""

    def __init__(self, path: Path) -> None:
        refuse_existing(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.frames = path, 0
        self._writer = cv2.VideoWriter()
        self._bgr: np.ndarray = np.zeros(0, np.uint8)
        self._stamp_ns, self._clock_frames = 0, 0.0

    def add(self, stamp_ns: int, rgb: np.ndarray) -> None:
        if self.frames:
            elapsed_frames = (stamp_ns - self._stamp_ns) * STEP_HZ / NS_PER_S
            self._clock_frames += min(elapsed_frames, MAX_HOLD_FRAMES) if elapsed_frames > 0 else 1
            self._fill(round(self._clock_frames))
            size = self._bgr.shape[1::-1]
        else:
            size = rgb.shape[1] // 2 * 2, rgb.shape[0] // 2 * 2
            if not self._writer.open(str(self.path.resolve()), cv2.VideoWriter.fourcc(*"mp4v"), STEP_HZ, size):
                raise EgoForecastError(f"cannot write a video to {self.path}; it must be a writable .mp4")
        self._stamp_ns, self._bgr = stamp_ns, cv2.cvtColor(cv2.resize(rgb, size), cv2.COLOR_RGB2BGR)
        self._fill(round(self._clock_frames) + 1)

    def close(self) -> None:
        self._writer.release()

    def _fill(self, frames: int) -> None:
        while self.frames < frames:
            self._writer.write(self._bgr)
            self.frames += 1
