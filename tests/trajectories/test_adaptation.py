import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ego_forecast_ros import EgoForecastError, TrajectoryForecaster
from ego_forecast_ros.trajectories import memory
from ego_forecast_ros.trajectories.adaptation import Adapter, Prediction
from ego_forecast_ros.trajectories.baselines import extrapolate
from ego_forecast_ros.trajectories.outcomes import Outcomes

from helpers import call, stamp

NOISE_M = (0.002, 0.002, 0.004)


def habit(frames, seed=0):
    """A right hand that draws the same odd figure every three seconds: true and observed palms."""
    phase = 2 * np.pi * np.arange(frames) / 90
    right_m = 0.08 * np.column_stack([np.sin(phase) ** 3, np.sin(2 * phase + 1), np.cos(3 * phase) / 2]) + (
        0.1,
        0.1,
        0.45,
    )
    truth_m = np.stack([right_m * np.nan, right_m], 1)
    return truth_m, truth_m + np.random.default_rng(seed).normal(0, NOISE_M, truth_m.shape)


def stream(forecaster, truth_m, seen_m, first=0):
    """Return the right hand's error and whether its region held the outcome, by frame and step."""
    forecasts = [forecaster.step(stamp(first + n), np.eye(4), palms_m) for n, palms_m in enumerate(seen_m)][:-30]
    misses_m = np.array([f.positions_m[1] - truth_m[n + 1 : n + 31, 1] for n, f in enumerate(forecasts)])[..., None]
    distances2 = (misses_m * np.linalg.solve([f.covariances_m2[1] for f in forecasts], misses_m)).sum((2, 3))
    return np.linalg.norm(misses_m, axis=(2, 3)), distances2 <= 7.815


@pytest.fixture(scope="module")
def practised(tmp_path_factory):
    forecaster, path = TrajectoryForecaster("cpu"), tmp_path_factory.mktemp("profiles") / "Zoë 1.npz"
    errors_m, covered = stream(forecaster, *habit(3600))
    forecaster.save_profile(path)
    return errors_m, covered, forecaster.skill, path


def test_a_habit_is_learned_and_the_running_figures_say_so(practised):
    errors_m, covered, skill, _ = practised
    fixed_m, _ = stream(TrajectoryForecaster("cpu", adapt=False), *habit(400))
    assert errors_m[-900:].mean() < 0.4 * fixed_m[100:].mean()
    assert covered[-900:].mean() > 0.9
    assert skill.error_m == pytest.approx(errors_m[-1500:].mean(), rel=0.6)
    assert skill.error_m < 0.5 * skill.baseline_error_m
    assert skill.hidden_share == 0


def test_a_replay_is_deterministic(practised):
    assert_array_equal(stream(TrajectoryForecaster("cpu"), *(a[:400] for a in habit(3600)))[0], practised[0][:370])


def test_a_profile_brings_the_habit_back_and_a_reset_forgets_it(practised):
    forecaster = TrajectoryForecaster("cpu")
    forecaster.load_profile(practised[3])
    assert stream(forecaster, *habit(120, 1))[0][50:].mean() < 1.3 * practised[0][-900:].mean()
    forecaster.reset_profile()
    assert_array_equal(stream(forecaster, *habit(120))[0], stream(TrajectoryForecaster("cpu"), *habit(120))[0])


def test_a_profile_is_read_and_written_in_another_thread_while_steps_go_on(practised, tmp_path):
    forecaster, alone = TrajectoryForecaster("cpu"), TrajectoryForecaster("cpu")
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(forecaster.read_profile, practised[3])
        assert_array_equal(stream(forecaster, *habit(120))[0], stream(alone, *habit(120))[0])
        forecaster.use_profile(reading.result())
        copy = forecaster.copy_profile()
        alone.load_profile(practised[3])
        assert_array_equal(stream(forecaster, *habit(120))[0], stream(alone, *habit(120))[0])
        pool.submit(copy.write, tmp_path / "copy.npz").result()
    with np.load(tmp_path / "copy.npz") as written, np.load(practised[3]) as original:
        assert list(written) == list(original)
        for name in original:
            assert_array_equal(written[name], original[name])


@pytest.mark.parametrize("damage", ["text", "cut", "another npz", "newer", "not finite"])
def test_a_file_that_is_no_profile_is_neither_read_nor_replaced(practised, tmp_path, damage):
    path, whole = tmp_path / "file.npz", dict(np.load(practised[3]))
    changes = {
        "another npz": {"kind": "x"},
        "newer": {"format_version": 99},
        "not finite": {"log_sizes": np.full(30, np.nan)},
    }
    np.savez(path, **whole | changes.get(damage, {}))
    before = {"text": b"mine", "cut": path.read_bytes()[:5000]}.get(damage, path.read_bytes())
    path.write_bytes(before)
    for action in (TrajectoryForecaster("cpu").load_profile, TrajectoryForecaster("cpu").save_profile):
        with pytest.raises(EgoForecastError, match="not a wearer's profile"):
            action(path)
    assert path.read_bytes() == before


def test_glitches_do_not_poison_it(practised):
    forecaster, rng = TrajectoryForecaster("cpu"), np.random.default_rng(2)
    forecaster.load_profile(practised[3])
    truth_m, seen_m = habit(900)
    seen_m += rng.normal(0, 1, seen_m.shape) * rng.choice([0, 0.05, 0.3, 30], (900, 1, 1), p=[0.94, 0.03, 0.02, 0.01])
    stream(forecaster, truth_m, seen_m)
    errors_m, covered = stream(forecaster, *habit(200, 3), first=2000)
    assert errors_m[50:].mean() < 2 * practised[0][-900:].mean()
    assert covered[50:].mean() > 0.9


