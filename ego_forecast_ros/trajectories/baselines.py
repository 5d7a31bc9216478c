"""Kinematic baselines, which need no model."""

import numpy as np

# The factor on the velocity at each step. These were fixed beforehand, not tuned on the scored data.
DECAYS = {"hold still": 0.0, "constant velocity": 1.0, "damped velocity": 0.9}
VELOCITY_SPAN_STEPS = 3  # a difference over one step would be noisier


def extrapolate(velocity: np.ndarray, decay: float, steps: int) -> np.ndarray:
    """From velocities per step (..., D), return offsets (..., steps, D)."""
    travel = np.cumsum(decay ** np.arange(1, steps + 1))
    return velocity[..., None, :] * travel[:, None]


def latest_velocity(track: np.ndarray) -> np.ndarray:
    """The velocity per step at the end of a track (T, ..., D); zero where it is unknown."""
    velocity = (track[-1] - track[-1 - VELOCITY_SPAN_STEPS]) / VELOCITY_SPAN_STEPS
    velocity[np.isnan(velocity)] = 0
    return velocity
