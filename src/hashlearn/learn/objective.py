"""Σ weight·loss + l1·‖w‖₁ + (l2/2)·‖w‖², in variables where L-BFGS does well.

Each weight is scaled by its curvature, w_j = scale_j·u_j, which is the diagonal preconditioner. The intercept is
measured at the features' means, so that it does not pull against features that are nearly always there.
"""

from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64
from hashlearn.cluster.communicator import Communicator
from hashlearn.learn.losses import Loss
from hashlearn.learn.moments import Sizes
from hashlearn.learn.sweep import Batches, Sweeper
from hashlearn.native.jit import f64, kernel
from hashlearn.team import Team


class Weights(NamedTuple):
    by_number: F32
    intercepts: F64


class Penalty(NamedTuple):
    l1: float
    l2: float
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
        sizes = problem.sizes
        self.size = len(sizes.mean)
        self.scale, self._ridge = np.empty((2, self.size), np.float32)
        self.start = np.zeros(self.size + problem.outputs, np.float32)
        shift = _precondition(sizes, penalty, curvature, start.by_number, self.scale, self._ridge, self.start)
        self._intercepts = start.intercepts + shift
        self._intercept_scale = 1 / np.sqrt(curvature * sizes.weight)
        self.lasso = (
            np.append(np.float32(penalty.l1) * self.scale, np.zeros(problem.outputs, np.float32))
            if penalty.l1
            else None
        )
        self.summed_loss = 0.0  # at the last point evaluated

    def __call__(self, point: F32, gradient: F32) -> float:
        """The smooth part of the objective. Fills in its gradient."""
        problem = self.problem
        intercepts, ridge = self._load(point)
        totals = problem.sweeper.sweep(self.loss, intercepts, problem.blocks)
        problem.team.over(self.size, lambda part: problem.sweeper.collect(gradient, part))
        problem.cluster.allreduce(totals)
        problem.cluster.allreduce(gradient[: self.size])
        arrays = (point, self.scale, self._ridge, problem.sizes.mean, gradient)
        problem.team.over(self.size, lambda part: _change_variables(totals[1], *(each[part] for each in arrays)))
        gradient[self.size :] = totals[1:] * self._intercept_scale
        self.summed_loss = float(totals[0])
        return self.summed_loss + ridge

    def loss_on(self, point: F32, blocks: Batches, loss: Loss) -> float:
        """The summed loss of other rows."""
        problem = self.problem
        totals = problem.sweeper.sweep(loss, self._load(point)[0], blocks)
        for share in problem.sweeper.shares:
            share.gradient[:], share.hot[:] = 0, 0
        problem.cluster.allreduce(totals)
        return float(totals[0])

    def weights(self, point: F32) -> Weights:
        by_number = np.empty(self.size, np.float32)
        shift, _ = _unscale(point, self.scale, self._ridge, self.problem.sizes.mean, by_number)
        return Weights(by_number, self._intercepts_at(point, shift))

    def _intercepts_at(self, point: F32, shift: float) -> F64:
        return np.asarray(self._intercepts + point[self.size :].astype(np.float64) * self._intercept_scale - shift)

    def _load(self, point: F32) -> tuple[F64, float]:
        """Hand the weights to the threads. Returns the intercepts and the L2 term."""
        first, *others = self.problem.sweeper.weights

        def load(part: slice) -> tuple[float, float]:
            sums = _unscale(*(each[part] for each in (point, self.scale, self._ridge, self.problem.sizes.mean, first)))
            for other in others:
                other[part] = first[part]
            return sums

        shift, ridge = map(sum, zip(*self.problem.team.over(self.size, load), strict=True))
        return self._intercepts_at(point, shift), ridge


@kernel
def _precondition(
    sizes: Sizes, penalty: Penalty, curvature: float, weights: F32, scale: F32, ridge: F32, point: F32
) -> float:
    shift = 0.0
    for at in range(len(scale)):
        l2 = penalty.l2 * (f64(sizes.typical[at]) ** 2 if penalty.by_size else 1.0)
        diagonal = curvature * f64(sizes.spread[at]) ** 2 + l2
        scale[at] = min(1 / np.sqrt(diagonal), 1e37) if sizes.spread[at] > 0 else 0.0
        ridge[at] = l2 * f64(scale[at]) ** 2
        point[at] = weights[at] / scale[at] if scale[at] > 0 else 0.0
        shift += f64(sizes.mean[at]) * f64(point[at] * scale[at])
    return shift


@kernel
def _unscale(point: F32, scale: F32, ridge: F32, mean: F32, weights: F32) -> tuple[float, float]:
    shift = penalty = 0.0
    for at in range(len(scale)):
        weights[at] = weight = point[at] * scale[at]
        shift += f64(mean[at]) * f64(weight)
        penalty += f64(ridge[at]) * f64(point[at]) ** 2
    return shift, penalty / 2


@kernel
def _change_variables(summed_slope: float, point: F32, scale: F32, ridge: F32, mean: F32, gradient: F32) -> None:
    for at in range(len(gradient)):
        gradient[at] = (gradient[at] - mean[at] * summed_slope) * scale[at] + ridge[at] * point[at]
