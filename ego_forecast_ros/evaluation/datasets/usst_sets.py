"""EgoPAT3D-DT and H2O-PT, as USST's authors released them."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from ego_forecast_ros.evaluation.datasets.base import Dataset, Track, existing, expecting, one_hand, read_names
from ego_forecast_ros.evaluation.datasets.pickles import read_pickle
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import transform_each, untransform_each
from ego_forecast_ros.networks.usst_paper_inputs import EGOPAT3D_CAMERA, EGOPAT3D_SIZE

# Scenes, then each split's record numbers.
EGOPAT3D_SPLITS = (
    ((1, 2, 4, 7, 9, 10, 11, 12), {"train": range(1, 8), "val": (8,), "test": (9, 10)}),
    ((3,), {"train": range(1, 7), "val": (7,), "test": (9, 10)}),
    ((5, 6), {"train": range(1, 7), "val": (7,), "test": (8, 9)}),
    ((13, 15), {"unseen": range(1, 11)}),
    ((14,), {"unseen": range(2, 11)}),
)
RIGHT = 1  # EgoPAT3D does not say which hand; only the `realtime` preset cares


class EgoPat3d(Dataset):
    name, marker, epochs, has_tracks = "EgoPAT3D-DT", "trajectory_repair", 500, True
    splits = ("train", "val", "test", "unseen")
    sample_stride, shortest_sample = None, 2

    def _tracks(self, split: str) -> Iterator[Track]:
        for scenes, records in EGOPAT3D_SPLITS:
            numbers = set(map(str, records.get(split, ())))  # type: ignore[attr-defined]
            for scene in scenes:
                for path in sorted((self.root / self.marker).glob(f"{scene}/*/[!.]*.pkl")):
                    if path.parent.name.rpartition("_")[2] in numbers:
                        yield self._read(str(path.relative_to(self.root / self.marker)).removesuffix(".pkl"))

    def _read(self, clip: str) -> Track:
        path, odometry = self.root / self.marker / f"{clip}.pkl", self.root / "odometry" / f"{clip}.npy"
        with expecting(path, "a dict with traj2d (n, 2) and traj3d (n, 3)"):
            data = read_pickle(path)
            count = int(data.get("num_preserve", len(data["traj2d"])))
            pixels, local_m = (np.array(data[f"traj{n}d"], float)[:count].reshape(count, n) for n in (2, 3))
        with expecting(odometry, f"at least {count} 4x4 matrices"):
            steps = np.load(odometry)[:count].reshape(count, 4, 4)
        first_T_camera = np.array(list(accumulate(steps[1:], np.matmul, initial=np.eye(4))))
        video = existing(self.root / "video_clips_hand" / f"{clip}.mp4", "the clip's video")
        palms, palms_m = pixels / EGOPAT3D_SIZE - 0.5, transform_each(first_T_camera, local_m)
        tracks = one_hand(palms, RIGHT), one_hand(palms_m, RIGHT)
        return Track(video, 0, EGOPAT3D_SIZE, EGOPAT3D_CAMERA, *tracks, first_T_camera)


class H2o(Dataset):
    """As in the authors' loader, `traj3d` is taken to be in the world, and `cam2world` to undo that."""

    name, marker, epochs, has_tracks = "H2O-PT", "traj", 350, True
    normalisation = "h2o"
    sample_length, sample_stride, shortest_sample = 64, 15, 2

    def _tracks(self, split: str) -> Iterator[Track]:
        for name in read_names(self.root / "splits" / f"{split}.txt"):
            path = self.root / self.marker / f"{name}.pkl"
            video = existing(self.root / "video" / f"{name}.mp4", "the take's video")
            with expecting(path, "a dict with intrinsics, left_hand and right_hand"):
                data = read_pickle(path)
                camera = Intrinsics(*(data["intrinsics"][key] for key in ("fx", "fy", "cx", "cy")))
                size = int(data["intrinsics"]["width"]), int(data["intrinsics"]["height"])
                for hand, key in enumerate(("left_hand", "right_hand")):
                    for stretch in data[key]:
                        count = stretch["end"] - stretch["start"] + 1
                        palms_m = np.array(stretch["traj3d"], float).reshape(count, 3)
                        poses = np.array(stretch["cam2world"], float).reshape(count, 4, 4)
                        palms = in_image(untransform_each(poses, palms_m), camera, size)
                        tracks = one_hand(palms, hand), one_hand(palms_m, hand)
                        yield Track(video, int(stretch["start"]), size, camera, *tracks, poses)


def in_image(points_m: np.ndarray, camera: Intrinsics, size: tuple[int, int]) -> np.ndarray:
    """The authors' 2D points: projected, clamped to the image and floored, here as centred shares."""
    pixels = points_m[:, :2] / (points_m[:, 2:] + 1e-6) * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    return np.floor(pixels.clip(0, np.subtract(size, 1))) / size - 0.5
