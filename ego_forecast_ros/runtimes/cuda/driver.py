"""Everything that touches the GPU: streams, pinned memory, graphs and kernel launches. Torch owns all memory."""

import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch
from torch import Tensor

KERNELS_PATH = Path(__file__).with_name("kernels.cu")
THREADS_PER_BLOCK = 256
_capturing = threading.Lock()  # a capture begins by waiting for the whole device, which would break another


class Lane:
    """A stream on the first visible GPU.

    An urgent one's kernels go ahead of the others', and waiting for it spins, which saves the time to wake a thread.
    """

    device = torch.device("cuda", 0)

    def __init__(self, urgent: bool = True) -> None:
        self._stream, self._urgent = torch.cuda.Stream(self.device, priority=-urgent), urgent

    def current(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._stream)

    def wait(self) -> None:
        if self._urgent:
            self._stream.synchronize()
        else:
            self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()

    def pinned(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, pin_memory=True)

    def capture(self, work: Callable[[], object]) -> Callable[[], object]:
        """Return a call that repeats all of `work`'s kernels in one launch. `work` must have run once already."""
        graph = torch.cuda.CUDAGraph()
        with (
            _capturing,
            _without_collection(),
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            work()
        return graph.replay


class KernelLane(Lane):
    """CuPy launches on torch's stream, so that the work of both stays in order."""

    def __init__(self) -> None:
        super().__init__()
        self._for_cupy = cupy.cuda.ExternalStream(self._stream.cuda_stream)
        self._module, self._kernels = cupy.RawModule(code=KERNELS_PATH.read_text()), dict[str, Any]()

    def launch(self, name: str, count: int, *arguments: Tensor | int | float) -> None:
        """Call this while the lane is `current`."""
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        values = tuple(
            np.uintp(a.data_ptr()) if isinstance(a, Tensor) else np.float32(a) if isinstance(a, float) else np.int32(a)
            for a in (count, *arguments)
        )
        with self._for_cupy:
            self._kernels[name]((-(-count // THREADS_PER_BLOCK),), (THREADS_PER_BLOCK,), values)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing an old graph in the middle of a capture would break the capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
