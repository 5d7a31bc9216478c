"""Render the built-in scene once into a bag."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import OPTICAL_FRAME, SCENE_SEED

JPEG_QUALITY = 95
log = logging.getLogger(__name__)


def scene_bag(
    seed: int = SCENE_SEED, duration_s: float | None = None, recording: Path | None = None, cancel: Event | None = None
) -> Path:
    """Return the cached bag of a scene, rendering it first if these arguments, or the renderer, are new.

    Setting `cancel` abandons the rendering.
    """
    scene = Scene(seed, duration_s, recording)
    cancel = cancel or Event()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ego_forecast"
    path = cache / f"scene-{seed}-{scene.frame_count}-{_digest(recording)}"
    if path.exists():
        return path
    log.info("rendering %d frames of the built-in scene into %s", scene.frame_count, path)
    cache.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache) as scratch:  # so that an interrupted run leaves no partial bag
        partial = Path(scratch) / path.name
        write_bag(partial, _frames_until(cancel, scene))
        if not cancel.is_set() and not path.exists():  # another process may have finished first
            partial.rename(path)
    return path


def write_bag(path: Path, frames: Iterable[Frame]) -> None:
    """Write an MCAP bag with JPEG colour, and with raw depth and calibration where frames have them."""
    with closing(BagFile(path)) as bag:
        for frame in frames:
            for topic, message in camera_messages(messages, frame, OPTICAL_FRAME, JPEG_QUALITY).items():
                bag.write(topic, frame.stamp_ns, message)


def _digest(recording: Path | None) -> str:
    """A short hash of the renderer's source code and of the recording."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    if recording:
        paths.append(recording)
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


def _frames_until(cancel: Event, scene: Scene) -> Iterator[Frame]:
    for frame, _ in scene:
        if cancel.is_set():
            return
        yield frame