def wander(frames, seed=0):
    """Palms whose velocity decays by 0.9 a step and is kicked at random, so damped velocity is the best forecast."""
    kicks_m, velocities_m = np.random.default_rng(seed).normal(0, 0.002, (frames, 2, 3)), [np.zeros((2, 3))]
    for kick_m in kicks_m:
        velocities_m.append(0.9 * velocities_m[-1] + kick_m)
    return np.cumsum(velocities_m, 0), np.array(velocities_m, np.float32)


def adapt(palms_m, velocities_m, network, sigma_m, hidden=lambda n: False, embed=None):
    """Drive an adapter with a stand-in for the network. Returns it, its errors, and its coverage of all outcomes."""
    adapter, rng, rows = Adapter(), np.random.default_rng(0), []
    factors = np.tile((sigma_m * (np.arange(1, 31) / 30) ** 1.2)[:, None, None] * np.eye(3), (2, 1, 1, 1))
    for n in range(len(palms_m) - 30):
        adapter.learn(adapter.observe(stamp(n), palms_m[n] * (np.nan if hidden(n) else 1)))
        if not hidden(n):
            outputs = network(velocities_m[n]), factors, embed(velocities_m[n]) if embed else rng.normal(size=(2, 32))
            prediction = Prediction(np.zeros((2, 1, 1)), *outputs, velocities_m[n], np.tile(np.eye(3), (2, 1, 1)))
            offsets_m, spread = adapter.adapt(stamp(n), palms_m[n], np.ones(2, bool), prediction)
            miss_m = palms_m[n + 30] - palms_m[n] - offsets_m[:, -1]
            distances2 = np.square(miss_m / spread[:, -1, :1, 0]).sum(1)
            rows.append((np.linalg.norm(miss_m, axis=1).mean(), (distances2 <= 7.815).mean()))
    return adapter, *np.transpose(rows)


def damped(velocities_m):
    return extrapolate(velocities_m, 0.9, 30)


def test_it_leans_on_damped_velocity_when_the_network_is_worse():
    _, errors_m, _ = adapt(*wander(4000), lambda v: extrapolate(-v, 0.95, 30) + 0.05, 0.08)
    _, best_m, _ = adapt(*wander(4000), damped, 0.08)
    assert errors_m[:30].mean() > 1.5 * best_m[:30].mean()
    assert errors_m[2000:].mean() < 1.05 * best_m[2000:].mean()


def test_adapting_for_a_few_seconds_costs_a_good_forecast_next_to_nothing():
    """Damped velocity is the best forecast of these palms, so all that brief work can teach is chance."""
    errors_m = []
    for seed in range(12):
        palms_m, velocities_m = wander(180, seed)
        _, adapted_m, _ = adapt(palms_m, velocities_m, damped, 0.08, embed=lambda v: v)
        misses_m = palms_m[30:-1] - palms_m[:-31] - damped(velocities_m[:-31])[:, :, -1]
        errors_m.append([adapted_m[45:150].mean(), np.linalg.norm(misses_m, axis=2)[45:150].mean()])
    adapted_m, fixed_m = np.mean(errors_m, 0)
    assert adapted_m < 1.03 * fixed_m


@pytest.mark.parametrize("sigma_m", [0.03, 0.2])
def test_regions_of_the_wrong_size_come_to_hold_95_percent_in_bounded_memory(sigma_m, monkeypatch):
    monkeypatch.setattr(memory, "CAPACITY", 512)
    adapter, _, covered = adapt(*wander(7000), damped, sigma_m)
    assert 0.92 < covered[3000:].mean() < 0.975
    assert_allclose(adapter.skill.coverage, 0.95, atol=0.02)
    assert len(adapter.memory) == 512


def test_outcomes_that_leave_the_view_are_corrected_for(monkeypatch):
    palms_m, velocities_m = wander(7000)
    travel_m = np.linalg.norm(palms_m - np.roll(palms_m, 20, 0), axis=2).max(1)
    adapter, _, covered = adapt(palms_m, velocities_m, damped, 0.08, lambda n: travel_m[n] > 0.145)
    assert adapter.skill.hidden_share > 0.1
    monkeypatch.setattr(Outcomes, "_impute", lambda *_: np.full((2, 3), np.nan))  # which drops them
    _, _, naive = adapt(palms_m, velocities_m, damped, 0.08, lambda n: travel_m[n] > 0.145)
    assert covered[2000:].mean() > max(naive[2000:].mean() + 0.03, 0.9)


def test_a_full_memory_wakes_no_blas_thread():
    program = """
import os, pathlib, time, numpy as np
from ego_forecast_ros.trajectories.memory import CAPACITY
from ego_forecast_ros.trajectories.memory import Memory
def others():
    tasks = (task for task in pathlib.Path("/proc/self/task").iterdir() if task.name != str(os.getpid()))
    return [(task / "schedstat").read_text() for task in tasks]
memory, keys = Memory(), np.random.default_rng(0).random((CAPACITY, 256), "f4")
for key in keys:
    memory.add(0, np.zeros((30, 3)), key, 0)
while (before := others()) != (time.sleep(0.3) or others()):
    pass
memory.correction(keys[:2])
time.sleep(0.1)
print(others() == before)
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    assert call(sys.executable, "-c", program, env=environment).strip() == "True"
