"""EPIC-Kitchens and EGTEA clips with masks and flow, laid out as EgoGAN's loaders expect."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset, MaskClip, existing, read_names
from ego_forecast_ros.images.compressed import decode_file
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.networks.shapes import PAPER_INTERVALS
from ego_forecast_ros.recordings.video import read_video

FLOW_STEPS = 2 * PAPER_INTERVALS
FLOW_CELL_PX = 8
EGTEA_FLOW_FRAMES = (1, 3, 5, 7, 9, 10, 11, 12)
EGTEA_SIZE, EGTEA_HZ = (340, 256), 24
HORIZON_FOLDERS = ("label_short", "label_middle", "label_long")


class _MaskSet(Dataset):
    has_masks = True

    def _mask_clips(self, split: str) -> Iterator[MaskClip]:
        for name in read_names(self.root / f"{split}.csv"):
            yield MaskClip(existing(self.root / "data" / f"{name}.mp4", "a clip"), None, partial(self._future, name))

    def _future(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Flow keeps both components and is averaged over pairs of steps; the authors' loaders do neither."""
        flow = self._flow_bytes(name)
        coarse = resize_maps(flow, (flow.shape[3] // FLOW_CELL_PX, flow.shape[2] // FLOW_CELL_PX))
        motion = coarse.reshape(2, PAPER_INTERVALS, -1, *coarse.shape[2:]).mean(2) * (2 / 255) - 1
        return self._mask_bytes(name) / np.float32(255), motion

    def _mask_bytes(self, name: str) -> np.ndarray:
        raise NotImplementedError

    def _flow_bytes(self, name: str) -> np.ndarray:
        raise NotImplementedError


class Epic(_MaskSet):
    name, marker, epochs = "EPIC-Kitchens", "label", 120

    def _mask_bytes(self, name: str) -> np.ndarray:
        path = self.root / self.marker / name / "label.jpg"
        stacked = _read_grey(path, "three masks, one above the other")
        if len(stacked) % 3 or len(stacked) <= stacked.shape[1]:
            raise EgoForecastError(f"{path} is {stacked.shape[::-1]}; expected three masks stacked, such as (456, 768)")
        return stacked.reshape(3, -1, stacked.shape[1])

    def _flow_bytes(self, name: str) -> np.ndarray:
        components = []
        for axis in "uv":
            path = existing(self.root / "head" / name / f"{axis}_{name}.mp4", "a video of one flow component")
            frames = [frame.rgb[..., 0] for frame in read_video(path)]
            if not frames:
                raise EgoForecastError(f"{path} holds no frames")
            components.append([frames[n] for n in np.linspace(0, len(frames) - 1, FLOW_STEPS).astype(int)])
        return np.array(components)


class Egtea(_MaskSet):
    name, marker, epochs = "EGTEA", HORIZON_FOLDERS[0], 90
    horizons_s = tuple(frames / EGTEA_HZ for frames in (1, 6, 12))

    def _mask_bytes(self, name: str) -> np.ndarray:
        masks = []
        for folder in (self.root / horizon / name for horizon in HORIZON_FOLDERS):
            images = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".png", ".jpg", ".jpeg"))
            if not images:
                raise EgoForecastError(f"{folder} holds no image; expected the mask at this horizon")
            masks.append(cv2.resize(_read_grey(images[-1], "a mask"), EGTEA_SIZE))
        return np.array(masks)

    def _flow_bytes(self, name: str) -> np.ndarray:
        folder = self.root / "head" / name
        paths = [[folder / f"flow_{axis}_{n:05d}.jpg" for n in EGTEA_FLOW_FRAMES] for axis in "xy"]
        return np.array([[cv2.resize(_read_grey(path, "a flow image"), EGTEA_SIZE) for path in row] for row in paths])


def _read_grey(path: Path, content: str) -> np.ndarray:
    return decode_file(existing(path, content).read_bytes(), cv2.IMREAD_GRAYSCALE, str(path))
