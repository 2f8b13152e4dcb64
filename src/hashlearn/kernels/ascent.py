"""Classification by block coordinate ascent on the dual of Σ weight·loss(y·f(x)) + (l2/2)·‖f‖², a class at a time.

Each row has a dual a, and f = Σ a·K(row, ·). A step scores one batch, and then solves for the batch's duals with its
own Gram matrix. Batches are drawn afresh in each pass, without which those that cancel each other would linger.

While few enough duals are nonzero, their rows are the centres, and this is the exact support vector machine. After
that the centres are fixed, and each change to f is projected on their span (Nyström). The batch's Gram matrix then
overstates the curvature, so that steps are cautious, and lead to the optimum within the span.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from hashlearn.arrays import F64, I64, Mask
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.factoring import factored
from hashlearn.kernels.points import Matrix, count, spans
from hashlearn.kernels.support import Batch, Examples, Expansion, Support, finite, gram_of, signs
from hashlearn.native.jit import kernel, method
from hashlearn.parallel import ordered_map

BATCH = 2048
_SWEEPS, _SWEEPS_IF_ALONE = 10, 500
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


class Problem(NamedTuple):
    kernel: Kernel
    constant: float  # added to the kernel, for an intercept
    dtype: Any
    loss: str
    l2: float
    outputs: int
    most_exact: int  # rows with a nonzero dual, past which the centres are fixed
    centres: int  # how many then
    threads: int


class Ascent:
    def __init__(self, problem: Problem, examples: Examples, random: np.random.Generator) -> None:
        self._problem, self._examples, self._random = problem, examples, random
        self._kernel = problem.kernel + problem.constant
        self._duals = np.zeros((examples.rows, problem.outputs), np.float32)
        self.margins = np.full(examples.rows, -np.inf, np.float32)  # each row's least y·f(x) after its last step
        self._support, self._numbers = Support(problem.threads), np.zeros(0, np.int64)
        self._factor: Matrix = None  # of the centres' Gram matrix, once they are fixed
        self._projected: F64 = np.zeros((0, problem.outputs))
        self._averaged = self._projected

    @property
    def is_exact(self) -> bool:
        return self._factor is None

    def run(self, chosen: Mask, tolerance: float, tell: Callable[[int], None]) -> float:
        """One pass over the `chosen` rows. Returns how far the margins that matter had drifted since the last one."""
        drifts, total, steps = [], np.zeros(1), 0
        for batch in self._examples.batches(BATCH, self._random, chosen):
            drifts.append(self._step(batch, tolerance, _SWEEPS_IF_ALONE if self._examples.rows <= BATCH else _SWEEPS))
            if len(self._numbers) > self._problem.most_exact:
                self._prune(leaving=0.9 * self._problem.most_exact)
            if not self.is_exact:
                total, steps = total + self._projected, steps + 1
            tell(len(batch.targets))
        if self.is_exact:
            self._prune(leaving=math.inf)
        elif steps:  # the latest f leans towards the latest batch
            self._averaged = total / steps
        squares, rows = np.sum([(0, 0), *drifts], axis=0)
        return math.sqrt(squares / max(rows, 1))

    def scores(self, batch: Batch) -> F64:
        """By output, then by row."""
        against = self._kernel.against(batch.points, self._problem.dtype)
        weights = self._duals[self._numbers] if self.is_exact else self._averaged
        return self._support.scores(against, weights, np.zeros((self._problem.outputs, len(batch.targets))))

    def result(self) -> Expansion:
        weights = self._duals[self._numbers].astype(np.float64) if self.is_exact else self._averaged
        return Expansion(self._support.points, self._numbers, weights, self._problem.constant * weights.sum(axis=0))

    def _step(self, batch: Batch, tolerance: float, sweeps: int) -> tuple[float, int]:
        problem, size = self._problem, len(batch.targets)
        if self.is_exact:
            scores = self.scores(batch)
        else:
            values = np.empty((len(self._numbers), size), problem.dtype)
            self._support.gram(self._kernel.against(batch.points, problem.dtype), values)
            scores = self._projected.T.astype(problem.dtype) @ values
        y, before = signs(batch.targets, problem.outputs), self._duals[batch.numbers]
        least = (y * finite(scores, problem.kernel)).min(axis=0)
        moving = np.flatnonzero(before.any(axis=1) | (least < 1) | (problem.loss != "hinge"))
        drifts = np.minimum(
            np.abs(least - np.minimum(self.margins[batch.numbers], 1 if problem.loss == "hinge" else np.inf)), 1
        )[moving]
        self.margins[batch.numbers] = least
        if len(moving):
            batch, y, scores = batch.only(moving), y[:, moving], scores[:, moving]
            after = self._duals[batch.numbers] = self._solve(batch, y, scores, tolerance, sweeps)
            if self.is_exact:
                new = np.flatnonzero(after.any(axis=1) & ~np.isin(batch.numbers, self._numbers))
                self._support = self._support.extended(batch.points[new])
                self._numbers = np.append(self._numbers, batch.numbers[new])
            else:
                changes = np.zeros_like(before, problem.dtype)
                changes[moving] = after - before[moving]
                self._projected = self._projected + self._coordinates(values @ changes)
        return float(np.square(drifts).sum()), len(moving)

    def _solve(self, batch: Batch, y: F64, scores: Matrix, tolerance: float, sweeps: int) -> Matrix:
        problem = self._problem
        gram = gram_of(self._kernel, batch.points, problem.dtype, problem.threads)
        y, duals = np.ascontiguousarray(y), np.ascontiguousarray(self._duals[batch.numbers].T, np.float64)
        scores, limits = np.ascontiguousarray(scores, problem.dtype), batch.weights / problem.l2
        orders = self._random.permuted(np.tile(np.arange(len(gram)), (_SWEEPS, 1)), axis=1)

        def solve(k: int) -> None:
            previous, change = np.empty_like(scores[k]), np.empty(1, problem.dtype)
            rows = _Rows(y[k], limits, duals[k], scores[k], previous, change)
            _sweep(DUALS[problem.loss], gram, rows, orders, sweeps, tolerance / 4)

        for _ in ordered_map(solve, range(len(y)), min(problem.threads, len(y))):
            pass
        self.margins[batch.numbers] = (y * finite(scores, problem.kernel)).min(axis=0)
        return duals.T.astype(np.float32)

    def _prune(self, leaving: float) -> None:
        """Drop the centres whose duals are zero. If more than `leaving` are left, fix the centres."""
        used = np.flatnonzero(self._duals[self._numbers].any(axis=1))
        if len(used) > leaving:
            self._fix_centres(used)
        elif 0 < len(used) < len(self._numbers):
            self._keep(used)

    def _keep(self, chosen: I64) -> None:
        self._support = Support(self._problem.threads).extended(self._support.points[chosen])
        self._numbers = self._numbers[chosen]

    def _fix_centres(self, used: I64) -> None:
        """They are drawn in proportion to their duals: the very largest would be mostly mislabelled rows."""
        problem, support, duals = self._problem, self._support, self._duals[self._numbers]
        luck = self._random.exponential(size=len(used)) / np.abs(duals[used]).sum(axis=1, dtype=np.float64)
        self._keep(used[np.argsort(luck)[: problem.centres]])
        centres = self._support.points
        values = np.zeros((problem.outputs, count(centres)))
        for span in spans(count(centres), BATCH):
            support.scores(self._kernel.against(centres[span], problem.dtype), duals, values[:, span])
        gram = gram_of(self._kernel, centres, problem.dtype, problem.threads)
        self._factor = factored(gram, problem.kernel, problem.threads)
        self._projected = self._averaged = self._coordinates(values.T)

    def _coordinates(self, at_centres: Matrix) -> F64:
        """The weights of the function in the centres' span that has these values at them."""
        values = at_centres.astype(self._factor.dtype)
        return np.asarray(linalg.cho_solve((self._factor, True), values, check_finite=False), np.float64)


class _Rows(NamedTuple):
    """A batch, for one output."""

    y: F64
    limits: F64
    duals: F64
    scores: Any
    previous: Any  # the scores before the sweep
    change: Any  # one number, in the precision of the scores


@kernel
def _sweep(loss: Any, gram: Matrix, rows: _Rows, orders: I64, sweeps: int, tolerance: float) -> None:
    y, limits, duals, scores, previous, rounded = rows
    for sweep in range(sweeps):
        for row in range(len(y)):
            previous[row] = scores[row]
        for row in orders[sweep % len(orders)]:
            values = gram[row]
            best = best_dual(loss, y[row] * duals[row], y[row] * scores[row], values[row], limits[row])
            rounded[0] = y[row] * best - duals[row]
            change = rounded[0]
            if abs(change) > _NEGLIGIBLE * min(limits[row], 1 / values[row]) or (best == 0 and change != 0):
                duals[row] = y[row] * best
                for other in range(len(scores)):
                    scores[other] += change * values[other]
        moved = 0.0
        for row in range(len(y)):
            moved = max(moved, abs(scores[row] - previous[row]))
        if moved < tolerance:
            return
