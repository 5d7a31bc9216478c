"""`ego-forecast doctor`: check what a live run needs, and say how to fix what is wrong."""

import os
import shutil
import sys
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.transport import PROFILE, PROFILE_VARIABLES
from ego_forecast_ros.settings import CameraSettings

PACKAGES = ("numpy", "cv2", "onnxruntime", "rosbags", "mcap", "ruamel.yaml", "tqdm")
ROS_PACKAGES = ("rclpy", "sensor_msgs", "nav_msgs", "diagnostic_msgs", "visualization_msgs", "std_srvs", "tf2_msgs")
DISPARITIES = 126  # how far a D400 searches, which sets its minimum range
NEAREST_HAND_M = 0.25
MIN_SHARED_MEMORY_BYTES, MIN_SOCKET_BUFFER_BYTES = 128 << 20, 4 << 20
SHARED_MEMORY, SOCKET_BUFFER = Path("/dev/shm"), Path("/proc/sys/net/core/rmem_max")


class Finding(NamedTuple):
    level: str  # ok, warn or FAIL
    subject: str
    fact: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.level:4}  {self.subject:9}  {self.fact}" + (f"\n{'':17}fix: {self.fix}" if self.fix else "")


def examine(models: Path | None = None) -> Iterator[Finding]:
    if missing := _missing(PACKAGES):
        yield Finding(
            "FAIL", "install", f"{sys.executable}: {missing}", f"{sys.executable} -m pip install PATH_TO/ego_forecast"
        )
        return
    yield Finding("ok", "install", f"Python {sys.version.split()[0]} at {sys.executable}")
    if len(builds := sorted(set(metadata.packages_distributions().get("cv2", ())))) > 1:
        yield Finding(
            "warn", "install", f"{' and '.join(builds)} overwrite each other", "uninstall both, and install one"
        )
    if missing := _missing(ROS_PACKAGES):
        fix = "for the nodes, source ROS's setup.bash, in a venv made with --system-site-packages"
        yield Finding("warn", "ROS", missing, fix)
    else:
        yield Finding("ok", "ROS", os.environ.get("ROS_DISTRO", "rclpy and the messages import"))
    yield from _models(models)
    yield from _cameras()
    yield from _transport()


def camera_findings(name: str, usb: str, focal_px: float, baseline_m: float) -> Iterator[Finding]:
    if usb.startswith("2"):
        yield Finding(
            "warn",
            "camera",
            f"{name} is on USB {usb}, which limits its modes",
            "use a USB 3 port and cable, without a hub",
        )
    else:
        yield Finding("ok", "camera", f"{name} on USB {usb}")
    if nearest_m := focal_px * baseline_m / DISPARITIES:
        fact = f"{name} has no depth nearer than about {nearest_m:.2f} m"
        if nearest_m > NEAREST_HAND_M:
            fix = "launch with width:=424 height:=240, which shortens that range, or use a D435 or D405"
            yield Finding("warn", "camera", f"{fact}, and hands come to {NEAREST_HAND_M} m", fix)
        else:
            yield Finding("ok", "camera", fact)


def _missing(modules: tuple[str, ...]) -> str:
    faults = []
    for module in modules:
        try:
            import_module(module)
        except ImportError as error:
            faults.append(str(error).splitlines()[0] if str(error) else f"{module} does not import")
    return "; ".join(faults)


def _models(models: Path | None) -> Iterator[Finding]:
    from ego_forecast_ros.forecaster import Forecaster
    from ego_forecast_ros.scene.scene import Scene

    try:
        forecaster = Forecaster(models=models)
        result = [forecaster.step(frame) for frame, _ in Scene(duration_s=0.1)][-1]
    except EgoForecastError as error:
        yield Finding("FAIL", "weights", str(error), "reinstall the package, or correct --models")
        return
    if result.hand_mask.any():
        yield Finding("ok", "weights", "they load, and find the hands in a rendered frame")
    else:
        yield Finding(
            "FAIL", "weights", "they load, but find no hand in a rendered frame", "reinstall, or correct --models"
        )
    device = forecaster.device
    if device.unused_gpu_reason:
        yield Finding(
            "warn", "GPU", device.unused_gpu_reason, 'pip install ".[cuda]" in the checkout, and check nvidia-smi'
        )
    else:
        yield Finding("ok", "GPU", "CUDA matches the CPU" if device.name == "cuda" else "none; the CPU is enough")


def _cameras() -> Iterator[Finding]:
    from ego_forecast_ros.recordings.realsense import load_sdk

    try:
        rs = load_sdk()
        devices = list(rs.context().query_devices())
        for device in devices:
            yield from _camera(rs, device)
    except (EgoForecastError, RuntimeError) as error:
        yield Finding("warn", "camera", str(error), "for another driver's topics, launch with driver:= and ignore this")
        return
    if not devices:
        yield Finding(
            "warn",
            "camera",
            "no RealSense is connected",
            "plug one in and install its udev rules, or launch with driver:=",
        )


def _camera(rs: Any, device: Any) -> Iterator[Finding]:
    name, usb = (
        device.get_info(key) if device.supports(key) else "?"
        for key in (rs.camera_info.name, rs.camera_info.usb_type_descriptor)
    )
    sensor, wanted = device.first_depth_sensor(), (CameraSettings.width, CameraSettings.height)
    modes = (
        profile.as_video_stream_profile()
        for profile in sensor.get_stream_profiles()
        if profile.stream_type() == rs.stream.depth
    )
    focal_px = next((mode.get_intrinsics().fx for mode in modes if (mode.width(), mode.height()) == wanted), 0)
    baseline_mm = sensor.get_option(rs.option.stereo_baseline) if sensor.supports(rs.option.stereo_baseline) else 0
    return camera_findings(name, usb, focal_px, baseline_mm / 1000)


def _transport() -> Iterator[Finding]:
    middleware = os.environ.get("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp")
    if "fastrtps" in middleware:
        chosen = next(filter(None, map(os.environ.get, PROFILE_VARIABLES)), None)
        export = f"export {PROFILE_VARIABLES[0]}={PROFILE}"
        if chosen and not Path(chosen).is_file():
            yield Finding("FAIL", "transport", f"the Fast DDS profile {chosen} does not exist", export)
        elif chosen:
            yield Finding("ok", "transport", f"Fast DDS uses {chosen}")
        else:
            yield Finding(
                "warn", "transport", "a driver started from this shell may lose large images; our nodes do not", export
            )
        if SHARED_MEMORY.exists() and (free := shutil.disk_usage(SHARED_MEMORY).free) < MIN_SHARED_MEMORY_BYTES:
            yield Finding(
                "warn", "transport", f"{SHARED_MEMORY} has {free >> 20} MiB free", "in Docker, add --shm-size=512m"
            )
    if SOCKET_BUFFER.exists() and (size := int(SOCKET_BUFFER.read_text())) < MIN_SOCKET_BUFFER_BYTES:
        fact = f"socket buffers hold {size >> 10} KiB, so images sent over UDP may be lost"
        yield Finding("warn", "transport", fact, f"sudo sysctl -w net.core.rmem_max={MIN_SOCKET_BUFFER_BYTES}")
