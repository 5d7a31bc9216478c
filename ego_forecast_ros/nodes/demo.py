"""`make demo`: the player, forecaster and recorder on the built-in scene, without needing `ros2 launch`."""

import logging
import os
import subprocess
import sys
import time

from ego_forecast_ros.nodes.workers import POLL_S
from ego_forecast_ros.recordings.results.run import FILE_NAMES, next_demo_dir
from ego_forecast_ros.scene.bag import scene_bag
from ego_forecast_ros.support.process import configure_process

INTERRUPTED = 130  # a shell's exit status after Ctrl-C

log = logging.getLogger("ego_forecast_ros")


def main() -> int:
    configure_process()
    video = next_demo_dir() / FILE_NAMES[0]
    nodes = []
    try:
        scene_bag()  # render it first, so that the nodes do not wait
        nodes.append(_start("recorder", f"video:={video}"))
        nodes.append(_start("forecaster", "check_clock:=false"))
        nodes.append(_start("player", "scene:=true"))
        while all(node.poll() is None for node in nodes):
            time.sleep(POLL_S)
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        for node in reversed(nodes):
            node.terminate()
            node.wait()
    if any(node.returncode for node in nodes) or not video.exists():
        log.error("the demo failed; see the nodes' messages above")
        return 1
    log.info("the overlay video is %s", video)
    return 0


def _start(name: str, parameter: str) -> subprocess.Popen[bytes]:
    """Start a node that only this machine can see, because a rendered camera must not reach a robot's network."""
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
    if environment.get("ROS_DISTRO") == "humble":
        environment["ROS_LOCALHOST_ONLY"] = "1"
    command = [sys.executable, "-m", f"ego_forecast_ros.nodes.{name}", "--ros-args", "-p", parameter]
    return subprocess.Popen(command, env=environment)


if __name__ == "__main__":
    raise SystemExit(main())
