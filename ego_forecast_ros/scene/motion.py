"""How the rendered wearer moves: a seeded script of reaches, or a recording."""

from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import look_at
from ego_forecast_ros.scene.recorded import UP, read_motion, still_head
from ego_forecast_ros.support.timing import STEP_HZ

SEATED_TABLE_TOP_M = np.array([0.0, 0.76, -0.56])
SEATED_HEAD_M = np.array([0.0, 1.28, 0.0])
GAZE_LEAD_S = 0.25


class Posture(NamedTuple):
    world_T_head: np.ndarray
    palms_m: np.ndarray  # (2, 3); NaN hides that arm
    grips: np.ndarray  # (2,), see `arm_limbs`
    rolls_rad: np.ndarray


class _Keyframes:
    """Values joined by minimum-jerk moves, as human reaches nearly are."""

    def __init__(self, first: np.ndarray) -> None:
        self.times_s, self.values = [-1.0], [first]

    def move(self, start_s: float, duration_s: float, value: np.ndarray) -> None:
        start_s = max(start_s, self.times_s[-1] + 1e-3)
        self.times_s += [start_s, start_s + duration_s]
        self.values += [self.values[-1], value]

    def at(self, time_s: float) -> tuple[np.ndarray, float]:
        """Return the value, and how high a palm arcs above its straight path, in metres."""
        after = min(bisect_right(self.times_s, time_s), len(self.times_s) - 1)
        (start_s, end_s), (start, end) = self.times_s[after - 1 : after + 1], self.values[after - 1 : after + 1]
        share = min((time_s - start_s) / (end_s - start_s), 1)
        eased = share**3 * (10 - 15 * share + 6 * share**2)
        return start + eased * (end - start), 0.7 * eased * (1 - eased) * float(np.linalg.norm((end - start)[:3]))


class ScriptedMotion:
    """A seated person who looks at a thing, reaches for it, grips it and draws back."""

    def __init__(self, rng: np.random.Generator, targets_m: np.ndarray, duration_s: float) -> None:
        self.duration_s = duration_s
        self._sway = rng.uniform((0.4, 0), (2.2, 2 * np.pi), (12, 2))  # rad/s and phase
        centre_m = SEATED_TABLE_TOP_M + (0, 0, 0.1)
        self._gaze = _Keyframes(centre_m)

        def rest(hand: int) -> np.ndarray:
            palm_m = SEATED_TABLE_TOP_M + (0.3 * hand - 0.15, 0.075, 0.2) + rng.normal(0, (0.025, 0.008, 0.015))
            return np.array([*palm_m, rng.uniform(0.05, 0.3), rng.uniform(0, 0.5)])

        self._hands = [_Keyframes(rest(hand)) for hand in (0, 1)]
        for hand, track in enumerate(self._hands):
            track.move(0, 0.4, rest(hand))
        time_s, hand = 0.7, 1
        while True:
            own_side_m = targets_m[(targets_m[:, 0] > 0) == hand]
            target_m, track = rng.choice(own_side_m), self._hands[hand]
            reach_s, palm_m = rng.uniform(0.7, 1.05), target_m + (0, 0.04, 0.03)
            self._gaze.move(time_s - GAZE_LEAD_S, reach_s, 0.45 * target_m + 0.55 * centre_m)
            track.move(time_s, reach_s, np.array([*palm_m, 0.1, rng.uniform(0.1, 0.7)]))
            track.move(time_s, 0.3, track.values[-1] + (0, -0.008, 0, 0.35, 0))
            track.move(track.times_s[-1] + rng.uniform(0.05, 0.4), rng.uniform(0.7, 1.0), rest(hand))
            if time_s > duration_s:
                break
            hand = hand if rng.random() < 0.2 else 1 - hand
            time_s = max(track.times_s[-1] - rng.uniform(0, 0.6), self._hands[hand].times_s[-1] + 0.1)

    def at(self, time_s: float) -> Posture:
        sway = np.sin(self._sway[:, 0] * time_s + self._sway[:, 1]).reshape(4, 3)
        gaze_m = self._gaze.at(time_s)[0]
        head_m = SEATED_HEAD_M + (0.25, 0, 0.3) * (gaze_m - SEATED_TABLE_TOP_M) + 0.012 * sway[0]
        values, arcs_m = (np.array(part) for part in zip(*(track.at(time_s) for track in self._hands), strict=True))
        palms_m = values[:, :3] + np.outer(arcs_m, UP) + 0.002 * sway[2:]
        return Posture(look_at(head_m, gaze_m + 0.02 * sway[1], UP), palms_m, values[:, 3], values[:, 4])


class RecordedMotion:
    """Head and palms from a motion recording; the fingers, which it lacks, open as the hand speeds up."""

    def __init__(self, path: Path) -> None:
        self._palms_m, world_T_head = read_motion(path)
        self._world_T_head = still_head(self._palms_m, 0.6, np.pi / 4, 0) if world_T_head is None else world_T_head
        tracked = np.flatnonzero(np.isfinite(self._world_T_head).all((1, 2)))
        if not len(tracked):
            raise EgoForecastError(f"{path}: the head is never tracked")
        held = np.maximum(np.searchsorted(tracked, np.arange(len(self._palms_m)), "right") - 1, 0)
        self._world_T_head = self._world_T_head[tracked[held]]
        self.duration_s = len(self._palms_m) / STEP_HZ
        self.table_top_m = np.nanmedian(self._palms_m, (0, 1))
        self.table_top_m[1] = np.nanmin(self._palms_m[..., 1]) - 0.15
        self.range_m = float(abs(self._world_T_head[:, :3, 3] - self.table_top_m).max())

    def at(self, time_s: float) -> Posture:
        position = min(round(time_s * STEP_HZ, 4), len(self._palms_m) - 1)
        before, after = int(position), int(np.ceil(position))
        pose, palms_m = (a[before] + position % 1 * (a[after] - a[before]) for a in (self._world_T_head, self._palms_m))
        travel_m = np.nan_to_num(np.linalg.norm(palms_m - self._palms_m[max(before - 8, 0)], axis=1))
        level = look_at(pose[:3, 3], pose[:3, 3] + pose[:3, 2], -pose[:3, 1])
        return Posture(level, palms_m, 0.1 + 0.3 * np.exp(-travel_m / 0.1), np.full(2, 0.4))
