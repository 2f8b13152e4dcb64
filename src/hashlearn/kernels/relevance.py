"""A width for each column: those that make a sample's labels likeliest under a Gaussian process (MacKay, Neal).

With C = K + l2 and α = C⁻¹·y, the cost is k·ln det C + n·k·ln(y·α) for k outputs, and its slope in C is
k·C⁻¹ − n·k·α·αᵀ / (y·α). A prior keeps the widths together, so that a column is judged by more than a fluke.
"""

import numpy as np
from scipy import optimize, sparse
from scipy.linalg import lapack

from hashlearn.arrays import F64, I32
from hashlearn.kernels.factoring import factored
from hashlearn.kernels.points import Points
from hashlearn.kernels.vectors import Gaussian

_SPREAD = 1.5  # the prior's deviation of a column's ln gamma
_EVALUATIONS = 20
_REACH = 7.0  # how far a logarithm may go from where it starts


def relevances(points: Points, columns: I32, count: int, y: F64) -> F64:
    """A factor for each of `count` columns. Feature j of the points belongs to `columns[j]`; y goes by output."""
    y, (outputs, rows) = (y - y.mean(axis=1, keepdims=True)).T, y.shape
    unit, squares = Gaussian(1.0), points.multiply(points)

    def cost(logs: F64) -> tuple[float, F64]:
        gammas, l2 = np.exp(logs[:-1])[columns], float(np.exp(logs[-1]))
        scaled = points @ sparse.diags_array(np.sqrt(gammas))
        gram = unit.against(scaled)(scaled)
        factor = factored(gram, unit, 1, l2)
        value = 2 * outputs * np.log(factor.diagonal()).sum()
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse += np.tril(inverse, -1).T
        alpha = inverse @ y
        fit = float((alpha * y).sum())
        slope = outputs * (inverse.T - rows / fit * alpha @ alpha.T)
        for_l2 = l2 * slope.trace()
        slope *= gram
        by_feature = squares.T @ slope.sum(axis=1) - points.T.multiply(points.T @ slope).sum(axis=1)
        apart = (logs[:-1] - logs[:-1].mean()) / _SPREAD
        gradient = np.append(np.bincount(columns, -2 * gammas * by_feature, count) + 2 * apart / _SPREAD, for_l2)
        return value + rows * outputs * np.log(fit) + apart @ apart, gradient

    start = np.log(np.append(np.full(count, Gaussian().fitted(points, 0.5).gamma), 0.3))
    bounds, limits = optimize.Bounds(start - _REACH, start + _REACH), {"maxfun": _EVALUATIONS, "ftol": 1e-4}
    # Divided, because its first step is as long as the gradient.
    per_row = 20 / (rows * outputs)
    found = optimize.minimize(
        lambda logs: [per_row * part for part in cost(logs)], start, jac=True, bounds=bounds, options=limits
    ).x[:-1]
    return np.asarray(np.exp((found - found.max()) / 2))
