"""`make demo`: the player, forecaster and recorder on the built-in scene, without needing `ros2 launch`."""

import logging
import os
import subprocess
import sys
import time

from ego_forecast_ros.recordings.results.run import FILE_NAMES, next_demo_dir
from ego_forecast_ros.scene.bag import scene_bag
from ego_forecast_ros.support.process import configure_process

log = logging.getLogger("ego_forecast_ros")


def main() -> int:
    configure_process()
    # A rendered camera has no business on a robot's network.
    local = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    environment = os.environ | local | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
    video = next_demo_dir() / FILE_NAMES[0]
    commands = [
        ["recorder", "-p", f"video:={video}"],
        ["forecaster", "-p", "check_clock:=false"],
        ["player", "-p", "scene:=true"],
    ]
    nodes = []
    try:
        scene_bag()
        for name, *arguments in commands:
            command = [sys.executable, "-m", f"ego_forecast_ros.nodes.{name}", "--ros-args", *arguments]
            nodes.append(subprocess.Popen(command, env=environment))
        while all(node.poll() is None for node in nodes):
            time.sleep(0.1)
    except KeyboardInterrupt:
        return 130
    finally:
        for node in reversed(nodes):
            node.terminate()
            node.wait()
    if any(node.returncode for node in nodes) or not video.exists():
        log.error("the demo failed; see the nodes' messages above")
        return 1
    log.info("the overlay video is %s", video)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
