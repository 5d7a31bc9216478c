"""Start the installed nodes as real processes, and talk to them from this one."""

import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from tempfile import TemporaryFile

import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from ego_forecast_ros import TrackState, points_from_cloud, trajectories_from_cloud
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.cloud import positions_of
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.nodes.transport import use_transport_profile
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

from helpers import BIN, stamp

PATIENCE_S = 60
TRAJECTORIES = "/ego_forecast/trajectories"


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        super().__init__(list(map(str, command)), stdout=log, stderr=log, **options)
        self.log = log

    @property
    def output(self):
        """The process shares the file's offset, so reading must not move it."""
        return os.pread(self.log.fileno(), 1 << 24, 0).decode(errors="replace")

    def interrupt(self):
        """Ctrl-C as `ros2 launch` delivers it: twice."""
        for _ in range(2):
            self.send_signal(signal.SIGINT)
            time.sleep(0.05)
        assert self.wait(PATIENCE_S) == 0, self.output
        assert "Traceback" not in self.output


class Graph:
    def __init__(self, node, executor, stack):
        self.node, self.executor, self.stack = node, executor, stack
        self.heard, self.processes, self.camera = defaultdict(list), [], {}
        self.index, self.publishers = 0, {}

    def run(self, *command, **options):
        process = Process(command, self.stack.enter_context(TemporaryFile("a+b")), **options)  # noqa: SIM115
        self.stack.callback(process.wait, PATIENCE_S)
        self.stack.callback(process.send_signal, signal.SIGINT)
        self.processes.append(process)
        return process

    def start(self, name, env=None, **parameters):
        arguments = [part for key, value in parameters.items() for part in ("-p", f"{key}:={value}")]
        return self.run(BIN / f"ego_{name}", "--ros-args", *arguments, env=env)

    def listen(self, topic, kind, qos=300):
        if topic not in self.heard:
            self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def until(self, condition, action=lambda: None):
        """Spin until `condition` holds, repeating `action` every tenth of a second."""
        deadline_s, due_s = time.monotonic() + PATIENCE_S, 0
        while not condition():
            assert time.monotonic() < deadline_s, "\n".join(process.output for process in self.processes)
            if time.monotonic() > due_s:
                due_s = time.monotonic() + 0.1
                action()
            self.executor.spin_once(timeout_sec=0.02)

    def be_camera(self, qos=5, depth=True):
        kinds = {CAMERA_INFO_TOPIC: CameraInfo, DEPTH_TOPIC: Image} if depth else {}
        for topic, kind in (kinds | {COLOR_TOPIC: Image}).items():
            self.camera[topic] = self.node.create_publisher(kind, topic, qos)

    def send(self, frame, damage=lambda colour: None):
        head = messages.header(frame.stamp_ns, OPTICAL_FRAME)
        colour = messages.image(head, frame.rgb)
        damage(colour)
        info, depth = (
            messages.camera_info(head, frame.intrinsics, frame.size),
            messages.image(head, depth_to_mm(frame.depth_m)),
        )
        for topic, publisher in self.camera.items():
            publisher.publish({CAMERA_INFO_TOPIC: info, DEPTH_TOPIC: depth, COLOR_TOPIC: colour}[topic])

    def answer(self, frame, topic=TRAJECTORIES):
        """Send a frame until its answer comes, so that no test depends on speed."""
        self.until(lambda: self.find(topic, frame), lambda: self.send(frame))
        return self.find(topic, frame)

    def next_stamp(self):
        self.index += 1
        return stamp(self.index)

    def publish(self, outgoing):
        for topic, message in outgoing.items():
            if topic not in self.publishers:
                self.publishers[topic] = self.node.create_publisher(type(message), topic, 5)
            self.publishers[topic].publish(message)

    def answer_with(self, build, wanted=None, skipped=0):
        """Send what `build` makes of each new stamp, until one of them is answered in the wanted states."""
        clouds, after_ns = self.listen(TRAJECTORIES, PointCloud2), stamp(self.index + skipped)
        first = len(clouds)

        def answers():
            ours = (cloud for cloud in clouds[first:] if after_ns < stamp_of(cloud) <= stamp(self.index))
            found = ((cloud, trajectories_from_cloud(cloud).states) for cloud in ours)
            return [cloud for cloud, states in found if states == wanted or not (wanted or TrackState.STALE in states)]

        self.until(answers, lambda: self.publish(build(self.next_stamp())))
        return answers()[0]

    def forecast(self, build, wanted=(TrackState.FORECAST,) * 2):
        return self.answer_with(build, wanted, skipped=3)

    def call(self, name, kind, **request):
        client = self.node.create_client(kind, f"/ego_forecast/{name}")
        self.until(client.service_is_ready)
        self.until((future := client.call_async(kind.Request(**request))).done)
        return future.result()

    def find(self, topic, frame):
        return next((message for message in self.heard[topic] if stamp_of(message) == frame.stamp_ns), None)


def plain(frame, stamp_ns, *compression):
    return camera_messages(messages, replace(frame, stamp_ns=stamp_ns), OPTICAL_FRAME, *compression)


def palms_m(cloud):
    return positions_of(points_from_cloud(cloud)[:, 0])


def diagnosed(diagnostics):
    return {pair.key: pair.value for pair in diagnostics[-1].status[0].values} if diagnostics else {}


@contextmanager
def open_graph():
    use_transport_profile()
    context = rclpy.Context()
    rclpy.init(context=context)
    node, executor = rclpy.create_node("probe", context=context), SingleThreadedExecutor(context=context)
    executor.add_node(node)
    with ExitStack() as stack:
        stack.callback(context.shutdown)
        stack.callback(node.destroy_node)
        yield Graph(node, executor, stack)
