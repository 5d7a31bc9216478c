"""Start the installed nodes as real processes, and talk to them from this one."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from tempfile import TemporaryFile
from textwrap import dedent

import numpy as np
import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from ego_forecast_ros import TrackState, points_from_cloud, trajectories_from_cloud
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.cloud import positions_of
from ego_forecast_ros.messages.image_fields import depth_to_mm
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.nodes.messages import STATIC_QOS, TFMessage, messages
from ego_forecast_ros.nodes.transport import use_transport_profile
from ego_forecast_ros.settings import OPTICAL_FRAME
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

from helpers import BIN, stamp, unavailable

PATIENCE_S = 60
ACTION_PERIOD_S = 0.1
TRAJECTORIES = "/ego_forecast/trajectories"
ZONES = "/ego_forecast/zones"
FORECASTING = (TrackState.FORECAST, TrackState.FORECAST)
STALE = (TrackState.STALE, TrackState.STALE)
WARM_UP_FRAMES = 3
NOISY_FRACTION = 0.1
NOISE = np.random.default_rng(0)


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        super().__init__(list(map(str, command)), stdout=log, stderr=log, **options)
        self.log = log

    @property
    def output(self):
        """The process shares the file's offset, so reading must not move it."""
        size = os.fstat(self.log.fileno()).st_size
        return os.pread(self.log.fileno(), size, 0).decode(errors="replace")

    def interrupt(self):
        """Ctrl-C as `ros2 launch` delivers it: twice."""
        for _ in range(2):
            self.send_signal(signal.SIGINT)
            time.sleep(0.05)
        assert self.wait(PATIENCE_S) == 0, self.output
        assert "Traceback" not in self.output


class Graph:
    """This process's node, and the processes that a test has started."""

    def __init__(self, node, executor, stack):
        self.node = node
        self.executor = executor
        self.stack = stack
        self.heard = defaultdict(list)
        self.processes = []
        self.camera = {}  # the publishers of `be_camera`
        self.publishers = {}  # those of `publish`
        self.index = 0  # of the last stamp from `next_stamp`

    def run(self, *command, **options):
        process = Process(command, self.stack.enter_context(TemporaryFile("a+b")), **options)  # noqa: SIM115
        self.stack.callback(process.wait, PATIENCE_S)
        self.stack.callback(process.send_signal, signal.SIGINT)
        self.processes.append(process)
        return process

    def start(self, name, env=None, **parameters):
        return self.run(BIN / f"ego_{name}", *ros_arguments(parameters), env=env)

    def start_patched(self, name, patch, **parameters):
        """Run some Python in the node's process first, to make a part of it slow or broken."""
        program = f"{dedent(patch)}\nfrom ego_forecast_ros.nodes.{name} import main\nraise SystemExit(main())"
        return self.run(sys.executable, "-c", program, *ros_arguments(parameters))

    def listen(self, topic, kind, qos=300):
        if topic not in self.heard:
            self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def until(self, condition, action=lambda: None):
        """Spin until `condition` holds, repeating `action` meanwhile."""
        deadline_s = time.monotonic() + PATIENCE_S
        action_due_s = 0
        while not condition():
            assert time.monotonic() < deadline_s, "\n".join(process.output for process in self.processes)
            if time.monotonic() > action_due_s:
                action()
                action_due_s = time.monotonic() + ACTION_PERIOD_S
            self.executor.spin_once(timeout_sec=0.02)

    def until_more(self, heard, number, action=lambda: None):
        """Spin until `number` more messages have been heard, and return them."""
        before = len(heard)
        self.until(lambda: len(heard) >= before + number, action)
        return heard[before:]

    def be_camera(self, qos=5, depth=True):
        kinds = {CAMERA_INFO_TOPIC: CameraInfo, DEPTH_TOPIC: Image} if depth else {}
        for topic, kind in (kinds | {COLOR_TOPIC: Image}).items():
            self.camera[topic] = self.node.create_publisher(kind, topic, qos)

    def send(self, frame, damage=lambda colour: None):
        header = messages.header(frame.stamp_ns, OPTICAL_FRAME)
        outgoing = {
            CAMERA_INFO_TOPIC: messages.camera_info(header, frame.intrinsics, frame.size),
            DEPTH_TOPIC: messages.image(header, depth_to_mm(frame.depth_m)),
            COLOR_TOPIC: messages.image(header, frame.rgb),
        }
        damage(outgoing[COLOR_TOPIC])
        for topic, publisher in self.camera.items():
            publisher.publish(outgoing[topic])

    def answer(self, frame, topic=TRAJECTORIES):
        """Send a frame until its answer comes, so that no test depends on speed."""
        self.until(lambda: self.find(topic, frame), lambda: self.send(frame))
        return self.find(topic, frame)

    def find(self, topic, frame):
        return next((message for message in self.heard[topic] if stamp_of(message) == frame.stamp_ns), None)

    def next_stamp(self):
        self.index += 1
        return stamp(self.index)

    def publish(self, outgoing):
        for topic, message in outgoing.items():
            if topic not in self.publishers:
                self.publishers[topic] = self.node.create_publisher(type(message), topic, 5)
            self.publishers[topic].publish(message)

    def filming(self, frame):
        """An action for `until`: publish the next frame of a camera that keeps seeing this."""
        return lambda: self.publish(plain(frame, self.next_stamp()))

    def publish_static(self, parent, child, parent_T_child=None):
        message = tf_message(parent, child, parent_T_child)
        self.node.create_publisher(TFMessage, "/tf_static", STATIC_QOS).publish(message)

    def answer_with(self, build, wanted=None, skipped=0):
        """Send what `build` makes of each new stamp, until one is answered in the wanted states, or else not stale."""
        clouds = self.listen(TRAJECTORIES, PointCloud2)
        first = len(clouds)
        after_ns = stamp(self.index + skipped)

        def is_answer(cloud):
            is_ours = after_ns < stamp_of(cloud) <= stamp(self.index)
            is_wanted = states(cloud) == wanted if wanted else TrackState.STALE not in states(cloud)
            return is_ours and is_wanted

        self.until(lambda: any(map(is_answer, clouds[first:])), lambda: self.publish(build(self.next_stamp())))
        return next(filter(is_answer, clouds[first:]))

    def forecast(self, build, wanted=FORECASTING):
        return self.answer_with(build, wanted, skipped=WARM_UP_FRAMES)

    def request(self, name, kind, **fields):
        """Call one of the forecaster's services, and return the future."""
        client = self.node.create_client(kind, f"/ego_forecast/{name}")
        self.until(client.service_is_ready)
        return client.call_async(kind.Request(**fields))

    def call(self, name, kind, **fields):
        future = self.request(name, kind, **fields)
        self.until(future.done)
        return future.result()

    def change_state(self, transition):
        """Return whether the lifecycle's transition, given by its number, succeeded."""
        return self.call("change_state", ChangeState, transition=Transition(id=transition)).success

    def state(self):
        return self.call("get_state", GetState).current_state.label


