"""Write pictures to a video that plays at their true pace."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.files import refuse_existing
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ

MAX_HOLD_FRAMES = STEP_HZ  # longer pauses are cut to this
BOX_HEADER = struct.Struct(">I4s")  # an MP4 is a series of boxes, each headed by its size and type
LARGE_BOX_SIZE = struct.Struct(">Q")  # follows a header whose size is 1


class VideoFile:
    """An MP4 at 30 frames a second, the size of its first picture. Pictures are held or skipped to keep time.

    If writing fails, `add` or at the latest `close` raises, and the unplayable file is deleted.
    """

    def __init__(self, path: Path) -> None:
        refuse_existing(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.frames = 0
        self._writer = cv2.VideoWriter()
        self._size = (0, 0)
        self._bgr: np.ndarray = np.zeros(0, np.uint8)
        self._stamp_ns = 0
        self._position_frames = 0.0  # where in the video the latest picture belongs
        self._error: EgoForecastError | None = None

    def add(self, stamp_ns: int, rgb: np.ndarray) -> None:
        if self._error:
            raise self._error
        if self.frames:
            self._advance_to(stamp_ns)
        else:
            self._open(rgb)
        self._stamp_ns = stamp_ns
        self._bgr = cv2.cvtColor(cv2.resize(rgb, self._size), cv2.COLOR_RGB2BGR)
        self._repeat_until(round(self._position_frames) + 1)

    def close(self) -> None:
        if self._error:
            raise self._error
        self._writer.release()
        if self.frames and not _is_complete(self.path):  # OpenCV does not report a failure to finish the file
            self._fail("is the disk full?")

    def _open(self, rgb: np.ndarray) -> None:
        refuse_existing(self.path)  # it may have appeared since
        height, width = rgb.shape[:2]
        self._size = width // 2 * 2, height // 2 * 2  # the codec needs even sides
        if not self._writer.open(str(self.path.resolve()), cv2.VideoWriter.fourcc(*"mp4v"), STEP_HZ, self._size):
            self._fail("it must be a writable .mp4, on a disk that is not full")

    def _advance_to(self, stamp_ns: int) -> None:
        """Hold the previous picture until this stamp. A stamp that does not advance takes the next frame."""
        elapsed_frames = (stamp_ns - self._stamp_ns) * STEP_HZ / NS_PER_S
        self._position_frames += min(elapsed_frames, MAX_HOLD_FRAMES) if elapsed_frames > 0 else 1
        self._repeat_until(round(self._position_frames))

    def _repeat_until(self, frames: int) -> None:
        while self.frames < frames:
            if self._writer.write(self._bgr) is False:  # OpenCV 4 returns None either way
                self._fail("is the disk full?")
            self.frames += 1

    def _fail(self, hint: str) -> NoReturn:
        self._writer.release()
        with suppress(OSError):
            self.path.unlink()
        self._error = EgoForecastError(f"cannot write a video to {self.path}; {hint}")
        raise self._error


def _is_complete(path: Path) -> bool:
    """Whether the boxes fill the file exactly and include the index, `moov`, which is written last."""
    box_types = []
    offset = 0
    try:
        file_bytes = path.stat().st_size
        with path.open("rb") as file:
            while offset < file_bytes:
                file.seek(offset)
                box_bytes, box_type = BOX_HEADER.unpack(file.read(BOX_HEADER.size))
                if box_bytes == 1:
                    (box_bytes,) = LARGE_BOX_SIZE.unpack(file.read(LARGE_BOX_SIZE.size))
                if box_bytes < BOX_HEADER.size:  # the writer never came back to fill it in
                    return False
                box_types.append(box_type)
                offset += box_bytes
    except (OSError, struct.error):
        return False
    return offset == file_bytes and b"moov" in box_types
