"""Entry points. They need no other package, so that they can say which one is missing."""

import shlex
import sys
from functools import partial
from importlib import import_module

ROS_SUFFIXES = ("rclpy", "_msgs", "_srvs", "_interfaces")


def _start(module: str) -> int:
    try:
        return int(import_module(f"ego_forecast_ros.{module}").main())
    except ModuleNotFoundError as error:
        name, python = (error.name or "").partition(".")[0], shlex.quote(sys.executable)
        if name.endswith(ROS_SUFFIXES):
            fix = "source ROS's setup.bash, and build in a venv made with `python3 -m venv --system-site-packages`"
        else:
            fix = (
                f"run `{python} -m pip install PATH_TO/ego_forecast`; or, if you installed it in a venv, activate "
                "that, delete build/ and install/, and run `python -m colcon build`"
            )
        print(f"ego_forecast runs in {sys.executable}, which has no module {name!r}; {fix}", file=sys.stderr)
        return 1


cli = partial(_start, "cli.main")
camera, forecaster, player, recorder = (
    partial(_start, f"nodes.{name}") for name in ("camera", "forecaster", "player", "recorder")
)
