"""What a model has learned, in its two forms: the whole table while learning, and only the slots in use otherwise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, U32, U64, recycled
from hashlearn.learn.rules import WEIGHT
from hashlearn.learn.state import State, zero_table
from hashlearn.native.intrinsics import count_ones, trailing_zeros
from hashlearn.native.jit import kernel, u64

_WORDS_AT_ONCE = 1 << 11


class Snapshot(NamedTuple):
    """A State with only the table's rows that are in use."""

    slots: U32  # rising
    cells: F32
    intercepts: F64
    counts: I64
    sums: F64

    def restore(self, blank: State) -> State:
        _scatter(self.slots, self.cells, blank.table)
        blank.intercepts[: len(self.intercepts)] = self.intercepts
        blank.counts[:], blank.sums[:] = self.counts, self.sums
        return blank

    def weight_table(self, slots: int) -> F32:
        table = zero_table(slots, WEIGHT + 1, crowded=len(self.slots) > slots >> 12)
        _scatter(self.slots, self.cells, table)
        return table


class SlotsInUse:
    """Walks the used part of a table in small steps, so that saving needs no second copy of it."""

    def __init__(self, table: F32) -> None:
        self._table = table
        self._used = np.zeros(-(-len(table) // 64), np.uint64)
        self.count = _mark_used(table.view(np.uint32), self._used)

    def slots(self) -> Iterator[U32]:
        for first in range(0, len(self._used), _WORDS_AT_ONCE):
            slots = recycled(64 * _WORDS_AT_ONCE, np.uint32)
            yield slots[: _list_slots(self._used[first : first + _WORDS_AT_ONCE], 64 * first, slots)]

    def cells(self) -> Iterator[F32]:
        return (self._table.take(slots, axis=0, mode="clip") for slots in self.slots())


def snapshot_of(state: State) -> Snapshot:
    used = SlotsInUse(state.table)
    slots = np.concatenate([part.copy() for part in used.slots()])
    intercepts = state.intercepts[: state.outputs].copy()
    return Snapshot(slots, state.table.take(slots, axis=0), intercepts, state.counts.copy(), state.sums.copy())


@kernel
def _mark_used(table: U32, used: U64) -> int:
    count, last = 0, table.shape[1] - 1
    for word in range(len(used)):
        rows, bits = table[64 * word : 64 * word + 64], u64(0)
        for row in range(len(rows)):
            bits |= u64((rows[row, 0] | rows[row, 1] | rows[row, u64(last)]) != 0) << u64(row)
        used[word] = bits
        count += count_ones(bits)
    return count


@kernel
def _list_slots(used: U64, first: int, slots: U32) -> int:
    count = 0
    for word in range(len(used)):
        bits = used[word]
        while bits:
            slots[u64(count)] = first + 64 * word + trailing_zeros(bits)
            bits &= bits - u64(1)
            count += 1
    return count


@kernel
def _scatter(slots: U32, cells: F32, table: F32) -> None:
    for column in range(table.shape[1]):
        for at in range(len(slots)):
            table[slots[at], column] = cells[at, column]
