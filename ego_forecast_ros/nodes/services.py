"""Trigger services whose work happens in a thread, so that the executor goes on taking images meanwhile."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from ego_forecast_ros.errors import EgoForecastError


class Services:
    """Requests are carried out one at a time."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._group = MutuallyExclusiveCallbackGroup()  # a request that waits holds up its group, so not the default
        self._thread = ThreadPoolExecutor(1)

    def add(self, name: str, action: Callable[[], None]) -> None:
        async def answer(_request: Any, response: Any) -> Any:
            finished = Future(executor=self._node.executor)
            work = self._thread.submit(action)
            work.add_done_callback(lambda _: finished.set_result(None))
            await finished
            try:
                work.result()
                response.success = True
            except (EgoForecastError, OSError) as error:
                response.message = str(error)
            return response

        self._node.create_service(Trigger, f"~/{name}", answer, callback_group=self._group)

    def wait(self) -> None:
        """Return once no request is being carried out."""
        self._thread.submit(lambda: None).result()
