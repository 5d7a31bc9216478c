"""Learn the wearer from each forecast's outcome: correct the network, lean on kinematics, and size the regions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, STEP_NS, Throttle
from ego_forecast_ros.trajectories.baselines import DECAYS, extrapolate
from ego_forecast_ros.trajectories.memory import Memory
from ego_forecast_ros.trajectories.outcomes import Outcome, Outcomes
from ego_forecast_ros.trajectories.types import CHI2_95, MISS_SHARE, squared_mahalanobis

SCORING_PERIOD_NS = 3 * STEP_NS - STEP_NS // 4
# The forecast is the network's plus a weighted sum of changes: the memory's, then one towards each damped velocity.
EXPERT_DECAYS = (DECAYS["damped velocity"], 0.0, 0.97)
TRAVEL = np.concatenate([extrapolate(np.ones(1), decay, FUTURE_STEPS) for decay in EXPERT_DECAYS], 1).astype(np.float32)
PRIOR_WEIGHTS = np.array([0.8, 0.05, 0.05, 0])
PRIOR_STRENGTH = np.array([1, 4, 4, 4]) * np.linspace(0.1, 1, FUTURE_STEPS)[:, None]  # metres of evidence
KEPT_SHARE = 0.998  # of the evidence, at each outcome: about a minute's worth
SMALL_MISS = 0.3  # in the network's units; larger misses count by their size, not its square
# The regions' log size steps up at each miss and down at each hit, by less as outcomes accumulate.
FIRST_RATE, LAST_RATE, SETTLING_OUTCOMES = 0.08, 0.02, 150
MIN_LOG_SIZE, MAX_LOG_SIZE = -1.5, 2.0
NOISE_GAIN = 2.5  # from what smoothing removes, at that level, to the whole noise
NOISE_STEPS = (1.03, 0.91)  # up and down: they settle on the lowest quarter, where no motion adds to the noise


class Guess(NamedTuple):
    """What the network was given and gave for both hands, in its own units."""

    features: np.ndarray
    offsets: np.ndarray
    factors: np.ndarray
    descriptions: np.ndarray
    velocities: np.ndarray  # (2, 3) per step, as the baselines measure it
    to_world: np.ndarray  # (2, 3, 3): from those units to offsets in metres


@dataclass(frozen=True)
class Skill:
    """Over about the last minute of outcomes; NaN before the first."""

    outcomes: int
    error_m: float  # mean over the second ahead, where the hand was seen
    baseline_error_m: float  # damped velocity's
    coverage: float  # of the 95% regions, with hidden outcomes estimated
    hidden_share: float


class _Held(NamedTuple):
    guess: Guess
    hand: int
    palm_m: np.ndarray
    changes: np.ndarray
    offsets: np.ndarray
    factors: np.ndarray


class Adapter:
    """All of its state is bounded or fades, and no single outcome can move it far."""

    def __init__(self) -> None:
        self.memory = Memory()
        self.count = 0
        self.log_sizes = np.zeros(FUTURE_STEPS)
        # Per step, the normal equations of the weights, with their right-hand side as the last column.
        self.evidence = np.zeros((FUTURE_STEPS, len(PRIOR_WEIGHTS), len(PRIOR_WEIGHTS) + 1))
        self.outcomes: list[Outcomes[_Held]] = [Outcomes(), Outcomes()]
        self._sums = np.zeros(5)
        self._noise_m2 = np.zeros(3)
        self._scoring = Throttle(SCORING_PERIOD_NS)
        self.refresh()

    @property
    def skill(self) -> Skill:
        error_m, baseline_m, seen, covered, steps = self._sums.tolist()
        seen, steps = seen or math.nan, steps or math.nan
        return Skill(self.count, error_m / seen, baseline_m / seen, covered / steps, 1 - seen / steps)

    def refresh(self) -> None:
        """Work out the weights and sizes from `evidence` and `log_sizes`."""
        left = self.evidence[..., :-1] + PRIOR_STRENGTH[..., None] * np.eye(len(PRIOR_WEIGHTS))
        right = self.evidence[..., -1] + PRIOR_STRENGTH * PRIOR_WEIGHTS
        self._weights = np.linalg.solve(left, right[..., None]).clip(-2, 2).astype(np.float32)
        self._sizes = np.exp(self.log_sizes, dtype=np.float32)[:, None, None]

    def observe(self, stamp_ns: int, palms_m: np.ndarray) -> list[tuple[_Held, Outcome]]:
        """Take the palms now, and return the earlier forecasts whose outcome is now known."""
        return [
            scored
            for outcomes, palm_m in zip(self.outcomes, palms_m, strict=True)
            for scored in outcomes.step(stamp_ns, palm_m)
        ]

    def learn(self, scored: list[tuple[_Held, Outcome]]) -> None:
        for held, outcome in scored:
            self._learn(held, outcome)

    def adapt(
        self, stamp_ns: int, palms_m: np.ndarray, ready: np.ndarray, guess: Guess
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return better offsets and factors, still in the network's units."""
        changes = np.empty((*guess.offsets.shape, len(PRIOR_WEIGHTS)), np.float32)
        changes[..., 0] = self.memory.correction(guess.descriptions)
        changes[..., 1:] = guess.velocities[:, None, :, None] * TRAVEL[:, None] - guess.offsets[..., None]
        offsets, factors = guess.offsets + (changes @ self._weights)[..., 0], guess.factors * self._sizes
        due = self._scoring.allows(stamp_ns)
        for hand in np.flatnonzero(ready).tolist():
            to_world = guess.to_world[hand]
            self.outcomes[hand].expect(stamp_ns, palms_m[hand] + offsets[hand] @ to_world.T, to_world @ factors[hand])
            if due:
                held = _Held(guess, hand, palms_m[hand], changes[hand], offsets[hand], factors[hand])
                self.outcomes[hand].hold(stamp_ns, held)
        return offsets, factors

    def _learn(self, held: _Held, outcome: Outcome) -> None:
        guess, hand, seen = held.guess, held.hand, outcome.seen
        to_world, network = guess.to_world[hand], guess.offsets[hand]
        scale_m = math.hypot(*to_world[:, 0])
        future, plausible = (np.array(outcome[:2]) - held.palm_m) @ (to_world / scale_m**2)
        self.memory.add(guess.features[hand], future, guess.descriptions[hand], network)

        misses = np.linalg.norm(future - held.offsets, axis=1)
        columns = np.concatenate([held.changes, (future - network)[..., None]], 2)
        weighted = held.changes * (scale_m / (misses + SMALL_MISS))[:, None, None]
        self.evidence = KEPT_SHARE * self.evidence + weighted.swapaxes(1, 2) @ columns

        # The regions are for the true palm, but an outcome still holds the sensor's noise, so it is allowed that too.
        if seen.all():
            noise_m2 = np.square(outcome.noise_m @ to_world).mean(0) / scale_m**2
            step = np.where(noise_m2 > self._noise_m2, *NOISE_STEPS)
            self._noise_m2 = np.where(self._noise_m2 > 0, self._noise_m2 * step, noise_m2)
        allowed = held.factors @ held.factors.swapaxes(1, 2) + np.diag(NOISE_GAIN * self._noise_m2 / scale_m**2)
        missed = squared_mahalanobis(plausible - held.offsets, allowed) > CHI2_95[3]
        rate = max(FIRST_RATE / (1 + self.count / SETTLING_OUTCOMES), LAST_RATE)
        self.log_sizes = (self.log_sizes + rate * (missed - MISS_SHARE)).clip(MIN_LOG_SIZE, MAX_LOG_SIZE)
        self.count += 1
        self.refresh()

        baseline = np.linalg.norm(future - network - held.changes[..., 1], axis=1)
        sums = scale_m * (misses @ seen), scale_m * (baseline @ seen), seen.sum(), (~missed).sum(), FUTURE_STEPS
        self._sums = KEPT_SHARE * self._sums + sums
