"""The launch files under the real `ros2 launch`, with stand-ins for the nodes that report what rclpy gave them."""

import json
import os
import shutil
import signal
import sys
from importlib.util import find_spec

import pytest
from nav_msgs.msg import Odometry

from ego_forecast_ros.nodes.messages import messages

from helpers import REPOSITORY
from ros_support import PATIENCE_S

pytestmark = pytest.mark.skipif(not find_spec("ros2launch"), reason="`ros2 launch` comes only with a ROS install")

STAND_IN = """
import json, os, pathlib, signal, sys
import rclpy
signal.signal(signal.SIGINT, lambda *_: os._exit(0))
program = pathlib.Path(sys.argv[0]).name
rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
node = rclpy.create_node(program, automatically_declare_parameters_from_overrides=True)
report = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
report |= {"program": program, "pid": os.getpid(), "namespace": node.get_namespace(), "argv": sys.argv}
with open("started", "a") as file:
    file.write(json.dumps(report) + "\\n")
signal.pause()
"""
ROBOT = """
<launch>
  <set_parameter name="wheel_radius" value="0.1"/>
  <set_parameter name="fps" value="15"/>
  <set_parameters_from_file filename="around.yaml"/>
  <push_ros_namespace namespace="cell"/>
  <include file="$(find-pkg-share ego_forecast)/launch/live.launch.py"/>
  <arg name="device" default="the robot's own"/>
  <node pkg="robot" exec="driver"><param name="device" value="$(var device)"/></node>
</launch>
"""
NODES = {"ego_forecast": ["ego_camera", "ego_forecaster", "ego_player"], "rviz2": ["rviz2"], "robot": ["driver"]}


class Launcher:
    def __init__(self, graph, folder):
        self.graph = graph
        self.folder = folder
        index = folder / "share/ament_index/resource_index/packages"
        index.mkdir(parents=True)
        for package, programs in NODES.items():
            (index / package).touch()
            for program in programs:
                self.install(package, program, STAND_IN)
        self.install("ego_forecast", "ego_rviz", "from ego_forecast_ros.nodes.rviz import main; exit(main())")
        shutil.copytree(REPOSITORY / "launch", folder / "share/ego_forecast/launch")
        (folder / "started").touch()

    def install(self, package, program, source):
        path = self.folder / "lib" / package / program
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{sys.executable}\n{source}")
        path.chmod(0o755)

    def launch(self, *words):
        environment = os.environ | {"AMENT_PREFIX_PATH": f"{self.folder}:{os.environ['AMENT_PREFIX_PATH']}"}
        return self.graph.run("ros2", "launch", "--noninteractive", *words, cwd=self.folder, env=environment)

    def starts(self, program):
        reports = map(json.loads, (self.folder / "started").read_text().splitlines())
        return [report for report in reports if report["program"] == program]

    def started(self, program, times=1, action=lambda: None):
        self.graph.until(lambda: len(self.starts(program)) >= times, action)
        return self.starts(program)[-1]


@pytest.fixture
def ros(graph, tmp_path):
    return Launcher(graph, tmp_path)


def is_running(report):
    return os.path.exists(f"/proc/{report['pid']}")


def test_an_included_launch_takes_the_robots_parameters_and_leaves_the_robot_alone(ros, graph, tmp_path):
    (tmp_path / "robot.launch.xml").write_text(ROBOT)
    (tmp_path / "around.yaml").write_text(
        "/cell/ego_forecast: {ros__parameters: {adapt: false, models: around, profile: around}}\n"
        "/**: {ros__parameters: {zone: z.yaml}}"
    )
    (tmp_path / "own.yaml").write_text("/**: {ros__parameters: {models: own, profile: own, serial: 012345670123}}")
    launch = ros.launch("robot.launch.xml", "params_file:=own.yaml", "profile:=typed", "robots_own:=1")
    forecaster, camera, driver = map(ros.started, ("ego_forecaster", "ego_camera", "driver"))
    assert [forecaster[name] for name in ("adapt", "models", "profile")] == [False, "own", "typed"]
    assert (camera["fps"], camera["serial"], camera["namespace"]) == (15, "012345670123", "/cell")
    assert not {"wheel_radius", "fps", "zone"} & set(forecaster)
    assert "the nearest is 'zones'" in launch.output
    assert (driver["device"], driver["wheel_radius"]) == ("the robot's own", 0.1)

    os.kill(forecaster["pid"], signal.SIGKILL)
    graph.until(lambda: "process has finished cleanly" in launch.output)
    assert not is_running(camera)
    assert is_running(driver) and launch.poll() is None


def test_by_itself_the_launch_ends_with_its_nodes(ros):
    mount = "[0.05, 0, 0.08, -0.5, 0.5, -0.5, 0.5]"
    arguments = ["serial:=036522072529", f"mount:={mount}", "rviz:=true", f"marker:={REPOSITORY}/examples/marker.yaml"]
    launch = ros.launch("ego_forecast", "live.launch.py", *arguments)
    forecaster, camera, rviz = map(ros.started, ("ego_forecaster", "ego_camera", "rviz2"))
    assert (camera["serial"], forecaster["mount"]) == ("036522072529", mount)
    assert "-f base_link" in " ".join(rviz["argv"])
    os.kill(camera["pid"], signal.SIGKILL)
    launch.wait(PATIENCE_S)
    assert not is_running(forecaster) and not is_running(rviz)


def test_a_respawned_forecaster_comes_back_until_the_recording_ends(ros):
    launch = ros.launch("ego_forecast", "replay.launch.py", "recording:=bag", "respawn:=true")
    player = ros.started("ego_player")
    os.kill(ros.started("ego_forecaster")["pid"], signal.SIGKILL)
    second = ros.started("ego_forecaster", times=2)
    assert is_running(player)
    os.kill(player["pid"], signal.SIGINT)
    launch.wait(PATIENCE_S)
    assert not is_running(second)


def test_rviz_opens_in_the_frame_that_the_poses_name(ros, graph):
    ros.launch("ego_forecast", "live.launch.py", "driver:=zed", "pose_topic:=/head", "rviz:=true", "namespace:=ann")
    head = Odometry(header=messages.header(1, "mocap"))
    rviz = ros.started("rviz2", action=lambda: graph.publish({"/ann/ego_forecast/odom": head}))
    assert rviz["argv"][1:3] == ["-f", "mocap"]
    assert "/ego_forecast/markers:=/ann/ego_forecast/markers" in rviz["argv"]
    assert not ros.starts("ego_camera")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["zone:=z.yaml"], "the nearest is 'zones'"),
        (["params_file:=absent.yaml"], "cannot read the parameter file"),
        (["respawn:=true", "zones:=z.yaml"], "respawn would move the zones"),
    ],
)
def test_a_mistake_is_refused_before_any_node_starts(ros, arguments, message):
    launch = ros.launch("ego_forecast", "live.launch.py", *arguments)
    assert launch.wait(PATIENCE_S) != 0
    assert message in launch.output and "process started" not in launch.output
