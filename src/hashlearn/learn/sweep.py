"""One pass over Blocks on all threads: the summed loss and its gradient."""

import math
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from hashlearn.arrays import F32, F64, mapped_zeros
from hashlearn.features.block import Block, row_of
from hashlearn.learn.dense import Dense
from hashlearn.learn.losses import Loss, slope, value
from hashlearn.learn.sequences import Sequences
from hashlearn.native.intrinsics import exp, prefetch
from hashlearn.native.jit import f32, f64, i64, kernel, u64
from hashlearn.native.lanes import WIDTH, load, spread, store
from hashlearn.team import Team

_BUFFER_BYTES = 1 << 30  # for all threads' gradients together
_GROUP = 8  # rows whose losses are worked out together, so that their exponentials overlap


class Batches(Protocol):
    """All the rows, in parts that any thread can fetch."""

    def __len__(self) -> int: ...
    def __getitem__(self, number: int, /) -> Iterable[Block | Sequences | Dense]: ...


class Share:
    """One thread's weights and gradient.

    The gradient is float32, to halve the memory that a pass touches. That is exact enough for a slot that occurs a
    few hundred times; the `hot` ones are moved into float64 sums as the pass goes.
    """

    def __init__(self, size: int, outputs: int, hot: int, shared: F32 | None) -> None:
        room = size + outputs + WIDTH
        if outputs == 1:  # side by side, for one cache miss instead of two
            self.cells = mapped_zeros(2 * room, np.float32).reshape(-1, 2)
            self.weights, self.gradient = self.cells[:, 0], self.cells[:, 1]
        else:
            self.weights = mapped_zeros(room, np.float32) if shared is None else shared
            self.gradient = mapped_zeros(room, np.float32)
        self.hot = np.zeros(hot)
        self.totals = np.zeros(1 + outputs)  # the loss, then the intercepts' gradient
        self._lanes = np.zeros(outputs + WIDTH, np.float32)
        self._work = np.zeros(max(outputs, _GROUP))

    def sweep(self, loss: Loss, intercepts: F64, blocks: Batches, numbers: range) -> None:
        self.totals[:] = 0
        since_flush = 0.0
        for block in (block for number in numbers for block in blocks[number]):
            if isinstance(block, Sequences):
                self._sweep(loss, intercepts, block.others, through := block.products(self.cells))
                block.add_gradient(self.cells, through)
            elif isinstance(block, Dense):
                self._sweep(loss, intercepts, block.others, through := block.products(self.weights))
                block.add_gradient(self.gradient, through)
            else:
                self._sweep(loss, intercepts, block, None)
            since_flush += len(block.slots) if isinstance(block, Block) else math.inf
            if since_flush > 16 * len(self.hot):
                _flush(self.gradient, self.hot)
                since_flush = 0

    def _sweep(self, loss: Loss, intercepts: F64, block: Block, through: Any) -> None:
        """For features that the Block lacks: `through` brings what they add to each margin, and takes its slope."""
        if len(intercepts) == 1:
            _sweep(loss, block, self.cells, intercepts[0], self.totals, self._work, through)
        else:
            arrays = self.weights, self.gradient, intercepts, self.totals, self._work, self._lanes
            _sweep_classes(block, *arrays, through)


