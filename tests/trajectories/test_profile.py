from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ego_forecast_ros import TrajectoryForecaster
from ego_forecast_ros.runtimes.select import load_networks

from bounded import mutated, npy_header, npz_bytes, refusal
from helpers import stamp

MAX_BYTES = 32 << 20  # an adapter itself takes about 15 MB
# The keys, shapes and types of format version 1.
SAVED = {
    "kind": "ego_forecast profile",
    "format_version": 1,
    "features": np.resize(np.linspace(-2, 2, 17, dtype=np.float16), (13, 48, 30)),
    "futures": np.ones((13, 30, 3), np.float32),
    "count": 13,
    "log_sizes": np.linspace(-1.5, 2, 30),
    "evidence": np.tile(np.eye(4, 5), (30, 1, 1)),
}
# What version 2 adds.
IN_IMAGE = {
    "palm_evidence": np.eye(6, 36),
    "mask_evidence": np.tile(np.eye(4, 5), (3, 1, 1)),
    "palm_outcomes": np.array(7.5),
    "mask_outcomes": np.array(3.0),
    "mask_overlaps": np.full((2, 3), 40.0),
    "mask_areas": np.full((2, 3), 90.0),
}
CURRENT = SAVED | {"format_version": 2} | IN_IMAGE


@pytest.fixture(scope="module")
def forecaster():
    return TrajectoryForecaster("cpu")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("profile") / "file.npz"


@pytest.mark.parametrize("samples", [0, 13])
@pytest.mark.parametrize("stored", [SAVED, CURRENT], ids=["version 1", "version 2"])
def test_a_stored_profile_is_read_and_written_whole(forecaster, tmp_path, stored, samples):
    saved = stored | {name: SAVED[name][:samples] for name in ("features", "futures")}
    np.savez(tmp_path / "old.npz", **saved)
    forecaster.load_profile(tmp_path / "old.npz")
    forecaster.save_profile(tmp_path / "new.npz")
    with np.load(tmp_path / "new.npz") as written:
        assert list(written) == list(CURRENT)
        nothing_learned = {name: 0 * array for name, array in IN_IMAGE.items()}
        for name, value in (nothing_learned | saved | {"format_version": 2}).items():
            np.testing.assert_array_equal(written[name], value, strict=True)


def test_reading_never_runs_a_network_that_threads_cannot_share(path):
    (usst,), _ = load_networks(["usst"], "cpu")
    on_gpu = Mock(weights=usst.weights)
    np.savez(path, **SAVED)
    assert len(TrajectoryForecaster(network=on_gpu).read_profile(path).adapter.memory) == 13
    on_gpu.assert_not_called()


BAD_ARRAYS = [
    *((name, npy_header((10**13,))) for name in CURRENT),
    ("features", npy_header((10**9, 48, 30), "<f2")),
    ("features", np.full((13, 48, 30), 1e30)),
    ("features", np.full((13, 48, 30), 89.0)),
    ("futures", SAVED["futures"][1:]),
    ("futures", SAVED["futures"] * np.inf),
    ("count", -150),
    ("log_sizes", np.full(30, -50.0)),
    ("evidence", -SAVED["evidence"]),
    ("palm_evidence", -IN_IMAGE["palm_evidence"]),
    ("mask_evidence", IN_IMAGE["mask_evidence"] * np.nan),
    ("palm_outcomes", -1.0),
]


@pytest.mark.parametrize(("name", "array"), BAD_ARRAYS, ids=[name for name, _ in BAD_ARRAYS])
def test_an_array_that_was_never_learned_is_refused_by_name(forecaster, path, name, array):
    path.write_bytes(npz_bytes(CURRENT | {name: array}))
    assert f"is not a wearer's profile: `{name}`" in refusal(forecaster.load_profile, path, MAX_BYTES)


@st.composite
def with_odd_values(draw):
    name = draw(st.sampled_from(["features", "futures", "count", "log_sizes", "evidence"]))
    array = np.array(SAVED[name], float)
    start = draw(st.integers(0, array.size - 1))
    array.flat[start :: draw(st.integers(1, 50))] = draw(st.floats() | st.floats(-100, 100))
    with np.errstate(all="ignore"):
        return npz_bytes(SAVED | {name: array.astype(draw(st.sampled_from(["f2", ">f4", "f8", "i1", "u8"])))})


@settings(max_examples=25)
@given(mutated(npz_bytes(SAVED)) | with_odd_values())
def test_any_file_is_refused_or_gives_usable_forecasts(forecaster, path, data):
    path.write_bytes(data)
    if refusal(forecaster.load_profile, path, MAX_BYTES) is None:
        for index in range(38):  # until it has learned from an outcome
            forecast = forecaster.step(stamp(index), np.eye(4), [[-0.1, 0, 0.4], [0.1, index / 300, 0.4]])
        assert np.isfinite(forecast.positions_m).all()
        assert np.linalg.eigvalsh(forecast.covariances_m2).min() > 0
