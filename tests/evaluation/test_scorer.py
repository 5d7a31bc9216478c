"""The scorer, on motion whose errors are known exactly."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ego_forecast_ros.evaluation.frame_record import FrameRecord
from ego_forecast_ros.evaluation.report.tables import comparison
from ego_forecast_ros.evaluation.report.verdict import verdict
from ego_forecast_ros.evaluation.scorer import Scorer
from ego_forecast_ros.support.faults import Cause
from ego_forecast_ros.support.timing import OFFSETS_S

from helpers import row, stamp

TIMES_S = np.append(0, OFFSETS_S)[:, None]


def steady(index, rate_hz=30, bias_m=0.02, sigma_m=0.01, **changes):
    """Both hands move along x at 0.3 m/s, and each forecast is off along y by `bias_m`."""
    paths_m = np.tile((index / rate_hz + TIMES_S) * [0.3, 0, 0] + (TIMES_S > 0) * [0, bias_m, 0], (2, 1, 1))
    covariances_m2 = np.tile(sigma_m**2 * np.eye(3), (2, 30, 1, 1))
    return replace(FrameRecord(stamp(index, rate_hz), ("forecast",) * 2, paths_m, covariances_m2), **changes)


def score(records):
    scorer = Scorer()
    for record in records:
        scorer.add(record)
    scorer.finish()
    return scorer.summary()


def figure(summary, method, key, horizon_s=1.0, part="world"):
    return row(summary[part]["rows"], method=method, horizon_s=horizon_s)[key]["value"]


@pytest.mark.parametrize("rate_hz", [15, 30, 60])
def test_errors_on_a_steady_motion_are_exact(rate_hz):
    summary = score(steady(index, rate_hz) for index in range(40 * rate_hz))
    assert [figure(summary, "forecast", key) for key in ("ade", "fde")] == pytest.approx([0.02, 0.02])
    assert figure(summary, "hold still", "fde") == pytest.approx(0.3)
    assert figure(summary, "hold still", "ade", 0.5) == pytest.approx(0.3 * 8 / 30, rel=0.005)
    assert figure(summary, "constant velocity", "fde") < 0.002  # the first frames have no velocity
    assert figure(summary, "damped velocity", "fde") == pytest.approx(0.3 - 0.09 * (1 - 0.9**30), rel=0.005)
    assert figure(summary, "forecast", "coverage") == 1
    assert figure(summary, "forecast", "radius") == pytest.approx(0.027955, rel=1e-3)
    assert figure(summary, "hold still", "radius") == pytest.approx(0.3, rel=0.03)
    assert row(summary["world"]["rows"], method="forecast", horizon_s=1.0)["outcomes"] == 2 * 39 * rate_hz


def test_gaussian_errors_are_reported_as_calibrated_within_their_interval():
    rng = np.random.default_rng(0)
    records = [steady(index, bias_m=0) for index in range(1500)]
    for record in records:
        record.paths_m[:, 1:] += rng.normal(0, 0.01, (2, 1, 3))
    world = score(records)["world"]
    assert_allclose(world["calibration"]["1 s"], world["calibration"]["x"], atol=0.03)
    low, high = row(world["rows"], method="forecast", horizon_s=1.0)["ade"]["interval"]
    assert low < 0.01 * 2 * np.sqrt(2 / np.pi) < high < 1.05 * low


def test_missing_the_hard_forecasts_never_improves_a_score():
    made = [steady(index, bias_m=0.08 if index % 10 == 0 else 0.01) for index in range(300)]
    without_hard = list(made)
    for index in range(10, 300, 10):
        without_hard[index] = FrameRecord(stamp(index))
    whole = score(made)
    evasive = score(without_hard)
    assert figure(evasive, "forecast", "ade") > figure(whole, "forecast", "ade")
    assert figure(evasive, "forecast", "coverage", 0.1) <= figure(whole, "forecast", "coverage", 0.1) + 1e-9
    assert evasive["world"]["missed"] == 58
    assert evasive["states"]["dropped"] == pytest.approx(29 / 300)


def test_no_outcome_is_taken_from_across_a_break_in_the_odometry():
    records = [steady(index) for index in range(200)]
    records[100] = FrameRecord(stamp(100), ("odometry lost",) * 2)
    for record in records[101:]:
        record.paths_m += 5
    assert figure(score(records), "forecast", "fde") == pytest.approx(0.02)


def test_no_outcome_is_taken_from_across_the_jump_of_a_recovered_pose():
    records = [steady(index) for index in range(200)]
    for record in records[:100]:
        record.faults = frozenset([Cause.POSE_NOT_RECOVERED])
        record.paths_m += 0.3
    assert figure(score(records), "forecast", "fde") == pytest.approx(0.02)


def test_mask_scores_on_a_sliding_square_are_exact():
    def square(index):
        masks = np.zeros((2, 48, 64), np.float32)
        masks[1, 10:20, index : index + 20] = 1
        return masks

    def forecast(index):
        return np.array([square(index + 1)[1], square(index + 20)[1], square(index)[1]])

    summary = score(
        FrameRecord(stamp(n), ("no depth",) * 2, masks=square(n), future_masks=forecast(n)) for n in range(40)
    )
    assert figure(summary, "forecast", "f1", 1 / 30, "masks") == 100
    assert figure(summary, "forecast", "precision", 0.5, "masks") == 75
    assert figure(summary, "forecast", "recall", 0.5, "masks") == 75
    assert figure(summary, "hold still", "f1", 0.5, "masks") == 25
    assert figure(summary, "forecast", "f1", 1.0, "masks") == 0


def trembling(index):
    """A palm that jumps 1 cm back and forth, so that velocity misleads. The forecast overshoots by a little."""
    record = steady(index, sigma_m=0.02)
    record.paths_m[:] = [0.01 * (index // 2 % 2), 0, 0]
    record.paths_m[:, 1:, 1] = 0.004
    return record


def test_the_verdict_is_against_the_best_baseline_and_names_regions_that_are_too_wide():
    summary = score(map(trembling, range(330))) | {"name": "take", "partial": False}
    assert figure(summary, "forecast", "ade_over_damped") < 0.5
    expected = (0.004 + np.hypot(0.004, 0.01)) / 0.01  # the palm is 1 cm away at about half of the steps
    assert figure(summary, "forecast", "ade_over_best") == pytest.approx(expected, rel=0.03)
    headline, regions = verdict(summary)
    assert headline.startswith('In 3D, the forecast loses to the best baseline, "hold still": over 1 s, 1.4')
    assert "wider than one fixed sphere" in regions
    cells = dict(zip(*comparison([summary]), strict=True))
    assert cells["3D ADE / best"].startswith("1.4")
    assert float(cells["radius / sphere"]) == pytest.approx(0.0559 / 0.01, rel=0.03)


def test_a_good_forecast_with_tight_regions_gets_one_sentence():
    def circling(index):
        angles_rad = 3 * (index / 30 + TIMES_S)
        path_m = 0.1 * np.hstack([np.cos(angles_rad), np.sin(angles_rad), 0.01 * (TIMES_S > 0)])
        return steady(index, sigma_m=0.001, paths_m=np.array([path_m, path_m]))

    (headline,) = verdict(score(map(circling, range(330))))
    assert headline.startswith("In 3D, the forecast beats the best baseline")


def test_masks_that_only_beat_holding_still_lose_to_the_recent_average():
    def wandering(index):
        """A hand with a home, which it leaves in one frame of seven."""
        masks = np.zeros((2, 48, 64), np.float32)
        left = 40 if index % 7 == 0 else 10
        masks[1, 10:30, left : left + 20] = 1
        forecast = masks[1].copy()
        forecast[10:20, 10:30] = 1
        return FrameRecord(stamp(index), ("no depth",) * 2, masks=masks, future_masks=np.array([forecast] * 3))

    summary = score(map(wandering, range(330)))
    f1 = {name: figure(summary, name, "f1", 1.0, "masks") for name in ("hold still", "forecast", "recent average")}
    assert f1["hold still"] < f1["forecast"] < f1["recent average"]
    assert figure(summary, "forecast", "f1_over_best", 1.0, "masks") == f1["forecast"] - f1["recent average"]
    assert verdict(summary)[0].startswith('In masks, the forecast loses to the best baseline, "recent average"')


def test_a_report_of_an_earlier_release_is_judged_by_its_best_baseline_too():
    (stored,) = json.loads(Path(__file__).with_name("report_0.3.1.json").read_text())["recordings"]
    forecast, still = (row(stored["world"]["rows"], method=name, horizon_s=1.0) for name in ("forecast", "hold still"))
    forecast["ade"]["interval"] = [0, 1]
    still["ade"]["value"] = forecast["ade"]["value"] / 4
    assert '4.00 times that of the best baseline, "hold still": score it again' in verdict(stored)[0]


def test_a_baseline_without_any_error_is_said_to_have_none():
    still = [steady(index, paths_m=np.zeros((2, 31, 3))) for index in range(40)]
    assert verdict(score(still))[0] == 'In 3D, the best baseline, "hold still", makes no error at all.'
