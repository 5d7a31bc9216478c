"""Races between the threads that publish a result and its withdrawal, forced one at a time."""

import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from ego_forecast_ros import Forecaster
from ego_forecast_ros.messages import outputs
from ego_forecast_ros.messages.images import decode_colour
from ego_forecast_ros.messages.outputs import Outputs, Place
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.nodes.problems import Problems
from ego_forecast_ros.nodes.publisher import MAX_UNDRAWN_NS, ResultPublisher
from ego_forecast_ros.nodes.workers import Workers
from ego_forecast_ros.support.timing import MAX_GAP_S

from helpers import stamp
from ros_support import PATIENCE_S, STALE, retaken, states, zone_states

DELETE = 2
REACH_VOXELS = 6000  # a ball of 1.14 m holds more, and a wearer in view far fewer


class Gate:
    """Holds a thread in a function until the test opens it."""

    def __init__(self, function):
        self._function = function
        self.reached = threading.Event()
        self.opened = threading.Event()

    def __call__(self, *arguments):
        self.reached.set()
        assert self.opened.wait(PATIENCE_S)
        return self._function(*arguments)


class Rig:
    """A publisher with a real forecaster before it, and lists for topics."""

    def __init__(self, still, zones):
        self.forecaster = Forecaster("cpu", zones=zones)
        self.forecast_masks = self.forecaster.forecast_masks
        self.problems = Problems()
        self.sent = []
        self._still = still
        self._index = 0
        self._failures = []
        self._workers = Workers(self._failures.append)
        self.publisher = ResultPublisher(
            Outputs(messages, self, self.forecaster.workspace),
            self,
            lambda tracking: self.forecast_masks(tracking),
            self.problems,
            Place(0, "ego_odom", "ego_odom", "optical"),
        )
        self.publisher.activate()
        self.publisher.start(self._workers)

    def wanted(self, topic):
        return topic != "collision_object"

    def send(self, topic, message):
        self.sent.append((topic, message))

    def on(self, wanted_topic):
        return [message for topic, message in self.sent if topic == wanted_topic]

    def step(self, age_s=-PATIENCE_S, is_behind=False, **changes):
        """By default the frame counts as having only just arrived, however slow the machine."""
        self._index += 1
        frame = retaken(self._still, stamp(self._index))
        tracking = replace(self.forecaster.track(frame), **changes)
        place = Place(frame.stamp_ns, "ego_odom", "ego_odom", "optical")
        self.publisher.publish(place, frame, tracking, time.monotonic() - age_s, is_behind)

    def step_until(self, condition):
        for _ in range(200):
            overlays = len(self.on("overlay"))
            drawings = len(self.on("markers"))
            self.step()
            wait_for(lambda: len(self.on("overlay")) > overlays and len(self.on("markers")) > drawings)  # noqa: B023
            if condition():
                return
        pytest.fail("the condition never held")

    def close(self):
        self._workers.close()
        assert not self._failures


def wait_for(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)


def is_blank(overlay):
    return decode_colour(overlay)[100:].std() == 0


def shown(arrays):
    """The markers that RViz is left with."""
    last = {(marker.ns, marker.id): marker for array in arrays for marker in array.markers}
    return [marker for marker in last.values() if marker.action != DELETE]


@pytest.fixture
def rig(still, far_zone):
    with closing(Rig(still, far_zone)) as opened:
        opened.step_until(lambda: zone_states(opened.on("zones")) == ["clear"])
        yield opened


def test_while_frames_wait_drawings_give_way_to_forecasts_but_not_for_long(rig, monkeypatch):
    def counts():
        return [len(rig.on(topic)) for topic in ("trajectories", "masks/long/image", "markers", "overlay")]

    monkeypatch.setattr(time, "monotonic_ns", lambda: 0)
    rig.step_until(lambda: True)
    forecasts, masks, markers, overlays = counts()
    for frames in (1, 2, 3):
        rig.step(is_behind=True)
        wait_for(lambda: counts()[1] == masks + frames)  # noqa: B023
    assert counts() == [forecasts + 3, masks + 3, markers, overlays]

    monkeypatch.setattr(time, "monotonic_ns", lambda: MAX_UNDRAWN_NS)
    rig.step(is_behind=True)
    wait_for(lambda: counts() == [forecasts + 4, masks + 4, markers + 1, overlays + 1])


