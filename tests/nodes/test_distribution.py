"""What differs between ROS releases. `make test` runs this file on a second one too."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from std_srvs.srv import Trigger

from ego_forecast_ros.nodes import transport
from ego_forecast_ros.nodes.source import SETTLE_S
from ego_forecast_ros.nodes.transport import NETWORK_PROFILE, PROFILE, PROFILE_VARIABLES, use_transport_profile

from helpers import write_folder
from ros_support import ZONES, endless, zone_states

PROFILES = [PROFILE, NETWORK_PROFILE, transport.RECEIVER_PROFILE, transport.LOCALHOST_RECEIVER_PROFILE]
# Fast DDS only logs a bad profile, and goes on without it.
COMPLAINT = re.compile("XMLPARSER|PROFILES_FILE|deprecated", re.IGNORECASE)


def create_a_node(profile):
    """Return what a process prints when it creates a node under this profile."""
    program = "import rclpy; rclpy.init(); rclpy.create_node('loads').destroy_node(); rclpy.shutdown()"
    environment = {name: value for name, value in os.environ.items() if name not in PROFILE_VARIABLES}
    environment[PROFILE_VARIABLES[0]] = str(profile)
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


@pytest.mark.parametrize("profile", PROFILES, ids=lambda path: path.stem)
def test_fast_dds_loads_a_profile_without_a_warning(profile, tmp_path):
    # The network profile has a UDP transport of its own, which this copy holds to the loopback interface.
    loopback = "<type>UDPv4</type><interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"
    copy = tmp_path / "profile.xml"
    copy.write_text(profile.read_text().replace("<type>UDPv4</type>", loopback, int(profile == NETWORK_PROFILE)))
    assert not COMPLAINT.search(create_a_node(copy))


def test_fast_dds_really_reads_the_variable_that_we_set(tmp_path):
    (tmp_path / "broken.xml").write_text(PROFILE.read_text().replace("segment_size", "no_such_element"))
    assert "XMLPARSER" in create_a_node(tmp_path / "broken.xml")


@pytest.mark.parametrize("profile", PROFILES, ids=lambda path: path.stem)
def test_a_profile_announces_a_node_before_a_source_stops_waiting(profile):
    seconds, nanoseconds = (int(part.text) for part in ElementTree.parse(profile).find(".//{*}leaseAnnouncement"))
    assert 0 < seconds + nanoseconds / 1e9 <= SETTLE_S


def test_the_two_network_profiles_differ_only_in_spelling():
    def settings(name):
        elements = ElementTree.parse(PROFILE.with_name(name)).iter()
        return [(element.tag.replace("_", "").lower(), (element.text or "").strip()) for element in elements]

    assert settings("fastdds_network.xml") == settings("fastdds3_network.xml")


def test_the_transport_profile_yields_to_the_users(monkeypatch):
    monkeypatch.setattr(os, "environ", {PROFILE_VARIABLES[0]: "mine.xml"})
    use_transport_profile()
    assert os.environ == {PROFILE_VARIABLES[0]: "mine.xml"}
    os.environ.clear()
    use_transport_profile()
    assert os.environ == {PROFILE_VARIABLES[0]: str(PROFILE)}


@pytest.mark.parametrize(
    ("limit", "environment", "profile"),
    [
        (212992, {}, PROFILE),
        (4194304, {}, transport.RECEIVER_PROFILE),
        (4194304, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, transport.LOCALHOST_RECEIVER_PROFILE),
        (4194304, {"ROS_LOCALHOST_ONLY": "1"}, transport.LOCALHOST_RECEIVER_PROFILE),
        (4194304, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "robot"}, PROFILE),
    ],
)
def test_images_come_by_udp_only_where_a_socket_can_hold_them(monkeypatch, tmp_path, limit, environment, profile):
    (tmp_path / "rmem_max").write_text(f"{limit}\n")
    monkeypatch.setattr(transport, "SOCKET_BUFFER_LIMIT", tmp_path / "rmem_max")
    monkeypatch.setattr(os, "environ", environment)
    assert transport.transport_environment(transport.receiver_profile()) == {PROFILE_VARIABLES[0]: str(profile)}


def test_a_player_and_the_forecaster_go_through_a_whole_life(graph, still, far_zone, tmp_path):
    zones = graph.listen(ZONES, DiagnosticArray)
    take = endless(still)  # more frames than the step remembers, or the loop would count as a frozen camera
    folder = write_folder(tmp_path / "take", [next(take) for _ in range(30)])
    environment = {name: value for name, value in os.environ.items() if name not in PROFILE_VARIABLES}
    forecaster = graph.start("forecaster", env=environment, zones=far_zone)
    player = graph.start("player", env=environment, recording=folder, loop="true", rate=0.5)
    graph.until(lambda: zone_states(zones) == ["clear"])
    assert not graph.change_state(Transition.TRANSITION_CONFIGURE)
    assert graph.call("reset", Trigger).success
    assert graph.change_state(Transition.TRANSITION_DEACTIVATE)
    assert graph.change_state(Transition.TRANSITION_CLEANUP)
    graph.until(lambda: zone_states(zones) == ["unknown"])
    assert graph.change_state(Transition.TRANSITION_CONFIGURE)
    assert graph.change_state(Transition.TRANSITION_ACTIVATE)
    graph.until(lambda: zone_states(zones) == ["clear"])
    for node in (player, forecaster):
        node.interrupt()
        assert not COMPLAINT.search(node.output)
