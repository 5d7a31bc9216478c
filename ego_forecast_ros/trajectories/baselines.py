"""What anyone could forecast without a model."""

import numpy as np

# How much of the velocity survives each step. Fixed beforehand, not tuned on the scored data.
DECAYS = {"hold still": 0.0, "constant velocity": 1.0, "damped velocity": 0.9}
VELOCITY_SPAN_STEPS = 3


def extrapolate(velocity: np.ndarray, decay: float, steps: int) -> np.ndarray:
    """From velocities per step (..., D), return offsets (..., steps, D)."""
    return velocity[..., None, :] * np.cumsum(decay ** np.arange(1, steps + 1))[:, None]


def latest_velocity(track: np.ndarray) -> np.ndarray:
    """Per step, at the end of a track (T, ..., D); zero where that is unknown."""
    velocity = (track[-1] - track[-1 - VELOCITY_SPAN_STEPS]) / VELOCITY_SPAN_STEPS
    velocity[np.isnan(velocity)] = 0
    return velocity
