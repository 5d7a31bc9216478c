"""How the rendered wearer moves: a seeded script of reaches, or a recording."""

import math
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

# The script's numbers only aim at plausible motion. Positions are measured from the centre of the table top.
REST_SPACING_M = 0.3  # between the palms
REST_HEIGHT_M = 0.075
REST_Z_M = 0.2
REST_SIGMAS_M = (0.025, 0.008, 0.015)
REST_GRIP_RANGE = (0.05, 0.3)
REST_ROLL_RANGE_RAD = (0, 0.5)
SETTLE_S = 0.4

FIRST_REACH_S = 0.7
REACH_RANGE_S = (0.7, 1.05)
REACH_OFFSET_M = (0, 0.04, 0.03)  # from the top of the object to the palm
REACH_GRIP = 0.1
REACH_ROLL_RANGE_RAD = (0.1, 0.7)
ARC_GAIN = 0.7  # a palm arcs above its straight path by a quarter of this times the path's length
GRASP_S = 0.3
GRASP_CHANGE = (0, -0.008, 0, 0.35, 0)  # of the hand's state: the palm sinks a little, and the grip closes
DWELL_RANGE_S = (0.05, 0.4)
RETURN_RANGE_S = (0.7, 1.0)
SAME_HAND_PROBABILITY = 0.2
MAX_OVERLAP_S = 0.6  # by which a reach may start before the other hand is back
MIN_REST_S = 0.1
MIN_KEYFRAME_GAP_S = 1e-3

GAZE_CENTRE_M = SEATED_TABLE_TOP_M + (0, 0, 0.1)
GAZE_LEAD_S = 0.25  # the head starts to move before the hand
GAZE_TARGET_WEIGHT = 0.45  # the head rotates only part of the way to the target
HEAD_LEAN = (0.25, 0, 0.3)  # the fraction of the gaze's offset that the head moves by

# Each coordinate of the head, the gaze and the palms sways on a sine wave of its own.
SWAY_RANGE_RAD_S = (0.4, 2.2)
HEAD_SWAY_M = 0.012
GAZE_SWAY_M = 0.02
PALM_SWAY_M = 0.002

# What a recording lacks: perhaps the head, and always the table and the fingers.
STILL_HEAD_DISTANCE_M = 0.6
STILL_HEAD_PITCH_RAD = np.pi / 4
TABLE_CLEARANCE_M = 0.15  # below the lowest palm
RECORDED_ROLL_RAD = 0.4
MOVING_GRIP = 0.1
STILL_EXTRA_GRIP = 0.3  # which decays with the palm's travel over the last TRAVEL_STEPS
TRAVEL_SCALE_M = 0.1
TRAVEL_STEPS = 8


class Posture(NamedTuple):
    world_T_head: np.ndarray
    palms_m: np.ndarray  # (2, 3); NaN hides that arm
    grips: np.ndarray  # (2,), see `arm_limbs`
    rolls_rad: np.ndarray


class _Keyframes:
    """Values joined by minimum-jerk moves, as human reaches nearly are."""

    def __init__(self, first: np.ndarray) -> None:
        self.times_s = [-1.0]  # before any time that is asked for
        self.values = [first]

    @property
    def end_s(self) -> float:
        return self.times_s[-1]

    def move(self, start_s: float, duration_s: float, value: np.ndarray) -> None:
        """Add a move, which is delayed if the previous one has not ended."""
        start_s = max(start_s, self.end_s + MIN_KEYFRAME_GAP_S)
        self.times_s += [start_s, start_s + duration_s]
        self.values += [self.values[-1], value]

    def at(self, time_s: float) -> tuple[np.ndarray, float]:
        """Return the value, and how high a palm arcs above its straight path, in metres."""
        after = min(bisect_right(self.times_s, time_s), len(self.times_s) - 1)
        start_s, end_s = self.times_s[after - 1 : after + 1]
        start, end = self.values[after - 1 : after + 1]
        phase = min((time_s - start_s) / (end_s - start_s), 1)
        progress = phase**3 * (10 - 15 * phase + 6 * phase**2)  # the minimum-jerk polynomial
        distance_m = float(np.linalg.norm((end - start)[:3]))
        arc_m = ARC_GAIN * progress * (1 - progress) * distance_m
        return start + progress * (end - start), arc_m


