"""The forecaster node on a headset's poses, with no camera."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from numpy.testing import assert_allclose
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from ego_forecast_ros import EgoForecastError, TrackState
from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.nodes.messages import TFMessage, messages
from ego_forecast_ros.settings import ForecasterSettings

from headsets import motion
from helpers import at
from ros_support import STALE, TRAJECTORIES, ZONES, diagnosis, palms_m, states, write_zones, zone_states


def poses_at(stamp_ns, axes):
    (head,), (palms,) = motion([stamp_ns / 1e9], axes)
    return head, at(*palms[0]), at(*palms[1])


def test_pose_topics_give_trajectories_and_zones_until_they_stop(graph, tmp_path):
    zones = graph.listen(ZONES, DiagnosticArray)
    markers = graph.listen("/ego_forecast/markers", MarkerArray)
    overlays = graph.listen("/ego_forecast/overlay", Image)
    path = write_zones(tmp_path / "zones.yaml", "xr", lamp=[0, 2.5, -0.5], shelf=[4, 1, 0])
    node = graph.start("forecaster", pose_topic="/head", left_palm="/l", right_palm="/r", axes="openxr", zones=path)

    def posed(stamp_ns, topics=("/head", "/l", "/r")):
        header = messages.header(stamp_ns, "xr")
        poses = zip(topics, poses_at(stamp_ns, "openxr"), strict=False)
        return {t: messages.make("geometry_msgs/PoseStamped", header=header, pose=messages.pose(p)) for t, p in poses}

    cloud = graph.forecast(posed)
    assert cloud.header.frame_id == "xr"
    assert_allclose(palms_m(cloud), motion([stamp_of(cloud) / 1e9])[1][0], atol=1e-5)
    graph.until(
        lambda: zone_states(zones) == ["clear"] * 2 and markers, lambda: graph.publish(posed(graph.next_stamp()))
    )

    one_handed = TrackState.FORECAST, TrackState.NOT_SEEN
    graph.forecast(lambda stamp_ns: posed(stamp_ns, ("/head", "/l")), one_handed)
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    graph.until(lambda: states(clouds[-1]) == STALE and zone_states(zones) == ["unknown"] * 2)
    assert not overlays
    node.interrupt()


def test_tf_gives_the_target_frame_and_wrong_axes_are_refused(graph):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    graph.publish_static("xr", "robot", at(1, 0, 0))
    graph.start("forecaster", head_frame="head", left_palm="l", right_palm="r", axes="ros", target_frame="robot")
    graph.until(lambda: "waiting for /tf to move 'head'" in diagnosis(diagnostics))

    def posed(stamp_ns, axes="ros"):
        head, left, right = poses_at(stamp_ns, axes)
        edges = ("xr", "head", head), ("xr", "l", left), ("head", "r", invert(head) @ right)
        stamped = [messages.transform(messages.header(stamp_ns, parent), child, pose) for parent, child, pose in edges]
        return {"/tf": TFMessage(transforms=stamped)}

    cloud = graph.forecast(posed)
    assert cloud.header.frame_id == "robot"
    assert_allclose(palms_m(cloud), motion([stamp_of(cloud) / 1e9])[1][0] - (1, 0, 0), atol=1e-5)

    graph.call("reset", Trigger)
    graph.until(
        lambda: "with ros axes, the hands are" in diagnosis(diagnostics),
        lambda: graph.publish(posed(graph.next_stamp(), "optical")),
    )
    assert np.isnan(palms_m(graph.heard[TRAJECTORIES][-1])).all()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"left_palm": "l", "pose_topic": "/head"}, "axes must be one of"),
        ({"left_palm": "l", "pose_topic": "/head", "axes": "unity"}, "axes must be one of"),
        ({"left_palm": "l", "axes": "ros"}, "set either head_frame or pose_topic"),
        ({"left_palm": "l", "axes": "ros", "head_frame": "head"}, "needs target_frame"),
        ({"head_frame": "head"}, "no effect"),
    ],
)
def test_incomplete_settings_are_refused(given, cause):
    with pytest.raises(EgoForecastError, match=cause):
        ForecasterSettings(**given)
