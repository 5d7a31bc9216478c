"""Damaged weights are refused by name."""

import json
import shutil

import pytest

from ego_forecast_ros import EgoForecastError, Forecaster
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.weights import MODEL_NAMES, SHIPPED_MODELS, WEIGHTS_SUFFIXES
from ego_forecast_ros.runtimes.find import read_weights


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODELS, tmp_path / "models")


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64 * 1024))


def remove_digests(folder):
    for path in folder.glob("*.json"):
        card = json.loads(path.read_text())
        del card["sha256"]
        path.write_text(json.dumps(card))


@pytest.mark.parametrize("suffix", WEIGHTS_SUFFIXES)
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_a_damaged_file_is_refused_by_both_runtimes(folder, name, suffix):
    zero_the_middle(folder / f"{name}{suffix}")
    with pytest.raises(EgoForecastError, match=f"{name}{suffix}: it is damaged"):
        Forecaster("cpu", folder)
    with pytest.raises(EgoForecastError, match=f"{name}{suffix}: it is damaged"):
        load_network(read_weights(folder)[name])


def test_another_models_file_is_refused(folder):
    shutil.copy(folder / "usst_image.onnx", folder / "usst.onnx")
    with pytest.raises(EgoForecastError, match=r"usst\.onnx: .* from another model"):
        Forecaster("cpu", folder)


def test_the_cpu_needs_no_npz(folder):
    (folder / "usst.npz").unlink()
    assert Forecaster("cpu", folder).weights["usst"].state_path.parent == folder


def test_cards_without_digests_still_load_and_the_npz_checks_itself(folder):
    remove_digests(folder)
    assert Forecaster("cpu", folder).weights["usst"].state_path.parent == folder
    assert load_network(read_weights(folder)["usst"]).dimensions == 3
    zero_the_middle(folder / "usst.npz")
    with pytest.raises(EgoForecastError, match=r"usst\.npz is not a network's weights"):
        load_network(read_weights(folder)["usst"])


@pytest.mark.parametrize("digests", [None, "abc", [".onnx"], {".onxx": "abc"}])
def test_malformed_digests_are_refused_rather_than_skipped(folder, digests):
    path = folder / "usst.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sha256": digests}))
    with pytest.raises(EgoForecastError, match=r"usst\.json: its sha256"):
        read_weights(folder)
