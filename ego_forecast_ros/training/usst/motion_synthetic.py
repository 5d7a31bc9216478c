"""Synthetic close-range work, for the kinds of motion that the recorded studies lack.

Every distribution here is empirical. Each is drawn once, into a variable that names it.
"""

import numpy as np

from ego_forecast_ros.geometry.poses import look_at
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.support.timing import STEP_HZ

DURATION_S = 20
FRAMES = DURATION_S * STEP_HZ
TIMES_S = np.arange(FRAMES) / STEP_HZ

# A person's style is log-normal: how long a reach takes, how far it goes, and the pause after it, in reach times.
STYLE_MEDIANS = (0.8, 0.07, 0.6)
STYLE_LOG_STDS = (0.35, 0.7, 0.8)
MAX_REACH_M = 0.2
MIN_REACH_DURATION_S = 0.1
DURATION_EXPONENT = 0.3  # a reach's duration grows with this power of its length
FIXED_HEAD_PROBABILITY = 0.25
HEAD_BOX_M = ((-0.05, 0.25, 0.2), (0.05, 0.5, 0.45))  # where the head rests, relative to the work
STROKES_PROBABILITY = 0.3
STROKE_KNOTS = 11  # the times at which a bout of strokes may start or stop


def synthetic_work(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return palms (N, 2, 3) and world_T_head (N, 4, 4) of one random person."""
    duration_s, reach_m, pause = rng.lognormal(np.log(STYLE_MEDIANS), STYLE_LOG_STDS)
    palms_m = _palms(rng, duration_s, reach_m, pause)
    return palms_m, _head_poses(rng, palms_m, duration_s)


def _palms(rng: np.random.Generator, duration_s: float, reach_m: float, pause: float) -> np.ndarray:
    """Each hand blends its own reaches with reaches that both make, and adds small corrections and strokes."""
    tracks_m = []
    for _ in range(3):
        track_pause = pause * rng.lognormal(0, 0.7)
        tracks_m.append(_reaches(rng, duration_s, min(reach_m, MAX_REACH_M), track_pause))
    *own_m, shared_m = tracks_m
    coupling = rng.random() ** 2
    palms_m = np.stack([(1 - coupling) * track_m + coupling * shared_m for track_m in own_m], axis=1)
    for hand in (0, 1):
        correction_duration_s = 0.6 * duration_s
        correction_m = reach_m * rng.uniform(0, 0.2)
        corrections_m = _reaches(rng, correction_duration_s, correction_m, pause / 2)
        palms_m[:, hand] += corrections_m + _strokes(rng)
    half_separation_m = rng.uniform(0.06, 0.18)
    palms_m += np.outer([-1, 1], [half_separation_m, 0, 0])
    return palms_m


def _head_poses(rng: np.random.Generator, palms_m: np.ndarray, duration_s: float) -> np.ndarray:
    """The gaze partly follows the hands, usually a little ahead of them, and the head leans towards the gaze."""
    lead_frames = rng.integers(-3, 10)
    watched_frames = (np.arange(FRAMES) + lead_frames).clip(0, FRAMES - 1)
    watched_m = palms_m.mean(1)[watched_frames]
    gaze_gain = rng.uniform(0, 0.8)
    glance_m = 0.04 * rng.random()
    glances_m = _reaches(rng, duration_s, glance_m, pause=1)
    gaze_offset_m = rng.normal(0, 0.06, 3)
    gaze_m = gaze_gain * watched_m + glances_m + gaze_offset_m

    rest_m = rng.uniform(*HEAD_BOX_M)
    lean_gain = rng.uniform(0, 0.3)
    sway_m = 0.015 * rng.random()
    head_m = rest_m + lean_gain * gaze_m + _reaches(rng, 2 * duration_s, sway_m, pause=0)
    if rng.random() < FIXED_HEAD_PROBABILITY:
        gaze_m[:] = gaze_m.mean(0)
        head_m[:] = head_m.mean(0)
    return np.array([look_at(eye_m, target_m, UP) for eye_m, target_m in zip(head_m, gaze_m, strict=True)])


def _reaches(rng: np.random.Generator, typical_duration_s: float, reach_m: float, pause: float) -> np.ndarray:
    """Arched minimum-jerk moves (N, 3) between a few targets. Some start before the previous one has ended."""
    target_count = rng.integers(2, 12)
    targets_m = rng.normal(0, reach_m, (target_count, 3))
    axis_scales = (1, rng.uniform(0.2, 1), 0.8)
    targets_m = targets_m * axis_scales
    arch_height = rng.uniform(0, 1)

    track_m = np.zeros((FRAMES, 3))
    position_m = np.zeros(3)
    start_s = -1.0  # already under way at the first frame
    while start_s < TIMES_S[-1]:
        target_m = rng.choice(targets_m)
        scatter_m = rng.normal(0, 0.15 * reach_m, 3)
        move_m = target_m + scatter_m - position_m
        length_m = np.linalg.norm(move_m)
        relative_length = length_m / (2 * reach_m + 1e-9)
        tempo = rng.lognormal(0, 0.25)
        duration_s = typical_duration_s * tempo * relative_length**DURATION_EXPONENT + MIN_REACH_DURATION_S
        skew = rng.uniform(0.75, 1.1)
        phase = ((TIMES_S - start_s) / duration_s).clip(0, 1)[:, None] ** skew
        progress = phase**3 * (10 - 15 * phase + 6 * phase**2)  # the minimum-jerk polynomial
        arch_direction = arch_height * UP + rng.normal(0, 0.3, 3)
        track_m += progress * move_m + progress * (1 - progress) * length_m * arch_direction

        position_m = position_m + move_m
        completed_fraction = rng.uniform(0.55, 1)
        start_s += duration_s * (completed_fraction + rng.exponential(pause))
    return track_m


def _strokes(rng: np.random.Generator) -> np.ndarray:
    """Bouts (N, 3) of periodic motion, such as stirring, wiping or turning a screw. Most hands have none."""
    knots_s = np.linspace(0, TIMES_S[-1], STROKE_KNOTS)
    active = rng.random(STROKE_KNOTS) < 0.5
    peak_amplitude_m = rng.lognormal(np.log(0.01), 0.7)
    has_strokes = rng.random() < STROKES_PROBABILITY
    amplitude_m = np.interp(TIMES_S, knots_s, active) * peak_amplitude_m * has_strokes

    typical_rate_hz = rng.uniform(0.5, 2.5)
    rate_variation = rng.lognormal(0, 0.2, STROKE_KNOTS)
    rate_hz = typical_rate_hz * np.interp(TIMES_S, knots_s, rate_variation)
    phase_rad = 2 * np.pi * rate_hz.cumsum() / STEP_HZ

    roundness = rng.random()
    ellipse_m = amplitude_m * np.array([np.sin(phase_rad), roundness * np.cos(phase_rad)])
    plane_axes = rng.normal(0, 0.6, (2, 3))
    return ellipse_m.T @ plane_axes
