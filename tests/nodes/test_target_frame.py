"""A real node beside a driving robot, with the head on TF."""

import json

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from numpy.testing import assert_allclose
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from ego_forecast_ros import TrackState, trajectories_from_cloud
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, invert, transform
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.nodes.messages import TFMessage, messages
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME

from helpers import at, stamp
from ros_support import ZONES, diagnosis, edges, palms_m, plain, write_zones, zone_states


def room_T_base(stamp_ns):
    return at(1, (stamp_ns - stamp(0)) / 1e9, yaw_rad=0.5)  # driving at 1 m/s


def test_tf_places_the_head_a_driving_base_and_zones_that_can_be_replaced(graph, tmp_path):
    frame, truth = Scene(4).render(0, trials.RESTING)
    zones = graph.listen(ZONES, DiagnosticArray)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    tf = graph.listen("/tf", TFMessage)
    graph.publish_static("camera_link", OPTICAL_FRAME, BODY_T_OPTICAL)
    first = write_zones(tmp_path / "first.yaml", "base_link", deck=[9, 0, 0])
    graph.start("forecaster", target_frame="/base_link", zones=first)

    def cell(*silent):
        def build(stamp_ns):
            poses = {
                ("room", "camera_link"): truth.world_T_camera @ invert(BODY_T_OPTICAL),
                ("room", "base_link"): room_T_base(stamp_ns),
                ("base_link", "tool0"): invert(room_T_base(stamp_ns)) @ at(*truth.palms_m[1]),
            }
            stamped = [
                messages.transform(messages.header(stamp_ns, parent), child, pose)
                for (parent, child), pose in poses.items()
                if child not in silent
            ]
            return plain(frame, stamp_ns) | {"/tf": TFMessage(transforms=stamped)}

        return build

    def until(condition, *silent):
        graph.until(condition, lambda: graph.publish(cell(*silent)(graph.next_stamp())))

    def set_zones(path):
        message = Parameter("zones", value=str(path)).to_parameter_msg()
        return graph.call("set_parameters", SetParameters, parameters=[message]).results[0]

    def watched():
        return {status.name: status.message for status in zones[-1].status}

    until(lambda: "no transform: TF does not join the camera's" in diagnosis(diagnostics), "camera_link")
    assert {report.status[0].message for report in zones} == {"unknown"}
    until(lambda: zone_states(zones) == ["clear"])
    cloud = graph.forecast(cell())
    assert cloud.header.frame_id == zones[-1].header.frame_id == "base_link"
    assert_allclose(transform(room_T_base(stamp_of(cloud)), palms_m(cloud)), truth.palms_m, atol=0.015)
    travels_m = trajectories_from_cloud(cloud).positions_m[:, 14] - palms_m(cloud)
    assert np.linalg.norm(travels_m, axis=1).max() < 0.05  # the base goes 0.5 m meanwhile

    second = tmp_path / "second.yaml"
    tool = {"name": "tool", "frame": "tool0", "position_m": [0, 0, 0], "radius_m": 0.03, "length_m": 0.2}
    shelf = {"name": "shelf", "position_m": [9, 0, 0], "size_m": [1, 1, 1]}
    second.write_text(json.dumps({"frame": "room", "zones": [tool | {"frame": "tool9"}, shelf]}))
    assert "does not join 'room' to 'tool9'" in set_zones(second).reason
    assert "cannot read" in set_zones(tmp_path / "missing.yaml").reason
    graph.forecast(cell())
    assert list(watched()) == ["deck"]
    second.write_text(json.dumps({"frame": "room", "zones": [tool, shelf]}))
    assert set_zones(second).successful
    until(lambda: watched() == {"tool": "occupied", "shelf": "clear"})
    second.write_text("zones: [")
    assert not graph.call("load_zones", Trigger).success
    second.write_text(json.dumps({"frame": "room", "zones": [shelf]}))
    assert graph.call("load_zones", Trigger).success
    until(lambda: watched() == {"shelf": "clear"})

    withheld = graph.forecast(cell("base_link"), (TrackState.NOT_ANCHORED,) * 2)
    assert np.isnan(palms_m(withheld)).all()
    until(lambda: "stale transform: room -> base_link ends" in diagnosis(diagnostics), "base_link")
    assert zone_states(zones) == ["unknown"]
    assert not any("ego_odom" in edge for edge in edges(tf))
