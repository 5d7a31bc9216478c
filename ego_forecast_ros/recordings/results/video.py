"""Write pictures to a video that plays at their true pace, in any browser."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.files import refuse_existing
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ

MAX_HOLD_TICKS = STEP_HZ  # longer pauses are cut to this. A tick is a thirtieth of a second
# x264's constant rate factor. Each 6 more roughly halves the file.
TRAINING_CRF = 20
VIEWING_CRF = 35
# The fastest preset, with the two tools that shrink a file most for their time. The colours are sRGB through OpenCV's
# BT.601 matrix, which a player assumes only if it is told all of that.
X264_OPTIONS = {
    "preset": "ultrafast",
    "threads": "1",
    "x264-params": "cabac=1:deblock=1",
    "colorspace": "smpte170m",
    "color_range": "tv",
    "color_primaries": "bt709",
    "color_trc": "iec61966-2-1",
}


class VideoFile:
    """An H.264 MP4 the size of its first picture. Pictures are held or skipped to keep time, at up to 30 a second.

    If writing fails, `add` or at the latest `close` raises, and the unplayable file is deleted.
    """

    def __init__(self, path: Path, crf: int = TRAINING_CRF) -> None:
        refuse_existing(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.frames = 0
        self._crf = crf
        self._container: Any = None
        self._stream: Any = None
        self._size = (0, 0)
        self._stamp_ns = 0
        self._position_ticks = 0.0  # where in the video the latest picture belongs
        self._written_tick = -1
        self._error: EgoForecastError | None = None

    def add(self, stamp_ns: int, rgb: np.ndarray) -> None:
        with self._writing():
            if self._container:
                self._advance_to(stamp_ns)
            else:
                self._open(rgb)
            self._stamp_ns = stamp_ns
            tick = round(self._position_ticks)
            if tick > self._written_tick:
                self._encode(rgb, tick)

    def close(self) -> None:
        with self._writing():
            if self._container:
                self._container.mux(self._stream.encode())
                self._container.close()
                self._container = None

    def _open(self, rgb: np.ndarray) -> None:
        refuse_existing(self.path)  # it may have appeared since
        height, width = rgb.shape[:2]
        self._size = width // 2 * 2, height // 2 * 2  # the codec needs even sides
        self._container = av.open(str(self.path.resolve()), "w", format="mp4")
        self._stream = self._container.add_stream("libx264", STEP_HZ, X264_OPTIONS | {"crf": str(self._crf)})
        self._stream.codec_context.width, self._stream.codec_context.height = self._size
        self._container.start_encoding()

    def _advance_to(self, stamp_ns: int) -> None:
        """A stamp that does not advance takes the next tick."""
        elapsed_ticks = (stamp_ns - self._stamp_ns) * STEP_HZ / NS_PER_S
        self._position_ticks += min(elapsed_ticks, MAX_HOLD_TICKS) if elapsed_ticks > 0 else 1

    def _encode(self, rgb: np.ndarray, tick: int) -> None:
        if rgb.shape[1::-1] != self._size:
            rgb = cv2.resize(rgb, self._size)
        planes: Any = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
        picture = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        picture.pts = tick
        self._container.mux(self._stream.encode(picture))
        self._written_tick = tick
        self.frames += 1

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self._error:
            raise self._error
        try:
            yield
        except av.FFmpegError as error:
            with suppress(av.FFmpegError):
                self._container.close()
            with suppress(OSError):
                self.path.unlink()
            self._error = EgoForecastError(f"cannot write a video to {self.path}: {error.strerror}")
            raise self._error from error
