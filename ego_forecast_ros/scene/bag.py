"""Render the built-in scene once into a bag."""

import hashlib
import logging
import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import cv2
import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.image_fields import camera_info_fields, depth_to_mm, image_fields
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC, OPTICAL_FRAME, SCENE_SEED
from ego_forecast_ros.timing import NS_PER_S

JPEG_QUALITY = 95
log = logging.getLogger(__name__)


def scene_bag(
    seed: int = SCENE_SEED, duration_s: float | None = None, recording: Path | None = None, cancel: Event | None = None
) -> Path:
    """Return the cached bag of a scene, rendering it first if these arguments, or the renderer, are new.

    Setting `cancel` abandons the rendering.
    """
    scene, cancel = Scene(seed, duration_s, recording), cancel or Event()
    inputs = [*sorted(Path(__file__).parent.glob("*.py")), *([recording] if recording else [])]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:8]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ego_forecast"
    path = cache / f"scene-{seed}-{scene.frame_count}-{digest}"
    if not path.exists():
        log.info("rendering %d frames of the built-in scene into %s", scene.frame_count, path)
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as scratch:  # so that an interrupted run leaves no half bag
            write_bag(
                Path(scratch) / path.name, (frame for frame, _ in takewhile(lambda _: not cancel.is_set(), scene))
            )
            if not cancel.is_set() and not path.exists():
                (Path(scratch) / path.name).rename(path)
    return path


def write_bag(path: Path, frames: Iterable[Frame]) -> None:
    """Write an MCAP bag with JPEG colour, and with raw depth and calibration where frames have them."""
    store = get_typestore(Stores.ROS2_JAZZY)
    writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
    writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    connections = {}

    def make(name: str, **fields: Any) -> Any:
        return store.types[name.replace("/", "/msg/")](**fields)

    def write(topic: str, stamp_ns: int, name: str, **fields: Any) -> None:
        stamp = make("builtin_interfaces/Time", sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)
        message = make(name, header=make("std_msgs/Header", stamp=stamp, frame_id=OPTICAL_FRAME), **fields)
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
        writer.write(connections[topic], stamp_ns, store.serialize_cdr(message, message.__msgtype__))

    roi = make("sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
    with writer:
        for frame in frames:
            if frame.depth_m is not None and frame.intrinsics is not None:
                info = camera_info_fields(frame.intrinsics, frame.size) | {"binning_x": 0, "binning_y": 0}
                info["d"] = np.array(info["d"])
                write(CAMERA_INFO_TOPIC, frame.stamp_ns, "sensor_msgs/CameraInfo", roi=roi, **info)
                depth_mm = depth_to_mm(frame.depth_m)
                fields = image_fields(depth_mm) | {"data": depth_mm.view(np.uint8).ravel()}
                write(DEPTH_TOPIC, frame.stamp_ns, "sensor_msgs/Image", **fields)
            bgr = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            fields = {"format": "rgb8; jpeg compressed bgr8", "data": jpeg.ravel()}
            write(f"{COLOR_TOPIC}/compressed", frame.stamp_ns, "sensor_msgs/CompressedImage", **fields)
