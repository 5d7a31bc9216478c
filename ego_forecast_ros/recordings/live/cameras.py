"""Read a live source. Every reader blocks until its next frame, and raises if the source stalls."""

import errno
import time
from collections.abc import Iterator
from typing import Any

import av
import cv2

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame, check_size
from ego_forecast_ros.recordings.live.names import REALSENSE, WEBCAM, LiveSource
from ego_forecast_ros.recordings.pacing import paced
from ego_forecast_ros.recordings.realsense import read_realsense
from ego_forecast_ros.settings import CameraSettings
from ego_forecast_ros.support.timing import NS_PER_S

OPEN_TIMEOUT_S = 10
STALL_TIMEOUT_S = 5
STREAM_OPTIONS = {
    "analyzeduration": "300000",  # microseconds of the stream to wait for at first; the default is five seconds
    "fpsprobesize": "0",
}
RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp"}  # over UDP, a lost packet smears the picture until the next key frame
# FFmpeg makes up 25 Hz for the formats that carry no times.
UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
SEGMENTED_FORMATS = ("hls", "dash")  # these arrive seconds at a time


def read_live(source: LiveSource) -> Iterator[Frame]:
    if source.kind == REALSENSE:
        return read_realsense(CameraSettings(serial=source.address))
    return _read_webcam(source) if source.kind == WEBCAM else _read_stream(source)


class _Clock:
    """The time of day, but never set back or forward."""

    def __init__(self) -> None:
        self._offset_ns = time.time_ns() - time.monotonic_ns()

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._offset_ns


def _read_webcam(source: LiveSource) -> Iterator[Frame]:
    address = source.address or "0"
    capture = cv2.VideoCapture(int(address)) if address.isdigit() else cv2.VideoCapture(address, cv2.CAP_V4L2)
    clock = _Clock()
    try:
        if not capture.isOpened():
            raise EgoForecastError(
                f"cannot open {source.name}; check that it is plugged in, that nothing else is using it, "
                "and that you are in the `video` group"
            )
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, CameraSettings.width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, CameraSettings.height)
        capture.set(cv2.CAP_PROP_FPS, CameraSettings.fps)
        while True:
            has_frame, bgr = capture.read()
            if not has_frame:
                raise EgoForecastError(f"{source.name} has stopped giving images")
            yield Frame(clock.now_ns(), cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
    finally:
        capture.release()


def _read_stream(source: LiveSource) -> Iterator[Frame]:
    options = STREAM_OPTIONS | (RTSP_OPTIONS if source.address.startswith("rtsp") else {})
    timeouts_s = OPEN_TIMEOUT_S, STALL_TIMEOUT_S
    try:
        with av.open(source.address, container_options=options, timeout=timeouts_s) as container:
            if not container.streams.video:
                raise EgoForecastError(f"{source.name} has no video")
            comes_early = container.duration is not None or container.format.name in SEGMENTED_FORMATS
            frames = _decode(container)
            yield from paced(frames) if comes_early else frames
    except av.FFmpegError as error:  # its text holds the whole URL, so it is not passed on
        cause = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
        raise EgoForecastError(f"cannot read {source.name}: {cause}") from None


def _decode(container: Any) -> Iterator[Frame]:
    """A stream's own times are used if it has any, since they are free of the network's jitter."""
    is_timed = container.format.name not in UNTIMED_FORMATS
    clock = _Clock()
    start_ns = None
    for packet in _packets(container):
        try:
            pictures = packet.decode()
        except av.InvalidDataError:  # as when joining between two key frames
            continue
        for picture in pictures:
            check_size(picture.width, picture.height)
            stamp_ns = clock.now_ns()
            if is_timed and picture.time is not None:
                time_ns = round(picture.time * NS_PER_S)
                start_ns = stamp_ns - time_ns if start_ns is None else start_ns
                stamp_ns = start_ns + time_ns
            yield Frame(stamp_ns, picture.to_ndarray(format="rgb24"))


def _packets(container: Any) -> Iterator[Any]:
    try:
        yield from container.demux(video=0)
    except av.FFmpegError as error:
        has_no_length = container.duration is None
        if not (error.errno == errno.EIO and has_no_length):  # that is how FFmpeg reports the end of such a stream
            raise
