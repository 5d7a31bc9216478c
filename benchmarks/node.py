"""Feed the forecaster node from this process, and measure it. Needs the environment of `make test`.

node.py WIDTHxHEIGHT HZ SECONDS [faults] [stock] [tf | poses | cell] [rviz | all]

With `faults`, about one frame in fifteen is damaged, lost or late, and now and then the stream pauses, rewinds,
changes size or is unplugged. `stock` leaves the camera on Fast DDS's defaults, as a real driver is; otherwise both
sides have our shared-memory profile. `tf` adds a robot's seven joints on /tf, and `poses` a tracker's head pose, at
500 Hz. `cell` has 16 moving joints at 500 Hz beside the hands, each with a zone, and takes the head from TF.
`rviz` subscribes to what RViz shows, and `all` to every output.
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2

from ego_forecast_ros import Forecaster, TrackState, trajectories_from_cloud
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.outputs import KINDS
from ego_forecast_ros.nodes.messages import TFMessage, message_type, messages
from ego_forecast_ros.nodes.transport import use_transport_profile
from ego_forecast_ros.scene.looping import there_and_back
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import COLOR_TOPIC, DEPTH_TOPIC
from ego_forecast_ros.support.process import configure_process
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
CELL_ZONES = 16
LINK_M = 0.08
CHAIN_FROM_PALMS_M = np.array([-0.64, 0.05, -0.35])  # so that the links pass just beyond the hands
SWAY_RAD = 0.2
SWAY_PERIOD_S = 2
ANY_STAMP_NS = 1_234_567_890_987_654_321  # whose bytes are replaced by the time of sending
MODES = ("faults", "stock", "tf", "poses", "cell", "rviz", "all")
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
    """Frames and truths, forwards and then backwards."""
    frames, truths = zip(*Scene(3, CLIP_S, size=size, rate_hz=rate_hz), strict=True)
    return list(zip(there_and_back(frames), [*truths, *truths[-2:0:-1]], strict=True))


def clip_messages(clip, with_head):
    """Each frame's messages, for ever."""
    outgoing = []
    for frame, truth in clip:
        head = messages.transform(messages.header(0, "room"), OPTICAL_FRAME, truth.world_T_camera)
        on_tf = {"/tf": TFMessage(transforms=[head])} if with_head else {}
        outgoing.append(on_tf | camera_messages(messages, frame, OPTICAL_FRAME))
    return cycle(outgoing)


def step_cpu_ms(clip, rate_hz):
    """The CPU time of a whole step in this process: back to back, and then at the camera's pace, with colder caches."""
    times_ms = []
    for pause_s in (0, 1 / rate_hz):
        forecaster = Forecaster()
        started_s = time.process_time()
        for index, (frame, _) in enumerate(clip):
            forecaster.step(replace(frame, stamp_ns=round(index * NS_PER_S / rate_hz)))
            time.sleep(pause_s)
        times_ms.append(1000 * (time.process_time() - started_s) / len(clip))
    return times_ms


def damaged(outgoing, fault, header):
    outgoing = dict(outgoing)
    for message in outgoing.values():
        for stamped in getattr(message, "transforms", []):
            stamped.header.stamp = header.stamp
        if hasattr(message, "header"):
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

    def __init__(self, node, clips, rate_hz, faults):
        self.answers = []
        self.injected = Counter()
        self._node = node
        self._period_s = 1 / rate_hz
        self._faults = faults | {"none": 1 - sum(faults.values())}
        self._rng = np.random.default_rng(0)
        self._clips = clips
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


def joint_messages(joint_count, base_m):
    """A swaying chain of links, for one period of its motion."""
    for phase_rad in np.linspace(0, 2 * np.pi, SWAY_PERIOD_S * ROBOT_HZ, endpoint=False):
        joints = [messages.transform(messages.header(ANY_STAMP_NS, "room"), "link0", pose_from(np.eye(3), base_m))]
        for joint in range(1, joint_count):
            rotation = rotation_from_vector([0, SWAY_RAD * np.sin(phase_rad + joint), 0])
            header = messages.header(ANY_STAMP_NS, f"link{joint - 1}")
            joints.append(messages.transform(header, f"link{joint}", pose_from(rotation, [LINK_M, 0, 0])))
        yield TFMessage(transforms=joints)


