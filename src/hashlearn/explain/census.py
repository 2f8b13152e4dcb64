"""Every distinct feature of some data, with its name and counts, in bounded memory.

Each new feature is admitted until the room is three quarters used. From then on only a share of new occurrences admit
theirs, a share that falls as the room does: "sample and hold" (Estan and Varghese, 2002). A frequent feature is then
still caught soon after it appears, and is counted exactly from there on.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I32, I64, U8, U32, U64, Mask, mapped_zeros, recycled, release_spare_memory
from hashlearn.explain.tracing import Trace
from hashlearn.hashing import mix
from hashlearn.native.intrinsics import PADDING, prefetch, trailing_zeros
from hashlearn.native.jit import f64, i64, inline, kernel, u64
from hashlearn.read.rows import Strings

MOST_NAMES = 5_000_000
MOST_NAME_BYTES = 160_000_000

_NUMBER_BITS = 24
# A tally holds the feature's count, and below it the feature's number.
_CELL = np.dtype([("key", "u8"), ("tally", "u8"), ("sum", "f8"), ("distances", "f8")])
_ONCE = 1 << _NUMBER_BITS
_AHEAD = 48
_REGISTER_BITS = 14
REGISTERS = 1 << _REGISTER_BITS


class Entries(NamedTuple):
    """A column for each fact about a feature, in the order in which they were first seen."""

    keys: U64
    counts: I64
    sums: F64  # of its values, with the hash's sign
    distances: F64  # of each of those values from the mean of those up to it, summed
    slots: U32
    negated: Mask
    sources: I32
    edges: I64  # name i lies from edge i to edge i + 1 of the text
    text: U8
    registers: U8  # a HyperLogLog of all keys, admitted or not

    @property
    def names(self) -> Strings:
        return Strings(self.text, self.edges[:-1], self.edges[1:])

    @property
    def estimated_distinct(self) -> int:
        """Flajolet, Fusy, Gandouet and Meunier (2007); within about 1%."""
        size, empty = len(self.registers), np.count_nonzero(self.registers == 0)
        estimate = 0.7213 * size**2 / np.exp2(-self.registers.astype(float)).sum()
        return round(size * math.log(size / empty) if empty and estimate < 2.5 * size else estimate)


class Focus(NamedTuple):
    """Which features to count: those whose slot's low bits are marked, and whose key's low bits are these."""

    slots: Mask = np.ones(1, np.bool_)
    key_mask: int = 0
    key_bits: int = 0


class _Gate(NamedTuple):
    first: int  # the next feature's number
    end: int
    rarity: int  # a mask of bits that must be 0 in an occurrence's lot
    lots: int


class Census:
    def __init__(self, focus: Focus) -> None:
        self.complete = True
        self.occurrences = 0
        self._focus, self._count = focus, 0
        self._table = _blank(16)
        self._slots = _room(MOST_NAMES, np.uint32)
        self._negated = _room(MOST_NAMES, np.bool_)
        self._sources = _room(MOST_NAMES, np.int32)
        self._edges = _room(MOST_NAMES + 1, np.int64)
        self._text = _room(MOST_NAME_BYTES + PADDING, np.uint8)
        self._registers = np.zeros(REGISTERS, np.uint8)

    def restore(self, entries: Entries) -> None:
        """Go on from an earlier census. Only before any `add`."""
        cells = np.empty(len(entries.keys), _CELL)
        cells["key"], cells["sum"], cells["distances"] = entries.keys, entries.sums, entries.distances
        cells["tally"] = entries.counts * _ONCE + np.arange(len(cells))
        self._make_room(len(cells))
        _insert(cells, self._table)
        self._append(entries.slots, entries.negated, entries.sources, entries.names)
        self._registers[:] = entries.registers

    def add(self, trace: Trace, source_numbers: I32) -> None:
        block = trace.block
        self._make_room(len(block.slots))
        fresh = recycled(len(block.slots), np.int64)
        gate = _Gate(self._count, MOST_NAMES, self._rarity(), self.occurrences)
        features = block.starts, trace.skipped, trace.keys, block.slots, block.values
        admitted, refused = _count(features, self._focus, gate, self._table, self._registers, fresh)
        self.complete &= not refused
        self.occurrences += len(block.slots)
        if admitted:
            at = fresh[:admitted]
            self._append(block.slots[at], trace.negated(at), source_numbers[trace.sources[at]], trace.names(at))

    def finish(self) -> Entries:
        release_spare_memory()
        count = self._count
        totals = (np.empty(count, kind) for kind in (np.uint64, np.int64, np.float64, np.float64))
        described = self._slots[:count], self._negated[:count], self._sources[:count], self._edges[: count + 1]
        entries = Entries(*totals, *described, self._text[: self._edges[count] + PADDING], self._registers)  # type: ignore[call-arg, arg-type]
        _collect(self._table, entries.keys, entries.counts, entries.sums, entries.distances)
        del self._table
        return entries

    def _rarity(self) -> int:
        free = 1 - max(self._count / MOST_NAMES, self._edges[self._count] / MOST_NAME_BYTES)
        return 0 if free > 1 / 4 else 4 ** math.floor(-1 - math.log2(max(free, 1e-9))) - 1

    def _make_room(self, more: int) -> None:
        needed, most = self._count + more, 1 << (3 * MOST_NAMES // 2).bit_length()
        if needed / 0.7 > len(self._table) < most:
            before, self._table = self._table, _blank(min(1 << (2 * needed).bit_length(), most))
            _insert(before, self._table)

    def _append(self, slots: U32, negated: Mask, sources: I32, names: Strings) -> None:
        """The names lie end to end."""
        new, used = slice(self._count, self._count + len(slots)), self._edges[self._count]
        size = int(names.ends.max(initial=0))
        if used + size + PADDING > len(self._text):  # one Block's names overshoot; after that, none is admitted
            self._text = np.concatenate([self._text[:used], np.zeros(size + PADDING, np.uint8)])
        self._slots[new], self._negated[new], self._sources[new] = slots, negated, sources
        self._edges[1:][new], self._text[used : used + size] = used + names.ends, names.text[:size]
        self._count += len(slots)


def _room(count: int, dtype: Any) -> Any:
    return mapped_zeros(count, dtype, huge_pages=False)


def _blank(cells: int) -> Any:
    return mapped_zeros(cells * _CELL.itemsize, np.uint8).view(_CELL)


@inline
def _home(table: Any, key: int) -> int:
    return (key >> u64(32)) & u64(len(table) - 1)


@inline
def _find(table: Any, key: int) -> int:
    """The key's cell, or the empty one that it would take."""
    at = _home(table, key)
    while (table[at].key != key) & (table[at].tally != 0):
        at = (at + u64(1)) & u64(len(table) - 1)
    return at


