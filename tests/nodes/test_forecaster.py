import os

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry, Path
from numpy.testing import assert_allclose
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from ego_forecast_ros import TrackState, trajectories_from_cloud
from ego_forecast_ros.messages.images import decode_colour, stamp_of
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

from helpers import stamp
from random_weights import write_random
from ros_support import TRAJECTORIES, diagnosed, endless

MASKS = ("current", "short", "middle", "long")
TOPICS = {"trajectories": PointCloud2, "left/path": Path, "right/path": Path, "odom": Odometry, "overlay": Image}
TOPICS |= {
    f"masks/{name}/{part}": kind for name in MASKS for part, kind in (("image", Image), ("camera_info", CameraInfo))
}


def test_every_topic_carries_what_the_library_computes(graph, frames, results):
    heard = {
        name: graph.listen(f"/ego_forecast/{name}", kind) for name, kind in (TOPICS | {"markers": MarkerArray}).items()
    }
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.be_camera()
    node = graph.start("forecaster", device="cpu")
    graph.until(lambda: len(diagnostics) >= 2)
    for frame in frames[:12]:
        graph.answer(frame, "/ego_forecast/overlay")
    frame = frames[11]
    result = results[11]

    def drawn():
        return [array for array in heard["markers"] if stamp_of(array.markers[0]) == frame.stamp_ns]

    graph.until(lambda: all(graph.find(f"/ego_forecast/{name}", frame) for name in TOPICS) and drawn())
    last = {name: graph.find(f"/ego_forecast/{name}", frame) for name in TOPICS}

    trajectories = trajectories_from_cloud(last["trajectories"])
    assert last["trajectories"].header.frame_id == "ego_odom"
    assert trajectories.states == (TrackState.FORECAST,) * 2
    assert_allclose(trajectories.positions_m, result.trajectories.positions_m, atol=1e-3)
    poses = last["right/path"].poses
    assert_allclose([pose.pose.position.y for pose in poses], trajectories.positions_m[1, :, 1], atol=1e-6)
    assert_allclose([stamp_of(pose) - frame.stamp_ns for pose in poses], trajectories.offsets_s * 1e9, atol=1)
    assert not heard["left/path"][0].poses
    assert_allclose(last["odom"].pose.pose.position.z, result.world_T_camera[2, 3], atol=1e-4)
    current = decode_colour(last["masks/current/image"])
    assert np.array_equal(current[..., 2] // 255 + current[..., 0] // 255 * 2, result.hand_mask)
    for name, probabilities in zip(MASKS[1:], result.future_masks, strict=True):
        assert_allclose(
            decode_colour(last[f"masks/{name}/image"]).transpose(2, 0, 1)[[2, 0]] / 255, probabilities, atol=0.01
        )
        assert last[f"masks/{name}/camera_info"].k[0] == pytest.approx(frame.intrinsics.fx / 10)
    assert {m.action for m in heard["markers"][0].markers if m.ns in ("left", "right")} == {Marker.DELETE}
    region = [m for m in drawn()[-1].markers if m.ns == "right" and m.type == Marker.SPHERE][-1]
    assert region.scale.z == pytest.approx(
        2 * (7.815 * np.linalg.eigvalsh(trajectories.covariances_m2[1, -1])[-1]) ** 0.5, 0.01
    )

    graph.until(lambda: stamp_of(heard["trajectories"][-1]) > frame.stamp_ns and not heard["right/path"][-1].poses)
    assert trajectories_from_cloud(heard["trajectories"][-1]).states == (TrackState.STALE,) * 2
    graph.until(
        lambda: (
            diagnosed(diagnostics)["frames_processed"] == "12"
            and diagnostics[-1].status[0].level == DiagnosticStatus.ERROR
        )
    )
    node.interrupt()
    assert "running on the CPU" in node.output


def test_a_late_subscriber_gets_the_masks_that_an_early_one_would(graph, frames, results):
    graph.listen(TRAJECTORIES, PointCloud2)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    topic = "/ego_forecast/masks/long/image"
    graph.be_camera()
    graph.start("forecaster", device="cpu")
    graph.until(lambda: len(diagnostics) >= 2)
    for frame in frames[:11]:
        graph.answer(frame)
    graph.listen(topic, Image)
    graph.until(lambda: graph.node.count_publishers(topic))
    reports = len(diagnostics)
    graph.until(lambda: len(diagnostics) > reports + 1)  # time for the node to see the subscriber
    image = decode_colour(graph.answer(frames[11], topic))
    assert_allclose(image.transpose(2, 0, 1)[[2, 0]] / 255, results[11].future_masks[2], atol=0.01)


def test_services_are_answered_during_a_flood(graph, frames):
    graph.listen(TRAJECTORIES, PointCloud2)
    graph.be_camera()
    graph.start("forecaster")
    source = endless(frames[0])
    client = graph.node.create_client(Trigger, "/ego_forecast/reset")
    graph.answer(next(source))
    graph.until(client.service_is_ready)
    futures = []

    def flooding():
        graph.send(next(source))
        if not futures or futures[-1].done():
            futures.append(client.call_async(Trigger.Request()))
        return len(futures) > 5

    graph.until(flooding)
    assert all(future.result().success for future in futures[:-1])


def test_a_flood_is_dropped_and_counted_rather_than_queued(graph, frames):
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.be_camera()
    graph.start("forecaster")
    source = endless(frames[0])
    graph.answer(next(source))
    graph.until(
        lambda: int(diagnosed(diagnostics).get("frames_dropped", 0)),
        lambda: [graph.send(next(source)) for _ in range(20)],
    )
    newest = next(source)
    assert graph.answer(newest)
    assert len(clouds) < (newest.stamp_ns - stamp(0)) * 30 / 1e9


def test_images_that_arrive_before_their_calibration_are_not_lost(graph, frames):
    graph.listen(TRAJECTORIES, PointCloud2)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.be_camera()
    calibration = graph.camera.pop(CAMERA_INFO_TOPIC)
    graph.start("forecaster")
    graph.until(
        lambda: diagnostics and "camera_info_topic" in diagnostics[-1].status[0].message, lambda: graph.send(frames[0])
    )
    graph.camera = {CAMERA_INFO_TOPIC: calibration}
    assert graph.answer(frames[0])


def test_the_mailbox_keeps_only_the_newest():
    mailbox = Mailbox()
    for item in "abc":
        mailbox.put(item)
    assert mailbox.take(0) == "c"
    assert mailbox.take(0) is None
    assert mailbox.dropped == 2


@pytest.mark.parametrize(
    ("qos", "reliability"), [(5, ReliabilityPolicy.RELIABLE), (qos_profile_sensor_data, ReliabilityPolicy.BEST_EFFORT)]
)
def test_subscriptions_match_the_publisher(graph, frames, qos, reliability):
    graph.listen(TRAJECTORIES, PointCloud2)
    graph.be_camera(qos)
    graph.start("forecaster")
    clouds = graph.heard[TRAJECTORIES]
    source = endless(frames[0])
    graph.until(lambda: clouds, lambda: graph.send(next(source)))
    graph.until(lambda: len(graph.node.get_subscriptions_info_by_topic(COLOR_TOPIC)) == 1)
    assert graph.node.get_subscriptions_info_by_topic(COLOR_TOPIC)[0].qos_profile.reliability == reliability


def test_without_depth_it_forecasts_in_2d_survives_bad_images_and_says_what_is_wrong(graph, frames):
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    source = endless(frames[0])
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.be_camera(depth=False)
    node = graph.start("forecaster")

    def send_truncated():
        graph.send(next(source), lambda colour: colour.data.pop())

    graph.until(lambda: diagnostics and "truncated" in diagnostics[-1].status[0].message, send_truncated)
    assert not clouds
    graph.until(lambda: f"waiting for {DEPTH_TOPIC}" in node.output, lambda: graph.send(next(source)))
    assert trajectories_from_cloud(clouds[0]).states == (TrackState.NO_DEPTH,) * 2


def test_without_tf2_msgs_it_runs_and_says_so(graph, frames, tmp_path):
    (tmp_path / "tf2_msgs.py").write_text("raise ImportError")
    graph.listen(TRAJECTORIES, PointCloud2)
    graph.be_camera()
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    node = graph.start("forecaster", env=os.environ | {"PYTHONPATH": path})
    source = endless(frames[0])
    graph.until(lambda: graph.heard[TRAJECTORIES], lambda: graph.send(next(source)))
    assert "there is no TF" in node.output


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("forecaster", {"colour_topic": "/a"}, "the nearest is 'color_topic'"),
        ("forecaster", {"publish_tf": "maybe"}, "publish_tf must be of type bool"),
        ("forecaster", {"color_topic": "/a b"}, "Invalid topic name"),
        ("player", {"recording": "absent.mcap"}, "absent.mcap does not exist"),
        ("player", {"scene": "true", "rate": 0}, "rate must be"),
        ("recorder", {"video": "a.txt"}, ".mp4"),
    ],
)
def test_bad_parameters_stop_a_node_with_one_message(graph, name, parameters, message):
    node = graph.start(name, **parameters)
    assert node.wait(60) == 1
    assert message in node.output
    assert "Traceback" not in node.output


