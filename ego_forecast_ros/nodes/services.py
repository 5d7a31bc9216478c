"""The forecaster's services, and the wearer's profile that three of them handle."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster


class Services:
    """A profile is loaded at the start, or else begun, and saved at the end."""

    def __init__(self, node: Node, forecaster: Forecaster, stepping: threading.Lock, profile: str) -> None:
        self._trajectories, self._stepping, self._profile = forecaster.trajectories, stepping, profile
        if profile:
            (self._load if Path(profile).expanduser().exists() else self._save)()
        actions = {
            "reset": forecaster.reset,
            "save_profile": self._save,
            "load_profile": self._load,
            "reset_profile": self._trajectories.reset_profile,
        }
        for name, action in actions.items():
            node.create_service(Trigger, f"~/{name}", partial(self._answer, action))

    def close(self) -> None:
        if self._profile:
            self._save()

    def _answer(self, action: Callable[[], None], _request: Any, response: Any) -> Any:
        try:
            with self._stepping:
                action()
            response.success = True
        except (EgoForecastError, OSError) as error:
            response.message = str(error)
        return response

    def _save(self) -> None:
        self._trajectories.save_profile(self._path())

    def _load(self) -> None:
        self._trajectories.load_profile(self._path())

    def _path(self) -> str:
        if not self._profile:
            raise EgoForecastError("there is no file to use; start the node with profile:=FILE.npz")
        return self._profile
