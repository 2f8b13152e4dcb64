"""From scores to log-odds, by a slope and an intercept for each class, fitted on held-out rows (Platt, 1999)."""

import numpy as np
from scipy import optimize, special

from hashlearn.arrays import F64

_TYPICAL_SLOPE = 3.0


def calibrate(scores: F64, targets: F64, weights: F64) -> tuple[float, F64]:
    """`scores` has a row for each row. With few rows, the answer stays near the slope 3 and the intercepts 0."""
    outputs, weights = scores.shape[1], weights / weights.mean()
    if outputs == 1:
        scores, targets = np.hstack([np.zeros_like(scores), scores]), np.maximum(targets, 0)
    truth = np.eye(scores.shape[1])[targets.astype(np.intp)]
    # Rows that are all right must not lead to certainty, so there is one imagined row of doubt for each class.
    doubt = 1 / (truth @ truth.sum(axis=0) + 2)
    truth = truth * (1 - doubt[:, None]) + (1 - truth) * doubt[:, None] / (scores.shape[1] - 1)

    def objective(point: F64) -> tuple[float, F64]:
        slope = _TYPICAL_SLOPE * np.exp(point[0])
        logs = special.log_softmax(slope * scores + np.append([0] * (outputs == 1), point[1:]), axis=1)
        misses = weights[:, None] * (np.exp(logs) - truth)
        gradient = np.append(slope * (misses * scores).sum(), misses.sum(axis=0)[-outputs:])
        return float(point @ (prior * point) / 2 - (weights @ (truth * logs)).sum()), gradient + prior * point

    prior = np.append(0.25, np.full(outputs, 1.0 if outputs == 1 else 4.0))
    point = optimize.minimize(
        objective, np.zeros(1 + outputs), jac=True, method="L-BFGS-B", bounds=optimize.Bounds(-20, 20)
    ).x
    return float(_TYPICAL_SLOPE * np.exp(point[0])), point[1:]