def test_an_authors_checkpoint_runs_through_one_parameter(graph, frames, authors_usst):
    graph.listen(TRAJECTORIES, PointCloud2)
    paths = graph.listen("/ego_forecast/right/path", Path)
    markers = graph.listen("/ego_forecast/markers", MarkerArray)
    graph.be_camera()
    node = graph.start("forecaster", models=authors_usst)
    trajectories = trajectories_from_cloud([graph.answer(frame) for frame in frames[:25]][-1])
    assert np.isfinite(trajectories.covariances_m2).all((0, 2, 3)).tolist() == [n < 16 for n in range(30)]
    graph.until(
        lambda: any(len(p.poses) == 16 for p in paths) and any(len(m.points) == 17 for a in markers for m in a.markers)
    )
    node.interrupt()


def test_trajectories_do_not_wait_for_a_slow_mask_model(graph, frames, tmp_path):
    write_random(
        tmp_path, "egogan", "PaperEgoGan", backbone="resnet50", head_motion="gan", horizons_s=[0.03, 0.25, 0.5]
    )
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    masks = graph.listen("/ego_forecast/masks/middle/image", Image)
    absent = graph.listen("/ego_forecast/masks/long/image", Image)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.be_camera()
    node = graph.start("forecaster", models=tmp_path, device="cpu")
    source = endless(frames[0])
    while not masks or not int(diagnosed(diagnostics).get("masks_skipped", 0)):
        graph.answer(next(source))
    assert len(clouds) > 2 * len(masks)
    assert (masks[0].width, masks[0].height) == (352, 256)
    assert not absent
    node.interrupt()
