"""The forecaster and the simulated arm as real processes, joined only by TF and the speed scale."""

import signal

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float64
from visualization_msgs.msg import MarkerArray

from ego_forecast_ros.geometry.poses import invert, pose_from, transform
from ego_forecast_ros.nodes.messages import TFMessage
from ego_forecast_ros.scene import robot, trials
from ego_forecast_ros.settings import OPTICAL_FRAME

from helpers import REPOSITORY
from ros_support import plain


@given(st.floats(0, 2 * np.pi))
def test_the_links_put_the_tool_on_its_circle(angle_rad):
    tool_m = robot.CIRCLE_CENTRE_M + robot.CIRCLE_RADIUS_M * np.array([np.cos(angle_rad), np.sin(angle_rad), 0])
    shoulder, elbow, wrist = (edge.parent_T_child for edge in robot.arm_edges(tool_m))
    assert_allclose((shoulder @ elbow @ wrist)[:3, 3], tool_m, atol=1e-9)
    assert (shoulder @ elbow)[2, 3] > robot.SHOULDER_M[2]


def test_the_arm_moves_while_the_wearer_is_far_and_stops_when_the_forecaster_dies(graph, still):
    base_T_scene = pose_from(np.eye(3), np.array([2.0, 0, 0])) @ invert(robot.SCENE_T_BASE)
    graph.publish_static("base_link", OPTICAL_FRAME, base_T_scene @ trials.RESTING.world_T_head)
    tf = graph.listen("/tf", TFMessage)
    scales = graph.listen("/ego_forecast/speed_scale", Float64)
    poses = graph.listen("/ego_forecast/right/pose", PoseWithCovarianceStamped)
    clouds = graph.listen("/ego_forecast/occupancy", PointCloud2)
    drawn = graph.listen("/ego_arm/markers", MarkerArray)
    graph.start_patched("arm", "")
    forecaster = graph.start("forecaster", target_frame="base_link", zones=REPOSITORY / "examples/arm_zones.yaml")

    def edges_to(child):
        return [edge for message in tf for edge in message.transforms if edge.child_frame_id == child]

    def arm_is_still():
        return len({edge.transform.rotation.z for edge in edges_to("upper_arm_link")[-20:]}) == 1

    def film():
        graph.publish(plain(still, graph.node.get_clock().now().nanoseconds))

    graph.until(lambda: scales and drawn and edges_to("tool0"))
    assert arm_is_still() and scales[-1].data == 0
    graph.until(lambda: poses and clouds and edges_to("ego_right_palm") and not arm_is_still(), film)
    edge = edges_to("ego_right_palm")[-1]
    assert edge.header.frame_id == poses[-1].header.frame_id == clouds[-1].header.frame_id == "base_link"
    for point in (edge.transform.translation, poses[-1].pose.pose.position):
        assert_allclose([point.x, point.y, point.z], transform(base_T_scene, trials.RESTING.palms_m[1]), atol=0.04)

    graph.until(lambda: scales[-1].data > 0, film)
    forecaster.send_signal(signal.SIGKILL)
    graph.until(arm_is_still)
