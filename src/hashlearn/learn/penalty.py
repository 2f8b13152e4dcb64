"""Choosing L2 on held-out rows of a sample: first for all features together, then for each family."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, Mask
from hashlearn.cluster.communicator import Communicator, summed
from hashlearn.features.block import Block
from hashlearn.learn.dense import dense_if_quicker
from hashlearn.learn.lbfgs import Minimiser
from hashlearn.learn.moments import Moments, Sizes
from hashlearn.learn.numbering import Numbering
from hashlearn.learn.objective import Objective, Penalty, Problem, Weights
from hashlearn.learn.pooling import Pool
from hashlearn.learn.sequences import WALK_COST, Sequences
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.sweep import Sweeper
from hashlearn.team import Team

FOLDS = 5

_HELD_OUT_ENOUGH = 4000  # rows; with fewer in one fold, further folds are tried as well
_SMALL_WORK = 5_000_000  # but only while a pass over all of them stays below this many products
_COMMON_FACTOR, _FAMILY_FACTOR = 4.0, 10.0
_GAIN_TO_WEAKEN, _GAIN_TO_STRENGTHEN = 2e-3, 2e-4  # shares of the held-out loss; a weaker penalty converges slower
_MOST_STEPS = 14
_RARE_ROWS, _USUAL_SHARE = 30, 0.999
_TOLERANCE, _MOST_PASSES = 1e-4, 25


class Start(NamedTuple):
    """Where L-BFGS begins."""

    weights: Weights
    mean_loss: float  # roughly


class _Trial(NamedTuple):
    l2: F64
    held_out_loss: float
    fits: Sequence[Start]  # one for each fold


class PenaltySearch:
    """Each fold's path starts from zero weights, because the online pass has seen the held-out rows."""

    def __init__(
        self,
        folds: Sequence[Sequence[Block | Sequences]],
        numbering: Numbering,
        shape: Shape,
        team: Team,
        cluster: Communicator,
        tell: Callable[[], None],
        contrast: bool,
    ) -> None:
        """Each worker brings its part of every fold, and all number them alike."""
        self._shape, self._tell = shape, tell
        own_rows = sum(len(_weights(block)) for fold in folds for block in fold)
        own_work = sum(_work(block) for fold in folds for block in fold) * shape.outputs
        rows, work = summed(cluster, own_rows, own_work)
        count = max(min(FOLDS, math.ceil(_HELD_OUT_ENOUGH * FOLDS / rows), _SMALL_WORK // max(work, 1)), 1)
        sweeper = Sweeper(numbering.size, shape.outputs, numbering.hot, 1 + own_work // 100_000, team)
        self._held_out: list[list[list[Block | Sequences]]] = []
        weight = sum((float(_weights(block).sum()) for fold in folds[:count] for block in fold), 0.0)
        self._least_scale = shape.least_scale * summed(cluster, weight)[0]
        self.problems = []
        for held in range(count):
            blocks = [block for number, fold in enumerate(folds) if number != held for block in fold]
            moments = Moments(numbering.size, shape.outputs, contrast=contrast)
            for batch in blocks:
                for block in batch.written() if isinstance(batch, Sequences) else [batch]:
                    moments.add(block)
            sizes = moments.sizes(Pool(cluster), shape.saturates)
            self._held_out.append([[_within(block, sizes)] for block in folds[held]])
            batches = [
                [each if isinstance(each, Sequences) else dense_if_quicker(each, numbering.size, shape.outputs)]
                for each in blocks
            ]
            self.problems.append(Problem(batches, sizes, shape.outputs, sweeper, team, cluster))

    def run(self, first: Penalty, zero: Start) -> tuple[F64, Start]:
        """L2 for each family, and weights that were fitted to most of the sample at about that penalty."""
        present = np.flatnonzero(np.bincount(first.families, minlength=len(first.l2)))
        best = self._try(first, [zero] * len(self.problems))
        best, shift = self._walk(first, best, np.ones(len(first.l2), np.bool_), _COMMON_FACTOR)
        for _ in range(3 if len(present) > 1 else 0):
            before = best.held_out_loss
            for family in present[::-1]:
                best, _ = self._walk(first, best, np.arange(len(first.l2)) == family, _FAMILY_FACTOR)
            shift = shift if best.held_out_loss == before else 1.0
            if not best.held_out_loss < 0.98 * before:  # only a large gain can have changed what the others want
                break
        return np.array([float(f"{each:.3g}") for each in best.l2 * shift]), best.fits[0]

    def _walk(self, penalty: Penalty, best: _Trial, moving: Mask, factor: float) -> tuple[_Trial, float]:
        """Step by `factor` while the held-out loss falls. Also returns how far a parabola puts its foot from there."""
        losses, at = {0: best.held_out_loss}, 0
        for way, gain in (1, _GAIN_TO_STRENGTHEN), (-1, _GAIN_TO_WEAKEN):
            while abs(at) < _MOST_STEPS and at + way not in losses:
                trial = self._try(penalty._replace(l2=best.l2 * factor ** (way * moving)), best.fits)
                losses[at + way] = trial.held_out_loss
                if not best.held_out_loss - trial.held_out_loss > gain * max(best.held_out_loss, self._least_scale):
                    break
                best, at = trial, at + way
        below, middle, above = (losses.get(at + way, losses[at]) for way in (-1, 0, 1))
        bend = below - 2 * middle + above
        return best, factor ** (min(max((below - above) / (2 * bend), -0.5), 0.5) if 0 < bend < math.inf else 0.0)

    def _try(self, penalty: Penalty, starts: Sequence[Start]) -> _Trial:
        shape, held_out_loss, fits = self._shape, 0.0, []
        for problem, held_out, (weights, mean_loss) in zip(self.problems, self._held_out, starts, strict=True):
            objective = Objective(problem, shape.smooth(mean_loss), penalty, shape.curvature(mean_loss), weights)
            best = Minimiser(objective, _TOLERANCE, _MOST_PASSES, shape.scales(mean_loss, problem.sizes.weight)).run()
            fits.append(Start(objective.weights(best.point), best.summed_loss / problem.sizes.weight))
            held_out_loss += objective.loss_on(best.point, held_out, shape.loss)
        self._tell()
        return _Trial(penalty.l2, held_out_loss, fits)


def _weights(block: Block | Sequences) -> F64:
    return block.others.weights if isinstance(block, Sequences) else block.weights


def _work(block: Block | Sequences) -> int:
    return _work(block.others) + WALK_COST * len(_weights(block)) if isinstance(block, Sequences) else len(block.slots)


def _within(block: Any, sizes: Sizes) -> Any:
    """One wild value among the held-out rows would otherwise call for a penalty that erases every weight.

    But a rare feature has not shown its range, and the harm that its larger values do must count.
    """
    if isinstance(block, Sequences):
        return block._replace(others=_within(block.others, sizes))
    limits = np.minimum(sizes.largest[block.slots], np.float32(1e38)) * np.float32(3)
    if len(beyond := np.flatnonzero(np.abs(block.values) > limits)):
        numbers, usual = block.slots[beyond], np.quantile(np.abs(block.values), _USUAL_SHARE, method="lower")
        is_rare = sizes.length[numbers] < sizes.typical[numbers] * math.sqrt(_RARE_ROWS * block.weights.mean())
        limits[beyond[is_rare]] = np.maximum(limits[beyond[is_rare]], usual)
    return block._replace(values=np.clip(block.values, -limits, limits))
