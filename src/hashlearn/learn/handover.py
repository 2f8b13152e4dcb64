"""From the weights of L-BFGS to a state that the online loop can go on from.

AdaGrad's own accumulators would let a few further rows shake a converged model: its steps fall like 1/√n, where one
more row should move the optimum by 1/n. So each is raised until its step is no longer than Newton's, 1/(Hessian + l2).
The Hessian is taken generously, because only its diagonal is known and a row moves all its features at once.
"""

from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, U32
from hashlearn.learn.moments import Sizes
from hashlearn.learn.objective import Penalty, Weights, l2_of
from hashlearn.learn.rules import CELL, EXTRA, FTRL, SQUARES, TINY, WEIGHT, Normalized, Rule
from hashlearn.native.jit import f64, inline, kernel

_CAUTION = 2
_LARGEST_SQUARES = 1e36


class Handover(NamedTuple):
    rate: float  # with the normalised rule's pace included
    curvature: float
    squared_slope: float
    penalty: Penalty
    new_l2: float  # for features that are yet to be seen; and FTRL's, for all
    normalized: bool
    ftrl: bool

    @staticmethod
    def to(rule: Rule, pace: float, curvature: float, squared_slope: float, penalty: Penalty, l2: float) -> "Handover":
        normalized = isinstance(rule, Normalized)
        rate = rule.rate * (pace if normalized else 1.0)
        return Handover(rate, _CAUTION * curvature, squared_slope, penalty, l2, normalized, isinstance(rule, FTRL))

    @property
    def damping(self) -> float:
        """What makes the first step of a new feature no longer than 1/l2."""
        return min((self.rate * self.new_l2) ** 2, _LARGEST_SQUARES)

    def cells(self, weights: Weights, sizes: Sizes, numbers: U32) -> tuple[F32, F64]:
        """The table's rows for these numbers, and the intercepts'."""
        cells, intercepts = np.zeros((len(numbers), CELL), np.float32), np.zeros((len(weights.intercepts), CELL))
        _fill(self, weights, sizes, numbers, cells, intercepts)
        return cells, intercepts


@inline
def _set(how: Handover, cell: F32 | F64, weight: float, squares: float, largest: float, l1: float, l2: float) -> None:
    """`squares` is Σ importance·x²."""
    scale = max(largest, TINY) if how.normalized else 1.0
    newton = how.rate * (how.curvature * squares + (0.0 if how.ftrl else l2)) / scale**2
    cell[WEIGHT] = weight
    cell[SQUARES] = min(max(how.squared_slope * squares / scale**2, newton**2), _LARGEST_SQUARES)
    if how.ftrl:  # the z from which FTRL would get this very weight
        cell[EXTRA] = -weight * (l2 + (1 + np.sqrt(cell[SQUARES])) / how.rate) - np.sign(weight) * l1
    else:
        cell[EXTRA] = scale


@kernel
def _fill(how: Handover, weights: Weights, sizes: Sizes, numbers: U32, cells: F32, intercepts: F64) -> None:
    for at in range(len(numbers)):
        number = numbers[at]
        squares = f64(sizes.length[number]) ** 2
        l2 = how.new_l2 if how.ftrl else l2_of(how.penalty, sizes, number)
        _set(how, cells[at], f64(weights.by_number[number]), squares, f64(sizes.largest[number]), how.penalty.l1, l2)
    for output in range(len(intercepts)):
        _set(how, intercepts[output], weights.intercepts[output], sizes.weight, 1.0, 0.0, 0.0)
