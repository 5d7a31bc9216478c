"""Drivers that bend the conventions, live. The recordings' tests cover more forms of each."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from numpy.testing import assert_allclose
from sensor_msgs.msg import PointCloud2

from ego_forecast_ros import Forecaster
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

import drivers
from ros_support import FORECASTING, STALE, TRAJECTORIES, diagnosis, palms_m, plain, retaken, states

RECTIFIED_TOPIC = "/camera/camera/color/image_rect_color"


def test_an_unstamped_rectified_camera_in_millimetres_is_used_until_it_freezes(graph, still):
    def awkward():
        frame = retaken(still, 0)
        header = messages.header(0, OPTICAL_FRAME)
        info = messages.camera_info(header, frame.intrinsics, frame.size)
        info.d = [0.9, 0.0, 0.0, 0.0, 0.0]
        return {
            CAMERA_INFO_TOPIC: info,
            DEPTH_TOPIC: drivers.raw(messages, header, 1000 * frame.depth_m, "32FC1"),
            RECTIFIED_TOPIC: drivers.raw(messages, header, frame.rgb[..., ::-1], "8UC3"),
        }

    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    started_ns = graph.node.get_clock().now().nanoseconds
    process = graph.start("forecaster", color_topic=RECTIFIED_TOPIC)
    graph.until(lambda: clouds and states(clouds[-1]) == FORECASTING, lambda: graph.publish(awkward()))
    assert_allclose(palms_m(clouds[-1]), Forecaster("cpu").track(still).palms_m, atol=0.003)
    assert stamp_of(clouds[-1]) > started_ns
    for note in ("time of arrival", "floats in millimetres", "is 8UC3"):
        assert process.output.count(note) == 1

    frozen = awkward()
    graph.until(lambda: "do not advance" in diagnosis(diagnostics), lambda: graph.publish(frozen))
    assert states(clouds[-1]) == STALE


def test_what_cannot_be_used_is_named(graph, still):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.start("forecaster")

    def until_named(text, topic, pixels, encoding, offset_ns=0):
        def send():
            stamp_ns = graph.next_stamp()
            image = drivers.raw(messages, messages.header(stamp_ns + offset_ns, OPTICAL_FRAME), pixels, encoding)
            graph.publish(plain(still, stamp_ns) | {topic: image})

        graph.until(lambda: text in diagnosis(diagnostics), send)

    tenths_of_mm = (10_000 * still.depth_m).clip(0, 65_535).astype(np.uint16)
    until_named("seems to be in the wrong unit", DEPTH_TOPIC, tenths_of_mm, "16UC1")
    until_named(f"{COLOR_TOPIC} is 'mono8'", COLOR_TOPIC, still.rgb[..., 0], "mono8")
    until_named("ahead of colour, so they are on different clocks", DEPTH_TOPIC, still.depth_m, "32FC1", 10**11)
