"""Ridge regression that learns as it runs. All that it knows is its normal equations, which we call its evidence.

For K regressors and M targets, the evidence is (..., K, K + M): X'X, and then X'Y.
"""

import numpy as np


def updated(evidence: np.ndarray, regressors: np.ndarray, targets: np.ndarray, retention: float) -> np.ndarray:
    """Return new evidence: the old, faded by `retention`, and N samples of regressors (..., K, N) and targets."""
    columns = np.concatenate([regressors, targets], -2)
    return retention * evidence + regressors @ columns.swapaxes(-1, -2)


def coefficients(evidence: np.ndarray, prior_strength: float) -> np.ndarray:
    """The coefficients (..., K, M), which the prior pulls towards zero."""
    count = evidence.shape[-2]
    return np.linalg.solve(evidence[..., :count] + prior_strength * np.eye(count), evidence[..., count:])


def is_solvable(evidence: np.ndarray, prior_strength: float) -> bool:
    """X'X is positive semi-definite. Within this tolerance, the prior keeps it well conditioned."""
    matrices = evidence[..., : evidence.shape[-2]].astype(np.float64)
    symmetric_parts = (matrices + matrices.swapaxes(-1, -2)) / 2
    return bool(np.linalg.eigvalsh(symmetric_parts).min() >= -prior_strength / 2)
