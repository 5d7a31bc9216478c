"""The baselines that every forecast is scored beside: each palm, or each hand's mask, carried on by its velocity."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from ego_forecast_ros.masks.features import shift_masks
from ego_forecast_ros.support.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.baselines import DECAYS, extrapolate

BASELINES = tuple(DECAYS)
DAMPED = "damped velocity"
FORECAST = "forecast"
# A verdict is given against a recording's best baseline. In close work, and in the image, that often stops sooner.
PATH_DECAYS = DECAYS | {"heavily damped velocity": 0.75}
METHODS = (FORECAST, *PATH_DECAYS)  # that a recording's paths are scored by


def baseline_paths(
    start: np.ndarray, velocity: np.ndarray, steps: int = FUTURE_STEPS, decays: Iterable[float] = DECAYS.values()
) -> np.ndarray:
    """From positions and velocities per step (..., D), return each baseline's paths (baselines, ..., steps, D)."""
    travel = _travel_per_unit_velocity(steps, tuple(decays))
    offsets = np.moveaxis(velocity[..., None, None, :] * travel, -3, 0)
    return start[..., None, :] + offsets


def baseline_masks(masks: np.ndarray, palm_velocities: np.ndarray, horizons_s: Sequence[float]) -> np.ndarray:
    """Shift each hand's mask (2, h, w) with its palm, and return masks of either hand (baselines, horizons, h, w).

    The velocities (2, 2) are in normalised image coordinates per step.
    """
    offsets = baseline_paths(np.zeros_like(palm_velocities), palm_velocities)
    return np.array([shift_masks(masks, palm_offsets, horizons_s).sum(1) for palm_offsets in offsets])


@cache
def _travel_per_unit_velocity(steps: int, decays: tuple[float, ...]) -> np.ndarray:
    """Of shape (decays, steps, 1)."""
    return np.array([extrapolate(np.ones(1), decay, steps) for decay in decays])
