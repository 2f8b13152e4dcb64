"""L-BFGS with a backtracking line search; with an L1 term, OWL-QN (Andrew and Gao, 2007).

Every worker takes the same steps, because the objective hands each the same sums.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32
from hashlearn.cluster.communicator import agreed
from hashlearn.learn.history import History
from hashlearn.learn.margins import sum_of_squares
from hashlearn.learn.objective import Objective
from hashlearn.native.jit import f32, f64, kernel

CONVERGED, PASS_LIMIT, STALLED = "converged", "pass limit", "no further progress"

_SUFFICIENT = 1e-4  # of the decrease that the slope promises
_WINDOW = 3  # iterations over which progress is judged
_STEEPNESS = 30  # how far the gain that the slope suggests may exceed the tolerance
_MOST_TRIALS = 25
_ROUNDING = 1e-9  # relative changes below this cannot be told from the rounding of float32 weights
_NO_LASSO = np.zeros(0, np.float32)


class Iterate(NamedTuple):
    point: F32  # valid until the iterate after next
    value: float
    summed_loss: float


class Minimiser:
    """Iterating over it gives the start and then each better point. Afterwards, `stopped` says why it ended."""

    def __init__(
        self,
        objective: Objective,
        tolerance: float,
        most_passes: int,
        scales: tuple[float, float],
        pairs: int | None = None,
    ) -> None:
        """Progress is judged against the objective, kept between the two `scales`. It remembers that many `pairs`."""
        self.objective, self._tolerance, self._most_passes, self._scales = objective, tolerance, most_passes, scales
        self.passes, self.stopped, self._pairs = 0, "", pairs
        self._team, self._cluster = objective.problem.team, objective.problem.cluster
        self._lasso = objective.lasso
        self._gradient, self._trial = np.zeros((2, len(objective.start)), np.float32)
        self.best = self._evaluate(objective.start, self._gradient)

    def __iter__(self) -> Iterator[Iterate]:
        history, values = History(len(self._gradient), self._team, self._cluster, self._pairs), [self.best.value]
        yield self.best
        while not self.stopped:
            steepest, knows_curvature = self._steepest(), len(history) > 0
            direction = history.direction(steepest)
            # With nothing learned about curvature, features that move together make a full step too long.
            found = self._search(steepest, direction, history.new_gradient, 1.0 if knows_curvature else 0.3)
            if found is not None:
                history.add(found.point, self.best.point, self._gradient)
                self._trial, self.best = self.best.point, found
                values.append(found.value)
                yield found
                if len(values) > _WINDOW and self._has_converged(gained=values[-1 - _WINDOW] - found.value):
                    self.stopped = CONVERGED
            elif knows_curvature and self.stopped != PASS_LIMIT:
                history.clear()  # and try straight downhill before giving up
                self.stopped = ""

    def run(self) -> Iterate:
        for _ in self:
            pass
        return self.best

    @property
    def _scale(self) -> float:
        return min(max(self.best.value, self._scales[0]), self._scales[1])

    def _has_converged(self, gained: float) -> bool:
        """Small gains alone can deceive: one far-out row can make every step short while the slope is still steep."""
        allowed = self._tolerance * self._scale
        return gained <= allowed and agreed(self._cluster, sum_of_squares(self._steepest())) / 2 <= _STEEPNESS * allowed

    def _evaluate(self, point: F32, gradient: F32) -> Iterate:
        value = self.objective(point, gradient)
        self.passes += 1
        if self._lasso is not None:
            value += _weighted_magnitude(point, self._lasso)
        return Iterate(point, agreed(self._cluster, value), self.objective.summed_loss)

    def _steepest(self) -> F32:
        if self._lasso is None:
            return self._gradient
        steepest = np.empty_like(self._gradient)
        _pseudo_gradient(self.best.point, self._gradient, self._lasso, steepest)
        return steepest

    def _search(self, steepest: F32, direction: F32, gradient: F32, length: float) -> Iterate | None:
        """The first point along the direction that is lower by enough. Nearly always, that takes one pass."""
        here = self.best
        noise = max(_ROUNDING * min(here.value, self._scale), 1e-15 * here.value)
        for _ in range(_MOST_TRIALS):
            promised = self._step(steepest, direction, length)
            if abs(promised) <= 1e-3 * noise or here.value == 0:
                self.stopped = CONVERGED
                return None
            if self.passes >= self._most_passes:
                self.stopped = PASS_LIMIT
                return None
            if promised < 0:
                trial = self._evaluate(self._trial, gradient)
                promised = max(promised, -here.value)  # one far-out row can make the slope promise more than there is
                if trial.value <= here.value + _SUFFICIENT * promised:
                    return trial
                if -promised <= noise:
                    self.stopped = CONVERGED
                    return None
                parabola = -promised / (2 * (trial.value - here.value - promised))
                length *= min(max(parabola, 0.02), 0.5) if math.isfinite(trial.value) else 0.02
            else:
                length /= 4
        self.stopped = STALLED
        return None

    def _step(self, steepest: F32, direction: F32, length: float) -> float:
        """Set the trial point. Returns the change in the objective that the slope promises."""
        lasso = _NO_LASSO if self._lasso is None else self._lasso
        arrays = (self.best.point, direction, steepest, lasso, self._trial)
        parts = self._team.over(len(steepest), lambda part: _step(length, *(each[part] for each in arrays)))
        return agreed(self._cluster, sum(parts))


@kernel
def _step(length: float, point: F32, direction: F32, steepest: F32, lasso: F32, trial: F32) -> float:
    for at in range(len(point)):
        trial[at] = point[at] + f32(length) * direction[at]
    for at in range(len(lasso)):  # a weight under L1 may not cross zero, and leaves it only downhill
        side = point[at] if point[at] != 0 else -steepest[at]
        trial[at] = trial[at] if lasso[at] == 0 or f64(trial[at]) * side > 0 else f32(0)
    promised = 0.0
    for at in range(len(point)):
        promised += f64(steepest[at]) * f64(trial[at] - point[at])
    return promised


@kernel
def _pseudo_gradient(point: F32, gradient: F32, lasso: F32, out: F32) -> None:
    for at in range(len(point)):
        at_zero = gradient[at] - max(min(gradient[at], lasso[at]), -lasso[at])
        out[at] = at_zero if point[at] == 0 else gradient[at] + math.copysign(lasso[at], point[at])


@kernel
def _weighted_magnitude(point: F32, lasso: F32) -> float:
    total = 0.0
    for at in range(len(point)):
        total += f64(lasso[at]) * abs(f64(point[at]))
    return total
