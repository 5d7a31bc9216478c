"""Each way of installing, run outside the checkout."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float64

from ego_forecast_ros import TrackState, trajectories_from_cloud
from ego_forecast_ros.scene.bag import scene_bag

from helpers import REPOSITORY, call
from ros_support import TRAJECTORIES

LAUNCH_FILES = ["live", "replay", "demo", "cell"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a git repository of its own, so that builds leave the checkout alone."""
    copy = tmp_path_factory.mktemp("workspace") / "src/ego_forecast"
    shutil.copytree(
        REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "build", "install", "log", "out", "*.egg-info")
    )
    call("git", "init", "-q", copy)
    call("git", "-C", copy, "add", ".")
    call("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Test")
    return copy


@pytest.fixture(scope="module")
def colcon_install(source):
    workspace = source.parents[1]
    call(sys.executable, "-m", "colcon", "build", cwd=workspace)
    return workspace / "install"


def sourced(install, *command):
    return ["bash", "-c", 'source "$0/setup.bash" && exec "$@"', install, *command]


def find_jazzy_python():
    """Python 3.12, if this machine has it, for the oldest libraries that we support."""
    command = ["env", "PYENV_VERSION=3.12", "python3.12", "-c", "import ensurepip, sys; print(sys.executable)"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def test_a_pip_install_from_git_forecasts_without_torch_or_ros(source, bag, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "XDG_CACHE_HOME")}
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, f"git+{source.as_uri()}", env=environment)
    requirements = [*tmp_path.glob("*.whl")]
    python = sys.executable
    if jazzy_python := find_jazzy_python():
        python = jazzy_python
        requirements += ["numpy==1.26.*", "opencv-python-headless<5"]
    call(python, "-m", "venv", tmp_path / "venv")
    call(tmp_path / "venv/bin/pip", "install", "--no-compile", *requirements, env=environment)
    call(tmp_path / "venv/bin/ego-forecast", "run", bag, "--out", "out", cwd=tmp_path, env=environment)
    with np.load(tmp_path / "out/forecasts.npz") as saved:
        assert np.isfinite(saved["positions_m"][5:]).all()
    assert not [*tmp_path.glob("venv/lib/*/site-packages/torch"), *tmp_path.glob("venv/lib/*/site-packages/rclpy")]


def test_a_colcon_build_has_what_ros2_launch_looks_for(colcon_install, bag, tmp_path):
    prefix = colcon_install / "ego_forecast"
    assert (prefix / "share/ament_index/resource_index/packages/ego_forecast").exists()
    shared = {path.name for path in (prefix / "share/ego_forecast/launch").iterdir()}
    assert shared == {*(f"{name}.launch.py" for name in LAUNCH_FILES), "ego_forecast.rviz"}
    assert {"params.yaml", "arm_zones.yaml", "slow_down.py"} < set(os.listdir(prefix / "share/ego_forecast/examples"))
    assert {f"ego_{name}" for name in ("arm", "camera", "cell", "forecaster", "player", "recorder", "rviz")} < set(
        os.listdir(prefix / "lib/ego_forecast")
    )
    program = "from ego_forecast_ros.networks.weights import SHIPPED_MODELS; print(SHIPPED_MODELS)"
    assert call(*sourced(colcon_install, sys.executable, "-c", program), cwd=tmp_path).startswith(str(prefix))
    call(*sourced(colcon_install, prefix / "lib/ego_forecast/ego-forecast", "run", bag, "--out", "out"), cwd=tmp_path)


def test_a_symlink_install_finds_the_weights(source, tmp_path):
    call(sys.executable, "-m", "colcon", "build", "--symlink-install", "--base-paths", source, cwd=tmp_path)
    program = "from ego_forecast_ros import Forecaster; print(Forecaster().weights['usst'])"
    assert str(source) in call(*sourced(tmp_path / "install", sys.executable, "-c", program), cwd=tmp_path)


def test_the_settings_import_without_any_dependency():
    """`ros2 launch` runs in ROS's own Python, not in the venv."""
    program = "from ego_forecast_ros.nodes import parameters, transport; print('imported')"
    assert "imported" in call(sys.executable, "-S", "-c", program, cwd=REPOSITORY)


@pytest.mark.skipif(not find_spec("ros2launch"), reason="`ros2 launch` comes only with a ROS install")
@pytest.mark.parametrize("name", LAUNCH_FILES)
def test_each_launch_file_forecasts_and_stops_cleanly(name, graph, colcon_install, bag, tmp_path):
    if name in ("demo", "cell"):
        scene_bag()  # render it into the cache, which a slow machine would not finish within the test's patience
    clouds = graph.listen(TRAJECTORIES, PointCloud2)
    scales = graph.listen("/ego_forecast/speed_scale", Float64)
    arguments = {
        "live": [
            "camera:=false",
            f"params_file:={colcon_install}/ego_forecast/share/ego_forecast/examples/params.yaml",
        ],
        "replay": [f"recording:={bag}", "loop:=true"],
        "demo": [],
        "cell": ["rviz:=false"],
    }[name]
    launch = graph.run(
        *sourced(colcon_install, "ros2", "launch", "ego_forecast", f"{name}.launch.py", *arguments), cwd=tmp_path
    )
    if name == "live":
        graph.start("player", recording=bag, loop="true")
    graph.until(lambda: clouds and TrackState.FORECAST in trajectories_from_cloud(clouds[-1]).states)
    if name == "cell":
        graph.until(lambda: any(scale.data > 0 for scale in scales))
    launch.interrupt()
    assert "has died" not in launch.output
