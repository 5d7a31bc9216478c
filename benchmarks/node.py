"""Feed the forecaster node from this process, and measure it. Needs the environment of `make test`.

node.py WIDTHxHEIGHT HZ SECONDS [faults | tf | poses | rviz | all]

With `faults`, about one frame in fifteen is damaged, lost or late, and now and then the stream pauses, rewinds,
changes size or is unplugged. `tf` adds a robot's seven joints on /tf, and `poses` a tracker's head pose, at 500 Hz.
`rviz` subscribes to what RViz shows, and `all` to every output.
"""

import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import PointCloud2

from ego_forecast_ros import TrackState, trajectories_from_cloud
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.outputs import KINDS
from ego_forecast_ros.nodes.messages import message_type, messages
from ego_forecast_ros.nodes.tf import TFMessage
from ego_forecast_ros.nodes.transport import use_transport_profile
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import COLOR_TOPIC, DEPTH_TOPIC

SIZE, RATE_HZ, SECONDS = tuple(map(int, sys.argv[1].split("x"))), int(sys.argv[2]), float(sys.argv[3])
BRIEF = {"no colour": 0.015, "no depth": 0.015, "late": 0.01, "truncated": 0.01, "zero depth": 0.01, "huge": 0.005}
LASTING = dict.fromkeys(("pause", "unplugged", "rewind", "resized"), 0.0003)
MODE = "".join(sys.argv[4:])
FAULTS = BRIEF | LASTING if MODE == "faults" else {}
ROBOT_HZ, EPOCH_NS = 500, 10**15


def prepared(size):
    rendered = [
        camera_messages(messages, frame, OPTICAL_FRAME) for frame, _ in Scene(3, 2.5, size=size, rate_hz=RATE_HZ)
    ]
    return cycle(rendered + rendered[-2:0:-1])


