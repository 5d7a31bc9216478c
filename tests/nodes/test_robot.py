import json
import sys
from contextlib import closing

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from numpy.testing import assert_allclose
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float32
from visualization_msgs.msg import Marker

from ego_forecast_ros import Estimate, TrackState
from ego_forecast_ros.geometry.poses import invert, pose_from_numbers
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.outputs import KINDS
from ego_forecast_ros.messages.typestore import STORE
from ego_forecast_ros.nodes.messages import TFMessage, message_type, messages
from ego_forecast_ros.nodes.player import LOOP_PAUSE_NS
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME

from helpers import BIN, REPOSITORY, report, row, write_folder
from ros_support import TRAJECTORIES, diagnosed, edges, palms_m, plain, ros_arguments, states, write_zones, zone_states

MOUNT = "0.02 0.05 0.08 0.5 -0.5 0.5 -0.5"


@pytest.mark.parametrize("kind", ["PoseStamped", "PoseWithCovarianceStamped", "Odometry"])
def test_an_external_pose_puts_forecasts_and_zones_in_its_frame(graph, kind, tmp_path):
    frame, truth = Scene(4).render(0, trials.RESTING)
    body = truth.world_T_camera @ invert(pose_from_numbers(np.array(MOUNT.split(), float)))
    zones = graph.listen("/ego_forecast/zones", DiagnosticArray)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    path = write_zones(tmp_path / "zones.yaml", "mocap", bench=truth.palms_m[1], shelf=[3, 1, 0])
    graph.start("forecaster", pose_topic="/head", mount=MOUNT, zones=path)

    def posed(stamp_ns):
        head = messages.header(stamp_ns + 4_000_000, "mocap")
        stamped = messages.make("geometry_msgs/PoseStamped", header=head, pose=messages.pose(body))
        pose = stamped if kind == "PoseStamped" else messages.odometry(head, "body", Estimate(body))
        if kind == "PoseWithCovarianceStamped":
            pose = messages.make(f"geometry_msgs/{kind}", header=head, pose=pose.pose)
        return {"/head": pose} | plain(frame, stamp_ns)

    cloud = graph.forecast(posed)
    assert cloud.header.frame_id == "mocap"
    assert_allclose(palms_m(cloud), truth.palms_m, atol=0.015)
    graph.until(lambda: zone_states(zones) == ["occupied", "clear"], lambda: graph.publish(posed(graph.next_stamp())))
    graph.forecast(lambda stamp_ns: plain(frame, stamp_ns), (TrackState.ODOMETRY_LOST,) * 2)
    graph.until(
        lambda: (
            zone_states(zones) == ["unknown"] * 2
            and diagnostics
            and "older than the image" in diagnostics[-1].status[0].message
        ),
        lambda: graph.publish(plain(frame, graph.next_stamp())),
    )


def test_a_marker_gives_the_robots_frame_and_the_examples_use_it(graph, tmp_path):
    marker = {
        "frame": "robot",
        "size_m": 0.12,
        "position_m": trials.MARKER.robot_T_marker[:3, 3].tolist(),
        "rpy_deg": [-90, 0, 0],
    }
    (tmp_path / "marker.yaml").write_text(json.dumps(marker))
    bare = Scene(4).render(0, trials.travelling(0))[0]
    marked, truth = trials.with_marker(Scene(4), trials.MARKER).render(0, trials.travelling(0))
    tf = graph.listen("/tf", TFMessage)
    scales = graph.listen("/speed_scale", Float32)
    drawn = graph.listen("/hands_at_display", Marker)
    graph.publish_static("camera_link", OPTICAL_FRAME)
    graph.start(
        "forecaster", marker=tmp_path / "marker.yaml", zones=write_zones(tmp_path / "z.yaml", "robot", shelf=[3, 1, 0])
    )
    for example in ("slow_down", "draw_ahead"):
        graph.run(sys.executable, REPOSITORY / f"examples/{example}.py")

    def live(frame):
        return lambda: graph.publish(plain(frame, graph.node.get_clock().now().nanoseconds))

    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    graph.until(lambda: clouds and drawn and scales and scales[-1].data == pytest.approx(0.3), live(bare))
    assert {cloud.header.frame_id for cloud in clouds} == {"ego_odom"}
    assert {marker.action for marker in drawn} == {Marker.DELETE}
    graph.until(
        lambda: scales[-1].data == 1 and drawn[-1].action == Marker.ADD and ("robot", "ego_odom") in edges(tf),
        live(marked),
    )
    at = drawn[-1].pose.position
    assert drawn[-1].header.frame_id == "robot"
    assert_allclose([at.x, at.y, at.z], truth.palms_m[int(drawn[-1].ns == "right")], atol=0.02)
    assert edges(tf)[-2:] == [("ego_odom", "camera_link"), ("robot", "ego_odom")]
    graph.until(lambda: scales[-1].data < 1 and drawn[-1].action == Marker.DELETE)


