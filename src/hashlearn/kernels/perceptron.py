"""The kernel perceptron: it keeps the rows on which it erred, and scores with Σ ±K(row, x).

A batch is scored against all earlier mistakes at once, and each new mistake then corrects the scores of the rows after
it from the batch's own Gram matrix. That is exactly the algorithm that takes one row at a time. A batch
that comes again in a later pass needs only the mistakes that were made since.
"""

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from hashlearn.arrays import F64, I64
from hashlearn.kernels.base import Against, Kernel
from hashlearn.kernels.factoring import factored
from hashlearn.kernels.points import Matrix
from hashlearn.kernels.support import Batch, Support, finite, gram_of
from hashlearn.kernels.vectors import Gaussian
from hashlearn.native.jit import i64, inline, kernel
from hashlearn.parallel import ordered_map

BATCH = 512
_MOST_REMEMBERED = 1 << 24  # scores
NOBODY = -1
_RIDGE = 1e-4  # of a typical K(x, x); it keeps the weights of a projection small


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

    def widened(self, outputs: int) -> "Mistakes":
        return self._replace(inherited=np.pad(self.inherited, ((0, 0), (0, outputs - self.inherited.shape[1]))))

    def weights(self, clock: float | None = None) -> F64:
        """Those of the latest perceptron; or, given the time now, their mean since the oldest mistake."""
        steps = self.steps if clock is None else self.steps * (clock - self.clocks) / (clock - self.clocks[0])
        outputs = np.arange(self.inherited.shape[1])
        signs = (self.gainers[:, None] == outputs).view(np.int8) - (self.losers[:, None] == outputs).view(np.int8)
        return np.asarray(self.inherited + steps[:, None] * signs)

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
        self._remembered: dict[int, tuple[F64, int]] = {}  # a batch's scores, and how many mistakes they count

    def run(self, batches: Iterable[Batch], threads: int, tell: Callable[[int], None], *, will_repeat: bool) -> None:
        """One pass. If it `will_repeat`, the same batches must come in the same order."""

        def prepare(batch: Batch) -> tuple[Batch, Against, Matrix]:
            against = self._kernel.against(batch.points, self._dtype)
            return batch, against, gram_of(self._kernel, batch.points, self._dtype, 1, against)

        with closing(ordered_map(prepare, batches, threads)) as prepared:
            for number, (batch, against, gram) in enumerate(prepared):
                done = 0
                while done < len(gram):
                    if len(self.support) >= self._budget:
                        self._fold()
                    scores = self._scores(against, len(gram), number, will_repeat)
                    done = self._learn_until_full(batch, done, scores, gram)
                tell(done)

    def _scores(self, against: Against, size: int, number: int, remember: bool) -> F64:
        weights = np.zeros_like(self.mistakes.inherited)
        scores, counted = self._remembered.get(number) or (np.zeros((weights.shape[1], size)), 0)
        weights[counted:] = self.mistakes.only(slice(counted, None)).weights()
        self.support.scores(against, weights, scores, counted)
        if remember and number * scores.size < _MOST_REMEMBERED:
            self._remembered[number] = scores, len(weights)
        return scores.copy()

    def _learn_until_full(self, batch: Batch, first: int, scores: F64, gram: Matrix) -> int:
        old, clocks = self.mistakes, np.append(np.zeros(first), np.cumsum(np.append(self.clock, batch.weights[first:])))
        new = Mistakes.blank(len(gram), len(scores))
        new = new._replace(numbers=batch.numbers, steps=batch.weights, clocks=clocks[:-1])
        done = _learn(scores, gram, batch.targets, first, self._budget - len(old.steps), new)
        finite(scores, self._kernel)
        if len(erred := np.flatnonzero(new.gainers != new.losers)):
            self.support = self.support.extended(batch.points[erred])
            self.mistakes = Mistakes._make(map(np.concatenate, zip(old, new.only(erred), strict=True)))
        self.clock, self.made = float(clocks[done]), self.made + len(erred)
        self.erred += float(batch.weights[erred].sum())
        return done

    def _fold(self) -> None:
        """Drop the older half, and leave to the newer half its projection on their span (after Orabona et al., 2008).

        Merely forgetting them would leave only corrections to a perceptron that is no longer there.
        """
        self._remembered.clear()
        points, cut, threads = self.support.points, len(self.support) // 2, self.support.threads
        kept, heirs, weights = self.mistakes.only(slice(cut, None)), points[cut:], self.mistakes.weights()[:cut]
        against, dropped = self._kernel.against(heirs), Support(threads).extended(points[:cut])
        at_heirs = dropped.scores(against, weights, np.zeros(kept.inherited.T.shape))
        gram = gram_of(self._kernel, heirs, np.float64, threads, against)
        factor = factored(gram, self._kernel, threads, _RIDGE * float(gram.diagonal().mean()))
        legacy = linalg.cho_solve((factor, True), at_heirs.T, check_finite=False)
        self.mistakes = kept._replace(inherited=kept.inherited + legacy)
        self.support = Support(threads).extended(heirs)


@inline
def _best(scores: Any, but: int) -> int:
    best = i64(NOBODY)
    for output in range(len(scores)):
        if output != but and (best == NOBODY or scores[output] > scores[best]):
            best = output
    return best


@kernel
def _learn(scores: F64, gram: Matrix, targets: F64, first: int, room: int, new: Mistakes) -> int:
    """Returns the row that it got up to before there was no room left."""
    for row in range(first, len(targets)):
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