class ScriptedMotion:
    """A seated person who repeatedly looks at an object, reaches for it, grips it and draws back.

    A hand's state is five numbers: the palm's position, the grip and the roll.
    """

    def __init__(self, rng: np.random.Generator, targets_m: np.ndarray, duration_s: float) -> None:
        self.duration_s = duration_s
        min_rad_s, max_rad_s = SWAY_RANGE_RAD_S
        waves = rng.uniform((min_rad_s, 0), (max_rad_s, 2 * np.pi), (12, 2))
        self._sway_rad_s, self._sway_phases_rad = waves.T
        self._gaze = _Keyframes(GAZE_CENTRE_M)
        self._hands = [_Keyframes(_rest_state(rng, hand)) for hand in (0, 1)]
        for hand, track in enumerate(self._hands):
            track.move(0, SETTLE_S, _rest_state(rng, hand))

        start_s = FIRST_REACH_S
        hand = 1
        self._add_reach(rng, start_s, hand, targets_m)
        while start_s <= duration_s:
            returned_s = self._hands[hand].end_s
            if rng.random() >= SAME_HAND_PROBABILITY:
                hand = 1 - hand
            start_s = max(returned_s - rng.uniform(0, MAX_OVERLAP_S), self._hands[hand].end_s + MIN_REST_S)
            self._add_reach(rng, start_s, hand, targets_m)

    def at(self, time_s: float) -> Posture:
        sway = np.sin(self._sway_rad_s * time_s + self._sway_phases_rad).reshape(4, 3)
        head_sway, gaze_sway, *palm_sways = sway
        gaze_m, _ = self._gaze.at(time_s)
        head_m = SEATED_HEAD_M + HEAD_LEAN * (gaze_m - SEATED_TABLE_TOP_M) + HEAD_SWAY_M * head_sway
        world_T_head = look_at(head_m, gaze_m + GAZE_SWAY_M * gaze_sway, UP)
        states = np.empty((2, 5))
        for hand, track in enumerate(self._hands):
            state, arc_m = track.at(time_s)
            states[hand] = state
            states[hand, :3] = state[:3] + arc_m * UP + PALM_SWAY_M * palm_sways[hand]
        return Posture(world_T_head, palms_m=states[:, :3], grips=states[:, 3], rolls_rad=states[:, 4])

    def _add_reach(self, rng: np.random.Generator, start_s: float, hand: int, targets_m: np.ndarray) -> None:
        """Reach for an object on the hand's own side, grasp it and return."""
        is_on_right = targets_m[:, 0] > 0
        target_m = rng.choice(targets_m[is_on_right == hand])
        reach_s = rng.uniform(*REACH_RANGE_S)
        gaze_m = GAZE_TARGET_WEIGHT * target_m + (1 - GAZE_TARGET_WEIGHT) * GAZE_CENTRE_M
        self._gaze.move(start_s - GAZE_LEAD_S, reach_s, gaze_m)

        track = self._hands[hand]
        palm_m = target_m + REACH_OFFSET_M
        at_target = np.array([*palm_m, REACH_GRIP, rng.uniform(*REACH_ROLL_RANGE_RAD)])
        track.move(start_s, reach_s, at_target)
        track.move(track.end_s, GRASP_S, at_target + GRASP_CHANGE)
        dwell_s = rng.uniform(*DWELL_RANGE_S)
        track.move(track.end_s + dwell_s, rng.uniform(*RETURN_RANGE_S), _rest_state(rng, hand))


def _rest_state(rng: np.random.Generator, hand: int) -> np.ndarray:
    x_m = REST_SPACING_M * (hand - 0.5)
    palm_m = SEATED_TABLE_TOP_M + (x_m, REST_HEIGHT_M, REST_Z_M) + rng.normal(0, REST_SIGMAS_M)
    return np.array([*palm_m, rng.uniform(*REST_GRIP_RANGE), rng.uniform(*REST_ROLL_RANGE_RAD)])


class RecordedMotion:
    """Head and palms from a motion recording. The fingers are not recorded, and open as the hand speeds up."""

    def __init__(self, path: Path) -> None:
        self._palms_m, world_T_head = read_motion(path)
        if world_T_head is None:
            world_T_head = still_head(self._palms_m, STILL_HEAD_DISTANCE_M, STILL_HEAD_PITCH_RAD, yaw_rad=0)
        tracked = np.flatnonzero(np.isfinite(world_T_head).all((1, 2)))
        if not len(tracked):
            raise EgoForecastError(f"{path}: the head is never tracked")
        # Where the head is not tracked it keeps its last pose, or takes its first.
        latest = np.searchsorted(tracked, np.arange(len(world_T_head)), "right") - 1
        self._world_T_head = world_T_head[tracked[np.maximum(latest, 0)]]
        self.duration_s = len(self._palms_m) / STEP_HZ
        self.table_top_m = np.nanmedian(self._palms_m, (0, 1))
        self.table_top_m[1] = np.nanmin(self._palms_m[..., 1]) - TABLE_CLEARANCE_M
        self.range_m = float(abs(self._world_T_head[:, :3, 3] - self.table_top_m).max())  # of the head from the table

    def at(self, time_s: float) -> Posture:
        # Rounding makes a time that falls on a sample read only that one, since its neighbour may be NaN.
        index = min(round(time_s * STEP_HZ, 4), len(self._palms_m) - 1)
        palms_m = _interpolate(self._palms_m, index)
        _, down, forward, head_m = _interpolate(self._world_T_head, index)[:3].T
        world_T_head = look_at(head_m, head_m + forward, -down)  # makes the interpolated rotation orthonormal again
        earlier_m = self._palms_m[max(int(index) - TRAVEL_STEPS, 0)]
        travel_m = np.nan_to_num(np.linalg.norm(palms_m - earlier_m, axis=1))
        grips = MOVING_GRIP + STILL_EXTRA_GRIP * np.exp(-travel_m / TRAVEL_SCALE_M)
        return Posture(world_T_head, palms_m, grips, np.full(2, RECORDED_ROLL_RAD))


def _interpolate(rows: np.ndarray, index: float) -> np.ndarray:
    before = rows[math.floor(index)]
    after = rows[math.ceil(index)]
    return before + (index % 1) * (after - before)
