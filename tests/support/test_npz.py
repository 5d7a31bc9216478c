import os
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.support.npz import open_npz, read_npy

from bounded import mutated, npy_bytes, npy_header, npz_bytes, refusal

ARRAYS = {"kind": "sample", "points": np.arange(12.0).reshape(4, 3), "optional": np.ones(2, np.float32)}


def read(path):
    with open_npz(path, "a sample") as npz:
        optional = npz.numbers("optional", (2,)) if "optional" in npz else None
        return {"kind": npz.text("kind"), "points": npz.rows("points", (3,), 100), "optional": optional}


def assert_whole(path):
    for name, array in read(path).items():
        assert_array_equal(array, ARRAYS[name])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("npz") / "file.npz"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(("dtype", "order"), [("<f8", "C"), (">f4", "F"), ("<i2", "C")])
def test_what_numpy_writes_is_read(path, save, dtype, order):
    save(path, **ARRAYS | {"points": ARRAYS["points"].astype(dtype, order), "unused": np.array([None])})
    assert_whole(path)


BAD_MEMBERS = {
    "a huge shape": ("points", npy_header((10**12, 3)), "claims 1000000000000 rows"),
    "a huge row": ("points", npy_header((1, 10**12)), "must have shape (1, 3)"),
    "a negative shape": ("points", npy_header((-1, 3)), "claims -1 rows"),
    "a huge string": ("kind", npy_header((), "<U500000000"), "must hold text"),
    "a huge header": ("points", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "version 1.0"),
    "a nested header": ("points", b"\x93NUMPY\x01\x00\x00\x20" + b"(" * 0x2000, "cannot be read"),
    "a pickle": ("points", np.full((4, 3), None), "must hold numbers"),
    "too little data": ("points", npy_bytes(ARRAYS["points"])[:-1], "size does not match"),
    "too much data": ("points", npy_bytes(ARRAYS["points"]) + b"0", "size does not match"),
}


@pytest.mark.parametrize("case", BAD_MEMBERS)
def test_a_bad_array_is_refused_from_its_header(path, case):
    name, member, cause = BAD_MEMBERS[case]
    path.write_bytes(npz_bytes(ARRAYS | {name: member}))
    assert cause in refusal(read, path)


@pytest.mark.parametrize(
    ("compression", "cause"), [(zipfile.ZIP_DEFLATED, "claims"), (zipfile.ZIP_BZIP2, "compressed")]
)
def test_a_zip_bomb_is_not_unpacked(path, compression, cause):
    path.write_bytes(npz_bytes(ARRAYS | {"points": np.zeros((500_000, 3))}, compression))
    assert cause in refusal(read, path, max_bytes=1 << 20)


@pytest.mark.parametrize(
    ("count", "name_length", "cause"), [(1001, 4, "more than 1000"), (20, 60_000, "index is over")]
)
def test_a_huge_index_is_refused(path, count, name_length, cause):
    path.write_bytes(npz_bytes({str(n).zfill(name_length): b"" for n in range(count)}))
    assert cause in refusal(read, path)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda _: None])
def test_only_a_regular_file_is_opened(tmp_path, make):
    make(tmp_path / "special")
    assert "is not a sample" in refusal(read, tmp_path / "special")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_damaged_byte_changes_what_is_read(path, compression):
    whole = npz_bytes(ARRAYS, compression)
    for index, byte in enumerate(whole):
        path.write_bytes(whole[:index] + bytes([byte ^ 0x41]) + whole[index + 1 :])
        with suppress(EgoForecastError):
            assert_whole(path)


@settings(max_examples=150)
@given(
    st.binary()
    | mutated(npz_bytes(ARRAYS))
    | mutated(npy_bytes(ARRAYS["points"])).map(lambda points: npz_bytes(ARRAYS | {"points": points}))
)
def test_any_bytes_give_a_result_or_a_refusal(path, data):
    path.write_bytes(data)
    refusal(read, path)


def test_arrays_of_any_shape_are_limited_by_their_size(tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, flags=np.zeros((100, 10), bool), numbers=np.ones(100))
    with open_npz(path, "labels") as npz:
        assert {name: array.shape for name, array in npz.arrays(3000).items()} == {
            "flags": (100, 10),
            "numbers": (100,),
        }
    for read in (lambda npz: npz.arrays(1500), lambda npz: npz.array("flags", 1000)):
        with pytest.raises(EgoForecastError, match="the limit is"), open_npz(path, "labels") as npz:
            read(npz)


def test_an_npy_file_cannot_claim_more_than_it_holds(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.eye(4))
    np.testing.assert_array_equal(read_npy(path, "poses"), np.eye(4))
    path.write_bytes(npy_header((10**10, 4, 4)))
    assert "does not match its header" in refusal(lambda path: read_npy(path, "poses"), path)
