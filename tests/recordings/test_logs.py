from itertools import permutations

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros.recordings.logs.log import read_log
from ego_forecast_ros.settings import AXES
from ego_forecast_ros.tracked.forecaster import TrackedForecaster

from bounded import mutated, npy_header, npz_bytes, refusal
from headsets import HEADER, csv_text, motion, write_egodex, write_npz

TIMES_S = np.arange(8) / 72
CSV = csv_text(TIMES_S)
POSES, PALMS_M = motion(TIMES_S)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_is_the_motion(log):
    assert_allclose(log.stamps_ns / 1e9, TIMES_S, atol=1e-6)
    assert_allclose(log.world_T_head, POSES, atol=1e-5)
    assert_allclose(log.palms_m, PALMS_M, atol=1e-5)


@pytest.mark.parametrize("axes", AXES)
def test_every_convention_gives_the_same_motion(folder, axes):
    assert_is_the_motion(read_log(written(folder / "a.csv", csv_text(TIMES_S, axes)), axes))
    assert_is_the_motion(read_log(write_npz(folder / "a.npz", TIMES_S, axes), axes))
    poses, palms_m = motion(TIMES_S, axes)
    np.savez(folder / "a.npz", t=TIMES_S, hands=palms_m, world_T_head=poses, axes=axes)
    assert_is_the_motion(read_log(folder / "a.npz", "ros"))  # a file's own axes come first


@pytest.mark.parametrize(("true", "stated"), [pair for pair in permutations(AXES, 2) if "ros" not in pair])
def test_wrong_axes_are_refused_and_the_right_ones_suggested(folder, true, stated):
    message = refusal(lambda path: read_log(path, stated), written(folder / "a.csv", csv_text(TIMES_S, true)))
    assert f"with {stated} axes, the hands are" in message
    assert true in message.partition(";")[2]


def test_opengl_axes_do_not_pass_for_optical(folder):
    assert "behind the head" in refusal(read_log, write_npz(folder / "a.npz", TIMES_S, "openxr"))


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", ";").replace(".", ","),
        "Quest 3, take 2\n\n" + CSV + ",,,\n",
        CSV.replace(HEADER, HEADER.upper().replace("_Q", ".Rotation.").replace("LEFT", "LeftPalm")),
        "\n".join(",".join(["note", *reversed(line.split(","))]) for line in CSV.splitlines()),
    ],
)
def test_a_csv_as_users_save_it(folder, content):
    assert_is_the_motion(read_log(written(folder / "a.csv", content), "openxr"))


def test_times_keep_their_nanoseconds(folder):
    stamps_ns = 1_700_000_000_123_456_789 + np.arange(8) * 11_111_111
    rows = [f"{stamp},{row.partition(',')[2]}" for stamp, row in zip(stamps_ns, CSV.splitlines()[1:], strict=True)]
    path = written(folder / "a.csv", "\n".join([HEADER.replace("time_s", "stamp_ns"), *rows]))
    assert_array_equal(read_log(path, "openxr").stamps_ns, stamps_ns)


def test_every_way_to_say_not_tracked(folder):
    rows = [[*line.split(","), "1"] for line in CSV.splitlines()]
    rows[0][-1] = "left_tracked"
    rows[1][8:11] = "", "", ""
    rows[2][8:11] = "0", "0", "0"
    rows[3][8] = "NaN"
    rows[4][-1] = "False"
    rows[5][4:8] = "0", "0", "0", "0"
    rows[8] = rows[8][:5]
    log = read_log(written(folder / "a.csv", "\n".join(map(",".join, rows))), "openxr")
    assert np.isnan(log.palms_m[:, :, 1]).T.tolist() == [[True] * 4 + [False] * 3, [False] * 7]
    assert [sample.head is None for sample in log] == [False] * 4 + [True, False, False]
    assert log.is_partial


