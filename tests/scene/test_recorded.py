import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ego_forecast_ros.scene.recorded import read_motion

from bounded import mutated, npy_header, npz_bytes, refusal

MOTION = {"t": np.arange(3) / 30, "hands": np.ones((3, 2, 3)), "world_T_head": np.tile(np.eye(4), (3, 1, 1))}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("motion") / "file.npz"


BAD_ARRAYS = [
    ("t", npy_header((10**12,)), "`t` claims"),
    ("t", np.float64(0), "`t` must have shape"),
    ("t", np.array(["a", "b", "c"]), "`t` must hold numbers"),
    ("hands", npy_header((10**12, 2, 3)), "`hands` must have shape (3, 2, 3)"),
    ("hands", np.full((3, 2, 3), np.nan), "no hand is ever tracked"),
    ("hands", np.full((3, 2, 3), 1e200), "`hands` must be in metres"),
    ("world_T_head", np.zeros((100_000, 4, 4)), "`world_T_head` must have shape (3, 4, 4)"),
]


@pytest.mark.parametrize(("name", "array", "cause"), BAD_ARRAYS, ids=[cause for *_, cause in BAD_ARRAYS])
def test_a_bad_array_is_refused_by_name(path, name, array, cause):
    path.write_bytes(npz_bytes(MOTION | {name: array}))
    assert cause in refusal(read_motion, path)


def test_an_infinite_palm_is_untracked(path):
    np.savez(path, **MOTION | {"hands": MOTION["hands"] * [[1], [np.inf]]})
    np.testing.assert_array_equal(read_motion(path)[0], MOTION["hands"] * [[1], [np.nan]])


@st.composite
def with_any_array(draw):
    name = draw(st.sampled_from(list(MOTION)))
    shape = st.just(MOTION[name].shape) | arrays.array_shapes(min_dims=0, min_side=0)
    return npz_bytes(MOTION | {name: draw(arrays.arrays(arrays.scalar_dtypes(), shape))})


@settings(max_examples=100)
@given(mutated(npz_bytes(MOTION)) | with_any_array())
def test_any_file_is_refused_or_gives_arrays_of_the_promised_shapes(path, data):
    path.write_bytes(data)
    if refusal(read_motion, path) is None:
        palms_m, world_T_head = read_motion(path)
        assert palms_m.shape == (3, 2, 3)
        assert world_T_head.shape == (3, 4, 4)