def usage(pid):
    """CPU seconds and resident megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK"), int(fields[23]) * os.sysconf(
        "SC_PAGE_SIZE"
    ) / 1e6


def damaged(outgoing, fault, head):
    outgoing = {
        topic: message
        for topic, message in outgoing.items()
        if fault != {COLOR_TOPIC: "no colour", DEPTH_TOPIC: "no depth"}.get(topic, "")
    }
    for message in outgoing.values():
        message.header = head
    if fault in ("truncated", "huge"):
        outgoing[COLOR_TOPIC] = colour = messages.image(head, np.zeros((32, 32, 3), np.uint8))
        colour.width, colour.height = (2**31, 2**31) if fault == "huge" else SIZE
    if fault == "zero depth":
        outgoing[DEPTH_TOPIC] = messages.image(
            head, np.zeros((outgoing[COLOR_TOPIC].height, outgoing[COLOR_TOPIC].width), np.uint16)
        )
    return outgoing


def be_robot(node):
    joints = [messages.transform(messages.header(0, f"link{n}"), f"link{n + 1}", np.eye(4)) for n in range(7)]
    message = TFMessage(transforms=joints) if MODE == "tf" else PoseStamped(pose=messages.pose(np.eye(4)))
    publisher = node.create_publisher(type(message), f"/{MODE}", 100)
    while rclpy.ok():
        if MODE == "poses":
            message.header = messages.header(EPOCH_NS + time.monotonic_ns(), "mocap")
        publisher.publish(message)
        time.sleep(-time.monotonic() % (1 / ROBOT_HZ))


def main():
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_STATIC_PEERS="", ROS_DOMAIN_ID=str(80 + os.getpid() % 20)
    )
    use_transport_profile()
    sources = [prepared(SIZE), *([prepared((SIZE[0] // 2, SIZE[1] // 2))] if FAULTS else [])]
    rclpy.init()
    node, publishers, sent_s, answers = rclpy.create_node("camera"), {}, {}, []

    def on_cloud(cloud):
        now_s, ahead = time.monotonic(), trajectories_from_cloud(cloud)
        valid = [state.has_forecast for state in ahead.states]
        finite = np.isfinite(ahead.positions_m[valid]).all() and np.isfinite(ahead.covariances_m2[valid]).all()
        if TrackState.STALE not in ahead.states and (began_s := sent_s.pop(stamp_of(cloud), None)):
            answers.append((began_s, 1000 * (now_s - began_s), any(valid), finite))

    node.create_subscription(PointCloud2, "/ego_forecast/trajectories", on_cloud, 100)
    for name in {"rviz": ["markers", "points", "overlay"], "all": KINDS}.get(MODE, ["masks/long/image"]):
        node.create_subscription(message_type(KINDS[name]), f"/ego_forecast/{name}", lambda _: None, 1, raw=True)

    def listen():
        with suppress(ExternalShutdownException):
            rclpy.spin(node)

    (listener := threading.Thread(target=listen, daemon=True)).start()
    if MODE in ("tf", "poses"):
        threading.Thread(target=be_robot, args=[node], daemon=True).start()
    command = [sys.executable, "-m", "ego_forecast_ros.nodes.forecaster"]
    command += ["--ros-args", "-p", "pose_topic:=/poses"] * (MODE == "poses")
    launched_s, process = time.monotonic(), subprocess.Popen(command)
    rng, injected, samples = np.random.default_rng(0), Counter(), []
    due_s, shift_ns, started_s, sent = time.monotonic(), 0, None, 0
    while process.poll() is None and (started_s is None or due_s < started_s + SECONDS):
        fault = str(rng.choice([*FAULTS, "none"], p=[*FAULTS.values(), 1 - sum(FAULTS.values())]))
        injected[fault] += 1
        if fault == "unplugged":
            while publishers:
                node.destroy_publisher(publishers.popitem()[1])
        due_s += 1 / RATE_HZ + 3 * (fault in ("pause", "unplugged"))
        shift_ns -= 71 * 60 * 10**9 * (fault == "rewind")
        sources = sources[::-1] if fault == "resized" else sources
        stamp_ns = EPOCH_NS + round(due_s * 1e9) + shift_ns - 100_000_001 * (fault == "late")
        outgoing = damaged(next(sources[0]), fault, messages.header(stamp_ns, OPTICAL_FRAME))
        time.sleep(max(due_s - time.monotonic(), 0))
        for topic, message in outgoing.items():
            publishers[topic] = publishers.get(topic) or node.create_publisher(type(message), topic, 5)
            sent_s[stamp_ns] = time.monotonic()  # from just before the last image
            publishers[topic].publish(message)
        if started_s is None and any(answer[2] for answer in answers):
            print(f"first forecast {time.monotonic() - launched_s:.1f} s after the start")
            started_s = due_s + 0.5 / RATE_HZ
        elif started_s:
            sent += 1
            samples += [(time.monotonic(), *usage(process.pid))] * (sent % RATE_HZ == 1)
    time.sleep(0.2)
    process.terminate()
    times_s, latencies_ms, forecast, finite = np.array([answer for answer in answers if answer[0] > started_s]).T
    samples = np.array(samples)
    print(f"exit {process.wait()}; {len(times_s)} of {sent} answered, {forecast.sum():.0f} forecast")
    print(f"forecasts with a non-finite number: {(finite == 0).sum()}; faults: {dict(injected)}")
    print(f"CPU {np.ptp(samples[:, 1]) / np.ptp(samples[:, 0]):.2f} cores")
    for part, rows in zip(
        *(np.array_split(values, 6 if FAULTS else 1) for values in (latencies_ms, samples)), strict=True
    ):
        print(f"latency {np.median(part):.1f} ms, p99 {np.quantile(part, 0.99):.1f} ms; memory {rows[-1, 2]:.0f} MB")
    rclpy.shutdown()
    listener.join()


if __name__ == "__main__":
    main()