def be_robot(node, topic, outgoing):
    """The messages are serialised beforehand, so that this process leaves the cores to the node."""
    publisher = node.create_publisher(type(outgoing[0]), topic, 100)
    any_stamp = struct.pack("<iI", *divmod(ANY_STAMP_NS, NS_PER_S))
    serialised = [serialize_message(message) for message in outgoing]
    while rclpy.ok():
        now_ns = time.monotonic_ns()
        data = serialised[now_ns * ROBOT_HZ // NS_PER_S % len(serialised)]
        with suppress(RuntimeError):  # the benchmark has ended meanwhile
            publisher.publish(data.replace(any_stamp, struct.pack("<iI", *divmod(EPOCH_NS + now_ns, NS_PER_S))))
        until_next_tick_s = -time.monotonic() % (1 / ROBOT_HZ)
        time.sleep(until_next_tick_s)


def start_robot(node, modes, clip, folder):
    """Return the node's parameters for these modes."""
    base_m = clip[0][1].palms_m.mean(0) + CHAIN_FROM_PALMS_M
    parameters = []
    if "poses" in modes:
        pose = PoseStamped(header=messages.header(ANY_STAMP_NS, "mocap"), pose=messages.pose(np.eye(4)))
        robot = "/poses", [pose]
        parameters = ["pose_topic:=/poses"]
    elif "cell" in modes:
        capsule = {"position_m": [0, 0, 0], "rpy_deg": [0, 90, 0], "radius_m": 0.05, "length_m": LINK_M}
        zones = [{"name": f"z{link}", "frame": f"link{link}", **capsule} for link in range(1, CELL_ZONES + 1)]
        Path(folder, "zones.yaml").write_text(json.dumps({"frame": "link0", "zones": zones}))
        robot = "/tf", list(joint_messages(CELL_ZONES + 1, base_m))
        parameters = ["target_frame:=link0", f"zones:={folder}/zones.yaml"]
    elif "tf" in modes:
        robot = "/tf", list(joint_messages(ROBOT_JOINTS, base_m))
    else:
        return []
    threading.Thread(target=be_robot, args=[node, *robot], daemon=True).start()
    return parameters


def spin(node):
    with suppress(ExternalShutdownException):
        rclpy.spin(node)


def measure(camera, command, rate_hz, duration_s, parts, steps_ms):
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
    frame_ms = 1000 * used.cpu_s / used.time_s / rate_hz * sent / len(answers)
    for step_ms, pace in zip(steps_ms, ("back to back", "at the camera's pace"), strict=True):
        print(f"{frame_ms:.1f} ms of CPU a forecast, {frame_ms / step_ms:.2f} times a step's {step_ms:.1f} ms {pace}")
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
    parser.add_argument("modes", nargs="*", help=", ".join(MODES))
    options = parser.parse_args()
    modes = options.modes
    if not set(modes) <= set(MODES):
        parser.error(f"the modes are {', '.join(MODES)}")

    clips = [render_clip(options.size, options.rate_hz)]
    if "faults" in modes:
        clips.append(render_clip((options.size[0] // 2, options.size[1] // 2), options.rate_hz))
    configure_process()
    steps_ms = step_cpu_ms(clips[0], options.rate_hz)

    os.environ["ROS_DOMAIN_ID"] = str(DOMAINS[os.getpid() % len(DOMAINS)])
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_STATIC_PEERS"] = ""
    if "stock" not in modes:
        use_transport_profile()
    rclpy.init()
    node = rclpy.create_node("camera")
    outgoing = [clip_messages(clip, with_head="cell" in modes) for clip in clips]
    camera = Camera(node, outgoing, options.rate_hz, FAULTS if "faults" in modes else {})
    for name in next((SUBSCRIBED[mode] for mode in modes if mode in SUBSCRIBED), ["masks/long/image"]):
        node.create_subscription(message_type(KINDS[name]), f"/ego_forecast/{name}", lambda _: None, 1, raw=True)
    listener = threading.Thread(target=spin, args=[node], daemon=True)
    listener.start()

    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ego_forecast_ros.nodes.forecaster", "--ros-args"]
        for parameter in start_robot(node, modes, clips[0], folder):
            command += ["-p", parameter]
        measure(camera, command, options.rate_hz, options.duration_s, SOAK_PARTS if "faults" in modes else 1, steps_ms)
    rclpy.shutdown()
    listener.join()


if __name__ == "__main__":
    main()