@pytest.mark.parametrize(
    ("content", "axes", "cause"),
    [
        (CSV, None, "name its axes with --axes"),
        (csv_text(TIMES_S, scale=1000), "openxr", "must be in metres"),
        (csv_text(TIMES_S * 1000), "openxr", "another unit"),
        (csv_text(TIMES_S + 1.7e12), "openxr", "another unit"),
        (csv_text(TIMES_S[::-1]), "openxr", "backwards"),
        (CSV.replace("head_qw", "w"), "openxr", "lacks the columns head_qw"),
        (CSV.replace("right_x", "Left X"), "openxr", "are both `left_x`"),
        (CSV.replace(".", ","), "openxr", "line 2 has more cells"),
        (CSV.replace("1.600000", "1.6 m", 1), "openxr", "line 2: '1.6 m' is not a number"),
        (CSV.replace(",1.600000", "", 1), "openxr", "line 2 has fewer cells"),
        ("1," * 10**7, "openxr", "a line is over the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_csv_is_refused_by_its_cause(folder, content, axes, cause):
    assert cause in refusal(lambda path: read_log(path, axes), written(folder / "a.csv", content))


def test_a_log_without_a_head_gets_a_still_one_that_faces_the_hands(folder):
    np.savez(folder / "a.npz", t=TIMES_S, hands=PALMS_M)
    log = read_log(folder / "a.npz")
    assert not log.has_head and "no head pose" in log.notes[0]
    assert (np.linalg.inv(log.world_T_head[0]) @ [*PALMS_M[0, 0], 1])[2] > 0.4
    np.savez(folder / "a.npz", t=TIMES_S, hands=PALMS_M * 1000)
    assert "must be in metres" in refusal(read_log, folder / "a.npz")


def test_fast_repeated_and_negative_times(folder):
    log = read_log(write_npz(folder / "a.npz", np.arange(-1000, 1000).repeat(2) / 1000))
    assert len(log.stamps_ns) == pytest.approx(600, abs=2)
    assert log.stamps_ns[0] == 10**9 and len(log.notes) == 2


def test_egodex(folder):
    log = read_log(write_egodex(folder / "a.hdf5", 5), "unity")
    poses, palms_m = motion(np.arange(5) / 30)
    palms_m[1, 0] = np.nan
    assert_allclose(log.stamps_ns, np.arange(5) * 1e9 / 30, atol=1)
    assert_allclose(log.world_T_head, poses, atol=1e-6)
    assert_allclose(log.palms_m, palms_m, atol=1e-6)


def test_a_header_cannot_claim_a_huge_array_or_another_file(folder):
    assert "the limit is" in refusal(read_log, written(folder / "a.npz", npz_bytes({"t": npy_header((10**10,))})))
    with h5py.File(folder / "a.hdf5", "w") as file:
        file.create_dataset("transforms/camera", (10**9, 4, 4), "f4", chunks=True)
    assert "over the limit" in refusal(read_log, folder / "a.hdf5")
    with h5py.File(folder / "a.hdf5", "w") as file:
        file["transforms"] = h5py.ExternalLink(str(write_egodex(folder / "b.hdf5", 5)), "transforms")
    assert "has no `transforms/camera`" in refusal(read_log, folder / "a.hdf5")


@pytest.fixture(scope="module")
def forecaster():
    return TrackedForecaster("cpu", axes=None)


def assert_usable_or_refused(path, forecaster):
    if refusal(lambda path: read_log(path, "openxr"), path) is None:
        forecaster.reset()
        for sample in read_log(path, "openxr"):
            assert not np.isinf(forecaster.step(*sample).trajectories.positions_m).any()


CELLS = st.sampled_from([b",", b"\n", b'"', b";", b"\0", b"-", b"nan", b"1e999", b"e308", b"e-9999999999", b"\xff"])
NUMBERS = st.floats() | st.sampled_from([0.0, 1.0, -1.0, 2e9, -2e9])


@given(st.binary(max_size=100) | mutated(CSV.encode()) | mutated(CSV.encode(), CELLS))
def test_any_csv(folder, forecaster, content):
    assert_usable_or_refused(written(folder / "a.csv", content), forecaster)


@given(st.data())
def test_any_npz(folder, forecaster, data):
    poses, palms_m = motion(TIMES_S, "openxr")
    arrays = {"t": TIMES_S.copy(), "hands": palms_m, "world_T_head": poses}
    for array in arrays.values():
        for index, number in data.draw(st.lists(st.tuples(st.integers(0, array.size - 1), NUMBERS), max_size=3)):
            array.flat[index] = number
    if data.draw(st.booleans()):
        del arrays["world_T_head"]
    content = npz_bytes(arrays)
    assert_usable_or_refused(written(folder / "a.npz", data.draw(st.just(content) | mutated(content))), forecaster)


@pytest.fixture(scope="module")
def episode(folder):
    return write_egodex(folder / "whole.hdf5", 5).read_bytes()


@given(st.data())
def test_any_hdf5(folder, forecaster, episode, data):
    assert_usable_or_refused(written(folder / "a.hdf5", data.draw(mutated(episode))), forecaster)
