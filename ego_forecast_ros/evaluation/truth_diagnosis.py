"""Refuse ground truth that cannot agree with the camera, and name the likely mistake.

Each common mistake is undone in turn. One is named only if undoing it makes the truth fit far better.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.hand_eye import fit_mount
from ego_forecast_ros.evaluation.truth_agreement import (
    PALM_TOLERANCE_M,
    Agreement,
    Observations,
    TruthSamples,
    invert_each,
    measure_agreement,
)
from ego_forecast_ros.evaluation.truth_tracks import TruthTrack
from ego_forecast_ros.geometry.poses import (
    invert,
    quaternion_from_rotation,
    rotation_from_quaternion,
    vector_from_rotation,
)

# These three are empirical.
MIN_IMPROVEMENT = 2.5  # undoing a mistake must divide the misfit by this
COST_PER_MISTAKE = 1.5  # of two explanations, the one with a further mistake must fit this much better
FITTED_MOUNT_MISTAKES = 2  # a fitted mount can imitate other mistakes, so it counts double

# A smaller error in the clock or the mount is ordinary, and is scored as it is.
MIN_CLOCK_OFFSET_S = 0.12
MIN_MOUNT_ROTATION_RAD = math.radians(20)
MIN_MOUNT_TRANSLATION_M = 0.25

MAX_CLOCK_OFFSET_S = 40  # covers the 37 s between TAI and UTC
COARSE_CLOCK_STEP_S = 0.2
FINE_CLOCK_STEP_S = 0.02

UNITS_M = {"millimetres": 0.001, "centimetres": 0.01}
MIRROR = np.diag([1.0, -1, 1, 1])
UNEXPLAINED_ADVICE = (
    "Check that the truth is of this recording and on its clock, in metres and in one world frame, and check --mount"
)
ODOMETRY_ADVICE = "If it is right, the odometry failed throughout; true palms would tell the two apart"

PoseFunction = Callable[[np.ndarray], np.ndarray]


class Tracks(NamedTuple):
    head: TruthTrack
    hands: Sequence[TruthTrack | None]
    head_T_camera: np.ndarray

    def sample(self, seen: Observations, head_offset_s: float = 0, hands_offset_s: float = 0) -> TruthSamples:
        unknown = np.full((len(seen.times_s), 4, 4), np.nan)
        hands = [track.sample(seen.times_s + hands_offset_s) if track else unknown for track in self.hands]
        return TruthSamples(
            earlier_head=self.head.sample(seen.earlier_times_s + head_offset_s),
            head=self.head.sample(seen.times_s + head_offset_s),
            hands=np.stack(hands, 1),
            head_T_camera=self.head_T_camera,
        )


class _Scope(NamedTuple):
    """The sources that a mistake is in."""

    owner: str
    head: bool
    hands: bool


EVERY_SOURCE = _Scope("its", head=True, hands=True)
HEAD_ONLY = _Scope("the head's", head=True, hands=False)
HANDS_ONLY = _Scope("the palms'", head=False, hands=True)


class _Hypothesis(NamedTuple):
    """The truth as it would be with some mistakes undone."""

    mistakes: tuple[str, ...]
    truth: TruthSamples
    complexity: int

    def undoing(self, mistake: str, truth: TruthSamples, complexity: int = 1) -> "_Hypothesis":
        return _Hypothesis((*self.mistakes, mistake), truth, self.complexity + complexity)


class _Correction(NamedTuple):
    mistake: str
    undo: Callable[[TruthSamples], TruthSamples]


def check_truth(seen: Observations, tracks: Tracks) -> list[str]:
    """Raise if the truth cannot be right. Otherwise return notes on whatever is doubtful."""
    given = measure_agreement(seen, tracks.sample(seen))
    mistakes = _best_explanation(seen, tracks, given) if given.misfit > 1 else ()
    if mistakes:
        raise EgoForecastError(f"the truth disagrees with what the camera saw; most likely {', and '.join(mistakes)}")
    contradiction = given.contradiction()
    if contradiction:
        advice = UNEXPLAINED_ADVICE if any(tracks.hands) else f"{UNEXPLAINED_ADVICE}. {ODOMETRY_ADVICE}"
        raise EgoForecastError(f"the truth disagrees with what the camera saw: {contradiction}. {advice}")
    return _doubts(given)


def _doubts(agreement: Agreement) -> list[str]:
    notes = []
    if not (agreement.motion_samples or agreement.palm_samples):
        notes.append("the camera saw too little to check the truth against")
    if agreement.palm_error_m > PALM_TOLERANCE_M:
        notes.append(
            f"a true palm is typically {100 * agreement.palm_error_m:.0f} cm from the one seen, which adds to every "
            "method's error; check where its marker sits, and --mount"
        )
    if agreement.motion_error_when_moving > 1:
        notes.append("the odometry's motion differs from the true head's; one of them, or --mount, is inaccurate")
    return notes


def _best_explanation(seen: Observations, tracks: Tracks, given: Agreement) -> tuple[str, ...]:
    """The mistakes of the simplest hypothesis that fits; none if no hypothesis does."""
    ranked = []
    for hypothesis in _hypotheses(seen, tracks, given):
        agreement = measure_agreement(seen, hypothesis.truth)
        fits_better = agreement.misfit * MIN_IMPROVEMENT <= given.misfit
        if fits_better and _keeps_evidence(agreement, given) and not agreement.contradiction():
            cost = max(agreement.misfit, 1) * COST_PER_MISTAKE**hypothesis.complexity
            ranked.append((cost, agreement.misfit, hypothesis.mistakes))
    return min(ranked)[-1] if ranked else ()


def _keeps_evidence(agreement: Agreement, given: Agreement) -> bool:
    """A hypothesis must not fit merely because little is left to compare."""
    return 2 * agreement.motion_samples >= given.motion_samples and 2 * agreement.palm_samples >= given.palm_samples


def _hypotheses(seen: Observations, tracks: Tracks, given: Agreement) -> Iterator[_Hypothesis]:
    has_hands = any(tracks.hands)
    scopes = [EVERY_SOURCE, HEAD_ONLY, HANDS_ONLY] if has_hands else [EVERY_SOURCE]
    as_given = _Hypothesis((), tracks.sample(seen), 0)
    for scope in scopes:
        offset_s = _fit_clock_offset_s(seen, tracks, given, scope)
        if abs(offset_s) >= MIN_CLOCK_OFFSET_S:
            direction = "ahead of" if offset_s > 0 else "behind"
            mistake = f"{scope.owner} clock is about {abs(offset_s):.2f} s {direction} the camera's"
            yield as_given.undoing(mistake, _sample_with_offset(seen, tracks, scope, offset_s))

    # A mistake of convention is gross. Tried on a small misfit, undoing one might cancel a marker's offset by chance.
    groups = _convention_corrections(scopes) if given.is_gross else []
    if has_hands:
        groups.append([_Correction("--truth-left and --truth-right are swapped", _swap_hands)])
    combinations = [as_given]
    for group in groups:
        combinations += [base.undoing(mistake, undo(base.truth)) for base in combinations for mistake, undo in group]
    for hypothesis in combinations:
        yield hypothesis
        if given.is_gross:
            yield from _with_fitted_mount(seen, hypothesis)


def _convention_corrections(scopes: list[_Scope]) -> list[list[_Correction]]:
    """Groups of alternatives, in the order in which they are undone. A hypothesis takes at most one from each."""

    def correction(scope: _Scope, mistake: str, function: PoseFunction) -> _Correction:
        return _Correction(f"{scope.owner} {mistake}", partial(_map_poses, function, scope))

    order = "quaternions are in the order w x y z, and must be x y z w"
    inverse = "poses are inverted, and must give the body in the world"
    handedness = "frame is left-handed, and must be right-handed"
    return [
        [correction(EVERY_SOURCE, order, _reorder_quaternions)],
        [correction(scope, inverse, invert_each) for scope in scopes],
        [correction(EVERY_SOURCE, handedness, _mirror)],
        [
            correction(scope, f"positions are in {unit}, and must be in metres", partial(_scale, unit_m))
            for scope in scopes
            for unit, unit_m in UNITS_M.items()
        ],
    ]


def _map_poses(function: PoseFunction, scope: _Scope, truth: TruthSamples) -> TruthSamples:
    if scope.head:
        truth = truth._replace(earlier_head=function(truth.earlier_head), head=function(truth.head))
    if scope.hands:
        truth = truth._replace(hands=function(truth.hands))
    return truth


def _reorder_quaternions(poses: np.ndarray) -> np.ndarray:
    reordered = poses.reshape(-1, 4, 4).copy()
    for pose in reordered:
        if np.isfinite(pose).all():
            w, x, y, z = quaternion_from_rotation(pose[:3, :3])  # the four numbers as the source gave them
            pose[:3, :3] = rotation_from_quaternion(np.array([x, y, z, w]))
    return reordered.reshape(poses.shape)


def _mirror(poses: np.ndarray) -> np.ndarray:
    """Flip y. Flipping another axis differs from this only by a mount."""
    return MIRROR @ poses @ MIRROR


def _scale(unit_m: float, poses: np.ndarray) -> np.ndarray:
    scaled = poses.copy()
    scaled[..., :3, 3] *= unit_m
    return scaled


def _swap_hands(truth: TruthSamples) -> TruthSamples:
    return truth._replace(hands=truth.hands[:, ::-1])


def _sample_with_offset(seen: Observations, tracks: Tracks, scope: _Scope, offset_s: float) -> TruthSamples:
    return tracks.sample(seen, offset_s if scope.head else 0, offset_s if scope.hands else 0)


def _fit_clock_offset_s(seen: Observations, tracks: Tracks, given: Agreement, scope: _Scope) -> float:
    """How far the clock of the sources in `scope` is ahead of the camera's."""

    def misfit(offset_s: float) -> float:
        agreement = measure_agreement(seen, _sample_with_offset(seen, tracks, scope, offset_s))
        return agreement.misfit if _keeps_evidence(agreement, given) else math.inf

    def best_near(centre_s: float, range_s: float, step_s: float) -> float:
        steps = round(range_s / step_s)
        offsets_s = centre_s + step_s * np.arange(-steps, steps + 1)
        return min(sorted(offsets_s.tolist(), key=abs), key=misfit)  # of equal fits, the smallest offset

    times_s = np.concatenate([seen.times_s, tracks.head.times_s[[0, -1]]])
    coarse_s = best_near(0, min(MAX_CLOCK_OFFSET_S, np.ptp(times_s)), COARSE_CLOCK_STEP_S)
    return best_near(coarse_s, COARSE_CLOCK_STEP_S, FINE_CLOCK_STEP_S)


def _with_fitted_mount(seen: Observations, hypothesis: _Hypothesis) -> Iterator[_Hypothesis]:
    """Yield the hypothesis with the mount that fits it best, unless that is about the mount given."""
    head_T_camera = fit_mount(seen, hypothesis.truth)
    if head_T_camera is None:
        return
    change = invert(hypothesis.truth.head_T_camera) @ head_T_camera
    rotation_rad = np.linalg.norm(vector_from_rotation(change[:3, :3]))
    if rotation_rad < MIN_MOUNT_ROTATION_RAD and np.linalg.norm(change[:3, 3]) < MIN_MOUNT_TRANSLATION_M:
        return
    numbers = np.concatenate([head_T_camera[:3, 3], quaternion_from_rotation(head_T_camera[:3, :3])])
    text = " ".join(f"{number:.2f}" for number in numbers)
    mistake = (
        "the head's axes are not the camera's optical axes (right, down, forward), so --mount is missing or wrong; "
        f'the best fit is roughly "{text}"'
    )
    yield hypothesis.undoing(mistake, hypothesis.truth._replace(head_T_camera=head_T_camera), FITTED_MOUNT_MISTAKES)
