"""The forecaster node: its lifecycle, parameters and services. A frame's way through it is in `pipeline.py`."""

import gc
import os
import traceback
from contextlib import ExitStack
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNodeMixin, TransitionCallbackReturn
from rclpy.parameter import Parameter

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.messages.build import ERROR
from ego_forecast_ros.nodes.base import STEADY_CLOCK, BaseNode, run_node
from ego_forecast_ros.nodes.health import Health, Status
from ego_forecast_ros.nodes.pipeline import Pipeline
from ego_forecast_ros.nodes.pipeline_base import BasePipeline
from ego_forecast_ros.nodes.problems import Problem
from ego_forecast_ros.nodes.services import Services
from ego_forecast_ros.nodes.tracked import TrackedPipeline
from ego_forecast_ros.nodes.transport import receiver_profile, use_transport_profile
from ego_forecast_ros.settings import FORECASTER_NAME, ForecasterSettings

REPORT_PERIOD_S = 1.0
NOT_ACTIVE = Problem(ERROR, "not active", "configure and activate the node, as with `ros2 lifecycle set`")


class ForecasterNode(LifecycleNodeMixin, BaseNode):
    def __init__(self) -> None:
        BaseNode.__init__(self, FORECASTER_NAME)
        LifecycleNodeMixin.__init__(self)
        self._refuse_invalid_transitions()
        self.declare_settings(ForecasterSettings, read_only=False)

        self._pipeline: BasePipeline | None = None
        self._resources = ExitStack()
        self._configure_error: Exception | None = None
        self.add_on_set_parameters_callback(self._on_set_parameters)

        self._health = Health(self)
        self._requests = Services(self)
        self._requests.add("reset", lambda: self._configured().reset())
        self._requests.add("load_zones", lambda: self._configured().replace_zones(self.get_parameter("zones").value))
        self._requests.add("save_profile", lambda: self._configured().profile.save())
        self._requests.add("load_profile", lambda: self._configured().profile.load())
        self._requests.add("reset_profile", lambda: self._configured().profile.reset())

        self._autostarting = self.get_parameter("autostart").value
        if self._autostarting:
            self.trigger_configure()
            if self._configure_error:
                raise self._configure_error
            self.trigger_activate()
            self._autostarting = False
        self.create_timer(REPORT_PERIOD_S, self._report, clock=STEADY_CLOCK)

    def on_configure(self, _state: Any) -> TransitionCallbackReturn:
        """Read the parameters and their files, load the models, and open the topics."""
        self._configure_error = None
        try:
            with ExitStack() as resources:
                settings = self.read_settings(ForecasterSettings)
                kind = TrackedPipeline if settings.has_tracked_hands else Pipeline
                self._pipeline = kind(self, resources, settings, self._health.problems)
                self._resources = resources.pop_all()
        except Exception as error:  # rclpy would discard it without a word
            self._configure_error = error
            if not self._autostarting:  # in which case the node stops with the message
                self.get_logger().error(f"configure failed: {_describe(error)}")
            return TransitionCallbackReturn.FAILURE
        self.get_logger().info(str(self._pipeline.forecaster))
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, _state: Any) -> TransitionCallbackReturn:
        self._configured().publisher.activate()
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _state: Any) -> TransitionCallbackReturn:
        self._configured().publisher.deactivate()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _state: Any) -> TransitionCallbackReturn:
        try:
            self._free()
        except (EgoForecastError, OSError) as error:  # everything is freed even so
            self.get_logger().error(f"the profile was not saved: {error}")
        gc.collect()  # the pipeline's callbacks form cycles, which would keep the models in memory
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def on_error(self, state: Any) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def close(self) -> None:
        if self.failure:
            self._health.report(Status())
        self._free()

    def _free(self) -> None:
        pipeline = self._pipeline
        if pipeline is None:
            return
        pipeline.publisher.deactivate()
        self._requests.wait()
        self._pipeline = None
        self._resources.close()
        self.get_logger().info(", ".join(f"{name} {count}" for name, count in pipeline.counts().items()))

    def _configured(self) -> BasePipeline:
        if self._pipeline is None:
            raise EgoForecastError("the node is not configured")
        return self._pipeline

    def _report(self) -> None:
        if self._configure_error:
            message = _describe(self._configure_error)
            self._health.problems.add(Problem(ERROR, "configure failed", message, logged=False))
        elif not (self._pipeline and self._pipeline.publisher.active):
            self._health.problems.add(NOT_ACTIVE)
        self._health.report(self._pipeline.status() if self._pipeline else Status())

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {each.name: each.value for each in parameters if hasattr(ForecasterSettings, each.name)}
        if not changes or not self._pipeline:
            return SetParametersResult(successful=True)
        if set(changes) != {"zones"}:
            return SetParametersResult(
                successful=False, reason="it is read by `configure`; deactivate and clean up first"
            )
        if not isinstance(changes["zones"], str):
            return SetParametersResult(successful=False, reason="zones must be the path of a file")
        try:
            self._pipeline.replace_zones(changes["zones"])
        except EgoForecastError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _refuse_invalid_transitions(self) -> None:
        """Asked by number for a transition that the state lacks, rclpy raises in the executor and does not reply."""
        (service,) = [service for service in self.services if service.srv_type is ChangeState]
        change_state = service.callback

        def change_state_or_refuse(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError:
                self.get_logger().warning(f"transition {request.transition.id} is not valid in this state")
                response.success = False
                return response

        service.callback = change_state_or_refuse


def _describe(error: Exception) -> str:
    """A user's mistake needs only its message; anything else is a bug, and needs its traceback."""
    if isinstance(error, EgoForecastError | OSError):
        return str(error)
    return "".join(traceback.format_exception(error))


def main() -> int:
    # A `paper` model's threads must leave a core for the trajectories.
    half_the_cores = max((os.cpu_count() or 1) // 2, 1)
    os.environ.setdefault("OMP_NUM_THREADS", str(half_the_cores))
    use_transport_profile(receiver_profile())
    return run_node(ForecasterNode)


if __name__ == "__main__":
    raise SystemExit(main())