def fall_silent(publisher):
    time.sleep(MAX_GAP_S)
    publisher.withdraw_if_silent()


WITHDRAWALS = [fall_silent, ResultPublisher.deactivate, ResultPublisher.reset]


@pytest.mark.parametrize("withdraw", WITHDRAWALS)
def test_masks_that_finish_after_a_withdrawal_are_not_sent(rig, withdraw):
    gate = rig.forecast_masks = Gate(rig.forecast_masks)
    rig.step()
    assert gate.reached.wait(PATIENCE_S)
    withdraw(rig.publisher)
    withdrawn = len(rig.sent)
    gate.opened.set()
    rig.close()
    assert {topic for topic, _ in rig.sent[withdrawn:]} <= {"zones", "speed_scale", "markers", "points"}
    assert states(rig.on("trajectories")[-1]) == STALE
    assert zone_states(rig.on("zones")) == ["unknown"]
    assert rig.on("speed_scale")[-1].data == 0
    assert is_blank(rig.on("overlay")[-1])


@pytest.mark.parametrize("slow", ["draw_overlay", "scene_points"])
def test_a_drawing_under_way_or_queued_never_follows_the_blank_one(rig, slow, monkeypatch):
    gate = Gate(getattr(outputs, slow))
    monkeypatch.setattr(outputs, slow, gate)
    while not gate.reached.wait(0.05):
        rig.step()
    rig.step()
    withdrawal = threading.Thread(target=rig.publisher.deactivate)
    withdrawal.start()
    wait_for(lambda: zone_states(rig.on("zones")) == ["unknown"])  # which does not wait for the drawing
    gate.opened.set()
    withdrawal.join()
    rig.close()
    assert is_blank(rig.on("overlay")[-1])
    assert rig.on("points")[-1].width == 0
    assert {marker.ns for marker in shown(rig.on("markers"))} == {"status", "zones"}


def test_a_step_that_ends_after_deactivation_is_not_sent(rig):
    rig.publisher.deactivate()
    rig.step()
    assert states(rig.on("trajectories")[-1]) == STALE
    assert zone_states(rig.on("zones")) == ["unknown"]


def test_zones_expire_while_a_step_hangs_and_its_late_result_is_unknown_too(rig):
    def is_whole_reach():
        return rig.on("occupancy")[-1].width > REACH_VOXELS

    rig.step_until(lambda: rig.on("speed_scale")[-1].data > 0 and rig.on("occupancy") and not is_whole_reach())
    rig.step(age_s=0)
    wait_for(lambda: zone_states(rig.on("zones")) == ["unknown"])
    assert rig.on("speed_scale")[-1].data == 0
    wait_for(is_whole_reach)
    wait_for(lambda: "stale" in [problem.cause for problem in rig.problems.take()])
    expired = len(rig.on("zones"))
    rig.step(age_s=MAX_GAP_S + 0.01)
    assert {zones.status[0].message for zones in rig.on("zones")[expired:]} == {"unknown"}
    assert "stale" in [problem.cause for problem in rig.problems.take()]


def test_a_reset_leaves_no_trail_from_the_old_world(rig):
    def camera_lines():
        return [marker for marker in shown(rig.on("markers")) if marker.ns == "camera"]

    rig.step_until(lambda: len(camera_lines()) == 2)  # the frustum and the trail
    rig.publisher.reset()
    assert not camera_lines()
    rig.step()
    wait_for(camera_lines)
    assert len(camera_lines()) == 1


def test_other_zones_are_unknown_until_the_next_result_and_old_drawings_are_dropped(rig, monkeypatch):
    doubled = replace(rig.forecaster.workspace, zones=2 * rig.forecaster.workspace.zones)
    gate = Gate(outputs.scene_points)
    monkeypatch.setattr(outputs, "scene_points", gate)
    while not gate.reached.wait(0.05):
        rig.step()
    rig.step()  # its drawing is queued, with a report of one zone
    gate.opened.set()
    rig.publisher.watch(doubled)
    assert zone_states(rig.on("zones")) == ["unknown", "unknown"]
    assert rig.on("speed_scale")[-1].data == 0
    assert states(rig.on("trajectories")[-1]) != STALE