def ros_arguments(parameters):
    return ["--ros-args", *(word for name, value in parameters.items() for word in ("-p", f"{name}:={value}"))]


def speckle(shape):
    return NOISE.random(shape, np.float32) < NOISY_FRACTION


def retaken(frame, stamp_ns):
    """The same view with fresh sensor noise, of one grey level and one millimetre, as a live camera would give it."""
    noisy = speckle(frame.rgb.shape[:2])
    rgb = frame.rgb ^ noisy[..., None]
    depth_m = frame.depth_m + np.float32(0.001) * (noisy & (frame.depth_m > 0))
    return replace(frame, stamp_ns=stamp_ns, rgb=rgb, depth_m=depth_m)


def endless(frame):
    return (retaken(frame, stamp(index)) for index in count())


def plain(frame, stamp_ns, *compression):
    return camera_messages(messages, retaken(frame, stamp_ns), OPTICAL_FRAME, *compression)


def tf_message(parent, child, parent_T_child=None):
    if TFMessage is None:
        unavailable("tf2_msgs is not installed")
    pose = np.eye(4) if parent_T_child is None else parent_T_child
    return TFMessage(transforms=[messages.transform(messages.header(0, parent), child, pose)])


def edges(tf_messages):
    """All but the palms'."""
    pairs = [(edge.header.frame_id, edge.child_frame_id) for message in tf_messages for edge in message.transforms]
    return [(parent, child) for parent, child in pairs if not child.endswith("_palm")]


def states(cloud):
    return trajectories_from_cloud(cloud).states


def palms_m(cloud):
    return positions_of(points_from_cloud(cloud)[:, 0])


def write_zones(path, frame, **centres_m):
    zones = [{"name": name, "position_m": list(map(float, at_m)), "radius_m": 0.05} for name, at_m in centres_m.items()]
    path.write_text(json.dumps({"frame": frame, "zones": zones}))
    return path


def zone_states(zones):
    """In the last message."""
    return [status.message for status in zones[-1].status] if zones else []


def diagnosed(diagnostics):
    """The values in the last report."""
    return {pair.key: pair.value for pair in diagnostics[-1].status[0].values} if diagnostics else {}


def diagnosis(diagnostics):
    """The message in the last report."""
    return diagnostics[-1].status[0].message if diagnostics else ""


@contextmanager
def open_graph():
    use_transport_profile()
    context = rclpy.Context()
    rclpy.init(context=context)
    node = rclpy.create_node("probe", context=context)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    with ExitStack() as stack:
        stack.callback(context.shutdown)
        stack.callback(node.destroy_node)
        yield Graph(node, executor, stack)
