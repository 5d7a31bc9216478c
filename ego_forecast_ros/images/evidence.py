"""What the forecasts in the image have learned of the wearer. It holds sums over many frames, and no picture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS

HORIZONS = len(MASK_HORIZON_STEPS)
PALM_REGRESSORS = 6  # see `trajectories.image_adaptation`
MASK_REGRESSORS = 4  # see `masks.mixer`
SAMPLE_PERIOD_NS = 190_000_000  # about five a second at any frame rate; closer ones repeat each other
# The strength of each regression's prior. Empirical: weaker ones overfit the first seconds.
PALM_PRIOR_STRENGTH = 1.0
MASK_PRIOR_STRENGTH = 300.0


def _zeros(*shape: int) -> Callable[[], np.ndarray]:
    return partial(np.zeros, shape)


@dataclass(eq=False)
class ImageEvidence:
    """The fields are keys of the profile. An array is replaced, never changed, so another thread may read it."""

    # Normal equations, as in `support.regression`.
    palm_evidence: np.ndarray = field(default_factory=_zeros(PALM_REGRESSORS, PALM_REGRESSORS + FUTURE_STEPS))
    mask_evidence: np.ndarray = field(default_factory=_zeros(HORIZONS, MASK_REGRESSORS, MASK_REGRESSORS + 1))
    # How many outcomes they hold. These counts fade as they do.
    palm_outcomes: np.ndarray = field(default_factory=_zeros())
    mask_outcomes: np.ndarray = field(default_factory=_zeros())
    # For the mixture and for the mask left in place, at each horizon: the two sums of cells whose ratio is F1.
    mask_overlaps: np.ndarray = field(default_factory=_zeros(2, HORIZONS))
    mask_areas: np.ndarray = field(default_factory=_zeros(2, HORIZONS))