class Sweeper:
    """Each thread always takes the same Blocks, so the same threads give the same bits."""

    def __init__(self, size: int, outputs: int, hot: int, blocks: int, team: Team) -> None:
        self._team = team
        self.shares = [Share(size, outputs, hot, None)]
        count = max(min(team.size, blocks, _BUFFER_BYTES // (8 * size + 1)), 1)
        self.shares += [Share(size, outputs, hot, self.shares[0].weights) for _ in range(count - 1)]
        self.weights = [share.weights for share in self.shares[: count if outputs == 1 else 1]]

    def sweep(self, loss: Loss, intercepts: F64, blocks: Batches) -> F64:
        """The summed loss, then the intercepts' gradient. The rest of the gradient waits for `collect`."""
        count = len(self.shares)
        self._team.run(lambda t: self.shares[t].sweep(loss, intercepts, blocks, range(t, len(blocks), count)), count)
        return np.sum([share.totals for share in self.shares], axis=0)  # type: ignore[no-any-return]

    def discard_gradient(self) -> None:
        for share in self.shares:
            share.gradient[:], share.hot[:] = 0, 0

    def collect(self, out: F32, part: slice) -> None:
        """Move a part of the threads' gradients, summed, into `out`."""
        hot = [share.hot[part] for share in self.shares]
        for share, sums in zip(self.shares, hot, strict=True):
            _flush(share.gradient[part], sums)
        cold = slice(part.start + len(hot[0]), part.stop)
        out[part.start : cold.start] = np.clip(sum(hot), -3e38, 3e38)
        for number, (share, sums) in enumerate(zip(self.shares, hot, strict=True)):
            _drain(share.gradient[cold], out[cold], number > 0)
            sums[:] = 0


@kernel
def _flush(gradient: F32, sums: F64) -> None:
    for at in range(len(sums)):
        sums[at] += gradient[at]
        gradient[at] = 0


@kernel
def _drain(gradient: F32, out: F32, adding: bool) -> None:
    for at in range(len(out)):
        out[at] = gradient[at] + (out[at] if adding else f32(0))
        gradient[at] = 0


@kernel
def _sweep(loss: Loss, block: Block, cells: F32, intercept: float, totals: F64, work: F64, through: Any) -> None:
    summed_loss = summed_slope = 0.0
    for first in range(0, len(block.weights), _GROUP):
        group = min(_GROUP, len(block.weights) - first)
        for member in range(group):
            slots, values, ahead = row_of(block, first + member)
            even = odd = 0.0
            for at in range(1, len(slots), 2):
                prefetch(cells, 2 * i64(ahead[u64(at - 1)]))
                prefetch(cells, 2 * i64(ahead[u64(at)]))
                even += f64(cells[slots[u64(at - 1)], 0]) * f64(values[u64(at - 1)])
                odd += f64(cells[slots[u64(at)], 0]) * f64(values[u64(at)])
            if len(slots) & 1:
                prefetch(cells, 2 * i64(ahead[-1]))
                even += f64(cells[slots[-1], 0]) * f64(values[-1])
            work[member] = even + odd + intercept + block.offsets[first + member]
            if through is not None:
                work[member] += through[first + member, 0]
        for member in range(group):
            margin, y, weight = work[member], block.targets[first + member], block.weights[first + member]
            work[member] = weight * slope(loss, margin, y)
            summed_loss += weight * value(loss, margin, y)
            summed_slope += work[member]
        for member in range(group):
            slots, values, _ = row_of(block, first + member)
            pull = f32(work[member])
            if through is not None:
                through[first + member, 0] = pull
            for at in range(len(slots)):
                cells[slots[at], 1] += pull * values[at]
    totals[0] += summed_loss
    totals[1] += summed_slope


@kernel
def _sweep_classes(
    block: Block, weights: F32, gradient: F32, intercepts: F64, totals: F64, odds: F64, lanes: F32, through: Any
) -> None:
    classes = len(intercepts)
    for row in range(len(block.weights)):
        slots, values, ahead = row_of(block, row)
        for first in range(0, classes, WIDTH):
            margins = spread(f32(0))
            for at in range(len(slots)):
                prefetch(weights, i64(ahead[at]) + first + WIDTH // 2)
                prefetch(gradient, i64(slots[at]) + first + WIDTH // 2)
                margins = margins + load(weights, i64(slots[at]) + first) * spread(values[at])
            store(lanes, first, margins)

        right, weight = i64(block.targets[row]), block.weights[row]
        best, total = -np.inf, 0.0
        for k in range(classes):
            odds[k] = lanes[k] + intercepts[k]
            if through is not None:
                odds[k] += through[row, k]
            best = max(best, odds[k])
        surprise = best - odds[right]
        for k in range(classes):
            odds[k] = exp(odds[k] - best) if odds[k] > best - 30 else 0.0
            total += odds[k]
        totals[0] += weight * (surprise + np.log(total))
        store(lanes, classes, spread(f32(0)))
        for k in range(classes):
            lanes[k] = pull = weight * (odds[k] / total - (k == right))
            totals[1 + k] += pull
            if through is not None:
                through[row, k] = pull

        for first in range(0, classes, WIDTH):
            pulls = load(lanes, first)
            for at in range(len(slots)):
                slot = i64(slots[at]) + first
                store(gradient, slot, load(gradient, slot) + pulls * spread(values[at]))
