"""Read a video file: colour only, stamped by its own timing."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame, check_size
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.support.timing import FIRST_STAMP_NS

FRAME_COUNT_TOLERANCE = 3  # some containers only estimate their length
NS_PER_MS = 1e6


def read_video(path: Path, report: Report | None = None) -> Iterator[Frame]:
    report = report or Report(str(path))
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise EgoForecastError(f"{path} is not a video that OpenCV can read")
        check_size(int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)))
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store their rotation; OpenCV's default has varied
        count = 0
        while True:
            has_frame, bgr = capture.read()
            if not has_frame:
                break
            count += 1
            stamp_ns = FIRST_STAMP_NS + round(capture.get(cv2.CAP_PROP_POS_MSEC) * NS_PER_MS)
            yield Frame(stamp_ns, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
        declared_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if declared_count > count + FRAME_COUNT_TOLERANCE:
            loss = f"it ended after {count} of its {declared_count:.0f} frames; it may be damaged or cut short"
            report.note(loss, partial=True)
    finally:
        capture.release()
