"""Every fault reaches /diagnostics with its cause, and the log once."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import Image, PointCloud2

from ego_forecast_ros.messages.build import ERROR, WARN
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.nodes.problems import EPISODE_GAP_S, Episodes, Problem, Problems
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import COLOR_TOPIC, DEPTH_TOPIC
from ego_forecast_ros.support.faults import Cause, Fault

from ros_support import STALE, TRAJECTORIES, ZONES, diagnosed, plain, states, zone_states

BRIEF_FAULTS = """
    from ego_forecast_ros import Forecaster
    from ego_forecast_ros.support.faults import Cause, Fault

    track = Forecaster.track
    causes = list(Cause) * 2

    def track_with_a_fault(*arguments):
        tracking = track(*arguments)
        return tracking.with_fault(Fault(causes.pop(), "injected")) if causes else tracking

    Forecaster.track = track_with_a_fault
"""


def causes(report):
    return diagnosed([report])["causes"].split(", ")


def levels_with(diagnostics, cause):
    return {report.status[0].level for report in diagnostics if cause.value in causes(report)}


@pytest.mark.parametrize("cause", Cause)
def test_every_fault_is_a_warning_or_an_error_that_names_its_cause(cause):
    problem = Problem.of(Fault(cause, "why"))
    assert problem.level in (WARN, ERROR)
    assert str(problem) == f"{cause.value}: why"


def test_a_problem_is_kept_until_it_is_reported_and_the_gravest_comes_first():
    problems = Problems()
    for problem in (Problem(WARN, "a", "old"), Problem(ERROR, "b", "only"), Problem(WARN, "a", "new")):
        problems.add(problem)
    assert list(map(str, problems.take())) == ["b: only", "a: new"]
    assert not problems.take()


def test_a_flickering_cause_is_one_episode():
    episodes = Episodes()
    assert [episodes.begins("a", time_s) for time_s in range(0, 60, 2)] == [True] + [False] * 29
    assert episodes.begins("b", 60)
    assert episodes.begins("a", 60 + EPISODE_GAP_S)


def test_a_fault_of_one_frame_is_reported_and_its_return_is_not_logged_again(graph, still):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    node = graph.start_patched("forecaster", BRIEF_FAULTS)
    graph.until(lambda: diagnostics)
    graph.until(lambda: diagnostics[-1].status[0].level == DiagnosticStatus.OK, graph.filming(still))
    for cause in Cause:
        levels = levels_with(diagnostics, cause)
        assert levels
        assert DiagnosticStatus.OK not in levels
        assert node.output.count(f"]: {cause.value}: ") == 1
    assert causes(diagnostics[-1]) == [""]


@pytest.mark.parametrize("source", [{}, {"pose_topic": "/absent"}], ids=["odometry", "external"])
def test_a_lost_pose_is_an_error_even_with_no_hand_in_view(graph, still, source):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    wall = replace(still, rgb=np.full_like(still.rgb, 128), depth_m=np.full_like(still.depth_m, 1.0))
    graph.start("forecaster", **source)
    graph.answer_with(lambda stamp_ns: plain(still, stamp_ns))
    graph.until_more(diagnostics, 2, graph.filming(wall))
    diagnostics.clear()
    graph.until(lambda: levels_with(diagnostics, Cause.POSE_LOST), graph.filming(wall))
    assert levels_with(diagnostics, Cause.POSE_LOST) == {DiagnosticStatus.ERROR}
    assert diagnosed(diagnostics)["left"] != "forecast"


def test_a_covered_lens_and_lost_frames_do_not_leave_the_status_ok(graph, still, far_zone):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    zones = graph.listen(ZONES, DiagnosticArray)
    node = graph.start("forecaster", zones=far_zone)
    graph.until(lambda: zone_states(zones) == ["clear"], graph.filming(still))

    arrives = cycle([True, True, False, True, True, False, True, True, False, True])

    def lose_three_in_ten():
        if not next(arrives):
            graph.next_stamp()
            next(arrives)
        graph.filming(still)()

    graph.until(lambda: levels_with(diagnostics, Cause.FRAMES_LOST), lose_three_in_ten)
    assert DiagnosticStatus.OK not in levels_with(diagnostics, Cause.FRAMES_LOST)

    covered = replace(still, rgb=np.zeros_like(still.rgb), depth_m=np.zeros_like(still.depth_m))
    graph.until(lambda: levels_with(diagnostics, Cause.LENS_COVERED), graph.filming(covered))
    graph.until_more(diagnostics, 1, graph.filming(covered))
    assert levels_with(diagnostics, Cause.LENS_COVERED) == {DiagnosticStatus.ERROR}
    assert zone_states(zones) == ["unknown"]
    assert node.output.count("]: lens covered: ") == 1


@pytest.mark.parametrize(
    ("topic", "cause"), [(COLOR_TOPIC, Cause.REPEATED_COLOUR), (DEPTH_TOPIC, Cause.REPEATED_DEPTH)]
)
def test_a_frozen_stream_is_named_and_withdraws_forecasts_but_not_masks(graph, still, far_zone, topic, cause):
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    zones = graph.listen(ZONES, DiagnosticArray)
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    masks = graph.listen("/ego_forecast/masks/long/image", Image)
    graph.start("forecaster", zones=far_zone)
    graph.until(lambda: zone_states(zones) == ["clear"], graph.filming(still))

    def send_frozen():
        stamp_ns = graph.next_stamp()
        frozen = camera_messages(messages, replace(still, stamp_ns=stamp_ns), OPTICAL_FRAME)
        graph.publish(plain(still, stamp_ns) | {topic: frozen[topic]})

    graph.until(lambda: levels_with(diagnostics, cause), send_frozen)
    graph.until_more(masks, 3, send_frozen)
    assert levels_with(diagnostics, cause) == {DiagnosticStatus.ERROR}
    assert states(clouds[-1]) == STALE
    assert zone_states(zones) == ["unknown"]
