"""Choosing L2 on held-out rows of a sample."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hashlearn.cluster.communicator import Alone
from hashlearn.features.block import Block
from hashlearn.learn.lbfgs import Minimiser
from hashlearn.learn.moments import Moments
from hashlearn.learn.numbering import Numbering
from hashlearn.learn.objective import Objective, Penalty, Problem, Weights
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.sweep import Sweeper
from hashlearn.team import Team

FOLDS = 5

_HELD_OUT_ENOUGH = 4000  # rows; with fewer in one fold, further folds are tried as well
_SMALL_WORK = 5_000_000  # but only while a pass over all of them stays below this many products
_FACTOR = 4.0
_WORTHWHILE = 5e-3  # the least share of the held-out loss that a further step must gain
_MOST_STEPS = 14
_TOLERANCE, _MOST_PASSES = 1e-4, 25


class Choice(NamedTuple):
    l2: float
    weights: Weights  # fitted at about that penalty, to most of the sample
    mean_loss: float  # of the rows that they were fitted to


class _Fold:
    """Its path starts from zero weights, because the online pass has seen the held-out rows."""

    def __init__(
        self, folds: Sequence[Sequence[Block]], held: int, size: int, shape: Shape, sweeper: Sweeper, team: Team
    ) -> None:
        self._held_out, self._shape = [[block] for block in folds[held]], shape
        blocks = [block for number, fold in enumerate(folds) if number != held for block in fold]
        moments = Moments(size, shape.outputs)
        for block in blocks:
            moments.add(block)
        self.problem = Problem(
            [[block] for block in blocks], moments.sizes(Alone()), shape.outputs, sweeper, team, Alone()
        )

    def fit(self, penalty: Penalty, near: Choice) -> tuple[float, Choice]:
        """The held-out loss and the fit."""
        shape = self._shape
        objective = Objective(
            self.problem, shape.smooth(near.mean_loss), penalty, shape.curvature(near.mean_loss), near.weights
        )
        best = Minimiser(objective, _TOLERANCE, _MOST_PASSES, shape.least_scale * self.problem.sizes.weight).run()
        fit = Choice(penalty.l2, objective.weights(best.point), best.summed_loss / self.problem.sizes.weight)
        return objective.loss_on(best.point, self._held_out, shape.loss), fit


def choose_l2(
    folds: Sequence[Sequence[Block]],
    numbering: Numbering,
    shape: Shape,
    start: Choice,
    by_size: bool,
    team: Team,
    tell: Callable[[float], None],
) -> Choice:
    """Walk from `start.l2` by factors of 4 until the held-out loss rises, then take the foot of a parabola."""
    blocks = [block for fold in folds for block in fold]
    rows, work = sum(len(block.weights) for block in blocks), sum(len(block.slots) for block in blocks) * shape.outputs
    count = max(min(FOLDS, math.ceil(_HELD_OUT_ENOUGH * FOLDS / rows), _SMALL_WORK // max(work, 1)), 1)
    sweeper = Sweeper(numbering.size, shape.outputs, numbering.hot, 1 + work // 100_000, team)
    trials = [_Fold(folds, held, numbering.size, shape, sweeper, team) for held in range(count)]
    losses: dict[int, float] = {}

    def fit(step: int, nearby: Sequence[Choice]) -> Sequence[Choice]:
        penalty = Penalty(0.0, start.l2 * _FACTOR**step, by_size)
        tell(penalty.l2)
        held_out, fits = zip(
            *(trial.fit(penalty, near) for trial, near in zip(trials, nearby, strict=True)), strict=True
        )
        losses[step] = sum(held_out)
        return fits

    best, fits = 0, fit(0, [start] * count)
    for way in -1, 1:
        while abs(best) < _MOST_STEPS and best + way not in losses:
            beyond = fit(best + way, fits)
            if not losses[best + way] < losses[best] * (1 - _WORTHWHILE):
                break
            best, fits = best + way, beyond
    below, middle, above = (losses.get(best + way, losses[best]) for way in (-1, 0, 1))
    bend = below - 2 * middle + above
    shift = float(np.clip((below - above) / (2 * bend), -0.5, 0.5)) if 0 < bend < math.inf else 0.0
    return fits[0]._replace(l2=float(f"{start.l2 * _FACTOR ** (best + shift):.3g}"))
