"""`ego-forecast doctor`: check what a live run needs, and say how to fix what is wrong."""

import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.transport import PROFILE, PROFILE_VARIABLES, SOCKET_BUFFER_BYTES, receiver_profile
from ego_forecast_ros.settings import CameraSettings

SUMMARY = "check the install, weights, GPU, camera and transport"
OK, WARN, FAIL = "ok", "warn", "FAIL"

PACKAGES = ("numpy", "av", "cv2", "onnxruntime", "rosbags", "mcap", "ruamel.yaml", "tqdm")
ROS_PACKAGES = ("rclpy", "sensor_msgs", "nav_msgs", "diagnostic_msgs", "visualization_msgs", "std_srvs", "tf2_msgs")
TEST_SCENE_S = 0.1
MAX_DISPARITY_PX = 126  # how far a RealSense D400 searches, which sets its minimum range
NEAREST_HAND_M = 0.25
KIB = 1 << 10
MIB = 1 << 20
SHARED_MEMORY = Path("/dev/shm")
MIN_SHARED_MEMORY_BYTES = 128 * MIB
SOCKET_BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")
MIN_SOCKET_BUFFER_BYTES = 4 * MIB


class Finding(NamedTuple):
    level: str  # OK, WARN or FAIL
    subject: str
    fact: str
    fix: str = ""

    def __str__(self) -> str:
        columns = f"{self.level:4}  {self.subject:9}  "
        if not self.fix:
            return columns + self.fact
        indent = " " * len(columns)
        return f"{columns}{self.fact}\n{indent}fix: {self.fix}"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--models", type=Path, metavar="PATH", help="check these weights")


def run(args: Namespace) -> None:
    findings = list(examine(args.models))
    for finding in findings:
        print(finding)
    failures = sum(finding.level == FAIL for finding in findings)
    if failures:
        raise EgoForecastError(f"{failures} of {len(findings)} checks failed")


def examine(models: Path | None = None) -> Iterator[Finding]:
    import_errors = _import_errors(PACKAGES)
    if import_errors:
        fix = f"{sys.executable} -m pip install PATH_TO/ego_forecast"
        yield Finding(FAIL, "install", f"{sys.executable}: {import_errors}", fix)
        return  # the other checks need these packages
    yield Finding(OK, "install", f"Python {sys.version.split()[0]} at {sys.executable}")
    yield from _check_opencv_builds()
    yield from _check_ros()
    yield from _check_models(models)
    yield from _check_cameras()
    yield from _check_fast_dds()
    yield from _check_socket_buffers()


def camera_findings(name: str, usb_version: str, focal_px: float, baseline_m: float) -> Iterator[Finding]:
    """Judge a stereo camera's connection and minimum range. A focal length or baseline of zero means unknown."""
    if usb_version.startswith("2"):
        fact = f"{name} is on USB {usb_version}, which limits its modes"
        yield Finding(WARN, "camera", fact, "use a USB 3 port and cable, without a hub")
    else:
        yield Finding(OK, "camera", f"{name} on USB {usb_version}")

    min_range_m = focal_px * baseline_m / MAX_DISPARITY_PX
    fact = f"{name} has no depth nearer than about {min_range_m:.2f} m"
    if min_range_m > NEAREST_HAND_M:
        fix = "keep the hands further away, or use a D435 or D405"
        yield Finding(WARN, "camera", f"{fact}, and hands come to {NEAREST_HAND_M} m", fix)
    elif min_range_m:
        yield Finding(OK, "camera", fact)


def _import_errors(modules: tuple[str, ...]) -> str:
    """Return the first line of each failed import's error, or an empty string."""
    errors = []
    for module in modules:
        try:
            import_module(module)
        except ImportError as error:
            first_line = str(error).partition("\n")[0]
            errors.append(first_line or f"{module} does not import")
    return "; ".join(errors)


def _check_opencv_builds() -> Iterator[Finding]:
    from importlib.metadata import packages_distributions

    builds = sorted(set(packages_distributions().get("cv2", ())))
    if len(builds) > 1:
        fact = f"{' and '.join(builds)} overwrite each other"
        yield Finding(WARN, "install", fact, "uninstall both, and install one")


def _check_ros() -> Iterator[Finding]:
    import_errors = _import_errors(ROS_PACKAGES)
    if import_errors:
        fix = "for the nodes, source ROS's setup.bash, in a venv made with --system-site-packages"
        yield Finding(WARN, "ROS", import_errors, fix)
    else:
        yield Finding(OK, "ROS", os.environ.get("ROS_DISTRO", "rclpy and the messages import"))


