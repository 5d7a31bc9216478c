import numpy as np
from numpy.testing import assert_allclose

from ego_forecast_ros.geometry.poses import pose_from_parts, transform
from ego_forecast_ros.messages import shapes
from ego_forecast_ros.messages.markers import DELETE, Drawer
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.workspace.zones import Workspace, Zone

from helpers import at


def test_each_capsule_is_drawn_between_its_ends_and_deleted_when_stale(results):
    drawer, header, body = Drawer(messages, None), messages.header(0, "odom"), results[10].body
    cylinders = [m for m in drawer.draw(header, results[10]).markers if m.ns == "body" and m.type == shapes.CYLINDER]
    for cylinder, ends_m, radius_m in zip(cylinders, body.ends_m, body.radii_m, strict=True):
        pose = pose_from_parts(cylinder.pose.position, cylinder.pose.orientation)
        drawn_m = transform(pose, np.outer([-0.5, 0.5], [0, 0, cylinder.scale.z]))
        assert_allclose(np.linalg.norm(drawn_m[:, None] - ends_m, axis=2).min(0), 0, atol=1e-6)
        assert cylinder.scale.x == cylinder.scale.y == 2 * radius_m
    assert {marker.action for marker in drawer.draw(header, None).markers if marker.ns == "body"} == {DELETE}


def test_zones_are_drawn_in_their_own_frame():
    link = Zone("link", at(1), np.array([0, 0, 0.4]), 0.05, "tool0")
    drawer = Drawer(messages, Workspace("base_link", [Zone("tool", at(1), np.zeros(3), 0.1), link]))
    markers = drawer.draw(messages.header(0, "ego_odom"), None).markers
    assert {marker.header.frame_id for marker in markers if marker.ns == "zones"} == {"base_link", "tool0"}
    (cylinder,) = [marker for marker in markers if marker.type == shapes.CYLINDER]
    assert (cylinder.header.frame_id, cylinder.frame_locked, cylinder.pose.position.x) == ("tool0", True, 1)
    assert (cylinder.scale.x, cylinder.scale.z) == (0.1, 0.4)
    assert "tool: unknown" in [marker.text for marker in markers]
