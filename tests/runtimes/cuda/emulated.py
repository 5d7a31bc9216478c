"""`runtimes.cuda.driver` on the CPU. The real kernels are built as C++, and run one thread after another."""

import ctypes
import subprocess
from contextlib import nullcontext

import torch

PRELUDE = """
#include <cmath>
#include <cstring>
#define __global__
#define __device__ static
static struct { int x; } blockIdx, blockDim, threadIdx;
static float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
static unsigned __float_as_uint(float value) { unsigned bits; memcpy(&bits, &value, 4); return bits; }
static void atomicMin(unsigned* at, unsigned value) { if (value < *at) *at = value; }
"""
# One thread more than asked for, as in a last block that is not full.
RUNNER = """
#define RUN(kernel, parameters, arguments) extern "C" void run_##kernel parameters \\
  { for (threadIdx.x = 0; threadIdx.x <= count; threadIdx.x++) kernel arguments; }
"""


def build(source, folder):
    runners = []
    for kernel in source.split("\nKERNEL ")[1:]:
        name, parameters = kernel[: kernel.index(")")].split("(")
        arguments = ", ".join(parameter.split()[-1] for parameter in parameters.split(","))
        runners.append(f"RUN({name}, ({parameters}), ({arguments}))")
    (folder / "kernels.cpp").write_text("\n".join([PRELUDE, source, RUNNER, *runners]))
    subprocess.run(["g++", "-O2", "-shared", "-fPIC", "-o", "kernels.so", "kernels.cpp"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "kernels.so"))


class Stream:
    device, kernels = torch.device("cpu"), None

    def __init__(self, high_priority=True):
        pass

    def current(self):
        return nullcontext()

    def synchronize(self):
        pass

    def pinned(self, shape, dtype):
        return torch.empty(shape, dtype=dtype)

    def capture(self, work):
        return work

    def launch(self, name, *arguments):
        assert all(a.is_contiguous() for a in arguments if torch.is_tensor(a))
        getattr(self.kernels, f"run_{name}")(*map(_to_c, arguments))


def _to_c(value):
    if torch.is_tensor(value):
        return ctypes.c_void_p(value.data_ptr())
    return ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int(value)
