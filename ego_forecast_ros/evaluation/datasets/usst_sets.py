"""EgoPAT3D-DT and H2O-PT, as USST's authors released them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.datasets.base import Dataset, Track, existing, expecting, one_hand, read_names
from ego_forecast_ros.evaluation.datasets.pickles import read_pickle
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import transform_each, untransform_each
from ego_forecast_ros.networks.usst_paper_inputs import EGOPAT3D_CAMERA, EGOPAT3D_SIZE
from ego_forecast_ros.support.npz import read_npy

# Groups of scenes, each with the numbers of its records that belong to each split.
EGOPAT3D_SPLITS: Sequence[tuple[Sequence[int], dict[str, Sequence[int]]]] = (
    ((1, 2, 4, 7, 9, 10, 11, 12), {"train": range(1, 8), "val": (8,), "test": (9, 10)}),
    ((3,), {"train": range(1, 7), "val": (7,), "test": (9, 10)}),
    ((5, 6), {"train": range(1, 7), "val": (7,), "test": (8, 9)}),
    ((13, 15), {"unseen": range(1, 11)}),
    ((14,), {"unseen": range(2, 11)}),
)
EGOPAT3D_HAND = 1  # the right: the dataset does not say which, and only the `realtime` preset cares
H2O_HAND_KEYS = ("left_hand", "right_hand")
DEPTH_EPSILON_M = 1e-6  # avoids dividing by zero


class EgoPat3d(Dataset):
    name = "EgoPAT3D-DT"
    marker = "trajectory_repair"
    splits = ("train", "val", "test", "unseen")
    epochs = 500
    has_tracks = True
    sample_stride = None
    shortest_sample = 2

    def _tracks(self, split: str) -> Iterator[Track]:
        folder = self.root / self.marker
        for scenes, records in EGOPAT3D_SPLITS:
            record_numbers = {str(number) for number in records.get(split, ())}
            for scene in scenes:
                for path in sorted(folder.glob(f"{scene}/*/[!.]*.pkl")):
                    record_number = path.parent.name.rpartition("_")[2]
                    if record_number in record_numbers:
                        yield self._read(str(path.relative_to(folder)).removesuffix(".pkl"))

    def _read(self, clip: str) -> Track:
        """The world is the clip's first camera."""
        labels_path = self.root / self.marker / f"{clip}.pkl"
        with expecting(labels_path, "a dict with traj2d (n, 2) and traj3d (n, 3)"):
            labels = read_pickle(labels_path)
            count = int(labels.get("num_preserve", len(labels["traj2d"])))
            palms_px = np.array(labels["traj2d"], float)[:count].reshape(count, 2)
            palms_camera_m = np.array(labels["traj3d"], float)[:count].reshape(count, 3)
        odometry_path = self.root / "odometry" / f"{clip}.npy"
        with expecting(odometry_path, f"at least {count} 4x4 matrices"):
            previous_T_camera = read_npy(odometry_path, "a clip's odometry")[:count].reshape(count, 4, 4)
        world_T_camera = np.array(list(accumulate(previous_T_camera[1:], np.matmul, initial=np.eye(4))))
        return Track(
            video=existing(self.root / "video_clips_hand" / f"{clip}.mp4", "the clip's video"),
            first_frame=0,
            size=EGOPAT3D_SIZE,
            intrinsics=EGOPAT3D_CAMERA,
            palms=one_hand(palms_px / EGOPAT3D_SIZE - 0.5, EGOPAT3D_HAND),
            palms_m=one_hand(transform_each(world_T_camera, palms_camera_m), EGOPAT3D_HAND),
            world_T_camera=world_T_camera,
        )


class H2o(Dataset):
    """As in the authors' loader, `traj3d` is taken to be in the world, and `cam2world` to be the camera's pose."""

    name = "H2O-PT"
    marker = "traj"
    epochs = 350
    has_tracks = True
    normalisation = "h2o"
    sample_length = 64
    sample_stride = 15
    shortest_sample = 2

    def _tracks(self, split: str) -> Iterator[Track]:
        for name in read_names(self.root / "splits" / f"{split}.txt"):
            path = self.root / self.marker / f"{name}.pkl"
            video = existing(self.root / "video" / f"{name}.mp4", "the take's video")
            with expecting(path, "a dict with intrinsics, left_hand and right_hand"):
                labels = read_pickle(path)
                for hand, key in enumerate(H2O_HAND_KEYS):
                    for segment in labels[key]:
                        yield _h2o_track(video, labels["intrinsics"], hand, segment)


def _h2o_track(video: Path, camera: dict[str, Any], hand: int, segment: dict[str, Any]) -> Track:
    intrinsics = Intrinsics(camera["fx"], camera["fy"], camera["cx"], camera["cy"])
    size = int(camera["width"]), int(camera["height"])
    count = segment["end"] - segment["start"] + 1
    palms_m = np.array(segment["traj3d"], float).reshape(count, 3)
    world_T_camera = np.array(segment["cam2world"], float).reshape(count, 4, 4)
    palms = project_as_authors(untransform_each(world_T_camera, palms_m), intrinsics, size)
    return Track(
        video=video,
        first_frame=int(segment["start"]),
        size=size,
        intrinsics=intrinsics,
        palms=one_hand(palms, hand),
        palms_m=one_hand(palms_m, hand),
        world_T_camera=world_T_camera,
    )


def project_as_authors(points_m: np.ndarray, camera: Intrinsics, size: tuple[int, int]) -> np.ndarray:
    """Project points, clamp them to the image and floor them, as USST's authors do. Returns normalised coordinates."""
    rays = points_m[:, :2] / (points_m[:, 2:] + DEPTH_EPSILON_M)
    pixels = rays * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    return np.floor(pixels.clip(0, np.subtract(size, 1))) / size - 0.5
