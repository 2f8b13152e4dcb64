"""Coordinate ascent on the duals of one batch, whose Gram matrix is at hand. Duals carry the sign of their label."""

import math
from typing import Any, NamedTuple

from hashlearn.arrays import F64, I64
from hashlearn.kernels.points import Matrix
from hashlearn.native.jit import i64, inline, kernel, method

_NEGLIGIBLE = 1e-5


@method
def best_dual(loss: Any, dual: float, margin: float, curvature: float, limit: float) -> float:
    """The y·a that is best if all others stay. `margin` is y·f(x), `curvature` K(x, x), and `limit` weight / l2."""
    raise NotImplementedError


class HingeDual(NamedTuple):
    def best_dual(self, dual: float, margin: float, curvature: float, limit: float) -> float:
        return min(max(dual + (1 - margin) / curvature, 0.0), limit)


class SquaredDual(NamedTuple):
    def best_dual(self, dual: float, margin: float, curvature: float, limit: float) -> float:
        return dual + (1 - margin - dual / limit) / (curvature + 1 / limit)


class LogisticDual(NamedTuple):
    def best_dual(self, dual: float, margin: float, curvature: float, limit: float) -> float:
        # It is limit·σ(t) where t + others + reach·σ(t) = 0. Newton's method is sure on the root's side of 0.
        others, reach = margin - curvature * dual, curvature * limit
        low, high = (-700.0, 0.0) if others + reach / 2 > 0 else (0.0, 700.0)
        t = min(max(-margin, low), high)
        for _ in range(50):
            share = 1 / (1 + math.exp(-t))
            step = (t + others + reach * share) / (1 + reach * share * (1 - share))
            if abs(step) < 1e-2:
                return limit * share * (1 - (1 - share) * step)
            t = min(max(t - step, low), high)
        return limit * share


DUALS = {"hinge": HingeDual(), "squared": SquaredDual(), "logistic": LogisticDual()}


class Subproblem(NamedTuple):
    """The last four go by output and then by row."""

    gram: Matrix
    limits: F64  # weight / l2
    orders: I64  # in which to visit the rows, for each sweep
    sweeps: int
    tolerance: float  # it is solved once a sweep moves no score by this much
    duals: F64
    scores: Matrix
    previous: Matrix  # room for the scores before a sweep
    mean: F64  # room for the mean of the duals over the later half of the sweeps


@inline
def _add(part: Subproblem, output: int, row: int, amount: float) -> None:
    part.duals[output, row] += amount
    scores, values = part.scores[output], part.gram[row]
    change = scores.dtype.type(amount)
    for other in range(len(scores)):
        scores[other] += change * values[other]


@inline
def _end_sweep(part: Subproblem, output: int, sweep: int) -> float:
    """Returns how far it moved the scores."""
    scores, previous, mean, moved = part.scores[output], part.previous[output], part.mean[output], 0.0
    share = 1 / max(sweep + 1 - part.sweeps // 2, 1)
    for row in range(len(scores)):
        moved, previous[row] = max(moved, abs(scores[row] - previous[row])), scores[row]
        mean[row] = (1 - share) * mean[row] + share * part.duals[output, row]
    return moved


@inline
def _settle_for_mean(part: Subproblem, output: int) -> None:
    """Where rows are much alike, each step jolts all the scores. Short of the optimum, only the mean is steady."""
    for row in range(len(part.limits)):
        if part.mean[output, row] != part.duals[output, row]:
            _add(part, output, row, part.mean[output, row] - part.duals[output, row])


@kernel
def solve_one_output(loss: Any, part: Subproblem, output: int, y: F64) -> None:
    for sweep in range(part.sweeps):
        for row in part.orders[sweep % len(part.orders)]:
            dual, curvature, limit = y[row] * part.duals[output, row], part.gram[row, row], part.limits[row]
            best = best_dual(loss, dual, y[row] * part.scores[output, row], curvature, limit)
            if abs(best - dual) > _NEGLIGIBLE * min(limit, 1 / curvature) or best == 0 != dual:
                _add(part, output, row, y[row] * (best - dual))
        if _end_sweep(part, output, sweep) < part.tolerance:
            return
    _settle_for_mean(part, output)


@kernel
def solve_all_classes(part: Subproblem, targets: F64) -> None:
    """The hinge loss on the lead over the best rival (Crammer and Singer, 2001), which needs far fewer centres than a
    machine for each class. A row's duals sum to 0, and only its own class's is positive, so they move in pairs.
    """
    for sweep in range(part.sweeps):
        for row in part.orders[sweep % len(part.orders)]:
            right, up, down, room = i64(targets[row]), -1, 0, 0.0
            most, least = -math.inf, math.inf
            for k in range(len(part.duals)):
                slope, free = (k == right) - part.scores[k, row], (k == right) * part.limits[row] - part.duals[k, row]
                if free > _NEGLIGIBLE * part.limits[row] * (k == right) and slope > most:
                    up, most, room = k, slope, free
                if slope < least:
                    down, least = k, slope
            if most - least > _NEGLIGIBLE:
                amount = min((most - least) / (2 * part.gram[row, row]), room)
                _add(part, up, row, amount)
                _add(part, down, row, -amount)
        moved = 0.0
        for k in range(len(part.duals)):
            moved = max(moved, _end_sweep(part, k, sweep))
        if moved < part.tolerance:
            break
    else:
        for k in range(len(part.duals)):
            _settle_for_mean(part, k)
    for row in range(len(targets)):  # or rounding would keep a row as a centre when all its rivals are gone
        right = i64(targets[row])
        part.duals[right, row] = 0
        part.duals[right, row] = -part.duals[:, row].sum()
