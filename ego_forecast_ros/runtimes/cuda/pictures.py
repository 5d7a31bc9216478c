"""Frames on the GPU: each is uploaded once, and every operation on a whole image is a kernel."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.images.raw import RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.images.sampling import shrinking_sizes
from ego_forecast_ros.images.thumbnail import IMAGE_PX
from ego_forecast_ros.runtimes.frames import Frames

EMPTY_CELL = -1  # as an int32, this has the bits of EMPTY in kernels.cu
# For each encoding, the kernel that converts it to RGB, then that kernel's last arguments.
# `reorder_colour` takes the number of channels and the index of red; `yuv_to_rgb` takes the index of the first Y.
CONVERSIONS = {
    "bgr8": ("reorder_colour", 3, 2),
    "rgba8": ("reorder_colour", 4, 0),
    "bgra8": ("reorder_colour", 4, 2),
    "yuv422_yuy2": ("yuv_to_rgb", 0),
    "yuyv": ("yuv_to_rgb", 0),
    "yuv422": ("yuv_to_rgb", 1),
    "uyvy": ("yuv_to_rgb", 1),
}


class CudaPicture(Picture):
    def __init__(self, rgb: Tensor, stream: Any) -> None:
        super().__init__(rgb)
        self._stream = stream

    def shrunk(self, size: tuple[int, int]) -> Picture:
        return self._resized("resize_linear", shrinking_sizes(self.size, size))

    def thumbnail(self) -> Picture:
        return self._resized("resize_nearest", [(IMAGE_PX, IMAGE_PX)])

    def pixels(self) -> Tensor:
        self._stream.synchronize()  # a network reads them on another stream
        return self._rgb

    def array(self) -> np.ndarray:
        with self._stream.current():
            return _download(self._stream, self._rgb)[0]

    def _resized(self, kernel: str, sizes: list[tuple[int, int]]) -> Picture:
        rgb = self._rgb
        with self._stream.current():
            for width, height in sizes:
                source = rgb
                source_height, source_width = source.shape[:2]
                rgb = source.new_empty(height, width, 3)
                self._stream.launch(kernel, width * height, source, rgb, source_width, source_height, width, height)
        return CudaPicture(rgb, self._stream)


class HostPicture(Picture):
    """Is resized on the CPU, and uploaded only as a network's input."""

    def __init__(self, rgb: np.ndarray, stream: Any) -> None:
        super().__init__(rgb)
        self._stream = stream

    def shrunk(self, size: tuple[int, int]) -> Picture:
        return HostPicture(super().shrunk(size).array(), self._stream)

    def thumbnail(self) -> Picture:
        return HostPicture(super().thumbnail().array(), self._stream)

    def pixels(self) -> Tensor:
        with self._stream.current():
            rgb = _upload(self._stream, self._rgb)[0]
        self._stream.synchronize()  # a network reads it on another stream
        return rgb


class HostFrames(Frames):
    """For a GPU without the CuPy that our kernels need."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def picture(self, frame: Frame) -> Picture:
        return HostPicture(frame.rgb, self._stream)


@dataclass(frozen=True, eq=False)
class UploadedFrame(Frame):
    """A frame whose colour is already on the GPU."""

    picture: CudaPicture | None = None


class CudaFrames(Frames):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def picture(self, frame: Frame) -> Picture:
        if isinstance(frame, UploadedFrame) and frame.picture:
            return frame.picture
        with self._stream.current():
            return CudaPicture(_upload(self._stream, frame.rgb)[0], self._stream)

    def convert(
        self,
        stamp_ns: int,
        colour: RawColour,
        depth: RawDepth | None = None,
        lens: Intrinsics | None = None,
        registration: Registration | None = None,
    ) -> Frame:
        """Whatever is converted is also downloaded, because odometry and the palms' depth are computed on the CPU."""
        images = [colour.pixels]
        if depth:
            images.append(depth.samples.view(np.uint8))
        with self._stream.current():
            uploaded = _upload(self._stream, *images)
            rgb = uploaded[0]
            converted = {}
            if colour.encoding != "rgb8":
                rgb = self._to_rgb(uploaded[0], colour.encoding)
                converted["rgb"] = rgb
            if depth:
                depth_m = self._to_metres(uploaded[1], depth)
                converted["depth_m"] = self._register(depth_m, registration) if registration else depth_m
            on_host = dict(zip(converted, _download(self._stream, *converted.values()), strict=True))
        picture = CudaPicture(rgb, self._stream)
        return UploadedFrame(stamp_ns, on_host.get("rgb", colour.pixels), on_host.get("depth_m"), lens, picture=picture)

    def _to_rgb(self, pixels: Tensor, encoding: str) -> Tensor:
        kernel, *layout = CONVERSIONS[encoding]
        height, width = pixels.shape[:2]
        rgb = pixels.new_empty(height, width, 3)
        self._stream.launch(kernel, width * height, pixels, rgb, *layout)
        return rgb

    def _to_metres(self, sample_bytes: Tensor, depth: RawDepth) -> Tensor:
        dtype = depth.samples.dtype
        big_endian = dtype.str.startswith(">")
        depth_m = sample_bytes.new_empty(depth.samples.shape, dtype=torch.float32)
        self._stream.launch(
            "scale_depth", depth_m.numel(), sample_bytes, depth_m, dtype.itemsize, big_endian, depth.unit_m
        )
        return depth_m

    def _register(self, depth_m: Tensor, registration: Registration) -> Tensor:
        """Project the depth into a z-buffer, then look up each colour pixel's cell in it."""
        rays, translation, cells = _tables(registration, self._stream.device)
        columns = registration.columns
        rows = registration.rows
        z_buffer = depth_m.new_full((rows, columns), EMPTY_CELL, dtype=torch.int32)
        registered_m = depth_m.new_empty(cells.shape[:2])
        point_count = rays.shape[1]
        layout = (depth_m.shape[1], registration.stride, columns, rows)
        self._stream.launch("project_points", point_count, depth_m, rays, translation, z_buffer, *layout)
        self._stream.launch("read_cells", registered_m.numel(), z_buffer, cells, registered_m, columns)
        return registered_m


@lru_cache(maxsize=2)
def _tables(registration: Registration, device: torch.device) -> list[Tensor]:
    """A registration's lookup tables, uploaded once."""
    tables = (registration.rays, registration.shift, registration.cells)
    return [torch.from_numpy(table).contiguous().to(device) for table in tables]


def _upload(stream: Any, *images: np.ndarray) -> list[Tensor]:
    """Send arrays of bytes in one copy."""
    sizes = [image.size for image in images]
    staged = stream.pinned([sum(sizes)], torch.uint8)
    for image, part in zip(images, staged.split(sizes), strict=True):
        np.copyto(part.numpy().reshape(image.shape), image)
    parts = staged.to(stream.device, non_blocking=True).split(sizes)
    return [part.view(image.shape) for image, part in zip(images, parts, strict=True)]


def _download(stream: Any, *tensors: Tensor) -> list[np.ndarray]:
    copies = [stream.pinned(tensor.shape, tensor.dtype).copy_(tensor, non_blocking=True) for tensor in tensors]
    stream.synchronize()
    return [copy.numpy() for copy in copies]
