"""Choose the few steps of the next second at which the wearer is tested against the zones."""

import numpy as np

from ego_forecast_ros.support.timing import STEP_HZ
from ego_forecast_ros.workspace.body import TIMES_S, Body, BodyPart

LEADING_PARTS = np.array([BodyPart.LEFT, BodyPart.RIGHT, BodyPart.TRUNK])
MAX_STRIDE = 5  # the regions grow smoothly, so six tests a second follow them
MAX_TRAVEL_M = 0.08  # between two tests. It is less than the thinnest part of the body, so nothing slips through


def choose_steps(body: Body, zone_speed_m_s: float) -> tuple[np.ndarray, float]:
    """Return indices into `TIMES_S`, and the longest travel across a skipped step.

    They are now, the first step, the last, and more wherever something moves fast.
    """
    # The fingertips follow the palms, and the trunk follows the head. Every other point moves less.
    ends_m = body.future_ends_m[:, :, 0].take(LEADING_PARTS, 1)
    moves_m = ends_m[1:] - ends_m[:-1]
    squares_m2 = np.einsum("tpi,tpi->pt", moves_m, moves_m)
    travels_m = np.sqrt(np.fmax.reduce(squares_m2)) + zone_speed_m_s / STEP_HZ
    # Where a hand's forecast ends or resumes, its last known step is tested too.
    unknown = np.isnan(squares_m2)
    edges = (np.flatnonzero((unknown[:, 1:] != unknown[:, :-1]).any(0)) + 2).tolist()

    steps = [0, 1]
    since_m = 0.0
    longest_m = 0.0
    for step, travel_m in enumerate(travels_m.tolist(), start=1):  # the travel from this step to the next
        is_due = since_m + travel_m > MAX_TRAVEL_M or step - steps[-1] == MAX_STRIDE or step in edges
        if is_due and step != steps[-1]:
            steps.append(step)
            since_m = 0.0
        since_m += travel_m
        if step != steps[-1] and since_m > longest_m:
            longest_m = since_m
    return np.array([*steps, len(TIMES_S) - 1]), longest_m


def first_touch_s(gaps_m: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The first step's time at which gaps (steps, ...) reach zero, by interpolation; infinite if they never do."""
    flat_m = gaps_m.reshape(len(steps), -1)
    touching = flat_m <= 0
    times_s = np.full(flat_m.shape[1], np.inf)
    touched = np.flatnonzero(touching.any(0))
    if len(touched):
        after = touching.argmax(0)[touched]
        before = np.maximum(after - 1, 0)
        left_m = np.fmax(flat_m[before, touched], 0)  # from an unknown gap, the touch may be at once
        fractions = left_m / (left_m - flat_m[after, touched] + 1e-9)
        times_s[touched] = np.ceil(steps[before] + fractions * (steps[after] - steps[before])) / STEP_HZ
    return times_s.reshape(gaps_m.shape[1:])
