import csv
import json
from itertools import count, islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.datasets.find import is_held_out, open_dataset
from ego_forecast_ros.training.usst.motion_data import load_sources

from headsets import csv_text, motion, write_npz

# An uneven 72 Hz, with a gap of a second.
TIMES_S = np.delete(np.arange(360) / 72 + np.random.default_rng(0).uniform(0, 0.004, 360), np.s_[150:222])


@pytest.fixture
def take(tmp_path):
    path = tmp_path / "take.csv"
    path.write_text(csv_text(TIMES_S, "unity"))
    return str(path)


def test_evaluate_scores_a_log_against_its_own_future(take, tmp_path):
    assert main(["evaluate", str(tmp_path), "--axes", "Unity", "--out", str(tmp_path / "report")]) == 0
    (scores,) = json.loads((tmp_path / "report/report.json").read_text())["recordings"]
    assert (scores["frames"], scores["image"], scores["masks"]) == (len(TIMES_S), None, None)
    rows = {row["method"]: row for row in scores["world"]["rows"] if row["horizon_s"] == 1}
    starts_s = np.concatenate([times_s[times_s < times_s[-1] - 1][4:] for times_s in np.split(TIMES_S, [150])])
    travel_m = np.linalg.norm(motion(starts_s + 1)[1] - motion(starts_s)[1], axis=2)
    assert rows["hold still"]["fde"]["value"] == pytest.approx(travel_m.mean(), rel=0.02)
    assert rows["forecast"]["ade"]["value"] < rows["hold still"]["ade"]["value"]


def sources(folder):
    training, validation = load_sources(open_dataset(folder), np.random.default_rng(0))
    return [next(iter(split.values())) for split in (training, validation)]


def test_training_reads_a_log_at_30_hz_and_never_across_a_gap(tmp_path):
    (motion_1, motion_2) = open_dataset(write_npz(tmp_path / "a.npz", TIMES_S)).motions(tmp_path / "a.npz")
    for stretch, start_s in ((motion_1, TIMES_S[0]), (motion_2, TIMES_S[150])):
        poses, palms_m = motion(start_s + np.arange(len(stretch.palms_m)) / 30)
        assert_allclose(stretch.palms_m, palms_m, atol=1e-3)
        assert_allclose(stretch.world_T_head, poses, atol=1e-3)


NEVER_HELD_OUT = list(islice((f"s{number}" for number in count() if not is_held_out(f"s{number}")), 7))
ALWAYS_HELD_OUT = list(islice((f"s{number}" for number in count() if is_held_out(f"s{number}")), 2))


@pytest.mark.parametrize("folder", ["", "motion/train/lab"])
@pytest.mark.parametrize("names", [NEVER_HELD_OUT, ALWAYS_HELD_OUT, ["ann_1", "ann_2"]])
def test_any_two_recordings_train_and_validate(tmp_path, folder, names):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    write_npz(tmp_path / folder / "short_1.npz", np.arange(10) / 30)
    for name in names:
        write_npz(tmp_path / folder / f"{name}_0.npz", np.arange(43) / 30)
    training, validation = sources(tmp_path)
    assert len(validation.anywhere) == 2 * 10  # each hand's samples in one file
    assert len(training.anywhere) == 2 * 10 * (len(names) - 1)


def test_a_corpus_has_its_axes_checked_too(tmp_path):
    (tmp_path / "motion/train/lab").mkdir(parents=True)
    write_npz(tmp_path / "motion/train/lab/ann_0.npz", TIMES_S, "openxr")
    with pytest.raises(EgoForecastError, match="behind the head"):
        sources(tmp_path)
    assert all(load_sources(open_dataset(tmp_path, "openxr"), np.random.default_rng(0)))


def test_one_recording_is_split_in_time(tmp_path):
    training, validation = sources(write_npz(tmp_path / "a.npz", np.arange(300) / 30))
    tracked_rows = [np.isfinite(source.tracks.rows[:, 0]).sum() for source in (training, validation)]
    assert sum(tracked_rows) == 300 and len(training.anywhere) > 5 * len(validation.anywhere) > 0


def test_train_takes_logs_for_the_3d_model_only(take, tmp_path, capsys):
    options = ["--data", take, "--out", str(tmp_path / "models"), "--steps=2", "--batch-size=8", "--init=shipped"]
    assert main(["train", "usst_image", *options]) == 1
    assert "has no images" in capsys.readouterr().err
    assert main(["train", "usst", "--axes=unity", *options]) == 0
    assert main(["evaluate", take, "--axes=unity", "--duration=0.2", "--models", str(tmp_path / "models")]) == 0
    assert "usst is " in capsys.readouterr().out


def test_run_writes_forecasts_and_zones(take, tmp_path):
    zones = tmp_path / "zones.yaml"
    zones.write_text("frame: room\nzones:\n  - {name: table, position_m: [0.2, 1.2, -0.4], radius_m: 0.2}\n")
    command = ["run", take, "--axes=unity", "--zones", str(zones), "--duration=1", "--out", str(tmp_path / "out")]
    assert main(command) == 0
    with np.load(tmp_path / "out/forecasts.npz") as arrays:
        assert_allclose(arrays["palms_m"], motion(TIMES_S[: len(arrays["palms_m"])])[1], atol=1e-5)
        assert np.isfinite(arrays["positions_m"][-1]).all() and "future_masks" not in arrays
    with (tmp_path / "out/zones.csv").open() as file:
        assert {row["state"] for row in csv.DictReader(file)} == {"occupied"}
    assert main(command) == 0  # it is already done
    assert main([*command, "--axes=ros"]) == 1
