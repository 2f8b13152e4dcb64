"""Σ weight·loss + l1·‖w‖₁ + (l2/2)·‖w‖², in variables where L-BFGS does well.

Each weight is scaled by its curvature, w_j = scale_j·u_j, which is the diagonal preconditioner. The intercept is
measured at the means of the frequent features, so that it does not pull against them.
"""

from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, U8
from hashlearn.cluster.communicator import Communicator
from hashlearn.features.families import LONG_KMER, SPECTRUM
from hashlearn.learn.losses import Loss
from hashlearn.learn.moments import Centres, Sizes
from hashlearn.learn.sweep import Batches, Sweeper
from hashlearn.native.jit import f64, inline, kernel
from hashlearn.team import Team


class Weights(NamedTuple):
    by_number: F32
    intercepts: F64


class Penalty(NamedTuple):
    l1: float
    l2: F64  # for each family of features
    families: U8  # by number
    by_size: bool  # L2 acts on each weight times its feature's typical size


class Problem(NamedTuple):
    """What stays the same from one penalty to the next."""

    blocks: Batches
    sizes: Sizes
    outputs: int
    sweeper: Sweeper
    team: Team
    cluster: Communicator


class Objective:
    """A point is one vector: the scaled weights, then the intercepts' scaled distance from those of `start`."""

    def __init__(self, problem: Problem, loss: Loss, penalty: Penalty, curvature: float, start: Weights) -> None:
        self.problem, self.loss, self.penalty = problem, loss, penalty
        self.size, outputs = len(start.by_number), problem.outputs
        self._scale, self._ridge = np.empty((2, self.size), np.float32)
        self.start = np.zeros(self.size + outputs, np.float32)
        _precondition(problem.sizes, penalty, curvature, start.by_number, self._scale, self._ridge, self.start)
        self._intercepts = start.intercepts + self._margins_at_means(start.by_number)
        self._intercept_scale = 1 / np.sqrt(curvature * problem.sizes.weight)
        self.lasso = np.pad(np.float32(penalty.l1) * self._scale, (0, outputs)) if penalty.l1 else None
        self.summed_loss = 0.0  # at the last point evaluated

    def __call__(self, point: F32, gradient: F32) -> float:
        """The smooth part of the objective. Fills in its gradient."""
        problem = self.problem
        intercepts, ridge = self._load(point, problem.sweeper)
        totals = problem.sweeper.sweep(self.loss, intercepts, problem.blocks)
        problem.team.over(self.size, lambda part: problem.sweeper.collect(gradient, part))
        problem.cluster.allreduce(totals)
        problem.cluster.allreduce(gradient[: self.size])
        _centre_gradient(problem.sizes.centres, totals[1:], gradient)
        arrays = (point, self._scale, self._ridge, gradient)
        problem.team.over(self.size, lambda part: _scale_gradient(*(each[part] for each in arrays)))
        gradient[self.size :] = totals[1:] * self._intercept_scale
        self.summed_loss = float(totals[0])
        return self.summed_loss + ridge

    def loss_on(self, point: F32, blocks: Batches, loss: Loss, sweeper: Sweeper | None = None) -> float:
        """The summed loss of other rows. They need a `sweeper` of their own if they are numbered differently."""
        sweeper = sweeper or self.problem.sweeper
        totals = sweeper.sweep(loss, self._load(point, sweeper)[0], blocks)
        sweeper.discard_gradient()
        self.problem.cluster.allreduce(totals)
        return float(totals[0])

    def weights(self, point: F32) -> Weights:
        by_number = point[: self.size] * self._scale
        return Weights(by_number, self._intercepts_at(point, by_number))

    def _margins_at_means(self, weights: F32) -> F64:
        margins = np.zeros(self.problem.outputs)
        _add_margins_at_means(self.problem.sizes.centres, weights, margins)
        return margins

    def _intercepts_at(self, point: F32, weights: F32) -> F64:
        moved = point[self.size :].astype(np.float64) * self._intercept_scale
        return np.asarray(self._intercepts + moved - self._margins_at_means(weights))

    def _load(self, point: F32, sweeper: Sweeper) -> tuple[F64, float]:
        """Hand the weights to the threads. Returns the intercepts and the L2 term."""
        first, *others = sweeper.weights

        def load(part: slice) -> float:
            ridge = _unscale(point[part], self._scale[part], self._ridge[part], first[part])
            for other in others:
                other[part] = first[part]
            return ridge

        ridge = sum(self.problem.team.over(self.size, load))
        return self._intercepts_at(point, first), ridge


@inline
def l2_of(penalty: Penalty, sizes: Sizes, number: int) -> float:
    family = penalty.families[number]
    doubt = f64(sizes.doubt[number]) if len(sizes.doubt) and LONG_KMER <= family <= SPECTRUM else 1.0
    return doubt * f64(penalty.l2[family]) * (f64(sizes.typical[number]) ** 2 if penalty.by_size else 1.0)


@kernel
def _precondition(
    sizes: Sizes, penalty: Penalty, curvature: float, weights: F32, scale: F32, ridge: F32, point: F32
) -> None:
    """A feature that never varies gets the scale 0, and so keeps the weight 0."""
    for at in range(len(scale)):
        l2 = l2_of(penalty, sizes, at)
        diagonal = curvature * f64(sizes.spread[at]) ** 2 + l2
        scale[at] = min(1 / np.sqrt(diagonal), 1e37) if sizes.spread[at] > 0 else 0.0
        ridge[at] = l2 * f64(scale[at]) ** 2
        point[at] = weights[at] / scale[at] if scale[at] > 0 else 0.0


@kernel
def _unscale(point: F32, scale: F32, ridge: F32, weights: F32) -> float:
    penalty = 0.0
    for at in range(len(scale)):
        weights[at] = point[at] * scale[at]
        penalty += f64(ridge[at]) * f64(point[at]) ** 2
    return penalty / 2


@kernel
def _add_margins_at_means(centres: Centres, weights: F32, margins: F64) -> None:
    for at in range(len(centres.numbers)):
        for output in range(len(margins)):
            margins[output] += centres.means[at] * weights[centres.numbers[at] + output]


@kernel
def _centre_gradient(centres: Centres, summed_slopes: F64, gradient: F32) -> None:
    for at in range(len(centres.numbers)):
        for output in range(len(summed_slopes)):
            gradient[centres.numbers[at] + output] -= centres.means[at] * summed_slopes[output]


@kernel
def _scale_gradient(point: F32, scale: F32, ridge: F32, gradient: F32) -> None:
    for at in range(len(gradient)):
        gradient[at] = gradient[at] * scale[at] + ridge[at] * point[at]
