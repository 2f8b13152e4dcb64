"""The kernel perceptron: it keeps the rows on which it erred, and scores with Σ ±K(row, x).

A batch is scored against all earlier mistakes at once, and each new mistake then corrects the scores of the rows after
it from the batch's own Gram matrix. That is exactly the algorithm that takes one row at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, I64
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.points import Matrix
from hashlearn.kernels.support import Batch, Support, finite, gram_of
from hashlearn.kernels.vectors import Gaussian
from hashlearn.native.jit import i64, inline, kernel

BATCH = 1024
NOBODY = -1
_FOLDED_SHARE = 4  # a full support set gives up one row in this many


class Mistakes(NamedTuple):
    """One entry for each row that is kept, oldest first."""

    numbers: I64  # how many rows came before it in the data
    gainers: I64  # the output for which it was a false negative, or NOBODY
    losers: I64  # the output for which it was a false positive, or NOBODY
    steps: F64  # its weight
    clocks: F64  # the weight of all the rows that had been seen before it
    inherited: F64  # by output: what rows that were dropped have left to it

    @staticmethod
    def blank(rows: int, outputs: int) -> "Mistakes":
        numbers, gainers, losers = np.full((3, rows), NOBODY)
        return Mistakes(numbers, gainers, losers, np.zeros(rows), np.zeros(rows), np.zeros((rows, outputs)))

    def only(self, chosen: Any) -> "Mistakes":
        return Mistakes._make(part[chosen] for part in self)

    def weights(self, clock: float | None = None) -> F64:
        """Those of the latest perceptron; or, given the time now, their mean since the oldest mistake."""
        steps = self.steps if clock is None else self.steps * (clock - self.clocks) / (clock - self.clocks[:1])
        weights = np.pad(self.inherited, ((0, 0), (0, 1)))  # the last column is NOBODY's
        weights[np.arange(len(steps)), self.gainers] += steps
        weights[np.arange(len(steps)), self.losers] -= steps
        return weights[:, :-1].copy()

    def votes(self, values: Matrix, clock: float) -> F64:
        """Each perceptron along the way votes with the time that it lasted (Freund and Schapire, 1999)."""
        votes = np.zeros((len(values), self.inherited.shape[1]))
        _vote(self, np.diff(self.clocks, append=clock), values, values @ self.inherited, votes)
        return np.asarray(votes / (clock - self.clocks[0]))


def constant_for(kernel: Kernel) -> float:
    """The intercept is a feature that is always 1. A Gaussian kernel needs none, and so large a one would drown it."""
    return 0.0 if any(isinstance(part, Gaussian) for part in kernel.walk()) else 1.0


class DualPerceptron:
    def __init__(self, kernel: Kernel, dtype: Any, budget: int, support: Support, mistakes: Mistakes) -> None:
        self._kernel = kernel + 1 if constant_for(kernel) else kernel
        self._dtype, self._budget = dtype, budget
        self.support, self.mistakes = support, mistakes
        self.clock = self.erred = 0.0  # the weight of the rows seen, and of the mistakes among them
        self.made = 0

    def learn(self, batch: Batch) -> None:
        while len(batch.targets):
            if len(self.support) >= self._budget:
                self._fold()
            done = self._learn_until_full(batch)
            batch = batch.only(slice(done, None))

    def _learn_until_full(self, batch: Batch) -> int:
        old, size = self.mistakes, len(batch.targets)
        against = self._kernel.against(batch.points, self._dtype)
        scores = self.support.scores(against, old.weights(), np.zeros((old.inherited.shape[1], size)))
        gram = gram_of(self._kernel, batch.points, self._dtype, self.support.threads, against)
        clocks = np.cumsum(np.append(self.clock, batch.weights))
        new = Mistakes.blank(size, len(scores))._replace(numbers=batch.numbers, steps=batch.weights, clocks=clocks[:-1])
        done = _learn(scores, gram, batch.targets, self._budget - len(old.steps), new)
        finite(scores, self._kernel)
        erred = np.flatnonzero(new.gainers != new.losers)
        self.support = self.support.extended(batch.points[erred])
        self.mistakes = Mistakes._make(np.concatenate(parts) for parts in zip(old, new.only(erred), strict=True))
        self.clock, self.made = float(clocks[done]), self.made + len(erred)
        self.erred += float(batch.weights[erred].sum())
        return done

    def _fold(self) -> None:
        """Drop the oldest rows. Each leaves to the most similar of the others its projection on that one.

        Merely forgetting them would leave only corrections to a perceptron that is no longer there.
        """
        points, cut = self.support.points, max(len(self.support) // _FOLDED_SHARE, 1)
        kept, weights = self.mistakes.only(slice(cut, None)), self.mistakes.weights()
        self.mistakes = kept._replace(inherited=kept.inherited.copy())
        self.support = Support(self.support.threads).extended(points[cut:])
        lengths = np.sqrt(self._kernel.diagonal(points[cut:]))

        def heirs(span: slice, values: Matrix) -> tuple[I64, F64]:
            best = np.abs(values / lengths.astype(values.dtype)).argmax(axis=1)
            return best, weights[:cut][span] * (values[np.arange(len(best)), best] / lengths[best] ** 2)[:, None]

        dropped = Support(self.support.threads).extended(points[:cut])
        for best, legacies in dropped.map(self._kernel.against(points[cut:], self._dtype), heirs):
            np.add.at(self.mistakes.inherited, best, legacies)


@inline
def _best(scores: Any, but: int) -> int:
    best = i64(NOBODY)
    for output in range(len(scores)):
        if output != but and (best == NOBODY or scores[output] > scores[best]):
            best = output
    return best


@kernel
def _learn(scores: F64, gram: Matrix, targets: F64, room: int, new: Mistakes) -> int:
    """Returns how many rows it got through before there was no room left."""
    for row in range(len(targets)):
        if len(scores) == 1:
            if targets[row] * scores[0, row] > 0:
                continue
            gainer, loser = (i64(0), i64(NOBODY)) if targets[row] > 0 else (i64(NOBODY), i64(0))
        else:
            gainer = i64(targets[row])
            loser = _best(scores[:, row], gainer)
            if scores[gainer, row] > scores[loser, row]:
                continue
        new.gainers[row], new.losers[row] = gainer, loser
        for output, step in (gainer, new.steps[row]), (loser, -new.steps[row]):
            if output != NOBODY:
                later, values = scores[output, row:], gram[row, row:]
                for at in range(len(later)):
                    later[at] += step * values[at]
        room -= 1
        if room == 0:
            return row + 1
    return len(targets)


@kernel
def _vote(mistakes: Mistakes, lives: F64, values: Matrix, scores: F64, votes: F64) -> None:
    outputs = scores.shape[1]
    for row in range(len(values)):
        score = scores[row]
        for at in range(len(lives)):
            change = mistakes.steps[at] * values[row, at]
            if mistakes.gainers[at] != NOBODY:
                score[mistakes.gainers[at]] += change
            if mistakes.losers[at] != NOBODY:
                score[mistakes.losers[at]] -= change
            if outputs == 1:
                votes[row, 0] += lives[at] * np.sign(score[0])
            else:
                votes[row, _best(score, i64(NOBODY))] += lives[at]
