"""A live RealSense that stalls."""

import sys
from itertools import chain, count, cycle, repeat

import pytest
from sensor_msgs.msg import Image

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.recordings import realsense
from ego_forecast_ros.settings import CameraSettings
from ego_forecast_ros.support.drivers import COLOR_TOPIC

from fake_realsense import frameset, sdk
from helpers import REPOSITORY

STALLS = {
    "no new colour image": (frameset(4, number) for number in count(5)),
    "no new depth image": (frameset(number, 4) for number in count(5)),
    "no new colour or depth image": cycle([frameset(number, number) for number in (2, 3, 4)]),
    "stamped 200 ms apart": (frameset(number, number, depth_lag_ms=200) for number in count(5)),
    "no frame arrived": (),
}


def read_numbers(monkeypatch, framesets, message):
    """The colour frames that are yielded before the camera is given up."""
    monkeypatch.setitem(sys.modules, "pyrealsense2", sdk(lambda _: framesets))
    numbers = []
    with pytest.raises(EgoForecastError, match=message):
        for frame in realsense.read_realsense(CameraSettings()):
            assert round(1000 * frame.depth_m[0, 0]) == frame.rgb[0, 0, 0]
            numbers.append(frame.rgb[0, 0, 0])
    return numbers


@pytest.mark.parametrize("message", STALLS)
def test_a_stall_yields_nothing_and_is_named(monkeypatch, message):
    hiccup = [frameset(1, 1), frameset(2, 2), frameset(2, 3), frameset(3, 3), frameset(4, 4)]
    assert read_numbers(monkeypatch, chain(hiccup, STALLS[message]), message) == [2, 3, 4]


def test_a_camera_that_is_frozen_from_the_start_yields_nothing(monkeypatch):
    monkeypatch.setattr(realsense, "START_TIMEOUT_S", 0.5)
    assert read_numbers(monkeypatch, repeat(frameset(7, 7)), "no new colour or depth") == []


def test_the_node_reconnects_and_never_publishes_an_image_twice(graph):
    images = graph.listen(COLOR_TOPIC, Image)
    patch = f"""
        import sys
        sys.path.append({str(REPOSITORY / "tests")!r})
        from fake_realsense import sdk, stalling_colour
        sys.modules["pyrealsense2"] = sdk(stalling_colour)
    """
    camera = graph.start_patched("camera", patch)
    graph.until(lambda: len({image.data[0] // 10 for image in images}) == 2)  # from two connections
    numbers = [image.data[0] for image in images]
    assert numbers == sorted(set(numbers))
    assert "there was no new colour image" in camera.output
    camera.interrupt()
