"""One worker's part in a sum over all. It numbers only its own slots, so it can learn before it has met the others."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlearn.arrays import F32, F64, U32
from hashlearn.cluster.communicator import Alone, Communicator, Reduction
from hashlearn.learn.losses import Loss
from hashlearn.learn.numbering import Numbering
from hashlearn.learn.rules import TINY
from hashlearn.learn.sweep import Batches, Sweeper
from hashlearn.native.jit import kernel
from hashlearn.team import Team


class Pool(NamedTuple):
    cluster: Communicator = Alone()
    numbers: U32 | None = None  # the common number for each of this worker's; None if they are the same
    size: int = 0  # how many common numbers there are

    @staticmethod
    def of(cluster: Communicator, mine: Numbering, common: Numbering) -> "Pool":
        numbers = np.empty(mine.size, np.uint32)
        numbers[mine.numbers] = common.numbers[positions_in(common.slots, mine.slots)]
        return Pool(cluster, numbers, common.size)

    def total(self, mine: NDArray[Any], reduction: Reduction = "sum", out: Any = None) -> NDArray[Any]:
        """By common number, from each worker's by its own. `out` must hold zeros."""
        whole = np.zeros(self.size or len(mine), mine.dtype) if out is None else out
        if self.numbers is None:
            whole[:] = mine
        else:
            _scatter(mine, self.numbers, whole)
        self.cluster.allreduce(whole, reduction)
        return whole

    def trusted_means(self, trust: NDArray[Any], *columns: NDArray[Any]) -> list[F64]:
        """Σ trust·column / Σ trust over the workers, for each column."""
        trust = trust.astype(np.float64) + TINY
        total = np.maximum(self.total(trust), TINY)
        return [self.total(trust * column) / total for column in columns]


class PooledSweeper(Sweeper):
    """Takes weights and gives gradients by common number."""

    def __init__(self, pool: Pool, outputs: int, hot: int, blocks: int, team: Team) -> None:
        assert pool.numbers is not None
        super().__init__(size := len(pool.numbers), outputs, hot, blocks, team)
        self._common_numbers, self._own_numbers = pool.numbers, np.full(pool.size, size, np.uint32)
        _scatter(np.arange(size, dtype=np.uint32), pool.numbers, self._own_numbers)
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
def _gather(source: F32, numbers: U32, out: F32) -> None:
    for at in range(len(numbers)):
        out[at] = source[numbers[at]]


@kernel
def _scatter(source: Any, numbers: U32, out: Any) -> None:
    for at in range(len(numbers)):
        out[numbers[at]] = source[at]
