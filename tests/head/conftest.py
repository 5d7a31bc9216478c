from typing import NamedTuple

import cv2
import numpy as np
import pytest

from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.head.tracker import HeadTracker
from ego_forecast_ros.images.liveness import LivenessMonitor
from ego_forecast_ros.scene import disturbances, trials
from ego_forecast_ros.scene.scene import Scene

SIZE = (320, 240)


class Outcome(NamedTuple):
    """For each frame. Errors and sigmas are of the position, and NaN without a pose."""

    heads: list
    causes: list
    errors_m: np.ndarray
    sigmas_m: np.ndarray

    @property
    def trusted(self):
        return np.array([not causes for causes in self.causes])

    def assert_honest(self):
        """A pose that is more than 3 cm off has a covariance that says so, with or without a fault."""
        assert not (self.errors_m > np.maximum(0.03, 3 * self.sigmas_m)).any()


def _follow(clip, *changes, odometry="features", marker=None):
    """Track (frame, truth) pairs, with each change applied to each frame, and score the poses."""
    tracker, liveness, heads = HeadTracker(odometry, marker), LivenessMonitor(), []
    for index, (frame, truth) in enumerate(clip):
        for change in changes:
            frame = change(index / 30, frame, truth)
        hands = cv2.resize(truth.hand_mask, (64, 48), interpolation=cv2.INTER_NEAREST) > 0
        heads.append(tracker.step(frame, hands, liveness.step(frame)))
    world_T_scene = np.eye(4)
    if not marker and odometry != "external":
        world_T_scene = heads[0].in_world.pose @ invert(clip[0][1].world_T_camera)
    errors_m, sigmas_m = np.full((2, len(clip)), np.nan)
    for index, (head, (_, truth)) in enumerate(zip(heads, clip, strict=True)):
        assert head.in_world or head.faults
        if head.in_world:
            errors_m[index] = np.linalg.norm((head.in_world.pose - world_T_scene @ truth.world_T_camera)[:3, 3])
            sigmas_m[index] = head.in_world.covariance[:3, :3].trace() ** 0.5
    return Outcome(heads, [[fault.cause for fault in head.faults] for head in heads], errors_m, sigmas_m)


@pytest.fixture(scope="session")
def follow():
    return _follow


@pytest.fixture(scope="session")
def walk():
    """Still for 0.9 s, a step of 45 cm to the right until 1.9 s, and still until 2.2 s. The marker is on the table."""
    scene = trials.with_marker(Scene(11, 2.2, size=SIZE), trials.MARKER)
    return list(trials.play(scene, disturbances.stepping((0.45, 0, 0), 0.9, 1.0)))


@pytest.fixture(scope="session")
def standing():
    """Two seconds with the head exactly still, and the marker in view."""
    return list(trials.play(trials.with_marker(Scene(6, 2, size=SIZE), trials.MARKER), lambda _: trials.RESTING))
