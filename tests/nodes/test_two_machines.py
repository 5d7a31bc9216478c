"""The player in one network namespace and the forecaster in another, over a link that loses packets."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import cycle
from tempfile import TemporaryFile

import pytest

from ego_forecast_ros import TrackState
from ego_forecast_ros.nodes.transport import NETWORK_PROFILE, PROFILE_VARIABLES
from ego_forecast_ros.scene.bag import write_bag

from helpers import BIN, call, stamp, unavailable
from ros_support import PATIENCE_S, Process, retaken

# The camera is slowed, so that the test does not depend on speed. LINK_RATE=1 with `pytest -s` gives the real figures.
RATE = float(os.environ.get("LINK_RATE", 0.4))
COUNTED_FRAMES = round(600 * RATE**2)
LISTENER = """
import rclpy
from sensor_msgs.msg import PointCloud2
from ego_forecast_ros import trajectories_from_cloud
rclpy.init()
node = rclpy.create_node("listener")
def show(cloud):
    stamp = cloud.header.stamp
    print(stamp.sec + stamp.nanosec / 1e9, trajectories_from_cloud(cloud).states[1].value, flush=True)
node.create_subscription(PointCloud2, "/ego_forecast/trajectories", show, 100)
rclpy.spin(node)
"""


@pytest.fixture
def hosts():
    names = [f"ego{os.getpid()}{side}" for side in "ab"]
    with ExitStack() as stack:
        for name in names:
            if (
                not (shutil.which("ip") and shutil.which("nft"))
                or subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode
            ):
                unavailable("network namespaces need iproute2, nftables and root")
            stack.callback(call, "ip", "netns", "delete", name)
        call("ip", "link", "add", "wire", "netns", names[0], "type", "veth", "peer", "wire", "netns", names[1])
        for number, name in enumerate(names, start=1):
            for command in (
                "link set lo up",
                f"address add 10.77.0.{number}/24 dev wire",
                "link set wire up",
                "route add default dev wire",
            ):
                call("ip", "-n", name, *command.split())
        yield names


def test_compressed_frames_cross_a_lossy_link_and_recover_from_a_cut(hosts, frames, tmp_path):
    to_and_fro = zip(range(COUNTED_FRAMES + 60), cycle(frames + frames[-2:0:-1]))
    write_bag(tmp_path / "bag", (retaken(frame, stamp(index)) for index, frame in to_and_fro))
    # Neither namespace has a way out, so discovery may use the whole link.
    environment = os.environ | {PROFILE_VARIABLES[0]: str(NETWORK_PROFILE)}
    environment |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    environment.pop("ROS_LOCALHOST_ONLY", None)

    def lose(percent):
        """Both ways, and before fragments are joined."""
        rule = f"type filter hook prerouting priority -450; iifname wire numgen random mod 100 <= {percent - 1} drop;"
        for host in hosts:
            call("ip", "netns", "exec", host, "nft", f"flush ruleset; table ip loss {{ chain in {{ {rule} }}; }}")

    def sent_bytes():
        return json.loads(call("ip", "-n", hosts[0], "-s", "-j", "link", "show", "wire"))[0]["stats64"]["tx"]["bytes"]

    with ExitStack() as stack:

        def start(host, *command):
            process = Process(
                ["ip", "netns", "exec", host, *command], stack.enter_context(TemporaryFile("a+b")), env=environment
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        def until(condition):
            """Return the stamp in seconds and the state of each answer so far."""
            deadline_s = time.monotonic() + PATIENCE_S
            while True:
                whole_lines = listener.output.split("\n")[:-1]
                rows = [tuple(map(float, line.split())) for line in whole_lines]
                if rows and condition(*rows[-1]):
                    return rows
                assert time.monotonic() < deadline_s, forecaster.output + listener.output[-200:]
                time.sleep(0.05)

        lose(1)
        listener = start(hosts[1], sys.executable, "-c", LISTENER)
        forecaster = start(hosts[1], BIN / "ego_forecaster", "--ros-args", "-p", "compressed:=true")
        settings = (f"recording:={tmp_path / 'bag'}", "compressed:=true", "loop:=true", f"rate:={RATE}")
        start(hosts[0], BIN / "ego_player", "--ros-args", *(word for each in settings for word in ("-p", each)))

        first_s, _ = until(lambda _, state: state == TrackState.FORECAST)[-1]
        first_bytes = sent_bytes()
        rows = until(lambda time_s, _: time_s > first_s + COUNTED_FRAMES / 30)
        span_s = rows[-1][0] - first_s
        fraction = sum(time_s > first_s and state == TrackState.FORECAST for time_s, state in rows) / (30 * span_s)
        mbit_s = 8e-6 * (sent_bytes() - first_bytes) / span_s
        print(f"{fraction:.1%} of frames forecast, at {mbit_s:.1f} Mbit for each second of recording")
        assert fraction > 0.9
        assert mbit_s < 60

        lose(100)
        until(lambda _, state: state == TrackState.STALE)
        time.sleep(5)
        lose(1)
        mended_s = time.monotonic()
        until(lambda _, state: state == TrackState.FORECAST)
        print(f"forecasts resumed {time.monotonic() - mended_s:.1f} s after the cut")
