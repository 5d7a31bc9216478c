"""Tell a live source's name from a recording's. Importing this is cheap."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from ego_forecast_ros.errors import EgoForecastError

REALSENSE = "realsense"
WEBCAM = "webcam"
STREAM = "stream"
PATTERNS = {
    REALSENSE: re.compile(r"realsense(?::(\w+))?"),
    WEBCAM: re.compile(r"webcam(?::(\d{1,3}))?|(/dev/(?:video\d+|v4l/.+))"),
    STREAM: re.compile(r"([a-zA-Z][\w+.-]*://.*)"),
}
STREAM_SCHEMES = ("http", "https", "rtmp", "rtp", "rtsp", "rtsps", "tcp", "udp")
HELP = "realsense[:SERIAL], webcam[:N] or a stream's URL"


class LiveSource(NamedTuple):
    kind: str
    address: str  # a serial number, a webcam's number or device, or a URL; empty for the first camera
    name: str  # for messages and files. It leaves out whatever in a URL could be a password or a token


def live_source(text: str) -> LiveSource | None:
    """None for a recording. A file or a folder that is named like a camera comes first."""
    if os.path.isfile(text) or os.path.isdir(text):
        return None
    for kind, pattern in PATTERNS.items():
        if match := pattern.fullmatch(text):
            address = "".join(match.groups(""))
            return LiveSource(kind, address, _stream_name(text) if kind == STREAM else text)
    return None


def _stream_name(url: str) -> str:
    scheme = url.partition(":")[0]
    if scheme not in STREAM_SCHEMES:
        raise EgoForecastError(f"a stream's URL must start with one of {', '.join(STREAM_SCHEMES)}, not {scheme}")
    try:
        host = urlsplit(url).netloc.rpartition("@")[2]
    except ValueError:
        raise EgoForecastError(f"the {scheme} URL has no valid host") from None
    return f"{scheme}://{host}"
