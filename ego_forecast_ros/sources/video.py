"""Read a video file: colour only, stamped by its own timing."""

import logging
from collections.abc import Iterator
from pathlib import Path

import cv2

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.timing import FIRST_STAMP_NS

COUNT_SLACK_FRAMES = 3  # some containers only estimate their length
log = logging.getLogger(__name__)


def read_video(path: Path) -> Iterator[Frame]:
    capture, count = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG), 0
    try:
        if not capture.isOpened():
            raise EgoForecastError(f"{path} is not a video that OpenCV can read")
        while (read := capture.read())[0]:
            count += 1
            stamp_ns = FIRST_STAMP_NS + round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
            yield Frame(stamp_ns, cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB))
        if (declared := capture.get(cv2.CAP_PROP_FRAME_COUNT)) > count + COUNT_SLACK_FRAMES:
            log.warning("%s ended after %d of its %d frames; it may be damaged or cut short", path, count, declared)
    finally:
        capture.release()
