"""The node never publishes under a frame that it is not in, and never breaks the TF tree."""

import json
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from numpy.testing import assert_allclose
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2

from ego_forecast_ros import TrackState
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, pose_from_parts
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.nodes.messages import TFMessage, messages
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.timing import NS_PER_S

from helpers import REPOSITORY
from ros_support import (
    PATIENCE_S,
    TRAJECTORIES,
    ZONES,
    diagnosed,
    diagnosis,
    edges,
    palms_m,
    plain,
    retaken,
    tf_message,
    write_zones,
    zone_states,
)

WITHHELD = (TrackState.NOT_ANCHORED, TrackState.NOT_ANCHORED)


@pytest.fixture
def tf(graph):
    """What is heard on /tf, beside a driver that gives the optical frame its usual parent."""
    graph.publish_static("camera_link", OPTICAL_FRAME, BODY_T_OPTICAL)
    return graph.listen("/tf", TFMessage)


def pose_of(odometry):
    return pose_from_parts(odometry.pose.pose.position, odometry.pose.pose.orientation)


def beside(frame, parent, child):
    """Build a frame's messages together with someone else's moving edge."""
    return lambda stamp_ns: {"/tf": tf_message(parent, child)} | plain(frame, stamp_ns)


def test_tf_joins_the_cameras_root_and_yields_to_another_parent(graph, tf, still):
    node = graph.start("forecaster")
    graph.until(lambda: tf, graph.filming(still))
    assert edges(tf)[0] == ("ego_odom", "camera_link")
    first = tf[0].transforms[0].transform
    assert_allclose(pose_from_parts(first.translation, first.rotation), np.eye(4), atol=1e-3)

    mocap = graph.node.create_publisher(TFMessage, "/tf", 100)
    joint = serialize_message(tf_message("base", "arm"))
    in_latin_1 = joint.replace(b"arm", b"\xe9rm")

    def among_a_robots_joints():
        for message in (in_latin_1, tf_message("mocap", "camera_link"), *[joint] * 30):
            mocap.publish(message)
        graph.filming(still)()

    graph.until(lambda: ("camera_link", "ego_odom") in edges(tf), among_a_robots_joints)
    node.interrupt()


@pytest.mark.parametrize(
    ("odom_frame", "zones_frame", "message"),
    [
        ("base_link", None, "'base_link' is a robot's"),
        ("ur5/base_link", "ur5/base_link", "is a robot's"),
        ("fr3_link0", "fr3_link0", "only renames the frame where the camera starts"),
        ("ego_odom", "base_link", "the zones are in frame 'base_link'"),
    ],
)
def test_a_robots_frame_cannot_be_had_by_naming_it(graph, tmp_path, odom_frame, zones_frame, message):
    zones = {"zones": write_zones(tmp_path / "z.yaml", zones_frame, shelf=[5, 5, 0])} if zones_frame else {}
    node = graph.start("forecaster", odom_frame=odom_frame, **zones)
    assert node.wait(PATIENCE_S) == 1
    assert message in node.output


def test_the_odometry_cannot_take_the_markers_frame(graph, tmp_path):
    marker = tmp_path / "marker.yaml"
    marker.write_text((REPOSITORY / "examples/marker.yaml").read_text().replace("base_link", "cell"))
    node = graph.start("forecaster", odom_frame="cell", marker=marker)
    assert node.wait(PATIENCE_S) == 1
    assert "must differ" in node.output


@pytest.mark.parametrize("publish_tf", ["true", "false"])
def test_nothing_is_ever_published_under_a_robots_own_odom(graph, tf, still, publish_tf):
    odometry = graph.listen("/ego_forecast/odom", Odometry)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    robot = beside(still, "odom", "base_link")
    graph.start("forecaster", odom_frame="odom", publish_tf=publish_tf)
    graph.forecast(robot, WITHHELD)  # before the robot has been heard
    graph.until_more(diagnostics, 5, lambda: graph.publish(robot(graph.next_stamp())))  # longer than it listens
    assert "wrong frame: another node publishes TF for 'odom'" in diagnosis(diagnostics)
    assert "odom" not in {cloud.header.frame_id for cloud in clouds}
    assert np.isnan([palms_m(cloud) for cloud in clouds]).all()
    assert not odometry
    assert set(edges(tf)) == {("odom", "base_link")}


