import signal

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from ego_forecast_ros import TrackState
from ego_forecast_ros.support.drivers import COLOR_TOPIC

from helpers import BIN
from ros_support import (
    PATIENCE_S,
    STALE,
    TRAJECTORIES,
    ZONES,
    diagnosis,
    plain,
    states,
    write_zones,
    zone_states,
)

CONFIGURE = Transition.TRANSITION_CONFIGURE
ACTIVATE = Transition.TRANSITION_ACTIVATE
DEACTIVATE = Transition.TRANSITION_DEACTIVATE
CLEANUP = Transition.TRANSITION_CLEANUP
SHUTDOWN = Transition.TRANSITION_ACTIVE_SHUTDOWN


def set_parameter(graph, name, value):
    message = Parameter(name, value=value).to_parameter_msg()
    return graph.call("set_parameters", SetParameters, parameters=[message]).results[0].successful


def test_it_is_a_lifecycle_node_with_a_reset_and_a_profile(graph, still, tmp_path):
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    profile = tmp_path / "Zoë's profile.npz"
    settings = f'/**:\r\n  ros__parameters:\r\n    autostart: false\r\n    profile: "{profile}"\r\n'
    (tmp_path / "mes réglages.yaml").write_bytes(settings.encode("utf-8-sig"))
    node = graph.run(BIN / "ego_forecaster", "--ros-args", "--params-file", tmp_path / "mes réglages.yaml")

    assert graph.state() == "unconfigured"
    assert graph.call("reset", Trigger).message == "the node is not configured"
    assert graph.change_state(CONFIGURE)
    graph.until(lambda: "not active" in node.output, graph.filming(still))
    assert not clouds
    assert graph.change_state(ACTIVATE)
    for _ in range(9):
        graph.forecast(lambda stamp_ns: plain(still, stamp_ns))
    assert graph.call("save_profile", Trigger).success
    assert graph.call("reset", Trigger).success
    assert states(graph.answer_with(lambda stamp_ns: plain(still, stamp_ns))) == (TrackState.WARMING_UP,) * 2
    learned = np.load(profile)["count"]
    assert learned > 0
    assert graph.call("reset_profile", Trigger).success
    assert graph.call("load_profile", Trigger).success
    assert graph.change_state(DEACTIVATE)
    graph.until(lambda: states(clouds[-1]) == STALE, graph.filming(still))
    profile.unlink()
    node.interrupt()
    assert np.load(profile)["count"] == learned


def test_invalid_requests_are_refused_and_survived(graph, still):
    node = graph.start("forecaster")
    for transition in (CONFIGURE, ACTIVATE, CLEANUP, Transition.TRANSITION_ON_CONFIGURE_SUCCESS, 0, 255):
        assert not graph.change_state(transition)
    for label in ("configure", "nonsense"):
        assert not graph.call("change_state", ChangeState, transition=Transition(label=label)).success
    assert not set_parameter(graph, "device", "cpu")
    assert graph.state() == "active"
    assert graph.forecast(lambda stamp_ns: plain(still, stamp_ns))

    assert graph.change_state(SHUTDOWN)
    assert not graph.change_state(CONFIGURE)
    assert graph.state() == "finalized"
    node.interrupt()


def test_configure_reads_the_files_and_survives_failure_and_cleanup_frees(graph, still, tmp_path):
    def is_freed():
        return not graph.node.count_subscribers(COLOR_TOPIC) and not graph.node.count_publishers(ZONES)

    def watched():
        return [status.name for status in zones[-1].status] if zone_states(zones) == ["clear"] else []

    zones = graph.listen(ZONES, DiagnosticArray)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    path = tmp_path / "zones.yaml"
    node = graph.start("forecaster", autostart="false", zones=path, depth_topic="/a b")
    assert not graph.change_state(CONFIGURE)
    graph.until(lambda: f"configure failed: cannot read {path}" in diagnosis(diagnostics))
    write_zones(path, "ego_odom", first=[5, 5, 0])
    assert not graph.change_state(CONFIGURE)  # halfway, with colour already subscribed
    graph.until(lambda: "Invalid topic name" in node.output and is_freed())
    assert graph.state() == "unconfigured"
    assert set_parameter(graph, "depth_topic", "/camera/camera/aligned_depth_to_color/image_raw")

    for name in ("first", "second"):
        write_zones(path, "ego_odom", **{name: [5, 5, 0]})
        assert graph.change_state(CONFIGURE)
        assert graph.change_state(ACTIVATE)
        graph.until(lambda: watched() == [name], graph.filming(still))  # noqa: B023
        assert graph.change_state(DEACTIVATE)
        assert graph.change_state(CLEANUP)
        graph.until(lambda: is_freed() and zone_states(zones) == ["unknown"])
    node.interrupt()


