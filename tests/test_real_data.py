"""Floors on real recordings that no model was trained on. The measured figures are in docs/accuracy.md."""

import cv2
import numpy as np

from ego_forecast_ros import Forecaster, Frame, open_recording
from ego_forecast_ros.geometry.poses import invert, pose_from, rotation_from_quaternion
from ego_forecast_ros.scene.scene import Scene

from helpers import iou


def test_hands_on_a_desk_are_segmented(data):
    forecaster, marked, truth = Forecaster(), [], []
    for n, path in enumerate(sorted(data.glob("stills/utg/images/*.jpg"))):
        marked.append(forecaster.step(Frame(n * 10**10, cv2.imread(str(path))[..., ::-1])).hand_mask > 0)
        truth.append(cv2.imread(str(path.parents[1] / f"masks/{path.stem}.png"), cv2.IMREAD_GRAYSCALE) > 127)
    assert iou(np.array(marked), np.array(truth)) > 0.75


def test_odometry_follows_motion_capture_and_sees_no_hands(data):
    rows, forecaster = np.loadtxt(data / "odometry/groundtruth.txt"), Forecaster()
    results = [forecaster.step(frame) for frame in open_recording(data / "odometry")]
    nearest = [rows[abs(rows[:, 0] - result.stamp_ns / 1e9).argmin()] for result in results]
    truths = [pose_from(rotation_from_quaternion(row[4:]), row[1:4]) for row in nearest]
    poses = [result.world_T_camera for result in results]
    assert len(poses) == 120
    assert not any(result.faults for result in results)
    drifts = [invert(truths[n + 30]) @ truths[n] @ invert(poses[n]) @ poses[n + 30] for n in range(90)]
    assert np.sqrt(np.mean([drift[:3, 3] @ drift[:3, 3] for drift in drifts])) < 0.05
    assert np.mean([result.hand_mask.any() for result in results]) < 0.05


def test_palms_from_a_stereo_camera_lie_on_the_hand(data):
    gaps_m = []
    for folder in sorted(data.glob("rgbd/*")):
        forecaster = Forecaster()
        for frame in open_recording(folder):
            result = forecaster.step(frame)
            for hand in np.flatnonzero(np.isfinite(result.palms_camera_m[:, 2])):
                column, row = result.palms_px[hand].round().astype(int)
                around_m = frame.depth_m[row - 3 : row + 4, column - 3 : column + 4]
                if around_m.any():
                    gaps_m.append(result.palms_camera_m[hand, 2] - np.median(around_m[around_m > 0]))
    assert len(gaps_m) >= 12
    assert np.abs(gaps_m).max() < 0.04


def test_a_legacy_realsense_bag_opens_with_aligned_depth(data, realsense):
    frame = next(open_recording(data / "bags/single_depth_color_640x480.bag"))
    assert frame.size == (640, 480)
    assert 0.2 < np.median(frame.depth_m[frame.depth_m > 0]) < 5


def test_recorded_motion_drives_the_scene(data):
    path = sorted(data.glob("motion/train/ue_adl/*.npz"))[0]
    for frame, truth in Scene(recording=path, duration_s=0.2):
        assert truth.hand_mask.any()
        assert (frame.depth_m > 0).mean() > 0.8
