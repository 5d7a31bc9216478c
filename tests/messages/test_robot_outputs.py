"""What a controller, Nav2 and MoveIt receive. moveit_msgs has no wheel, so its message is a plain namespace here."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import Cause, TrackState, Trajectories
from ego_forecast_ros.messages import typestore
from ego_forecast_ros.messages.build import Messages
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.outputs import Outputs, Place
from ego_forecast_ros.messages.palms import palm_frames, palm_transforms
from ego_forecast_ros.settings import RobotSettings
from ego_forecast_ros.support.faults import Fault

from helpers import straight


def make(kind, **fields):
    return SimpleNamespace(**fields) if kind.startswith("moveit") else typestore.messages.make(kind, **fields)


class Consumer:
    def __init__(self, *topics):
        self.heard = {topic: [] for topic in topics}
        self.outputs = Outputs(Messages(make), self, None, RobotSettings(look_ahead_s=0.25), "/ann")

    def wanted(self, topic):
        return topic in self.heard

    def send(self, topic, message):
        assert topic in self.heard or topic == "trajectories"
        self.heard.get(topic, []).append(message)

    def give(self, frame, result):
        place = Place(result.stamp_ns, "base_link", "ego_odom", "optical")
        self.outputs.send_tracking(place, frame, result)
        self.outputs.send_obstacles(place, result)


def xyz(point):
    return [point.x, point.y, point.z]


def points_of(cloud):
    return np.frombuffer(cloud.data, "<f4").reshape(-1, 3)


def test_a_palms_pose_and_velocity_are_those_at_the_look_ahead(frames, results):
    consumer = Consumer("right/pose", "right/velocity", "speed_scale")
    palms_m, trajectories = straight([0.3, 0, 0.1], [0, 0.4, 0], sigma_m=0.02)
    result = replace(results[20], palms_m=palms_m, trajectories=trajectories)
    consumer.give(frames[20], result)
    consumer.give(frames[20], result.with_fault(Fault(Cause.POSE_AMBIGUOUS, "")))
    consumer.give(frames[20], replace(result, trajectories=Trajectories((TrackState.NOT_SEEN,) * 2)))

    (pose,), (velocity,), scales = consumer.heard.values()
    assert (stamp_of(pose), pose.header.frame_id) == (result.stamp_ns, "base_link")
    assert_allclose(xyz(pose.pose.pose.position), [0.3, 0.1, 0.1], atol=1e-6)
    assert_allclose(pose.pose.covariance.reshape(6, 6), np.diag([0.02**2] * 3 + [1e6] * 3), atol=1e-9)
    assert_allclose(xyz(velocity.twist.linear), [0, 0.4, 0], atol=1e-5)
    assert [scale.data for scale in scales] == [0] * 3  # there are no zones


def test_only_a_palm_with_a_place_is_on_tf():
    header = typestore.messages.header(1, "base_link")
    (edge,) = palm_transforms(typestore.messages, header, palm_frames("/ann"), np.array([[np.nan] * 3, [1, 2, 3]]))
    assert (edge.child_frame_id, xyz(edge.transform.translation)) == ("ann/ego_right_palm", [1, 2, 3])


def test_the_cloud_and_the_object_hold_the_wearer_at_their_own_rates(frames, results):
    consumer = Consumer("occupancy", "collision_object")
    for frame, result in zip(frames[:60], results, strict=False):
        consumer.give(frame, result)
    clouds, objects = consumer.heard.values()
    assert (len(clouds), len(objects)) == (30, 10)
    palms_m = {result.stamp_ns: result.palms_m[np.isfinite(result.palms_m[:, 0])] for result in results}
    for cloud in clouds:
        assert [field.name for field in cloud.fields] == ["x", "y", "z"] and np.isfinite(points_of(cloud)).all()
        assert (abs(points_of(cloud)[:, None] - palms_m[stamp_of(cloud)]).max(2).min(0) <= 0.0501).all()
    for wearer in objects:
        assert (wearer.id, wearer.header.frame_id, wearer.pose.orientation.w) == ("ann/ego_wearer", "base_link", 1)
        centres_m = np.array([xyz(pose.position) for pose in wearer.primitive_poses])
        radii_m = np.array([sphere.dimensions for sphere in wearer.primitives])
        assert (np.linalg.norm(centres_m[:, None] - palms_m[stamp_of(wearer)], axis=2) < radii_m).any(0).all()


@pytest.mark.parametrize("loss", ["silence", "no pose", "fault"])
def test_a_lost_wearer_becomes_their_whole_reach_once_under_the_last_true_stamp(loss, frames, results):
    consumer = Consumer("occupancy", "collision_object")
    consumer.give(frames[20], results[20])
    for index in (30, 40):
        if loss == "silence":
            consumer.outputs.send_obstacles(Place(frames[index].stamp_ns, "elsewhere", "", ""), None)
        elif loss == "no pose":
            consumer.give(frames[index], replace(results[index], world_T_camera=None, body=None))
        else:
            consumer.give(frames[index], results[index].with_fault(Fault(Cause.POSE_AMBIGUOUS, "")))
    (tracked, lost), (_, wearer) = consumer.heard.values()
    assert lost.header == wearer.header == tracked.header
    assert set(map(tuple, points_of(tracked))) < set(map(tuple, points_of(lost)))
    assert max(sphere.dimensions[0] for sphere in wearer.primitives) > 1.1
