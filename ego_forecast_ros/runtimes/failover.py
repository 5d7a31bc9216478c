"""Notice a CUDA error after start-up, so that the work can go on on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.runtimes.frames import ON_CPU, Frames


class Failover:
    """Threads share it. Unless it is `allowed`, every error passes through."""

    def __init__(self, allowed: bool = False) -> None:
        self.allowed = allowed
        self.failure: str | None = None

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Record and swallow a CUDA error. Both torch and CuPy raise theirs as a RuntimeError."""
        try:
            yield
        except RuntimeError as error:
            if not self.allowed:
                raise
            first_line = str(error).strip().partition("\n")[0]
            self.failure = f"it failed while running: {first_line}"


class FailoverFrames(Frames):
    """A node converts images in a thread of its own, which may be the first to meet the error."""

    def __init__(self, on_gpu: Frames, failover: Failover) -> None:
        self._on_gpu = on_gpu
        self._failover = failover

    def picture(self, frame: Frame) -> Picture:
        return self._on_gpu.picture(frame)

    def convert(self, *images: Any, **options: Any) -> Frame:
        if not self._failover.failure:
            with self._failover.guard():
                return self._on_gpu.convert(*images, **options)
        return ON_CPU.convert(*images, **options)
