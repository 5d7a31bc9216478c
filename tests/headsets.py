"""A wearer's motion, and logs of it as each kind of headset would write them."""

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

HEADER = "time_s,head_x,head_y,head_z,head_qx,head_qy,head_qz,head_qw,left_x,left_y,left_z,right_x,right_y,right_z"


def motion(times_s, axes="optical"):
    """Head poses and palms. In a world with y up, the wearer faces -z, turns a little and looks 16 degrees down."""
    times_s = np.asarray(times_s, float)[:, None]
    yaws = Rotation.from_euler("y", 0.3 * np.sin(times_s))
    right, down, forward = (yaws.apply(axis) for axis in ([1, 0, 0], [0, -0.96, 0.28], [0, -0.28, -0.96]))
    columns = {
        "optical": (right, down, forward),
        "ros": (forward, -right, -down),
        "openxr": (right, -down, -forward),
        "unity": (right, -down, forward),
    }[axes]
    poses = np.tile(np.eye(4), (len(times_s), 1, 1))
    poses[:, :3] = np.stack([*columns, (0, 1.6, 0) + 0.02 * np.sin(times_s * (1, 2, 3))], axis=2)
    sway_m = 0.08 * np.sin(times_s * (2.0, 1.3, 1.7))
    palms_m = np.stack([(-0.2, 1.2, -0.4) + sway_m, (0.2, 1.2, -0.4) - sway_m], axis=1)
    if axes == "unity":  # its world's z axis points the other way
        poses[:, 2] *= -1
        palms_m[..., 2] *= -1
    return poses, palms_m


def csv_text(times_s, axes="openxr", scale=1):
    poses, palms_m = motion(times_s, axes)
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    rows = np.column_stack([times_s, scale * poses[:, :3, 3], quaternions, scale * palms_m.reshape(-1, 6)])
    return "\n".join([HEADER, *(",".join(f"{number:.6f}" for number in row) for row in rows), ""])


def write_npz(path, times_s, axes="optical", **extra):
    poses, palms_m = motion(times_s, axes)
    np.savez(path, **{"t": times_s, "hands": palms_m, "world_T_head": poses} | extra)
    return path


def write_egodex(path, count):
    """The left wrist has no confidence in the second frame."""
    poses, palms_m = motion(np.arange(count) / 30)
    with h5py.File(path, "w") as file:
        file["transforms/camera"] = (poses * (1 - 6e-8)).astype(np.float32)  # real files' last rows are not exact
        for side, hand in enumerate(("left", "right")):
            for joint, offset_m in (("Metacarpal", -0.03), ("Knuckle", 0.03)):
                joints = np.tile(np.eye(4, dtype=np.float32), (count, 1, 1))
                joints[:, :3, 3] = palms_m[:, side] + offset_m
                file[f"transforms/{hand}MiddleFinger{joint}"] = joints
            file[f"confidences/{hand}Hand"] = np.where((np.arange(count) == 1) & (hand == "left"), 0.0, 0.98)
    return path
