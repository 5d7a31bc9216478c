import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import Forecaster, Frame
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.datasets.find import open_dataset
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.training.labelling.recordings import label_recordings
from ego_forecast_ros.training.labelling.tracks import blend_tracks, repair_depth

from helpers import BIN, call, iou, stamp, write_video


def label(frames, folder):
    label_recordings([frames], folder, lambda: Forecaster("cpu"))
    return open_dataset(folder)


@pytest.mark.parametrize("removed", ["frames", "pixels"])
def test_trajectories_are_within_a_centimetre_with_30_percent_of_hand_depth_removed(rendered, tmp_path, removed):
    rng = np.random.default_rng(0)
    frames = []
    for frame, truth in rendered:
        hole = (truth.hand_mask > 0) & (rng.random(None if removed == "frames" else truth.hand_mask.shape) < 0.3)
        frames.append(replace(frame, depth_m=np.where(hole, np.float32(0), frame.depth_m)))
    (track,) = label(frames, tmp_path).tracks("all")
    labelled_m = transform(rendered[0][1].world_T_camera @ invert(track.world_T_camera[0]), track.palms_m)
    errors_m = np.linalg.norm(labelled_m - [truth.palms_m for _, truth in rendered], axis=2)
    assert np.isnan(errors_m).mean() < 0.02
    assert np.nanmean(errors_m) < 0.01


@given(st.floats(-1e-5, 1e-5), st.floats(-0.01, 0.01), st.floats(0, 0.03), st.integers(0, 99))
def test_depth_repair_recovers_a_smooth_reach_through_holes_and_spikes(cubic, slope, swing_m, seed):
    rng = np.random.default_rng(seed)
    times = np.arange(-20, 20)
    true_m = 0.6 + cubic * times**3 + slope * times + swing_m * np.sin(0.2 * times)
    seen_m = true_m.copy()
    seen_m[rng.choice(np.arange(2, 38), 12, replace=False)] = np.nan
    seen_m[rng.integers(2, 38)] = 1.15
    assert_allclose(repair_depth(seen_m), true_m, atol=0.004)


def test_depth_is_not_invented_from_too_little_or_too_far():
    assert np.isnan(repair_depth(np.array([0.5] * 4 + [np.nan] + [0.5] * 4))[4])
    assert np.isnan(repair_depth(np.array([0.5] * 20 + [np.nan] * 9))[23:]).all()
    assert np.isnan(repair_depth(np.full(5, np.nan))).all()


def test_flow_carries_a_track_through_missed_detections_with_the_papers_weights():
    detected_px = np.full((12, 2), np.nan)
    detected_px[[0, 4, 11]] = [20, 20], [34, 20], [50, 20]  # the second is 10 px beyond where the flow leads
    forward = np.zeros((11, 64, 64, 2), np.float32) + np.float32([1, 0])
    track_px = blend_tracks(detected_px, forward, -forward, np.ones((12, 64, 64), bool))
    steps = np.arange(1, 5)
    assert_allclose(track_px[1:5, 0], 20 + steps + 10 * (0.7 - 0.7 / (1 + np.exp(steps - 2))), atol=1e-4)
    assert np.isnan(track_px[5:11]).all()  # too long a gap to bridge


def test_head_motion_is_the_flow_of_the_background(frames, tmp_path):
    panning = [Frame(stamp(n), np.roll(frames[0].rgb, 2 * n - 100, 1)) for n in range(100)]
    masks, motion = label(panning, tmp_path).mask_clips("all")[0].future()
    assert_allclose(np.median(motion, (1, 2, 3)) * 20, [2 * 256 / 480, 0], atol=0.1)
    assert 0.02 < masks.mean() < 0.3


def test_no_clip_spans_a_break_and_slow_cameras_are_resampled(frames, tmp_path):
    recording = frames[:71:2] + [replace(frame, stamp_ns=frame.stamp_ns + 10**10) for frame in frames[:70]]
    label(recording, tmp_path)
    clips = json.loads((tmp_path / "dataset.json").read_text())["clips"]
    assert [(clip["frames"], clip["split"]) for clip in clips] == [(71, "train"), (70, "val")]


def test_a_rolled_cameras_clips_are_upright(rendered, tmp_path):
    rolled = [Frame(frame.stamp_ns, frame.rgb).turned(Roll(2)) for frame, _ in rendered[:67:3]]
    label_recordings([rolled], tmp_path, lambda: Forecaster("cpu", roll=Roll(2).name.lower()), review_frames=1)
    (clip,) = open_dataset(tmp_path).clips("all")
    frame, truth = rendered[0]
    assert abs(next(read_video(clip)).rgb.astype(int) - frame.rgb).mean() < 8
    assert iou(np.load(clip.with_suffix(".npz"))["masks"][0] == 1, cv2.resize(truth.hand_mask, (256, 192)) == 1) > 0.7


def test_the_command_labels_colour_alone_and_never_overwrites(frames, tmp_path, capsys):
    command = ["label", str(write_video(tmp_path / "take.mp4", frames[:70])), "--out", str(tmp_path / "set")]
    assert "70 with a palm, 0 with one in 3D" in call(BIN / "ego-forecast", *command)
    assert main(command) == 0  # it is done
    assert main([*command, "--start=0.1"]) == 1
    assert "other settings (start_s)" in capsys.readouterr().err
    (tmp_path / "set/label.finished.json").unlink()
    assert main(command) == 1
    assert "already exists" in capsys.readouterr().err


def test_a_recording_with_nothing_to_label_says_so(bag, tmp_path, capsys):
    assert main(["label", str(bag), "--out", str(tmp_path / "set")]) == 1
    assert "nothing to label" in capsys.readouterr().err