@kernel
def _count(
    features: tuple[I64, Mask, U64, U32, F32], focus: Focus, gate: _Gate, table: Any, registers: U8, fresh: I64
) -> tuple[int, bool]:
    """Lists in `fresh` where each admitted feature first stands. Returns their count, and whether any was refused."""
    starts, skipped, keys, slots, values = features
    admitted, refused = 0, False
    for row in range(len(skipped)):
        for at in range(starts[row], starts[row] if skipped[row] else starts[row + 1]):
            key = keys[u64(at)]
            if (
                not focus.slots[u64(slots[u64(at)] & (len(focus.slots) - 1))]
                or i64(key) & focus.key_mask != focus.key_bits
            ):
                continue
            soon = i64(_home(table, keys[u64(min(at + _AHEAD, len(keys) - 1))]))
            prefetch(table, soon)
            prefetch(table, soon + 2)  # the search for a new key often runs into the next cache line
            cell = table[_find(table, key)]
            if cell.tally == 0:
                lot = mix(key)
                register = lot >> u64(64 - _REGISTER_BITS)
                registers[register] = max(i64(registers[register]), trailing_zeros(lot) + 1)
                if gate.first + admitted >= gate.end or i64(mix(gate.lots + at)) & gate.rarity:
                    refused = True
                    continue
                cell.key, cell.tally, fresh[admitted] = key, gate.first + admitted, at
                admitted += 1
            value = f64(values[u64(at)])
            cell.tally += u64(_ONCE)
            cell.sum += value
            seen = f64(i64(cell.tally >> u64(_NUMBER_BITS)))
            cell.distances += abs(value - cell.sum / seen)
    return admitted, refused


@kernel
def _insert(cells: Any, table: Any) -> None:
    for at in range(len(cells)):
        if cells[at].tally:
            table[_find(table, cells[at].key)] = cells[at]


@kernel
def _collect(table: Any, keys: U64, counts: I64, sums: F64, distances: F64) -> None:
    for at in range(len(table)):
        cell = table[at]
        if cell.tally:
            number = cell.tally & u64(_ONCE - 1)
            keys[number], counts[number] = cell.key, cell.tally >> u64(_NUMBER_BITS)
            sums[number], distances[number] = cell.sum, cell.distances