# Zones then never expire by themselves, so only the stop can have made them unknown.
NO_EXPIRY = """
from ego_forecast_ros.nodes import publisher
publisher.MAX_GAP_S = 1000
"""


@pytest.mark.parametrize("stop", ["deactivate", "shutdown", "Ctrl-C"])
def test_zones_become_unknown_when_the_node_stops(graph, still, far_zone, stop):
    zones = graph.listen(ZONES, DiagnosticArray)
    node = graph.start_patched("forecaster", NO_EXPIRY, zones=far_zone)
    graph.until(lambda: zone_states(zones) == ["clear"], graph.filming(still))
    if stop == "Ctrl-C":
        node.interrupt()
    else:
        assert graph.change_state(DEACTIVATE if stop == "deactivate" else SHUTDOWN)
    graph.until(lambda: zone_states(zones) == ["unknown"], graph.filming(still))


def test_a_failed_worker_makes_zones_unknown_is_reported_and_stops_the_node(graph, still, far_zone, tmp_path):
    zones = graph.listen(ZONES, DiagnosticArray)
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    trigger = tmp_path / "fail"
    patch = f"""{NO_EXPIRY}
import os
from ego_forecast_ros import Forecaster
track = Forecaster.track
Forecaster.track = lambda *arguments: 1 / 0 if os.path.exists({str(trigger)!r}) else track(*arguments)
"""
    profile = tmp_path / "profile.npz"
    node = graph.start_patched("forecaster", patch, zones=far_zone, profile=profile)
    graph.until(lambda: zone_states(zones) == ["clear"] and diagnostics, graph.filming(still))
    profile.unlink()
    trigger.touch()
    graph.until(lambda: zone_states(zones) == ["unknown"], graph.filming(still))
    graph.until(lambda: any("ZeroDivisionError" in report.status[0].message for report in diagnostics))
    assert node.wait(PATIENCE_S) == 1
    assert profile.exists()


def test_the_profile_is_saved_now_and_then_despite_a_failed_write(graph, tmp_path):
    folder = tmp_path / "profiles"
    folder.mkdir()
    profile = folder / "ann.npz"
    diagnostics = graph.listen("/diagnostics", DiagnosticArray)
    patch = """
        from ego_forecast_ros.nodes import profile
        profile.SAVE_PERIOD_S = 0.3
    """
    node = graph.start_patched("forecaster", patch, profile=profile)
    graph.until(profile.exists)
    folder.rename(tmp_path / "elsewhere")
    folder.touch()
    graph.until(lambda: "profile not saved" in diagnosis(diagnostics))
    folder.unlink()
    (tmp_path / "elsewhere").rename(folder)
    profile.unlink()
    graph.until(profile.exists)
    node.interrupt()


def test_the_profile_is_saved_when_the_terminal_hangs_up(graph, tmp_path):
    profile = tmp_path / "ann.npz"
    not_under_nohup = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    node = graph.start_patched("forecaster", not_under_nohup, profile=profile)
    graph.until(profile.exists)
    profile.unlink()
    node.send_signal(signal.SIGHUP)
    assert node.wait(PATIENCE_S) == 0
    assert profile.exists()


def test_forecasts_go_on_while_a_profile_is_read_or_written(graph, still, tmp_path):
    hold = tmp_path / "hold"
    patch = f"""
        import os, time
        from ego_forecast_ros.trajectories.forecaster import TrajectoryForecaster
        from ego_forecast_ros.trajectories.profile import Profile

        def held(function):
            def wait_then_call(*arguments):
                print("holding", function.__name__, flush=True)
                while os.path.exists({str(hold)!r}):
                    time.sleep(0.01)
                return function(*arguments)
            return wait_then_call

        TrajectoryForecaster.read_profile = held(TrajectoryForecaster.read_profile)
        Profile.write = held(Profile.write)
    """
    node = graph.start_patched("forecaster", patch, profile=tmp_path / "profile.npz")
    graph.forecast(lambda stamp_ns: plain(still, stamp_ns))
    for service in ("load_profile", "save_profile"):
        calls = node.output.count("holding")
        hold.touch()
        future = graph.request(service, Trigger)
        try:
            graph.until(lambda: node.output.count("holding") > calls)  # noqa: B023
            graph.forecast(lambda stamp_ns: plain(still, stamp_ns))
            assert not future.done()
        finally:
            hold.unlink()
        graph.until(future.done)
        assert future.result().success
