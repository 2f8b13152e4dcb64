"""Margins and gradients of DNA without making its features: one position at a time, over many rows.

A position's weights then stay in the first cache, where row by row nearly each one is a trip to memory. And k-mers
that need no hashing are prefixes of one another, so one look at a ladder of summed weights serves all their lengths.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, U32, U64, Mask
from hashlearn.cache.batches import taken
from hashlearn.features.block import Block
from hashlearn.features.expand import Expander
from hashlearn.features.kmers import (
    BUCKET_BITS,
    BUCKETS,
    DEGREE,
    EXACT_DEGREE,
    LEVELS,
    SPECTRUM,
    SPECTRUM_DEGREE,
    DnaExpander,
    Strands,
    hash_of_length,
)
from hashlearn.learn.numbering import Numbering
from hashlearn.native.jit import f32, i64, inline, kernel, u64
from hashlearn.read.dna import PER_WORD
from hashlearn.read.rows import Rows

_WORTHWHILE_ROWS = 1000  # a walk visits every weight, however few the rows
_TOGETHER = 2
WALK_COST = 100  # what a row costs to hold and to walk, counted in written features


class _Walk(NamedTuple):
    """One walk over the positions: it reads weights into `by_row`, or is `adding` that to their gradients."""

    adding: bool
    by_slot: U32  # empty if the cells are by slot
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
    written: Callable[[], Iterable[Block]]  # the same rows the ordinary way

    def products(self, cells: F32) -> F64:
        """A column of what the k-mers add to each row's margin."""
        return _margins(self.strands, self.words, self.by_slot, cells)[:, None]

    def add_gradient(self, cells: F32, pulls: F64) -> None:
        by_row, windows = pulls[:, 0].astype(np.float32), np.zeros(len(pulls), np.uint64)
        _run(_Walk(True, self.by_slot, cells, by_row, np.zeros(0), windows), self.strands, self.words)


def walkable(rows: Rows, expander: Expander) -> Mask:
    """The rows that are quicker as letters than as Blocks."""
    if isinstance(expander, DnaExpander) and expander.is_direct and len(rows) >= _WORTHWHILE_ROWS:
        is_known = (expander.apart(rows)[2] == 1).all(axis=1)
        if is_known.sum() >= _WORTHWHILE_ROWS:
            return np.asarray(is_known)
    return np.zeros(len(rows), np.bool_)


def mean_width(rows: Rows, expander: Expander) -> float:
    """What a row costs a sweep, in features."""
    sizes = np.concatenate([np.diff(part.starts) for part in expander.split(rows)])
    if isinstance(expander, DnaExpander):
        sizes -= walkable(rows, expander) * (expander.most_kmers - WALK_COST)
    return float(sizes.mean()) + 1


def numbered(rows: Rows, expander: Expander, numbering: Numbering) -> Iterator[Block | Sequences]:
    """The rows as a sweep takes them, in any order."""

    def written(rows: Rows) -> Iterable[Block]:
        return map(numbering.apply, expander.blocks(rows))

    if isinstance(expander, DnaExpander) and (chosen := walkable(rows, expander)).any():
        walked, rows = taken(rows, np.flatnonzero(chosen)), taken(rows, np.flatnonzero(~chosen))
        (others, words, _), first = expander.apart(walked), 0
        for block in map(numbering.apply, expander.others.blocks(others)):
            last = first + len(block.weights)
            again = functools.partial(written, walked.cut(first, last))
            yield Sequences(block, words[first:last].T.copy(), expander.strands, numbering.by_slot, again)
            first = last
    yield from written(rows)


def without_kmers(rows: Rows, expander: DnaExpander, table: F32) -> Rows:
    """For scoring `walkable` rows with the expander's `others`: their k-mers become part of their offsets."""
    others, words, _ = expander.apart(rows)
    return replace(
        others, offsets=others.offsets + _margins(expander.strands, words.T.copy(), np.zeros(0, np.uint32), table)
    )


def _margins(strands: Strands, words: U32, by_slot: U32, cells: F32) -> F64:
    count = words.shape[1]
    walk = _Walk(False, by_slot, cells, np.zeros(count, np.float32), np.zeros(count), np.zeros(count, np.uint64))
    _run(walk, strands, words)
    return walk.margins


def _run(walk: _Walk, strands: Strands, words: U32) -> None:
    _walk(walk, strands, words, *np.zeros((2, SPECTRUM), np.float32))


@inline
def _exchange(walk: _Walk, table: F32, first_slot: int, value: float) -> None:
    """Fill the table with weights, or empty it into gradients. Slots that never occur share a spare cell."""
    numbers, spare = walk.by_slot[first_slot:], u64(len(walk.cells) - 1)
    if walk.adding:
        for at in range(len(table)):
            walk.cells[min(u64(i64(numbers[at]) - 1), spare), 1] += value * table[at]
            table[at] = 0
    elif len(walk.by_slot) == 0:
        cells = walk.cells[first_slot:]
        for at in range(len(table)):
            table[at] = value * cells[at, 0]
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
def _meet_rows_twice(walk: _Walk, tables: F32, k: int) -> None:
    """For k and k + 1. Both tables fit the first cache, and the rows pass through it half as often."""
    windows, by_row, first, second = walk.windows, walk.by_row, tables, tables[BUCKETS:]
    (one, _), (other, _), shift = hash_of_length(k), hash_of_length(k + 1), u64(64 - BUCKET_BITS)
    if walk.adding:
        for row in range(len(windows)):
            window, pull = windows[row], by_row[row]
            first[window * one >> shift] += pull
            second[window * other >> shift] += pull
    else:
        for row in range(len(windows)):
            by_row[row] += first[windows[row] * one >> shift] + second[windows[row] * other >> shift]


@inline
def _exchange_hashed(walk: _Walk, strand: Any, first_slot: int, k: int, table: F32) -> None:
    _exchange(walk, table[:BUCKETS], first_slot + (k - 1) * BUCKETS, strand.degree_values[k])


@inline
def _meet_on_ladder(walk: _Walk, ladder: F32, k: int) -> None:
    _meet_rows(walk, ladder[LEVELS[k] :], u64(1) << u64(64 - 2 * k), u64(64 - 2 * k))


@inline
def _weighted_degree(walk: _Walk, strand: Any, position: int, table: F32) -> None:
    first_slot, longest = strand.first_index + position * DEGREE * BUCKETS, min(strand.degree, strand.length - position)
    exact = min(EXACT_DEGREE, longest)
    if not walk.adding:
        _exchange_ladder(walk, table, exact, first_slot, True, strand.degree_values)
    _meet_on_ladder(walk, table, exact)
    if walk.adding:
        _exchange_ladder(walk, table, exact, first_slot, True, strand.degree_values)
    for k in range(EXACT_DEGREE + 1, longest + 1, _TOGETHER):
        count = min(_TOGETHER, longest + 1 - k)
        for step in range(count * (not walk.adding)):
            _exchange_hashed(walk, strand, first_slot, k + step, table[step * BUCKETS :])
        if count == _TOGETHER:
            _meet_rows_twice(walk, table, k)
        else:
            _meet_rows(walk, table, *hash_of_length(k))
        for step in range(count * walk.adding):
            _exchange_hashed(walk, strand, first_slot, k + step, table[step * BUCKETS :])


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
