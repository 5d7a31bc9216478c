"""Made-up close-range work, for the kinds of motion that the recorded studies lack."""

import numpy as np

from ego_forecast_ros.geometry.poses import look_at
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.support.timing import STEP_HZ

FRAMES = 20 * STEP_HZ
TIMES_S = np.arange(FRAMES) / STEP_HZ


def synthetic_work(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return palms (N, 2, 3) and world_T_head (N, 4, 4) of one person, with a pace and a style of their own."""
    pace_s, reach_m, pause = rng.lognormal(np.log([0.8, 0.07, 0.6]), [0.35, 0.7, 0.8])
    own_m = [_reaches(rng, pace_s, min(reach_m, 0.2), pause * rng.lognormal(0, 0.7)) for _ in range(3)]
    together = rng.random() ** 2
    palms_m = np.stack([(1 - together) * own_m[hand] + together * own_m[2] for hand in (0, 1)], 1)
    for hand in (0, 1):
        palms_m[:, hand] += _reaches(rng, 0.6 * pace_s, reach_m * rng.uniform(0, 0.2), pause / 2) + _strokes(rng)
    palms_m += np.outer([-1, 1], [rng.uniform(0.06, 0.18), 0, 0])

    lead_frames = rng.integers(-3, 10)
    watched_m = palms_m.mean(1)[(np.arange(FRAMES) + lead_frames).clip(0, FRAMES - 1)]
    gaze_m = rng.uniform(0, 0.8) * watched_m + _reaches(rng, pace_s, 0.04 * rng.random(), 1) + rng.normal(0, 0.06, 3)
    head_m = rng.uniform((-0.05, 0.25, 0.2), (0.05, 0.5, 0.45)) + rng.uniform(0, 0.3) * gaze_m
    head_m += _reaches(rng, 2 * pace_s, 0.015 * rng.random(), 0)
    if rng.random() < 0.25:
        gaze_m[:], head_m[:] = gaze_m.mean(0), head_m.mean(0)
    return palms_m, np.array([look_at(*pair, UP) for pair in zip(head_m, gaze_m, strict=True)])


def _reaches(rng: np.random.Generator, pace_s: float, reach_m: float, pause: float) -> np.ndarray:
    """Minimum-jerk moves, arched, between a few places. Some start before the last has ended."""
    places_m = rng.normal(0, reach_m, (rng.integers(2, 12), 3)) * (1, rng.uniform(0.2, 1), 0.8)
    track_m, at_m, time_s, arch = np.zeros((FRAMES, 3)), np.zeros(3), -1.0, rng.uniform(0, 1)
    while time_s < TIMES_S[-1]:
        move_m = rng.choice(places_m) + rng.normal(0, 0.15 * reach_m, 3) - at_m
        length_m = np.linalg.norm(move_m)
        duration_s = pace_s * rng.lognormal(0, 0.25) * (length_m / (2 * reach_m + 1e-9)) ** 0.3 + 0.1
        share = ((TIMES_S - time_s) / duration_s).clip(0, 1)[:, None] ** rng.uniform(0.75, 1.1)
        eased = share**3 * (10 - 15 * share + 6 * share**2)
        track_m += eased * move_m + eased * (1 - eased) * length_m * (arch * UP + rng.normal(0, 0.3, 3))
        at_m, time_s = at_m + move_m, time_s + duration_s * (rng.uniform(0.55, 1) + rng.exponential(pause))
    return track_m


def _strokes(rng: np.random.Generator) -> np.ndarray:
    """Bouts of stirring, wiping or turning a screw."""
    knots = np.linspace(0, TIMES_S[-1], 11)
    size_m = np.interp(TIMES_S, knots, rng.random(11) < 0.5) * rng.lognormal(np.log(0.01), 0.7) * (rng.random() < 0.3)
    rate_hz = rng.uniform(0.5, 2.5) * np.interp(TIMES_S, knots, rng.lognormal(0, 0.2, 11))
    phase_rad = 2 * np.pi * rate_hz.cumsum() / STEP_HZ
    return (size_m * np.array([np.sin(phase_rad), rng.random() * np.cos(phase_rad)])).T @ rng.normal(0, 0.6, (2, 3))