def _check_models(models: Path | None) -> Iterator[Finding]:
    from ego_forecast_ros.forecaster import Forecaster
    from ego_forecast_ros.scene.scene import Scene

    try:
        forecaster = Forecaster(models=models)
        results = [forecaster.step(frame) for frame, _ in Scene(duration_s=TEST_SCENE_S)]
    except EgoForecastError as error:
        yield Finding(FAIL, "weights", str(error), "reinstall the package, or correct --models")
        return
    if results[-1].hand_mask.any():
        yield Finding(OK, "weights", "they load, and find the hands in a rendered frame")
    else:
        fact = "they load, but find no hand in a rendered frame"
        yield Finding(FAIL, "weights", fact, "reinstall, or correct --models")

    device = forecaster.device
    if device.unused_gpu_reason:
        fix = 'pip install ".[cuda]" in the checkout, and check nvidia-smi'
        yield Finding(WARN, "GPU", device.unused_gpu_reason, fix)
    elif device.name == "cuda":
        yield Finding(OK, "GPU", "CUDA matches the CPU")
    else:
        yield Finding(OK, "GPU", "none; the CPU is enough")


def _check_cameras() -> Iterator[Finding]:
    from ego_forecast_ros.recordings.realsense import load_sdk

    try:
        rs = load_sdk()
        devices = list(rs.context().query_devices())
        for device in devices:
            yield from _check_realsense(rs, device)
    except (EgoForecastError, RuntimeError) as error:
        yield Finding(WARN, "camera", str(error), "for another driver's topics, launch with driver:= and ignore this")
        return
    if not devices:
        fix = "plug one in and install its udev rules, or launch with driver:="
        yield Finding(WARN, "camera", "no RealSense is connected", fix)


def _check_realsense(rs: Any, device: Any) -> Iterator[Finding]:
    from ego_forecast_ros.recordings.realsense_modes import depth_mode

    def info(key: Any) -> str:
        return device.get_info(key) if device.supports(key) else "?"

    sensor = device.first_depth_sensor()
    has_baseline = sensor.supports(rs.option.stereo_baseline)
    baseline_mm = sensor.get_option(rs.option.stereo_baseline) if has_baseline else 0
    name = info(rs.camera_info.name)
    usb_version = info(rs.camera_info.usb_type_descriptor)
    focal_px = depth_mode(rs, device, CameraSettings()).get_intrinsics().fx
    return camera_findings(name, usb_version, focal_px, baseline_mm / 1000)


def _check_fast_dds() -> Iterator[Finding]:
    if "fastrtps" not in os.environ.get("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp"):
        return
    profiles = [os.environ[name] for name in PROFILE_VARIABLES if os.environ.get(name)]
    fix = f"export {PROFILE_VARIABLES[0]}={PROFILE}"
    if not profiles and receiver_profile() != PROFILE:
        yield Finding(OK, "transport", "the forecaster takes any driver's images through a large UDP buffer")
    elif not profiles:
        fix = f"sudo sysctl -w net.core.rmem_max={SOCKET_BUFFER_BYTES}, or {fix}"
        fact = "a driver started from this shell may lose large images; our nodes do not"
        yield Finding(WARN, "transport", fact, fix)
    elif Path(profiles[0]).is_file():
        yield Finding(OK, "transport", f"Fast DDS uses {profiles[0]}")
    else:
        yield Finding(FAIL, "transport", f"the Fast DDS profile {profiles[0]} does not exist", fix)

    if SHARED_MEMORY.exists():
        free_bytes = shutil.disk_usage(SHARED_MEMORY).free
        if free_bytes < MIN_SHARED_MEMORY_BYTES:
            fact = f"{SHARED_MEMORY} has {free_bytes // MIB} MiB free"
            yield Finding(WARN, "transport", fact, "in Docker, add --shm-size=512m")


def _check_socket_buffers() -> Iterator[Finding]:
    if not SOCKET_BUFFER_LIMIT.exists():
        return
    limit_bytes = int(SOCKET_BUFFER_LIMIT.read_text())
    if limit_bytes < MIN_SOCKET_BUFFER_BYTES:
        fact = f"socket buffers hold {limit_bytes // KIB} KiB, so images sent over UDP may be lost"
        yield Finding(WARN, "transport", fact, f"sudo sysctl -w net.core.rmem_max={MIN_SOCKET_BUFFER_BYTES}")
