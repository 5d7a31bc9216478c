"""What the nodes share: checked parameters, background work, and a clean stop."""

import logging
import signal
import threading
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.executor import Spinner
from ego_forecast_ros.nodes.transport import use_transport_profile
from ego_forecast_ros.settings import scoped
from ego_forecast_ros.support.process import configure_process

STEADY_CLOCK = Clock(clock_type=ClockType.STEADY_TIME)  # housekeeping goes on while simulated time stands still
Settings = TypeVar("Settings")
log = logging.getLogger(__name__)


class BaseNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failure: Exception | None = None

    def read_settings(self, kind: type[Settings]) -> Settings:
        """Declare a dataclass's fields as read-only parameters. Unknown names and wrong types are refused."""
        declared, values = fields(kind), {}  # type: ignore[arg-type]
        names = [field.name for field in declared]
        for name in self._parameter_overrides:
            if name not in names and not self.has_parameter(name) and not name.startswith("qos_overrides."):
                nearest = get_close_matches(name, names, 1, 0)[0]
                raise EgoForecastError(f"there is no parameter {name!r}; the nearest is {nearest!r}")
        for field in declared:
            descriptor = ParameterDescriptor(
                description=field.metadata["description"], read_only=True, dynamic_typing=True
            )
            value = self.declare_parameter(field.name, field.default, descriptor).value
            wanted: Any = type(field.default)
            # YAML reads `2` and a serial number as integers.
            if type(value) is not wanted and not (type(value) is int and wanted in (float, str)):
                raise EgoForecastError(f"{field.name} must be of type {wanted.__name__}, got {value!r}")
            values[field.name] = wanted(value)
        return kind(**values)

    def scoped(self, name: str) -> str:
        return scoped(self.get_namespace(), name)

    def in_background(self, work: Callable[[], None]) -> None:
        """Run `work` in a thread; it must return once `stopping` is set. The node stops when it ends, or fails."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._failure = error
            finally:
                self.stopping.set()

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join()
        if self._failure:
            raise self._failure


def run_node(kind: Callable[[], BaseNode]) -> int:
    """Spin a node until it ends or a signal arrives. Ctrl-C under `ros2 launch` sends two, and neither may raise."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    configure_process()
    use_transport_profile()
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # such as a parameter file that is not YAML
        log.error("%s", error)
        return 1
    try:
        spinner = Spinner(node := kind())
        try:
            while not signals and not node.stopping.is_set():
                spinner.turn()
        finally:
            node.close()
            node.destroy_node()
    except (EgoForecastError, OSError) as error:
        log.error("%s", error)
        return 1
    finally:
        rclpy.shutdown()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # Python drops its handlers while it exits
    return 0
