"""Read a video file: colour only, stamped by its own timing."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame, check_size
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.support.timing import FIRST_STAMP_NS

COUNT_SLACK_FRAMES = 3  # some containers only estimate their length


def read_video(path: Path, report: Report | None = None) -> Iterator[Frame]:
    capture, count = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG), 0
    try:
        if not capture.isOpened():
            raise EgoForecastError(f"{path} is not a video that OpenCV can read")
        check_size(*(int(capture.get(side)) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)))
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store their rotation; OpenCV's default has varied
        while (read := capture.read())[0]:
            count += 1
            stamp_ns = FIRST_STAMP_NS + round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
            yield Frame(stamp_ns, cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB))
        if (declared := capture.get(cv2.CAP_PROP_FRAME_COUNT)) > count + COUNT_SLACK_FRAMES:
            loss = f"it ended after {count} of its {declared:.0f} frames; it may be damaged or cut short"
            (report or Report(str(path))).note(loss, partial=True)
    finally:
        capture.release()
