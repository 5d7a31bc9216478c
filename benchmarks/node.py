"""Feed the forecaster node from this process, and measure it. Needs the environment of `make test`.

node.py WIDTHxHEIGHT HZ SECONDS [faults | tf | poses | rviz | all]

With `faults`, about one frame in fifteen is damaged, lost or late, and now and then the stream pauses, rewinds,
changes size or is unplugged. `tf` adds a robot's seven joints on /tf, and `poses` a tracker's head pose, at 500 Hz.
`rviz` subscribes to what RViz shows, and `all` to every output.
"""

import argparse
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import PointCloud2

from ego_forecast_ros import TrackState, trajectories_from_cloud
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.outputs import KINDS
from ego_forecast_ros.nodes.messages import TFMessage, message_type, messages
from ego_forecast_ros.nodes.transport import use_transport_profile
from ego_forecast_ros.scene.looping import there_and_back
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import COLOR_TOPIC, DEPTH_TOPIC
from ego_forecast_ros.support.timing import NS_PER_S

# Each fault's probability for a frame.
FAULTS = {
    "no colour": 0.015,
    "no depth": 0.015,
    "late": 0.01,
    "truncated": 0.01,
    "zero depth": 0.01,
    "huge": 0.005,
    "pause": 0.0003,
    "unplugged": 0.0003,
    "rewind": 0.0003,
    "resized": 0.0003,
}
PAUSE_S = 3
LATENESS_NS = 100_000_001  # three frames, and never exactly another frame's stamp
REWIND_NS = 71 * 60 * NS_PER_S  # when a RealSense's own clock wraps
EPOCH_NS = 10**15  # late enough for stamps to stay positive after many rewinds
CLIP_S = 2.5
ROBOT_HZ = 500
ROBOT_JOINTS = 7
SUBSCRIBED = {"rviz": ["markers", "points", "overlay"], "all": list(KINDS)}
DOMAINS = range(80, 100)  # apart from the tests'
SOAK_PARTS = 6  # a run with faults is reported in parts, to show any growth
LAST_ANSWER_S = 0.2


class Answer(NamedTuple):
    sent_s: float
    latency_ms: float
    has_forecast: bool
    is_finite: bool


class Usage(NamedTuple):
    time_s: float
    cpu_s: float
    executor_cpu_s: float  # the main thread's part
    memory_mb: float


