import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.scene.bag import scene_bag
from ego_forecast_ros.scene.motion import SEATED_TABLE_TOP_M
from ego_forecast_ros.scene.scene import Scene


def test_the_seed_fixes_every_frame(frames):
    again, other = (next(iter(Scene(seed)))[0] for seed in (3, 4))
    assert_array_equal(again.rgb, frames[0].rgb)
    assert_array_equal(again.depth_m, frames[0].depth_m)
    assert (other.rgb != again.rgb).mean() > 0.5


def test_depth_pose_palms_and_masks_agree(rendered):
    for frame, truth in rendered[::10]:
        palms_m = transform(invert(truth.world_T_camera), truth.palms_m)
        columns, rows = frame.intrinsics.project(palms_m).round().astype(int).T
        assert truth.hand_mask[rows, columns].tolist() == [1, 2]
        assert_allclose(palms_m[:, 2] - truth.depth_m[rows, columns], 0.028, atol=0.02)  # skin lies over the centre
        grid = np.mgrid[0:640:8, 200:480:8].reshape(2, -1).T
        points_m = transform(
            truth.world_T_camera, frame.intrinsics.rays(grid) * truth.depth_m[grid[:, 1], grid[:, 0], None]
        )
        assert (abs(points_m[:, 1] - SEATED_TABLE_TOP_M[1]) < 1e-4).mean() > 0.4


def test_the_sensor_has_noise_and_holes(rendered):
    frame, truth = rendered[0]
    known = frame.depth_m > 0
    assert 0.005 < 1 - known.mean() < 0.1
    assert 0.0003 < np.median(abs(frame.depth_m - truth.depth_m)[known]) < 0.01


def test_a_recording_drives_head_and_palms(rendered, tmp_path):
    hands, heads = (np.array([getattr(t, key) for _, t in rendered[30:36]]) for key in ("palms_m", "world_T_camera"))
    hands[:, 0] = np.nan
    np.savez(tmp_path / "motion.npz", t=np.arange(6) / 30, hands=hands, world_T_head=heads)
    truths = [truth for _, truth in Scene(recording=tmp_path / "motion.npz", size=(160, 120))]
    assert_allclose([t.palms_m for t in truths], hands)
    assert_allclose([t.world_T_camera for t in truths], heads, atol=1e-9)
    assert np.unique([t.hand_mask for t in truths]).tolist() == [0, 2]


def test_a_recording_at_another_rate_is_refused(tmp_path):
    np.savez(tmp_path / "fast.npz", t=np.arange(6) / 90, hands=np.zeros((6, 2, 3)))
    with pytest.raises(EgoForecastError, match="30 Hz"):
        Scene(recording=tmp_path / "fast.npz")


def test_the_bag_is_rendered_once():
    path = scene_bag(duration_s=0.1)
    made_ns = (path / "metadata.yaml").stat().st_mtime_ns
    assert (scene_bag(duration_s=0.1) / "metadata.yaml").stat().st_mtime_ns == made_ns
    assert scene_bag(seed=77, duration_s=0.1) != path
