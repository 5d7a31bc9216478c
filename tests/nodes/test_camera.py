"""A live RealSense that stalls."""

import sys
from itertools import chain, count, cycle, repeat

import pytest
from sensor_msgs.msg import Image

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.recordings import realsense
from ego_forecast_ros.recordings.realsense_modes import ModeError
from ego_forecast_ros.settings import CameraSettings
from ego_forecast_ros.support.drivers import COLOR_TOPIC

from fake_realsense import D405, D435, LENS, frameset, sdk
from helpers import REPOSITORY

FAKE_CAMERA = f"""
    import sys
    sys.path.append({str(REPOSITORY / "tests")!r})
    from fake_realsense import sdk, stalling_colour
    sys.modules["pyrealsense2"] = sdk(stalling_colour)
"""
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


@pytest.mark.parametrize(
    ("sensors", "colour_size", "depth_size"),
    [(D435, (640, 480), (424, 240)), (D435, (1920, 1080), (424, 240)), (D405, (640, 480), (640, 480))],
)
def test_depth_has_a_mode_of_its_own_and_the_frame_rate_is_held(monkeypatch, sensors, colour_size, depth_size):
    rs = sdk(lambda _: (frameset(number, number) for number in count()), sensors)
    monkeypatch.setitem(sys.modules, "pyrealsense2", rs)
    next(realsense.read_realsense(CameraSettings(width=colour_size[0], height=colour_size[1])))
    streams = [call.args for call in rs.config().enable_stream.call_args_list]
    assert streams == [("color", *colour_size, "rgb8", 30), ("depth", *depth_size, "z16", 30)]
    for sensor in rs.context().query_devices()[0].query_sensors():
        options = [call.args for call in sensor.set_option.call_args_list]
        assert options == [(rs.option.auto_exposure_priority, 0)] * sensor.supports(None)


def test_a_mode_that_the_camera_lacks_is_refused_with_those_that_it_has(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrealsense2", sdk(lambda _: ()))
    with pytest.raises(ModeError, match=r"800x600 at 30 Hz.*640x480 at 30 Hz, 1920x1080 at 30 Hz"):
        next(realsense.read_realsense(CameraSettings(width=800, height=600)))


def test_an_impossible_calibration_is_refused(monkeypatch):
    monkeypatch.setattr(LENS, "ppx", 0)
    assert read_numbers(monkeypatch, map(frameset, count(), count()), "RealSense's own calibration") == []


def test_the_node_reconnects_and_never_publishes_an_image_twice(graph):
    images = graph.listen(COLOR_TOPIC, Image)
    camera = graph.start_patched("camera", FAKE_CAMERA)
    graph.until(lambda: len({image.data[0] // 10 for image in images}) == 2)  # from two connections
    numbers = [image.data[0] for image in images]
    assert numbers == sorted(set(numbers))
    assert "there was no new colour image" in camera.output
    camera.interrupt()


def test_the_node_stops_on_a_mode_that_the_camera_lacks(graph):
    camera = graph.start_patched("camera", FAKE_CAMERA, width=800)
    assert camera.wait(60) == 1
    assert "no colour of 800x480" in camera.output
