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

FLOW_STEPS = 2 * PAPER_INTERVALS  # flow images in each clip's future
FLOW_CELL_PX = 8  # flow is kept at an eighth of its size
EPIC_STACKED_MASKS = 3
EGTEA_SIZE = (340, 256)
EGTEA_HZ = 24
EGTEA_HORIZON_FRAMES = (1, 6, 12)
EGTEA_FLOW_FRAMES = (1, 3, 5, 7, 9, 10, 11, 12)
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
EGTEA_HORIZON_FOLDERS = ("label_short", "label_middle", "label_long")


class _MaskSet(Dataset):
    has_masks = True

    def _mask_clips(self, split: str) -> Iterator[MaskClip]:
        for name in read_names(self.root / f"{split}.csv"):
            video = existing(self.root / "data" / f"{name}.mp4", "a clip")
            yield MaskClip(video, observed=None, future=partial(self._future, name))

    def _future(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Flow keeps both components and is averaged over pairs of steps; the authors' loaders do neither."""
        flow = self._flow_bytes(name)
        height, width = flow.shape[2:]
        coarse = resize_maps(flow, (width // FLOW_CELL_PX, height // FLOW_CELL_PX))
        by_interval = coarse.reshape(2, PAPER_INTERVALS, -1, *coarse.shape[2:]).mean(2)
        motion = by_interval * (2 / 255) - 1  # from bytes to the range -1 to 1
        return self._mask_bytes(name) / np.float32(255), motion

    def _mask_bytes(self, name: str) -> np.ndarray:
        """The mask (3, H, W) at each horizon."""
        raise NotImplementedError

    def _flow_bytes(self, name: str) -> np.ndarray:
        """Both components (2, FLOW_STEPS, H, W) of the future flow."""
        raise NotImplementedError


class Epic(_MaskSet):
    name = "EPIC-Kitchens"
    marker = "label"
    epochs = 120

    def _mask_bytes(self, name: str) -> np.ndarray:
        path = self.root / self.marker / name / "label.jpg"
        stacked = _read_grey(path, "three masks, one above the other")
        height, width = stacked.shape
        if height % EPIC_STACKED_MASKS or height <= width:
            raise EgoForecastError(f"{path} is {(width, height)}; expected three masks stacked, such as (456, 768)")
        return stacked.reshape(EPIC_STACKED_MASKS, -1, width)

    def _flow_bytes(self, name: str) -> np.ndarray:
        components = []
        for axis in "uv":
            path = existing(self.root / "head" / name / f"{axis}_{name}.mp4", "a video of one flow component")
            frames = [frame.rgb[..., 0] for frame in read_video(path)]
            if not frames:
                raise EgoForecastError(f"{path} holds no frames")
            indices = np.linspace(0, len(frames) - 1, FLOW_STEPS).astype(int)
            components.append([frames[index] for index in indices])
        return np.array(components)


class Egtea(_MaskSet):
    name = "EGTEA"
    marker = EGTEA_HORIZON_FOLDERS[0]
    epochs = 90
    horizons_s = tuple(frames / EGTEA_HZ for frames in EGTEA_HORIZON_FRAMES)

    def _mask_bytes(self, name: str) -> np.ndarray:
        masks = []
        for horizon_folder in EGTEA_HORIZON_FOLDERS:
            folder = self.root / horizon_folder / name
            images = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
            if not images:
                raise EgoForecastError(f"{folder} holds no image; expected the mask at this horizon")
            masks.append(cv2.resize(_read_grey(images[-1], "a mask"), EGTEA_SIZE))
        return np.array(masks)

    def _flow_bytes(self, name: str) -> np.ndarray:
        folder = self.root / "head" / name
        components = []
        for axis in "xy":
            paths = [folder / f"flow_{axis}_{frame:05d}.jpg" for frame in EGTEA_FLOW_FRAMES]
            components.append([cv2.resize(_read_grey(path, "a flow image"), EGTEA_SIZE) for path in paths])
        return np.array(components)


def _read_grey(path: Path, content: str) -> np.ndarray:
    return decode_file(existing(path, content).read_bytes(), cv2.IMREAD_GRAYSCALE, str(path))
