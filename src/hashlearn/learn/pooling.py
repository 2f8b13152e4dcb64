"""One worker's part in a sum over all. It numbers only its own slots, so it can learn before it has met the others."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlearn.arrays import F32, F64, U32, mapped_zeros
from hashlearn.cluster.communicator import Alone, Communicator, Reduction
from hashlearn.learn.losses import Loss
from hashlearn.learn.numbering import Numbering
from hashlearn.learn.rules import SQUARES, TINY
from hashlearn.learn.sweep import Batches, Sweeper
from hashlearn.native.jit import kernel
from hashlearn.team import Team

_MOST_TRUST = 1e30  # so that the sum stays a float32


class Pool(NamedTuple):
    cluster: Communicator = Alone()
    numbers: U32 | None = None  # the common number for each of this worker's; None if they are the same
    size: int = 0  # how many common numbers there are

    @staticmethod
    def of(cluster: Communicator, mine: Numbering, common: Numbering) -> "Pool":
        numbers = np.empty(mine.size, np.uint32)
        numbers[mine.numbers] = common.numbers[positions_in(common.slots, mine.slots)]
        return Pool(cluster, numbers, common.size)

    def total(self, mine: NDArray[Any], reduction: Reduction = "sum") -> NDArray[Any]:
        """By common number, from each worker's items or rows by its own."""
        size, width = self.size or len(mine), math.prod(mine.shape[1:])
        whole = mapped_zeros(size * width, mine.dtype.type).reshape(size, *mine.shape[1:])
        if self.numbers is None:
            whole[:] = mine
        else:
            _scatter(mine.reshape(len(mine), width), self.numbers, whole.reshape(size, width))
        self.cluster.allreduce(whole, reduction)
        return whole

    def trusted_means(self, cells: NDArray[Any], columns: int) -> NDArray[Any]:
        """Σ G·cell / Σ G over the workers, for the first `columns`, where G is each cell's accumulator."""
        trust = np.clip(cells[:, SQUARES], TINY, _MOST_TRUST)
        total, numbers = (
            self.total(trust),
            np.arange(len(cells), dtype=np.uint32) if self.numbers is None else self.numbers,
        )
        means = mapped_zeros(len(total) * columns, cells.dtype.type).reshape(-1, columns)
        _scatter_shares(cells, trust, total, numbers, means)
        self.cluster.allreduce(means)
        return means


class PooledSweeper(Sweeper):
    """Takes weights and gives gradients by common number."""

    def __init__(self, pool: Pool, outputs: int, hot: int, blocks: int, team: Team) -> None:
        assert pool.numbers is not None
        super().__init__(size := len(pool.numbers), outputs, hot, blocks, team)
        self._common_numbers, self._own_numbers = pool.numbers, np.full(pool.size, size, np.uint32)
        _scatter(np.arange(size, dtype=np.uint32)[:, None], pool.numbers, self._own_numbers[:, None])
        self._own_gradient = np.zeros(size + 1, np.float32)
        self._own_weights, self.weights = self.weights, [np.zeros(pool.size + 1, np.float32)]

    def sweep(self, loss: Loss, intercepts: F64, blocks: Batches) -> F64:
        def load(part: slice) -> None:
            for weights in self._own_weights:
                _gather(self.weights[0], self._common_numbers[part], weights[part])

        self._team.over(len(self._common_numbers), load)
        totals = super().sweep(loss, intercepts, blocks)
        self._team.over(len(self._common_numbers), lambda part: Sweeper.collect(self, self._own_gradient, part))
        return totals

    def collect(self, out: F32, part: slice) -> None:
        _gather(self._own_gradient, self._own_numbers[part], out[part])


def positions_in(whole: U32, some: U32) -> U32:
    """Where `some` stand in `whole`. Both are rising."""
    positions = np.empty(len(some), np.uint32)
    _find_all(whole, some, positions)
    return positions


@kernel
def _find_all(whole: U32, some: U32, positions: U32) -> None:
    found = 0
    for at in range(len(whole)):
        if found == len(some):
            break
        positions[found] = at
        found += whole[at] == some[found]


@kernel
def _scatter_shares(cells: Any, trust: Any, total: Any, numbers: U32, out: Any) -> None:
    for at in range(len(numbers)):
        for column in range(out.shape[1]):
            out[numbers[at], column] = cells[at, column] * (trust[at] / total[numbers[at]])


@kernel
def _gather(source: F32, numbers: U32, out: F32) -> None:
    for at in range(len(numbers)):
        out[at] = source[numbers[at]]


@kernel
def _scatter(source: Any, numbers: U32, out: Any) -> None:
    for at in range(len(numbers)):
        for column in range(out.shape[1]):
            out[numbers[at], column] = source[at, column]
