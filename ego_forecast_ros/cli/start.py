"""The installed entry points. They import no other package, so that they can say which one is missing."""

import shlex
import sys
from functools import partial
from importlib import import_module

ROS_PACKAGE_SUFFIXES = ("rclpy", "_msgs", "_srvs", "_interfaces")


def _start(module: str) -> int:
    try:
        return int(import_module(f"ego_forecast_ros.{module}").main())
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        problem = f"ego_forecast runs in {sys.executable}, which has no module {package!r}"
        print(f"{problem}; {_how_to_install(package)}", file=sys.stderr)
        return 1


def _how_to_install(package: str) -> str:
    if package.endswith(ROS_PACKAGE_SUFFIXES):
        return "source ROS's setup.bash, and build in a venv made with `python3 -m venv --system-site-packages`"
    return (
        f"run `{shlex.quote(sys.executable)} -m pip install PATH_TO/ego_forecast`; or, if you installed it in a venv, "
        "activate that, delete build/ and install/, and run `python -m colcon build`"
    )


cli = partial(_start, "cli.main")
arm = partial(_start, "nodes.arm")
camera = partial(_start, "nodes.camera")
cell = partial(_start, "nodes.cell")
forecaster = partial(_start, "nodes.forecaster")
player = partial(_start, "nodes.player")
recorder = partial(_start, "nodes.recorder")
rviz = partial(_start, "nodes.rviz")
