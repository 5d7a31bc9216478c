import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import EgoForecastError, Intrinsics
from ego_forecast_ros.geometry import poses
from ego_forecast_ros.geometry.camera import rescale_px

vectors = st.tuples(*[st.floats(-3.2, 3.2)] * 3).map(np.array)
rigid = st.builds(lambda turn, shift: poses.pose_from(poses.rotation_from_vector(turn), shift), vectors, vectors)
LENSES = [
    Intrinsics(500, 510, 320, 240),
    Intrinsics(500, 510, 320, 240, (0.05, -0.02, 0.001, 0.001, 0)),
    Intrinsics(500, 510, 320, 240, (0.02, -0.01, 0, 0), fisheye=True),
]


@given(rigid)
def test_quaternions_and_inverses_round_trip(pose):
    assert_allclose(
        poses.rotation_from_quaternion(poses.quaternion_from_rotation(pose[:3, :3])), pose[:3, :3], atol=1e-7
    )
    assert_allclose(poses.invert(pose) @ pose, np.eye(4), atol=1e-9)


def test_a_quarter_turn_about_z_has_the_textbook_quaternion():
    rotation = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    assert_allclose(poses.quaternion_from_rotation(rotation), [0, 0, 0.5**0.5, 0.5**0.5])


@given(rigid, vectors, vectors)
def test_the_adjoint_carries_a_small_motion_between_frames(pose, shift, turn):
    def motion(twist):
        return poses.pose_from(poses.rotation_from_vector(twist[3:]), twist[:3])

    twist = 1e-5 * np.append(shift, turn)
    assert_allclose(motion(poses.adjoint(pose) @ twist) @ pose, pose @ motion(twist), atol=1e-7)


@given(st.sampled_from(LENSES), st.floats(0, 639), st.floats(0, 479), st.floats(0.1, 5))
def test_projection_undoes_rays_at_any_size(lens, u, v, depth_m):
    pixels = np.array([[u, v]])
    points_m = lens.rays(pixels) * depth_m
    assert_allclose(lens.project(points_m), pixels, atol=0.02)
    small = lens.resized((640, 480), (64, 36))
    assert_allclose(small.project(points_m), rescale_px(pixels, (640, 480), (64, 36)), atol=0.02)


@pytest.mark.parametrize("fx", [0, -1, np.nan])
def test_an_uncalibrated_camera_is_named(fx):
    with pytest.raises(EgoForecastError, match="not calibrated"):
        Intrinsics(fx, 500, 320, 240)