def test_an_unused_name_is_taken_and_given_up_when_its_owner_appears(graph, tf, still):
    graph.start("forecaster", odom_frame="odom")
    assert graph.forecast(lambda stamp_ns: plain(still, stamp_ns)).header.frame_id == "odom"
    graph.until_more(tf, 3, graph.filming(still))  # so it has heard its own edge, and not taken fright
    assert set(edges(tf)) == {("odom", "camera_link")}

    graph.publish_static("map", "odom")
    assert graph.forecast(lambda stamp_ns: plain(still, stamp_ns), WITHHELD).header.frame_id == OPTICAL_FRAME
    graph.forecast(lambda stamp_ns: plain(still, stamp_ns), WITHHELD)
    sent = len(tf)
    graph.forecast(lambda stamp_ns: plain(still, stamp_ns), WITHHELD)
    assert len(tf) == sent


def test_zones_are_unknown_once_another_node_places_the_camera_in_our_frame(graph, tf, still, far_zone):
    zones = graph.listen(ZONES, DiagnosticArray)
    graph.start("forecaster", zones=far_zone)
    graph.until(lambda: zone_states(zones) == ["clear"], graph.filming(still))
    rival = beside(still, "ego_odom", "camera_link")
    graph.forecast(rival, WITHHELD)
    graph.forecast(rival, WITHHELD)
    assert zone_states(zones) == ["unknown"]


def test_a_marker_gives_no_second_parent_to_an_odometry_that_has_one(graph, tf, tmp_path):
    position_m = trials.MARKER.robot_T_marker[:3, 3].tolist()
    marker = tmp_path / "marker.yaml"
    marker.write_text(json.dumps({"frame": "robot", "size_m": 0.12, "position_m": position_m, "rpy_deg": [-90, 0, 0]}))
    frame, truth = trials.with_marker(Scene(4), trials.MARKER).render(0, trials.travelling(0))
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.publish_static("map", "ego_odom")
    graph.start("forecaster", marker=marker)
    graph.until(lambda: tf and "robot -> ego_odom is not published" in diagnosis(diagnostics), graph.filming(frame))
    assert set(edges(tf)) == {("ego_odom", "camera_link")}
    cloud = graph.forecast(lambda stamp_ns: plain(frame, stamp_ns))
    assert cloud.header.frame_id == "robot"
    assert_allclose(palms_m(cloud), truth.palms_m, atol=0.02)


def test_zones_are_unknown_unless_the_external_poses_are_in_their_frame(graph, still, tmp_path):
    zones = graph.listen(ZONES, DiagnosticArray)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.start("forecaster", pose_topic="/head", zones=write_zones(tmp_path / "z.yaml", "ego_odom", shelf=[5, 5, 0]))

    def posed_in(frame_id):
        def publish():
            stamp_ns = graph.next_stamp()
            header = messages.header(stamp_ns, frame_id)
            pose = messages.make("geometry_msgs/PoseStamped", header=header, pose=messages.pose(np.eye(4)))
            graph.publish({"/head": pose} | plain(still, stamp_ns))

        return publish

    graph.until(lambda: "have no frame_id" in diagnosis(diagnostics), posed_in(""))
    graph.until(lambda: "no transform" in diagnosed(diagnostics)["causes"], posed_in("mocap"))
    assert {report.status[0].message for report in zones} == {"unknown"}
    graph.until(lambda: zone_states(zones) == ["clear"], posed_in("ego_odom"))


def test_stamps_that_jump_back_do_not_move_the_odometrys_frame(graph, frames):
    odometry = graph.listen("/ego_forecast/odom", Odometry)
    graph.listen(TRAJECTORIES, PointCloud2)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.be_camera()
    graph.start("forecaster")
    graph.until(lambda: len(diagnostics) >= 2)
    for frame in frames[:60:2]:
        graph.answer(replace(frame, stamp_ns=frame.stamp_ns + 100 * NS_PER_S))
    graph.until(lambda: odometry and stamp_of(odometry[-1]) == frame.stamp_ns + 100 * NS_PER_S)
    before = pose_of(odometry[-1])
    assert abs(before - pose_of(odometry[0])).max() > 0.05  # so a new frame at the camera would show

    graph.until(lambda: stamp_of(odometry[-1]) < 100 * NS_PER_S, lambda: graph.send(retaken(frame, graph.next_stamp())))
    assert_allclose(pose_of(odometry[-1]), before, atol=0.01)