def test_two_wearers_run_side_by_side(graph, frames, tmp_path):
    tf = graph.listen("/tf", TFMessage)
    heard = {}
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    for name, take in (("ann", frames[:30]), ("bob", frames[60:90])):
        heard[name] = graph.listen(f"/{name}{TRAJECTORIES}", PointCloud2), take
        graph.run(BIN / "ego_forecaster", "--ros-args", "-r", f"__ns:=/{name}")
        folder = write_folder(tmp_path / name, take)
        playing = ros_arguments({"recording": folder, "loop": "true", "rate": 0.5})
        graph.run(BIN / "ego_player", *playing, "-r", f"__ns:=/{name}")

    graph.until(lambda: set(edges(tf)) == {(f"{name}/ego_odom", f"{name}/camera_link") for name in heard})
    graph.until(lambda: all(clouds for clouds, _ in heard.values()))
    for name, (clouds, take) in heard.items():
        assert {cloud.header.frame_id for cloud in clouds} == {f"{name}/ego_odom"}
        loop_ns = take[-1].stamp_ns - take[0].stamp_ns + LOOP_PAUSE_NS
        answered = [cloud for cloud in clouds if TrackState.STALE not in states(cloud)]
        assert answered
        assert {stamp_of(cloud) % loop_ns for cloud in answered} <= {frame.stamp_ns % loop_ns for frame in take}
    graph.until(
        lambda: (
            {s.name for array in diagnostics for s in array.status if "behind this machine's clock" in s.message}
            == {"ann/ego_forecast: clock", "bob/ego_forecast: clock"}
        )
    )


def test_a_live_run_scores_as_the_offline_one_when_no_frame_is_dropped(graph, frames, tmp_path):
    topics = {
        f"/ego_forecast/{name}": kind for name, kind in KINDS.items() if name.startswith(("traj", "odom", "masks"))
    }
    for topic, kind in topics.items():
        graph.listen(topic, message_type(kind))
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.be_camera()
    graph.start("forecaster", device="cpu")
    graph.until(lambda: len(diagnostics) >= 2)
    for frame in frames[:70]:
        graph.answer(frame, "/ego_forecast/masks/long/image")
    graph.until(lambda: all(graph.find(topic, frames[69]) for topic in topics) and "coverage" in diagnosed(diagnostics))
    with closing(BagFile(tmp_path / "live")) as bag:
        for stamp_ns, topic, n in sorted((stamp_of(m), t, n) for t in topics for n, m in enumerate(graph.heard[t])):
            data = serialize_message(graph.heard[topic][n])
            bag.write(topic, stamp_ns + 9_000_000, STORE.deserialize_cdr(data, topics[topic].replace("/", "/msg/")))
    (live,) = report([tmp_path / "live"], tmp_path / "a")
    (offline,) = report([write_folder(tmp_path / "in", frames[:70]), "--device=cpu"], tmp_path / "b")
    assert (live["frames"], live["stages"]["image to recorder"]["median_ms"]) == (70, 9)
    for part, key in (("world", "ade"), ("world", "coverage"), ("image", "ade"), ("masks", "f1")):
        ours, theirs = (
            row(scores[part]["rows"], method="forecast", horizon_s=1.0)[key]["value"] for scores in (live, offline)
        )
        assert ours == pytest.approx(theirs, rel=0.003)
