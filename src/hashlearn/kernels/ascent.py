"""Classification by block coordinate ascent on the dual of Σ weight·loss(y·f(x)) + (l2/2)·‖f‖².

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
from hashlearn.kernels.duals import DUALS, Subproblem, solve_all_classes, solve_one_output
from hashlearn.kernels.factoring import factored
from hashlearn.kernels.points import Matrix, count, spans
from hashlearn.kernels.support import Batch, Examples, Expansion, Support, finite, gram_of, signs
from hashlearn.parallel import ordered_map

BATCH = 2048
_SWEEPS, _WORK = (16, 4000), 2e8  # small batches get more sweeps, as many as make so many multiplications
_ORDERS = 16
_JITTER = {4: 3e-7, 8: 1e-10}  # of the trace, by the size of a float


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

    @property
    def ranks_classes(self) -> bool:
        """Otherwise each class stands against the rest."""
        return self.loss == "hinge" and self.outputs > 1


class Ascent:
    def __init__(self, problem: Problem, examples: Examples, random: np.random.Generator) -> None:
        self._problem, self._examples, self._random = problem, examples, random
        self._kernel = problem.kernel + problem.constant
        self._duals = np.zeros((examples.rows, problem.outputs))
        self._margins = np.full(examples.rows, -np.inf, np.float32)  # each row's least y·f(x) after its last step
        self._support, self._numbers = Support(problem.threads), np.zeros(0, np.int64)
        self._factor: Matrix = None  # of the centres' Gram matrix, once they are fixed
        self._projected: F64 = np.zeros((0, problem.outputs))
        self._averaged = self._projected

    @property
    def is_exact(self) -> bool:
        return self._factor is None

    def nearer_than(self, margin: float) -> Mask:
        """The rows whose margins were below this when they were last seen, and those that f leans on."""
        return np.asarray((self._margins < margin) | self._duals.any(axis=1))

    def run(self, chosen: Mask, tolerance: float, tell: Callable[[int], None]) -> float:
        """One pass over the `chosen` rows. Returns how far the margins that matter had drifted since the last one."""
        was_exact = self.is_exact
        squares, rows, total, steps = 0.0, 0, np.zeros(1), 0
        for batch in self._examples.batches(BATCH, self._random, chosen):
            drifts = self._step(batch, tolerance)
            squares, rows = squares + float(drifts @ drifts), rows + len(drifts)
            if len(self._numbers) > self._problem.most_exact:
                self._prune(leaving=0.9 * self._problem.most_exact)
            if not self.is_exact:
                total, steps = total + self._projected, steps + 1
            tell(len(batch.targets))
        if self.is_exact:
            self._prune(leaving=math.inf)
        if self.is_exact or not steps:
            return math.sqrt(squares / max(rows, 1))
        # The latest f leans towards the latest batch, and duals go on drifting outside the span, where f is not.
        before, self._averaged = self._averaged, total / steps
        moved = self._factor @ (self._factor.T @ (self._averaged - before).astype(self._factor.dtype))
        return math.inf if was_exact else math.sqrt(np.square(moved).mean())

    def scores(self, batch: Batch) -> F64:
        """By output, then by row."""
        against = self._kernel.against(batch.points, self._problem.dtype)
        weights = self._duals[self._numbers] if self.is_exact else self._averaged
        return self._support.scores(against, weights, np.zeros((self._problem.outputs, len(batch.targets))))

    def result(self) -> Expansion:
        weights = self._duals[self._numbers] if self.is_exact else self._averaged
        return Expansion(self._support.points, self._numbers, weights, self._problem.constant * weights.sum(axis=0))

    def _step(self, batch: Batch, tolerance: float) -> F64:
        """Returns how far the margin of each row that matters had drifted, or was moved."""
        problem, before = self._problem, self._duals[batch.numbers]
        if self.is_exact:
            scores = self.scores(batch)
        else:
            values = np.empty((len(self._numbers), len(before)), problem.dtype)
            self._support.gram(self._kernel.against(batch.points, problem.dtype), values)
            scores = self._projected.T.astype(problem.dtype) @ values
        margins = self._margins_of(batch, scores)
        drifts, self._margins[batch.numbers] = np.abs(margins - self._margins[batch.numbers]), margins
        matters = before.any(axis=1) | (margins < 1) | (problem.loss != "hinge")
        moving = np.flatnonzero(matters | (self._examples.rows <= BATCH))
        if len(moving):
            batch = batch.only(moving)
            after = self._duals[batch.numbers] = self._solve(batch, scores[:, moving], tolerance)
            drifts[moving] = np.maximum(drifts[moving], np.abs(self._margins[batch.numbers] - margins[moving]))
            if self.is_exact:
                new = np.flatnonzero(after.any(axis=1) & ~np.isin(batch.numbers, self._numbers))
                self._support = self._support.extended(batch.points[new])
                self._numbers = np.append(self._numbers, batch.numbers[new])
            else:
                changes = np.zeros_like(before, problem.dtype)
                changes[moving] = after - before[moving]
                self._projected = self._projected + self._coordinates(values @ changes)
        return np.asarray(np.minimum(drifts[matters], 1))

    def _margins_of(self, batch: Batch, scores: Matrix) -> F64:
        y = signs(batch.targets, len(finite(scores, self._problem.kernel)))
        if not self._problem.ranks_classes:
            return np.asarray((y * scores).min(axis=0))
        return np.asarray((scores * (y > 0)).sum(axis=0) - np.where(y > 0, -np.inf, scores).max(axis=0))

    def _solve(self, batch: Batch, scores: Matrix, tolerance: float) -> Matrix:
        problem, scores = self._problem, np.ascontiguousarray(scores, self._problem.dtype)
        part = Subproblem(
            gram_of(self._kernel, batch.points, problem.dtype, problem.threads),
            batch.weights / problem.l2,
            self._random.permuted(np.tile(np.arange(len(batch.targets)), (_ORDERS, 1)), axis=1),
            int(np.clip(_WORK / (scores.size * len(batch.targets)), *_SWEEPS)),
            tolerance / 4,
            np.ascontiguousarray(self._duals[batch.numbers].T),
            scores,
            scores.copy(),
            np.zeros(scores.shape),
        )
        finite(part.gram.diagonal(), problem.kernel)
        if problem.ranks_classes:
            solve_all_classes(part, batch.targets)
        else:
            loss, y = DUALS[problem.loss], signs(batch.targets, problem.outputs)
            threads = min(problem.threads, len(y))
            list(ordered_map(lambda k: solve_one_output(loss, part, k, y[k]), range(len(y)), threads))
        self._margins[batch.numbers] = self._margins_of(batch, scores)
        return part.duals.T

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
        luck = self._random.exponential(size=len(used)) / np.abs(duals[used]).sum(axis=1)
        self._keep(used[np.argsort(luck)[: problem.centres]])
        centres = self._support.points
        values = np.zeros((problem.outputs, count(centres)))
        for span in spans(count(centres), BATCH):
            support.scores(self._kernel.against(centres[span], problem.dtype), duals, values[:, span])
        gram = gram_of(self._kernel, centres, problem.dtype, problem.threads)
        self._factor = factored(gram, problem.kernel, problem.threads, _JITTER[gram.itemsize] * float(gram.trace()))
        self._projected = self._averaged = self._coordinates(values.T)

    def _coordinates(self, at_centres: Matrix) -> F64:
        """The weights of the function in the centres' span that has these values at them."""
        values = at_centres.astype(self._factor.dtype)
        if values.shape[1] > 1:
            return np.asarray(linalg.cho_solve((self._factor, True), values, check_finite=False), np.float64)
        solve = linalg.get_blas_funcs("trsv", [values])  # far quicker for one column
        halfway = solve(self._factor, values[:, 0], lower=True)
        return np.asarray(solve(self._factor, halfway, lower=True, trans=1)[:, None], np.float64)
