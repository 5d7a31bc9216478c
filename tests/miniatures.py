"""Miniature copies of the papers' datasets and checkpoints, in their released layouts, from the rendered scene."""

import pickle
import zlib
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.networks.usst_paper_inputs import EGOPAT3D_CAMERA

from helpers import write_video

GOLDEN = Path(__file__).parent / "golden"
FLOW_BYTES = (160, 100)  # x and y, everywhere


def uniform(name, shape):
    return 2 * np.random.default_rng(zlib.crc32(name.encode())).random(shape) - 1


def golden_state(keys_name):
    """A state dict made from a list of the authors' keys and shapes alone, by the golden vectors' rule."""
    lines = (GOLDEN / f"{keys_name}.keys.tsv").read_text().splitlines()
    state = {}
    for key, size, *_ in [line.split("\t") for line in lines if not line.startswith("#")][1:]:
        if key.endswith("num_batches_tracked"):
            state[key] = torch.tensor(0)
            continue
        shape = tuple(map(int, size.split("x")))
        if key.endswith(".pe"):
            angles = np.arange(shape[1])[:, None] / 10000 ** (np.arange(shape[2]) // 2 * 2 / shape[2])
            value = np.where(np.arange(shape[2]) % 2, np.cos(angles), np.sin(angles))[None]
        elif key.endswith("running_var") or (key.endswith("weight") and len(shape) == 1):
            value = 1 + 0.25 * uniform(key, shape)
        elif key.endswith(("running_mean", "bias")):
            value = 0.1 * uniform(key, shape)
        else:
            value = uniform(key, shape) * (np.sqrt(3 / np.prod(shape[1:])) if key.endswith("weight") else 1)
        state[key] = torch.from_numpy(value.astype(np.float32))
    return state


def write_authors_checkpoint(path, keys_name="usst_res18_3d"):
    optimiser = torch.optim.Adam([torch.nn.Parameter(torch.zeros(1))]).state_dict()
    torch.save({"epoch": 499, "model": golden_state(keys_name), "optimizer": optimiser}, path)
    return path


def _dump(path, value, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(value, protocol))


def _video(path, rendered, size):
    write_video(path, [replace(frame, rgb=cv2.resize(frame.rgb, size), depth_m=None) for frame, _ in rendered])


def write_egopat3d(root, rendered):
    root /= "EgoPAT3D-postproc"
    records = [("1", "desk_1"), ("3", "desk_7"), ("5", "desk_8"), ("3", "desk_8"), ("8", "desk_1"), ("14", "desk_2")]
    for n, (scene, record) in enumerate(records):
        clip, name = rendered[10 + 4 * n :][:56], f"{scene}/{record}/c1_s64_e119_sx1_sy2_ex3_ey4"
        poses = np.array([truth.world_T_camera for _, truth in clip])
        local_m = np.array([transform(invert(truth.world_T_camera), truth.palms_m[1]) for _, truth in clip])
        labels = {"traj2d": EGOPAT3D_CAMERA.project(local_m), "traj3d": local_m, "num_preserve": np.int64(52)}
        _dump(root / f"trajectory_repair/{name}.pkl", labels, protocol=2 + n % 4)
        (root / f"odometry/{name}").parent.mkdir(parents=True)
        np.save(root / f"odometry/{name}.npy", [np.eye(4), *np.linalg.inv(poses[:-1]) @ poses[1:]])
        _video(root / f"video_clips_hand/{name}.mp4", clip, (96, 54))
    return root.parent


def write_h2o(root, rendered):
    root /= "Ego3DTraj"
    (root / "splits").mkdir(parents=True)
    first_T_world, camera = invert(rendered[0][1].world_T_camera), rendered[0][0].intrinsics

    def stretch(hand, start, end):
        truths = [truth for _, truth in rendered[start : end + 1]]
        points_m = np.array([transform(first_T_world, truth.palms_m[hand]) for truth in truths])
        return {
            "start": start,
            "end": end,
            "traj3d": points_m,
            "cam2world": first_T_world @ [t.world_T_camera for t in truths],
        }

    for n, split in enumerate(("train", "val", "test")):
        name = f"sub{n + 1}_h1_0"
        (root / f"splits/{split}.txt").write_text(name + "\n")
        lens = {key: getattr(camera, key) for key in ("fx", "fy", "cx", "cy")} | {"width": 640, "height": 480}
        _dump(
            root / f"traj/{name}.pkl",
            {"intrinsics": lens, "left_hand": [stretch(0, 60, 99)], "right_hand": [stretch(1, 5, 90)]},
        )
        _video(root / f"video/{name}.mp4", rendered[:100], (96, 64))
    return root.parent


def _write_mask_clips(root, rendered, size, horizons, write_labels):
    root.mkdir(parents=True, exist_ok=True)
    for split, now in (("train", 70), ("val", 45), ("test", 35)):
        name = f"P01_{now}"
        (root / f"{split}.csv").write_text(f"{name} 0\n")
        _video(root / f"data/{name}.mp4", rendered[: now + 1], size)
        masks = [cv2.resize(255 * (rendered[now + n][1].hand_mask > 0).astype(np.uint8), size) for n in horizons]
        (root / "head" / name).mkdir(parents=True)
        write_labels(name, masks, [np.full(size[::-1], value, np.uint8) for value in FLOW_BYTES])
    return root


def write_epic(root, rendered):
    def write_labels(name, masks, flows):
        (root / "label" / name).mkdir(parents=True)
        cv2.imwrite(str(root / "label" / name / "label.jpg"), np.vstack(masks))
        for axis, flow in zip("uv", flows, strict=True):
            frames = [replace(frame, rgb=np.dstack([flow] * 3), depth_m=None) for frame, _ in rendered[:12]]
            write_video(root / "head" / name / f"{axis}_{name}.mp4", frames)

    return _write_mask_clips(root, rendered, (456, 256), (1, 15, 30), write_labels)


def write_egtea(root, rendered):
    def write_labels(name, masks, flows):
        for horizon, mask in zip(("short", "middle", "long"), masks, strict=True):
            (root / f"label_{horizon}" / name).mkdir(parents=True)
            cv2.imwrite(str(root / f"label_{horizon}" / name / "mask.png"), mask)
        for axis, flow in zip("xy", flows, strict=True):
            for n in range(1, 13):
                cv2.imwrite(str(root / "head" / name / f"flow_{axis}_{n:05d}.jpg"), flow)

    return _write_mask_clips(root, rendered, (340, 256), (1, 8, 15), write_labels)
