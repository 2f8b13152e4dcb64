"""Margins and gradients of DNA without making its features: one position at a time, over many rows.

A position's weights then stay in the first cache, where row by row nearly each one is a trip to memory. And k-mers
that need no hashing are prefixes of one another, so one look at a ladder of summed weights serves all their lengths.
"""

from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, U32, U64
from hashlearn.features.block import Block
from hashlearn.features.kmers import (
    BUCKETS,
    DEGREE,
    EXACT_DEGREE,
    LEVELS,
    SPECTRUM,
    SPECTRUM_DEGREE,
    Strands,
    hash_of_length,
)
from hashlearn.native.jit import f32, i64, inline, kernel, u64
from hashlearn.read.dna import PER_WORD

WORTHWHILE_ROWS = 1000  # each sweep visits every weight, however few the rows


class _Walk(NamedTuple):
    """One walk over the positions: it reads weights into `by_row`, or is `adding` that to their gradients."""

    adding: bool
    by_slot: U32
    cells: F32  # by number: the weight and its gradient
    by_row: F32
    margins: F64
    windows: U64  # by row: the letters from this position on


class Sequences(NamedTuple):
    """Rows whose letters are all known, and whose k-mers' indices are their slots."""

    others: Block  # their other features, numbered
    words: U32  # by word, then by row
    strands: Strands
    by_slot: U32  # of the Numbering

    def margins(self, cells: F32) -> F64:
        """The offsets, plus what the k-mers add."""
        margins = self.others.offsets.copy()
        self._walk(False, cells, np.zeros(len(margins), np.float32), margins)
        return margins

    def add_gradient(self, cells: F32, pulls: F32) -> None:
        self._walk(True, cells, pulls, np.zeros(0))

    def _walk(self, adding: bool, cells: F32, by_row: F32, margins: F64) -> None:
        walk = _Walk(adding, self.by_slot, cells, by_row, margins, np.zeros(len(by_row), np.uint64))
        _walk(walk, self.strands, self.words, *np.zeros((2, SPECTRUM), np.float32))


@inline
def _exchange(walk: _Walk, table: F32, first_slot: int, value: float) -> None:
    """Fill the table with weights, or empty it into gradients. Slots that never occur share a spare cell."""
    numbers, spare = walk.by_slot[first_slot:], u64(len(walk.cells) - 1)
    if walk.adding:
        for at in range(len(table)):
            walk.cells[min(u64(i64(numbers[at]) - 1), spare), 1] += value * table[at]
            table[at] = 0
    else:
        for at in range(len(table)):
            table[at] = value * walk.cells[min(u64(i64(numbers[at]) - 1), spare), 0]


@inline
def _exchange_ladder(walk: _Walk, ladder: F32, depth: int, first_slot: int, by_bucket: bool, values: F32) -> None:
    """On the ladder, each k-mer stands for itself and all its prefixes."""
    for step in range(depth):
        k = depth - step if walk.adding else step + 1
        level, prefixes = ladder[LEVELS[k] : LEVELS[k + 1]], ladder[LEVELS[k - 1] : LEVELS[k]]
        for last_letter in range(4 * (walk.adding and k > 1)):
            _add(prefixes, level[last_letter * len(prefixes) :])
        _exchange(walk, level, first_slot + ((k - 1) * BUCKETS if by_bucket else LEVELS[k]), values[k])
        for last_letter in range(4 * (not walk.adding and k > 1)):
            _add(level[last_letter * len(prefixes) :][: len(prefixes)], prefixes)


@inline
def _add(target: F32, source: F32) -> None:
    for at in range(len(target)):
        target[at] += source[at]


@inline
def _meet_rows(walk: _Walk, table: F32, factor: int, shift: int) -> None:
    windows, by_row = walk.windows, walk.by_row
    if walk.adding:
        for row in range(len(windows)):
            table[windows[row] * factor >> shift] += by_row[row]
    else:
        for row in range(len(windows)):
            by_row[row] += table[windows[row] * factor >> shift]


@inline
def _meet_on_ladder(walk: _Walk, ladder: F32, k: int) -> None:
    _meet_rows(walk, ladder[LEVELS[k] :], u64(1) << u64(64 - 2 * k), u64(64 - 2 * k))


@inline
def _weighted_degree(walk: _Walk, strand: Any, position: int, table: F32) -> None:
    first_slot, longest = strand.first_index + position * DEGREE * BUCKETS, min(DEGREE, strand.length - position)
    exact = min(EXACT_DEGREE, longest)
    if not walk.adding:
        _exchange_ladder(walk, table, exact, first_slot, True, strand.degree_values)
    _meet_on_ladder(walk, table, exact)
    if walk.adding:
        _exchange_ladder(walk, table, exact, first_slot, True, strand.degree_values)
    for k in range(EXACT_DEGREE + 1, longest + 1):
        if not walk.adding:
            _exchange(walk, table[:BUCKETS], first_slot + (k - 1) * BUCKETS, strand.degree_values[k])
        _meet_rows(walk, table, *hash_of_length(k))
        if walk.adding:
            _exchange(walk, table[:BUCKETS], first_slot + (k - 1) * BUCKETS, strand.degree_values[k])


@kernel
def _walk(walk: _Walk, strands: Strands, words: U32, table: F32, spectrum: F32) -> None:
    """From the end, so that each position adds one letter to the front of the windows."""
    for strand in strands:
        for half in 1, 0:
            start, end = (strand.middle, strand.length) if half else (0, strand.middle)
            first_slot = strand.first_index + strand.length * DEGREE * BUCKETS + half * SPECTRUM
            if not walk.adding:
                _exchange_ladder(walk, spectrum, SPECTRUM_DEGREE, first_slot, False, strand.spectrum_values[half])
            for position in range(end - 1, start - 1, -1):
                letters, shift = words[strand.first_word + position // PER_WORD], u64(2 * (position % PER_WORD))
                for row in range(len(letters)):
                    walk.windows[row] = walk.windows[row] << u64(2) | u64(letters[row]) >> shift & u64(3)
                _weighted_degree(walk, strand, position, table)
                _meet_on_ladder(walk, spectrum, min(SPECTRUM_DEGREE, end - position))
                for row in range(len(walk.margins)):  # float32 is exact enough for one position, but not for all
                    walk.margins[row] += walk.by_row[row]
                    walk.by_row[row] = f32(0)
            if walk.adding:
                _exchange_ladder(walk, spectrum, SPECTRUM_DEGREE, first_slot, False, strand.spectrum_values[half])
