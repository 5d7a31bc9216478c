"""What real drivers, clocks and users do to the forecaster node."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from numpy.testing import assert_allclose
from sensor_msgs.msg import Image, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from ego_forecast_ros import Forecaster, Frame, TrackState
from ego_forecast_ros.cli.doctor import camera_findings
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.messages.frames import calibration_topic
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.messages.images import decode_colour, stamp_of
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC, DRIVERS

import drivers
from helpers import REPOSITORY, stamp
from ros_support import FORECASTING, TRAJECTORIES, diagnosed, palms_m, plain, retaken, speckle, states


@pytest.fixture(scope="module")
def expected_m(still):
    return Forecaster("cpu").track(still).palms_m


def test_every_encoding_gives_the_same_palms(graph, still, expected_m):
    graph.start("forecaster")
    for name in ("bgr8, padded", "bgra8", "YUYV", "32FC1", "big-endian, padded"):

        def encoded(stamp_ns, name=name):
            head = messages.header(stamp_ns, OPTICAL_FRAME)
            frame = retaken(still, stamp_ns)
            outgoing = plain(still, stamp_ns)
            for topic, forms in (
                (COLOR_TOPIC, drivers.colour_forms(messages, head, frame.rgb)),
                (DEPTH_TOPIC, drivers.depth_forms(messages, head, frame.depth_m)),
            ):
                outgoing[topic] = forms.get(name, outgoing[topic])
            return outgoing

        assert_allclose(palms_m(graph.forecast(encoded)), expected_m, atol=0.003, err_msg=name)


def test_compressed_topics_are_found_and_lossy_depth_is_refused(graph, still, expected_m):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    topic = f"{DEPTH_TOPIC}/compressedDepth"
    graph.start("forecaster")
    for codec in (("16UC1", "png"), ("16UC1", "rvl"), ("32FC1", "png"), ("32FC1", "rvl")):

        def encoded(stamp_ns, codec=codec):
            head = messages.header(stamp_ns, OPTICAL_FRAME)
            depth = drivers.packed_depth(messages, head, retaken(still, stamp_ns).depth_m, *codec)
            return plain(still, stamp_ns, 95, True) | {topic: depth}

        assert_allclose(palms_m(graph.forecast(encoded)), expected_m, atol=0.003, err_msg=str(codec))

    def send_jpeg_depth():
        outgoing = plain(still, graph.next_stamp(), 95, True)
        graph.publish(outgoing | {topic: outgoing[f"{COLOR_TOPIC}/compressed"]})

    graph.until(lambda: diagnostics and "lossy" in diagnostics[-1].status[0].message, send_jpeg_depth)


def test_the_realsense_drivers_default_depth_is_refused_until_it_can_be_registered(graph, still, expected_m):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    topic = DRIVERS["d435"][1][1]
    depth_mm = depth_to_mm(drivers.unregistered_depth_m(Scene(4), trials.RESTING))
    graph.start("forecaster")

    def unaligned(stamp_ns):
        outgoing = plain(still, stamp_ns)
        head = messages.header(stamp_ns + 3_000_000, "depth_optical")
        del outgoing[DEPTH_TOPIC]
        info = messages.camera_info(head, drivers.DEPTH_LENS, drivers.DEPTH_SIZE)
        noisy_mm = depth_mm + (speckle(depth_mm.shape) & (depth_mm > 0))
        return {calibration_topic(topic): info, topic: messages.image(head, noisy_mm)} | outgoing

    graph.until(
        lambda: diagnostics and "/tf_static does not join" in diagnostics[-1].status[0].message,
        lambda: graph.publish(unaligned(graph.next_stamp())),
    )
    graph.publish_static(OPTICAL_FRAME, "depth_optical", drivers.COLOUR_T_DEPTH)
    assert_allclose(palms_m(graph.forecast(unaligned)), expected_m, atol=0.005)


@pytest.mark.parametrize("driver", ["orbbec", "zed", "oak", "d405"])
def test_each_preset_finds_its_drivers_topics(graph, still, driver):
    colour, depth = (topics[-1 if driver == "d405" and not n else 0] for n, topics in enumerate(DRIVERS[driver]))
    names = {COLOR_TOPIC: colour, DEPTH_TOPIC: depth, CAMERA_INFO_TOPIC: calibration_topic(colour)}
    graph.start("forecaster", driver=driver)
    assert graph.forecast(lambda stamp_ns: {names[topic]: m for topic, m in plain(still, stamp_ns).items()})


def test_a_silent_topic_is_named_with_what_exists_and_the_fix(graph):
    graph.node.create_publisher(Image, "/oak/rgb/image_raw", 1)
    node = graph.start("forecaster")
    graph.until(lambda: "/oak/" in node.output)
    assert f"{COLOR_TOPIC}; if it is the wrong topic, set driver:=oak (image topics: /oak/rgb/image_raw)" in node.output


def test_it_survives_loss_lateness_rewinds_pauses_and_changes_of_size(graph, still):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    markers = graph.listen("/ego_forecast/markers", MarkerArray)
    overlays = graph.listen("/ego_forecast/overlay", Image)
    node = graph.start("forecaster", use_sim_time="true")
    graph.index = 30 * 60 * 72
    graph.forecast(lambda stamp_ns: plain(still, stamp_ns))

    def counted(name, outgoing):
        before = int(diagnosed(diagnostics).get(name, 0))
        graph.until(lambda: int(diagnosed(diagnostics).get(name, 0)) > before, lambda: graph.publish(outgoing()))
        graph.forecast(lambda stamp_ns: plain(still, stamp_ns))

    counted("frames_unpaired", lambda: {COLOR_TOPIC: plain(still, graph.next_stamp())[COLOR_TOPIC]})
    counted("depth_unpaired", lambda: {DEPTH_TOPIC: plain(still, graph.next_stamp())[DEPTH_TOPIC]})
    counted("images_late", lambda: plain(still, stamp(graph.index - 3)))
    for _ in range(2):  # 71 minutes, and then a bag's loop
        graph.index = 0
        first = len(clouds)
        graph.forecast(lambda stamp_ns: plain(still, stamp_ns))
        assert TrackState.WARMING_UP in next(states(c) for c in clouds[first:] if stamp_of(c) <= stamp(graph.index))
        graph.index = 100
        graph.forecast(lambda stamp_ns: plain(still, stamp_ns))
    graph.until(lambda: diagnosed(diagnostics)["rewinds"] == "2" and "the stamps jumped back" in node.output)

    graph.until(lambda: states(clouds[-1]) == (TrackState.STALE,) * 2 and decode_colour(overlays[-1])[100:].std() == 0)
    graph.until(lambda: [(m.ns, m.text) for m in markers[-1].markers] == [("status", "left: stale\nright: stale")])
    shown = {(m.ns, m.id): m.action for array in markers for m in array.markers}
    assert {key for key, action in shown.items() if action != Marker.DELETE} == {("status", 0)}
    graph.index += 90
    assert states(graph.answer_with(lambda stamp_ns: plain(still, stamp_ns))) != FORECASTING

    blind = replace(still, depth_m=0 * still.depth_m)
    half = Frame(0, still.rgb[::2, ::2], still.depth_m[::2, ::2], still.intrinsics.resized(still.size, (320, 240)))
    graph.forecast(lambda stamp_ns: plain(blind, stamp_ns), (TrackState.NO_DEPTH,) * 2)
    graph.forecast(lambda stamp_ns: plain(half, stamp_ns))
    node.interrupt()


def test_a_missing_dependency_names_the_interpreter_and_the_fix():
    program = "from ego_forecast_ros.cli.start import player; raise SystemExit(player())"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [sys.executable, "-S", "-c", program], cwd=REPOSITORY, capture_output=True, text=True, env=environment
    )
    assert done.returncode == 1
    assert done.stderr.startswith(f"ego_forecast runs in {sys.executable}, which has no module 'numpy'; run `")


def test_the_doctor_finds_faults_and_prints_their_fixes(tmp_path, monkeypatch, capsys):
    assert main(["doctor"]) == 0
    assert "ok    weights" in capsys.readouterr().out
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(tmp_path / "absent.xml"))
    assert main(["doctor", "--models", str(tmp_path)]) == 1
    said = capsys.readouterr().out
    assert all(part in said for part in ("FAIL  weights", "FAIL  transport", "fix: export FASTRTPS"))
    assert [finding.level for finding in camera_findings("D435", "3.2", 385, 0.05)] == ["ok", "ok"]
    usb, nearest = camera_findings("D455", "2.1", 385, 0.095)
    assert ("USB 3" in usb.fix, "0.29 m" in nearest.fact, nearest.level) == (True, True, "warn")
