import urllib.error
import urllib.request
from contextlib import closing

import cv2
import numpy as np
import pytest

from ego_forecast_ros.drawing.viewer import Viewer


def test_the_live_view_streams_only_by_its_secret_path(frames, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with closing(Viewer()) as viewer:
        viewer.show(frames[0].rgb)
        assert b'src="stream"' in fetch(viewer.address).read()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(viewer.address.rsplit("/", 2)[0] + "/stream")
        stream, data = fetch(viewer.address + "stream"), b""
        while not data.endswith(b"\xff\xd9\r\n--next\r\n"):
            data += stream.readline()
    shown = cv2.imdecode(np.frombuffer(data[data.index(b"\xff\xd8") :], np.uint8), cv2.IMREAD_COLOR)
    assert abs(shown[..., ::-1].astype(int) - frames[0].rgb).mean() < 3
