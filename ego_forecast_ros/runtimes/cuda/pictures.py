"""Frames on the GPU: one upload each, and kernels for all that is done to whole images."""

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

# Encoding: the kernel that makes RGB of it, and that kernel's last arguments.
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
    def __init__(self, rgb: Tensor, lane: Any) -> None:
        super().__init__(rgb)
        self._lane = lane

    def shrunk(self, size: tuple[int, int]) -> Picture:
        return self._resized("resize_linear", shrinking_sizes(self.size, size))

    def thumbnail(self) -> Picture:
        return self._resized("resize_nearest", [(IMAGE_PX, IMAGE_PX)])

    def pixels(self) -> Tensor:
        self._lane.wait()  # a network reads them on another stream
        return self._rgb

    def array(self) -> np.ndarray:
        with self._lane.current():
            return _download(self._lane, self._rgb)[0]

    def _resized(self, kernel: str, sizes: list[tuple[int, int]]) -> Picture:
        rgb = self._rgb
        with self._lane.current():
            for width, height in sizes:
                before, rgb = rgb, rgb.new_empty(height, width, 3)
                self._lane.launch(kernel, width * height, before, rgb, before.shape[1], len(before), width, height)
        return CudaPicture(rgb, self._lane)


@dataclass(frozen=True, eq=False)
class UploadedFrame(Frame):
    picture: CudaPicture | None = None


class CudaFrames(Frames):
    def __init__(self, lane: Any) -> None:
        self._lane = lane

    def picture(self, frame: Frame) -> Picture:
        if isinstance(frame, UploadedFrame) and frame.picture:
            return frame.picture
        with self._lane.current():
            return CudaPicture(self._upload(frame.rgb)[0], self._lane)

    def convert(
        self,
        stamp_ns: int,
        colour: RawColour,
        depth: RawDepth | None = None,
        lens: Intrinsics | None = None,
        registration: Registration | None = None,
    ) -> Frame:
        """Colour and depth also come back, because the odometry and the palms read them on the CPU."""
        lane, (height, width) = self._lane, colour.pixels.shape[:2]
        with lane.current():
            rgb, *samples = self._upload(colour.pixels, *([depth.samples.view(np.uint8)] if depth else []))
            changed = {}
            if colour.encoding != "rgb8":
                kernel, *layout = CONVERSIONS[colour.encoding]
                raw, rgb = rgb, rgb.new_empty(height, width, 3)
                lane.launch(kernel, width * height, raw, rgb, *layout)
                changed["rgb"] = rgb
            if depth:
                kind, depth_m = depth.samples.dtype, rgb.new_empty(depth.samples.shape, dtype=torch.float32)
                big_endian = kind.str.startswith(">")
                lane.launch("scale_depth", depth_m.numel(), *samples, depth_m, kind.itemsize, big_endian, depth.unit_m)
                changed["depth_m"] = self._register(depth_m, registration) if registration else depth_m
            arrays = dict(zip(changed, _download(lane, *changed.values()), strict=True))
        picture = CudaPicture(rgb, lane)
        return UploadedFrame(stamp_ns, arrays.get("rgb", colour.pixels), arrays.get("depth_m"), lens, picture=picture)

    def _upload(self, *images: np.ndarray) -> list[Tensor]:
        """Send arrays of bytes in one copy."""
        sizes = [image.size for image in images]
        staged = self._lane.pinned([sum(sizes)], torch.uint8)
        for image, part in zip(images, staged.split(sizes), strict=True):
            np.copyto(part.numpy().reshape(image.shape), image)
        parts = staged.to(self._lane.device, non_blocking=True).split(sizes)
        return [part.view(image.shape) for image, part in zip(images, parts, strict=True)]

    def _register(self, depth_m: Tensor, registration: Registration) -> Tensor:
        rays, shift, cells = _tables(registration, self._lane.device)
        shape = registration.columns, registration.rows
        grid, registered_m = depth_m.new_full(shape[::-1], -1, dtype=torch.int32), depth_m.new_empty(cells.shape[:2])
        sampling = depth_m.shape[1], registration.stride
        self._lane.launch("drop_points", rays.shape[1], depth_m, rays, shift, grid, *sampling, *shape)
        self._lane.launch("read_cells", registered_m.numel(), grid, cells, registered_m, registration.columns)
        return registered_m


@lru_cache(maxsize=2)
def _tables(registration: Registration, device: torch.device) -> list[Tensor]:
    tables = registration.rays, registration.shift, registration.cells
    return [torch.from_numpy(table).contiguous().to(device) for table in tables]


def _download(lane: Any, *tensors: Tensor) -> list[np.ndarray]:
    copies = [lane.pinned(tensor.shape, tensor.dtype).copy_(tensor, non_blocking=True) for tensor in tensors]
    lane.wait()
    return [copy.numpy() for copy in copies]