def read_usage(pid):
    """See proc(5) for the fields: utime, stime and rss."""

    def cpu_s(fields):
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    process = Path(f"/proc/{pid}/stat").read_text().split()
    main_thread = Path(f"/proc/{pid}/task/{pid}/stat").read_text().split()
    memory_mb = int(process[23]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return Usage(time.monotonic(), cpu_s(process), cpu_s(main_thread), memory_mb)


def render_clip(size, rate_hz):
    """Each frame's messages, played forwards and backwards for ever."""
    forwards = [frame for frame, _ in Scene(3, CLIP_S, size=size, rate_hz=rate_hz)]
    return cycle([camera_messages(messages, frame, OPTICAL_FRAME) for frame in there_and_back(forwards)])


def damaged(outgoing, fault, header):
    outgoing = dict(outgoing)
    for message in outgoing.values():
        message.header = header
    width = outgoing[COLOR_TOPIC].width
    height = outgoing[COLOR_TOPIC].height
    if fault == "no colour":
        del outgoing[COLOR_TOPIC]
    elif fault == "no depth":
        del outgoing[DEPTH_TOPIC]
    elif fault == "zero depth":
        outgoing[DEPTH_TOPIC] = messages.image(header, np.zeros((height, width), np.uint16))
    elif fault in ("truncated", "huge"):
        colour = messages.image(header, np.zeros((32, 32, 3), np.uint8))
        colour.width, colour.height = (2**31, 2**31) if fault == "huge" else (width, height)
        outgoing[COLOR_TOPIC] = colour
    return outgoing


class Camera:
    """Publishes frames on time, and matches the node's answers to them."""

    def __init__(self, node, size, rate_hz, faults):
        self.answers = []
        self.injected = Counter()
        self._node = node
        self._period_s = 1 / rate_hz
        self._faults = faults | {"none": 1 - sum(faults.values())}
        self._rng = np.random.default_rng(0)
        self._clips = [render_clip(size, rate_hz)]
        if faults:
            self._clips.append(render_clip((size[0] // 2, size[1] // 2), rate_hz))
        self._publishers = {}
        self._sent_s = {}  # by stamp
        self._epoch_ns = EPOCH_NS
        self._due_s = None
        node.create_subscription(PointCloud2, "/ego_forecast/trajectories", self._on_cloud, 100)

    def send_next(self):
        fault = str(self._rng.choice(list(self._faults), p=list(self._faults.values())))
        self.injected[fault] += 1
        self._due_s = (self._due_s or time.monotonic()) + self._period_s
        self._disturb_stream(fault)
        stamp_ns = self._epoch_ns + round(self._due_s * NS_PER_S)
        if fault == "late":
            stamp_ns -= LATENESS_NS
        outgoing = damaged(next(self._clips[0]), fault, messages.header(stamp_ns, OPTICAL_FRAME))

        time.sleep(max(self._due_s - time.monotonic(), 0))
        for topic, message in outgoing.items():
            if topic not in self._publishers:
                self._publishers[topic] = self._node.create_publisher(type(message), topic, 5)
            self._sent_s[stamp_ns] = time.monotonic()  # latency counts from just before the last image
            self._publishers[topic].publish(message)

    def _disturb_stream(self, fault):
        if fault in ("pause", "unplugged"):
            self._due_s += PAUSE_S
        if fault == "unplugged":
            for publisher in self._publishers.values():
                self._node.destroy_publisher(publisher)
            self._publishers.clear()
        if fault == "rewind":
            self._epoch_ns -= REWIND_NS
        if fault == "resized":
            self._clips.reverse()

    def _on_cloud(self, cloud):
        now_s = time.monotonic()
        trajectories = trajectories_from_cloud(cloud)
        sent_s = self._sent_s.pop(stamp_of(cloud), None)
        if sent_s is None or TrackState.STALE in trajectories.states:
            return
        forecast = [state.has_forecast for state in trajectories.states]
        numbers = (trajectories.positions_m[forecast], trajectories.covariances_m2[forecast])
        is_finite = all(np.isfinite(array).all() for array in numbers)
        self.answers.append(Answer(sent_s, 1000 * (now_s - sent_s), any(forecast), is_finite))


def be_robot(node, mode):
    if mode == "tf":
        joints = [
            messages.transform(messages.header(0, f"link{joint}"), f"link{joint + 1}", np.eye(4))
            for joint in range(ROBOT_JOINTS)
        ]
        message = TFMessage(transforms=joints)
    else:
        message = PoseStamped(pose=messages.pose(np.eye(4)))
    publisher = node.create_publisher(type(message), f"/{mode}", 100)
    while rclpy.ok():
        if mode == "poses":
            message.header = messages.header(EPOCH_NS + time.monotonic_ns(), "mocap")
        publisher.publish(message)
        until_next_tick_s = -time.monotonic() % (1 / ROBOT_HZ)
        time.sleep(until_next_tick_s)


def spin(node):
    with suppress(ExternalShutdownException):
        rclpy.spin(node)


def measure(camera, command, rate_hz, duration_s, parts):
    launched_s = time.monotonic()
    process = subprocess.Popen(command)
    while not any(answer.has_forecast for answer in camera.answers):
        if process.poll() is not None:
            raise SystemExit(f"the node stopped with status {process.returncode}")
        camera.send_next()
    started_s = time.monotonic()
    print(f"first forecast {started_s - launched_s:.1f} s after the start")

    sent = 0
    usages = []
    while process.poll() is None and time.monotonic() < started_s + duration_s:
        if sent % rate_hz == 0:
            usages.append(read_usage(process.pid))
        camera.send_next()
        sent += 1
    time.sleep(LAST_ANSWER_S)
    process.terminate()

    answers = [answer for answer in camera.answers if answer.sent_s > started_s]
    forecasts = sum(answer.has_forecast for answer in answers)
    not_finite = sum(not answer.is_finite for answer in answers)
    print(f"exit {process.wait()}; {len(answers)} of {sent} answered, {forecasts} forecast")
    print(f"forecasts with a non-finite number: {not_finite}; faults: {dict(camera.injected)}")
    used = Usage(*np.subtract(usages[-1], usages[0]))
    print(f"CPU {used.cpu_s / used.time_s:.2f} cores, of which the executor {used.executor_cpu_s / used.time_s:.2f}")
    latency_parts = np.array_split([answer.latency_ms for answer in answers], parts)
    memory_parts = np.array_split([usage.memory_mb for usage in usages], parts)
    for latencies_ms, memories_mb in zip(latency_parts, memory_parts, strict=True):
        median_ms, p99_ms = np.quantile(latencies_ms, [0.5, 0.99])
        print(f"latency {median_ms:.1f} ms, p99 {p99_ms:.1f} ms; memory {memories_mb[-1]:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("rate_hz", type=int)
    parser.add_argument("duration_s", type=float)
    parser.add_argument("mode", nargs="?", choices=["faults", "tf", "poses", "rviz", "all"])
    options = parser.parse_args()

    os.environ["ROS_DOMAIN_ID"] = str(DOMAINS[os.getpid() % len(DOMAINS)])
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_STATIC_PEERS"] = ""
    use_transport_profile()
    rclpy.init()
    node = rclpy.create_node("camera")
    has_faults = options.mode == "faults"
    camera = Camera(node, options.size, options.rate_hz, FAULTS if has_faults else {})
    for name in SUBSCRIBED.get(options.mode, ["masks/long/image"]):
        node.create_subscription(message_type(KINDS[name]), f"/ego_forecast/{name}", lambda _: None, 1, raw=True)
    listener = threading.Thread(target=spin, args=[node], daemon=True)
    listener.start()
    if options.mode in ("tf", "poses"):
        threading.Thread(target=be_robot, args=[node, options.mode], daemon=True).start()

    command = [sys.executable, "-m", "ego_forecast_ros.nodes.forecaster"]
    if options.mode == "poses":
        command += ["--ros-args", "-p", "pose_topic:=/poses"]
    measure(camera, command, options.rate_hz, options.duration_s, SOAK_PARTS if has_faults else 1)
    rclpy.shutdown()
    listener.join()


if __name__ == "__main__":
    main()
