"""Everything that touches the GPU: streams, pinned memory, graphs and kernel launches. Torch owns all memory."""

import gc
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

KERNELS_PATH = Path(__file__).with_name("kernels.cu")
THREADS_PER_BLOCK = 256
# A capture begins by synchronising the whole device, which would break a capture in another thread. Older versions
# of torch also refuse to launch any graph while one is being captured.
_capture_lock = threading.Lock()


class Stream:
    """A CUDA stream on the first visible GPU.

    A high-priority stream's kernels are scheduled first. Waiting for it spins, which saves the time to wake a thread.
    """

    device = torch.device("cuda", 0)

    def __init__(self, high_priority: bool = True) -> None:
        self._stream = torch.cuda.Stream(self.device, priority=-1 if high_priority else 0)
        self._high_priority = high_priority

    def current(self) -> AbstractContextManager[Any]:
        """A context in which torch queues its work on this stream."""
        return torch.cuda.stream(self._stream)

    def synchronize(self) -> None:
        if self._high_priority:
            self._stream.synchronize()
        else:
            self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()

    def pinned(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, pin_memory=True)

    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        """Return a call that repeats all of `work`'s kernels in one launch. `work` must have run once already."""
        graph = torch.cuda.CUDAGraph()
        with (
            _capture_lock,
            _without_garbage_collection(),
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            work()

        def replay() -> None:
            with _capture_lock:
                graph.replay()

        return replay


class KernelStream(Stream):
    """A stream that also runs our own kernels. CuPy launches them on torch's stream, so all work stays in order."""

    def __init__(self) -> None:
        import cupy  # optional: the networks run without it

        super().__init__()
        self._cupy_stream = cupy.cuda.ExternalStream(self._stream.cuda_stream)
        self._module = cupy.RawModule(code=KERNELS_PATH.read_text())
        self._module.compile()
        self._kernels: dict[str, Any] = {}

    def launch(self, name: str, count: int, *arguments: Tensor | int | float) -> None:
        """Run a kernel on `count` threads. Call this inside `current()`."""
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        values = tuple(_kernel_argument(argument) for argument in (count, *arguments))
        blocks = math.ceil(count / THREADS_PER_BLOCK)
        with self._cupy_stream:
            self._kernels[name]((blocks,), (THREADS_PER_BLOCK,), values)


def _kernel_argument(value: Tensor | int | float) -> np.generic:
    if isinstance(value, Tensor):
        return np.uintp(value.data_ptr())
    if isinstance(value, float):
        return np.float32(value)
    return np.int32(value)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Freeing an old graph in the middle of a capture would break the capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
