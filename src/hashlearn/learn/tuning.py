"""Choosing where the online pass starts and how fast it moves, from a sample."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.features.block import Block
from hashlearn.learn.losses import Hinge, Logistic, Loss, Poisson, Quantile, label_units, slope, value
from hashlearn.learn.margins import sum_of_squares
from hashlearn.native.jit import kernel
from hashlearn.parallel import ordered_map

# Undamped, AdaGrad gives a new feature a full step however well its first row was predicted. So each starts as if it
# had seen this many ordinary rows.
DAMPING_ROWS = 4
_MOST_STEPS = 60
_SMALLEST_SPREAD = 1e-14  # its square must be a float32


class Baseline(NamedTuple):
    """About the best model with no features, and how it does."""

    start: float  # its intercept
    mean_loss: float
    squared_slope: float  # the mean
    units: float  # how far a margin usually has to move


def baseline(loss: Loss, outputs: int, y: F64, weights: F64, offsets: F64) -> Baseline:
    if outputs > 1:
        return Baseline(0.0, math.log(outputs), 1 / outputs, 1.0)
    with np.errstate(divide="ignore"):  # labels that are all alike put it at infinity
        start = _best_constant(loss, y, weights, offsets)
    start = start if math.isfinite(start) else 0.0
    found = Baseline(start, *(total / float(weights.sum()) for total in _sum_sizes(loss, start + offsets, y, weights)))
    if 0 < found.squared_slope < _SMALLEST_SPREAD**2 and y.min() < y.max() and not isinstance(loss, Logistic | Hinge):
        raise InputError(f"the labels differ by less than {_SMALLEST_SPREAD:g}, too little to learn from; rescale them")
    return found


def _best_constant(loss: Loss, y: F64, weights: F64, offsets: F64) -> float:
    if isinstance(loss, Hinge):
        return 0.0
    if isinstance(loss, Logistic):
        return float(np.log(weights[y > 0].sum() / weights[y < 0].sum()) - np.average(offsets, weights=weights))
    if isinstance(loss, Poisson):
        return float(
            np.log(((weights * y).sum() or 0.5) / (weights * np.exp(offsets - offsets.max())).sum()) - offsets.max()
        )
    if isinstance(loss, Quantile):
        return float(np.quantile(y - offsets, loss.tau, weights=weights, method="inverted_cdf"))
    return float(np.average(y - offsets, weights=weights))


@kernel
def _sum_sizes(loss: Loss, margins: F64, y: F64, weights: F64) -> tuple[float, float, float]:
    summed_loss = squared_slope = units = 0.0
    for row in range(len(y)):
        summed_loss += weights[row] * value(loss, margins[row], y[row])
        squared_slope += weights[row] * slope(loss, margins[row], y[row]) ** 2
        units += weights[row] * label_units(loss, y[row], margins[row])
    return summed_loss, squared_slope, units


def first_rate(
    update: str, sample: Sequence[Block], units: float, squared_slope: float, weight: float
) -> tuple[float, float]:
    """A rate to start the search from, and the least that it may choose: a sample can lack the signal of later rows."""
    if update == "normalized":
        return 0.5 / math.sqrt(weight), 0.06 / math.sqrt(weight)
    squared_length = 1 + sum(sum_of_squares(block.values) for block in sample) / sum(
        len(block.targets) for block in sample
    )
    if update == "sgd":
        first = 0.1 * (units or 1) / (math.sqrt(squared_slope or 1) * squared_length * weight)
        return first, first / 2**30
    first = 0.5 * (units or 1) / math.sqrt(squared_length * (weight if update == "adagrad" else 1))
    return first, first / 16


def downhill(cost: Callable[[float], float], first: float, least: float, threads: int) -> float:
    """The best of first·2^k for whole k, found by walking until the cost stops falling. Threads only look ahead."""
    costs: dict[int, float] = {}

    def measure(*steps: int) -> None:
        found = ordered_map(cost, [first * 2.0**k for k in steps], min(threads, len(steps)))
        costs.update(zip(steps, (each if math.isfinite(each) else math.inf for each in found), strict=True))

    measure(0, 1)
    best, way = (1, 1) if costs[1] < costs[0] else (0, -1)
    while abs(best) < _MOST_STEPS and first * 2.0 ** (best + way) >= least:
        if best + way not in costs:
            measure(*[best + way, best + 2 * way][:threads])
        if costs[best + way] >= costs[best] != math.inf:
            break
        best += way
    return first * 2.0**best
