"""The forecaster node. Callbacks only pair messages; each later stage has a thread, and takes the newest."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.lifecycle import LifecycleNodeMixin, TransitionCallbackReturn

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.images import frame_of
from ego_forecast_ros.messages.outputs import KINDS, NEED_FUTURE_MASKS, Outputs, Place
from ego_forecast_ros.nodes.base import STEADY_CLOCK, BaseNode, run_node
from ego_forecast_ros.nodes.head import HeadPoses
from ego_forecast_ros.nodes.health import Health
from ego_forecast_ros.nodes.inputs import CameraInputs, Capture
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.nodes.messages import message_type, messages
from ego_forecast_ros.nodes.services import Services
from ego_forecast_ros.nodes.tf import STATIC_QOS, OdometryBroadcaster, TFMessage
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.settings import FORECASTER_NAME, ODOM_FRAME, OPTICAL_FRAME, ForecasterSettings
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S
from ego_forecast_ros.trajectories.types import TrackState

REPORT_PERIOD_S = 1.0
QUEUE_DEPTH = 10


class ForecasterNode(LifecycleNodeMixin, BaseNode):
    def __init__(self) -> None:
        BaseNode.__init__(self, FORECASTER_NAME)
        LifecycleNodeMixin.__init__(self)
        settings = self.read_settings(ForecasterSettings)
        odom = self.scoped(ODOM_FRAME) if settings.odom_frame == ODOM_FRAME else settings.odom_frame
        odometry = "external" if settings.pose_topic else settings.odometry
        self._forecaster = Forecaster(
            settings.device,
            settings.models,
            odometry=odometry,
            marker=settings.marker,
            zones=settings.zones,
            adapt=settings.adapt,
        )
        self.get_logger().info(str(self._forecaster))
        self._workspace = self._forecaster.workspace
        if self._workspace and not settings.pose_topic:
            self._workspace.check_frame(self._forecaster.marker.frame if self._forecaster.marker else odom)
        self._place = Place(0, odom, odom, self.scoped(OPTICAL_FRAME))
        self._anchor_problem: str | None = None
        self._active, self._stepping = False, threading.Lock()
        self._captures: Mailbox[Capture] = Mailbox()
        self._for_masks: Mailbox[tuple[Any, ...]] = Mailbox()
        self._for_drawings: Mailbox[tuple[Any, ...]] = Mailbox()
        self._for_overlay: Mailbox[tuple[Any, ...]] = Mailbox()

        self._health = Health(self, self._forecaster.device.name, settings.check_clock)
        self._by_topic = {
            t: self.create_publisher(message_type(kind), f"~/{t}", QUEUE_DEPTH) for t, kind in KINDS.items()
        }
        self._outputs, tree = Outputs(messages, self, self._workspace), FrameTree(odom)
        if TFMessage:
            self.create_subscription(TFMessage, "/tf_static", lambda message: tree.add_message(message), STATIC_QOS)
        elif settings.publish_tf:
            self.get_logger().warning("tf2_msgs is not installed, so there is no TF")
        self._tf = (
            OdometryBroadcaster(self, tree) if settings.publish_tf and TFMessage and not settings.pose_topic else None
        )
        self._head = HeadPoses(self, settings.pose_topic, settings.mount) if settings.pose_topic else None
        self._requests = Services(self, self._forecaster, self._stepping, settings.profile)
        self._inputs = CameraInputs(
            self, settings, tree, lambda capture: self._captures.put(capture) if self._active else None
        )
        self.create_timer(REPORT_PERIOD_S, self._report, clock=STEADY_CLOCK)
        self.in_background(self._forecast)
        self._serve(self._for_masks, self._step_masks)
        self._serve(self._for_drawings, self._outputs.send_drawings)
        self._serve(self._for_overlay, self._outputs.send_overlay)
        if settings.autostart:
            self.trigger_configure()
            self.trigger_activate()

    def on_activate(self, _state: Any) -> TransitionCallbackReturn:
        self._active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _state: Any) -> TransitionCallbackReturn:
        self._active = False
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def on_cleanup(self, _state: Any) -> TransitionCallbackReturn:
        with self._stepping:
            self._forecaster.reset()
        return TransitionCallbackReturn.SUCCESS

    def wanted(self, topic: str) -> bool:
        return bool(self._by_topic[topic].get_subscription_count())

    def send(self, topic: str, message: Any) -> None:
        self._by_topic[topic].publish(message)

    def close(self) -> None:
        super().close()
        self._requests.close()
        self.get_logger().info(", ".join(f"{name} {count}" for name, count in self._counts().items()))

    def _serve(self, mailbox: Mailbox[tuple[Any, ...]], handle: Callable[..., object]) -> None:
        self.in_background(lambda: mailbox.serve(lambda job: handle(*job), self.stopping))

    def _forecast(self) -> None:
        stepped_s = time.monotonic()
        for capture in self._captures.until(self.stopping):
            if capture and (frame := self._decode(capture)):
                self._step(frame_of(capture.colour) or self._place.optical, frame)
                stepped_s = time.monotonic()
            elif (silent_s := time.monotonic() - stepped_s) > MAX_GAP_S or not self._active:
                self._withdraw(self._place._replace(stamp_ns=self._place.stamp_ns + round(silent_s * NS_PER_S)))
        self._withdraw(self._place._replace(stamp_ns=self._place.stamp_ns + 1))

    def _withdraw(self, place: Place) -> None:
        if TrackState.STALE not in self._health.states:
            self._health.states = (TrackState.STALE,) * 2
            self._outputs.withdraw(place)
            self._for_overlay.put((place, None, None))
        self._outputs.send_unknown_zones(place)
        self._for_drawings.put((place, None, None))

    def _decode(self, capture: Capture) -> Frame | None:
        try:
            return decode_frame(*capture, self._forecaster.device.frames)
        except EgoForecastError as error:
            self._health.rejected += 1
            self._health.rejection = str(error)
            return None

    def _step(self, optical_frame: str, frame: Frame) -> None:
        if (back_s := (self._place.stamp_ns - frame.stamp_ns) / NS_PER_S) > 0:
            self.get_logger().warning(f"the stamps jumped back {back_s:.1f} s; tracking starts afresh")
        odom, world_changed = self._place.odom, False
        if self._head:
            poses_frame, camera = self._head.at(frame.stamp_ns)
            frame, odom = replace(frame, head=camera), poses_frame or odom
            world_changed = odom != self._place.odom
        started_s = time.monotonic()
        with self._stepping:
            if back_s > 0 or world_changed:
                self._forecaster.reset()
            tracking = self._forecaster.track(frame)
        self._anchor_problem = next((f.message for f in tracking.faults if f.cause == Cause.NOT_ANCHORED), None)
        self._place = place = Place.of(tracking, self._forecaster.marker, odom, optical_frame)
        if self._workspace and place.world != self._workspace.frame and tracking.world_T_camera is not None:
            tracking = tracking.with_fault(Fault(Cause.WRONG_FRAME, f"the zones are not in frame {place.world!r}"))
        self._outputs.send_tracking(place, frame, tracking)
        if self._tf:
            self._tf.send(place, tracking)
        self._health.count(frame.stamp_ns, tracking.trajectories.states, time.monotonic() - started_s)
        if any(map(self.wanted, NEED_FUTURE_MASKS)):
            self._for_masks.put((place, frame, tracking))
        if self.wanted("markers") or self.wanted("points"):
            self._for_drawings.put((place, frame, tracking))

    def _step_masks(self, place: Place, frame: Frame, tracking: Tracking) -> None:
        result = self._forecaster.forecast_masks(tracking)
        if TrackState.STALE not in self._health.states:  # a slow model may finish after the forecast was withdrawn
            self._outputs.send_masks(place, frame, result)
            if self.wanted("overlay"):
                self._for_overlay.put((place, frame, result))

    def _report(self) -> None:
        self._health.report(self._problem(), self._counts(), self._forecaster.trajectories.skill)

    def _problem(self) -> str | None:
        if (problem := self._inputs.problem()) or not self._active:
            return problem if self._active else "not active; use `ros2 lifecycle set`"
        if self._head and self._workspace and not self._head.problem and self._head.frame:
            try:
                self._workspace.check_frame(self._head.frame)
            except EgoForecastError as error:
                return str(error)
        return self._head.problem if self._head else self._anchor_problem

    def _counts(self) -> dict[str, int]:
        pairer = self._inputs.pairer
        return {
            "frames_received": pairer.received[0],
            "frames_processed": self._health.processed,
            "frames_with_3d_forecast": self._health.forecast,
            "frames_dropped": self._captures.dropped,
            "frames_unpaired": pairer.received[0] - self._inputs.delivered,
            "frames_rejected": self._health.rejected,
            "masks_skipped": self._for_masks.dropped,
            "depth_received": pairer.received[1],
            "depth_unpaired": pairer.received[1] - pairer.paired,
            "images_late": pairer.late,
            "rewinds": pairer.rewinds,
        }


def main() -> int:
    # A `paper` model's threads must leave a core for the trajectories.
    os.environ.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) // 2, 1)))
    return run_node(ForecasterNode)


if __name__ == "__main__":
    raise SystemExit(main())
