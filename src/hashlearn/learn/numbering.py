"""Numbers for the slots that occur, the most frequent first.

Vectors, and whatever travels between workers, then cover only those slots; and the ones that most rows touch share a
few cache lines and pages.
"""

import queue
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import I64, U8, U32, mapped_zeros, recycled
from hashlearn.cluster.communicator import Communicator, united
from hashlearn.features.block import LOOKAHEAD, Block
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import i64, inline, kernel, u64
from hashlearn.room import check_memory

_COUNTING_BYTES = 1 << 26
_BYTES_A_WEIGHT = 64  # the least that the solver's vectors take together
_OFTEN = 255  # counts stop here
_RANKS = np.array([0 if count == _OFTEN else 9 - count.bit_length() for count in range(_OFTEN + 1)], np.uint8)


class Numbering(NamedTuple):
    """The outputs of one feature have consecutive slots, and they get consecutive numbers."""

    slots: U32  # rising
    numbers: U32  # of each of those slots
    hot: int  # the numbers below this occur often
    by_slot: U32  # one more than a feature's number, or 0 for a feature that does not occur

    @property
    def size(self) -> int:
        return len(self.slots)

    def by_number(self, by_rising_slot: U8) -> U8:
        arranged = np.empty_like(by_rising_slot)
        arranged[self.numbers] = by_rising_slot
        return arranged

    def apply(self, block: Block) -> Block:
        return block._replace(slots=self.numbers_of(block.slots))

    def numbers_of(self, slots: U32) -> U32:
        """A feature that does not occur gets the number `size`, where weights stay 0."""
        numbers = recycled(len(slots), np.uint32)
        _renumber(slots, self.by_slot, self.size, numbers)
        return numbers


class SlotCounts:
    """Any thread may add. As many as `at_once` do so without waiting, each in a table of its own."""

    def __init__(self, bits: int, at_once: int = 1) -> None:
        tables = max(min(at_once, _COUNTING_BYTES >> bits), 1)
        self._counts, *self._others = (mapped_zeros(max(1 << bits, 64), np.uint8) for _ in range(tables))
        self._free: queue.SimpleQueue[U8] = queue.SimpleQueue()
        for table in self._counts, *self._others:
            self._free.put(table)

    def add(self, block: Block) -> None:
        table = self._free.get()
        try:
            _count(block.slots, table)
        finally:
            self._free.put(table)

    def assume(self, runs: Iterable[U32], *, often: bool) -> None:
        """These slots occur, though no Block may show them."""
        for slots in runs:
            self._counts[slots] = np.maximum(self._counts[slots], _OFTEN if often else 1)

    def numbering(self, outputs: int, cluster: Communicator) -> Numbering:
        """Of the slots that occur on any worker."""
        while self._others:
            self._counts += np.minimum(self._others.pop(), _OFTEN - self._counts)
        firsts = united(cluster, self._counts).astype(np.uint32)
        cluster.allreduce(counts := self._counts[firsts], "max")
        ranks = _RANKS[counts]
        sizes = np.zeros(_RANKS.max() + 1, np.int64)
        _rank_runs(firsts, outputs, ranks, sizes)
        weights, advice = int(sizes.sum()), "lower --bits, or use --solver online"
        check_memory(_BYTES_A_WEIGHT * weights, f"L-BFGS on {weights:,} weights", advice)
        slots, numbers = np.empty((2, weights), np.uint32)
        by_slot = mapped_zeros(len(self._counts), np.uint32, huge_pages=len(firsts) > len(self._counts) >> 12)
        _number(firsts, outputs, ranks, sizes.cumsum() - sizes, slots, numbers, by_slot)
        return Numbering(slots, numbers, int(sizes[0]), by_slot)


@kernel
def _count(slots: U32, counts: U8) -> None:
    for at in range(len(slots)):
        prefetch(counts, slots[u64(min(at + LOOKAHEAD, len(slots) - 1))])
        counts[slots[at]] += counts[slots[at]] < _OFTEN


@inline
def _end_of_run(firsts: U32, start: int, outputs: int) -> int:
    """Features whose slots overlap form a run, which must stay in one piece."""
    end = start + 1
    while end < len(firsts) and i64(firsts[end]) < i64(firsts[end - 1]) + outputs:
        end += 1
    return end


@kernel
def _rank_runs(firsts: U32, outputs: int, ranks: U8, sizes: I64) -> None:
    start = 0
    while start < len(firsts):
        end = _end_of_run(firsts, start, outputs)
        for at in range(start + 1, end):
            ranks[start] = min(ranks[start], ranks[at])
        sizes[ranks[start]] += i64(firsts[end - 1]) + outputs - i64(firsts[start])
        start = end


@kernel
def _number(firsts: U32, outputs: int, ranks: U8, free: I64, slots: U32, numbers: U32, by_slot: U32) -> None:
    start = listed = 0
    while start < len(firsts):
        end, shift = _end_of_run(firsts, start, outputs), free[ranks[start]] - i64(firsts[start])
        for at in range(start, end):
            by_slot[firsts[at]] = i64(firsts[at]) + shift + 1
        for slot in range(i64(firsts[start]), i64(firsts[end - 1]) + outputs):
            slots[u64(listed)], numbers[u64(listed)] = slot, slot + shift
            listed += 1
        free[ranks[start]] = i64(firsts[end - 1]) + outputs + shift
        start = end


@kernel
def _renumber(slots: U32, by_slot: U32, absent: int, numbers: U32) -> None:
    for at in range(len(slots)):
        prefetch(by_slot, slots[u64(min(at + LOOKAHEAD, len(slots) - 1))])
        numbers[at] = min(u64(i64(by_slot[slots[at]]) - 1), u64(absent))
