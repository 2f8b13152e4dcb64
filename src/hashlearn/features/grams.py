"""Vowpal Wabbit's n-grams, over the neighbours among the features whose namespaces share a first letter."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, I32, I64, U32, recycled
from hashlearn.native.jit import f32, inline, kernel, u32, u64
from hashlearn.read.rows import Rows

END = -1
_FOLD = 27942141


class Grammar(NamedTuple):
    """A pattern lists how far each word of a gram is from its first, up to END. The pattern (0,) is the word itself."""

    letters: I32  # by group number; one more entry at the end serves NO_GROUP
    bounds: I64  # letter l has the patterns from `bounds[l]` to `bounds[l + 1]`
    patterns: I32

    @staticmethod
    def of(letters: Sequence[int], sizes: Sequence[tuple[int, int]]) -> "Grammar":
        """`sizes` has each letter's longest gram, 0 to leave its features out, and the words that a gram may skip."""
        by_letter = [
            [(0, *rest) for more in range(longest) for rest in itertools.combinations(range(1, more + skips + 1), more)]
            for longest, skips in (*sizes, (1, 0))
        ]
        patterns = np.full((sum(map(len, by_letter)), max(map(len, itertools.chain(*by_letter))) + 1), END, np.int32)
        for row, pattern in zip(patterns, itertools.chain(*by_letter), strict=True):
            row[: len(pattern)] = pattern
        return Grammar(np.array([*letters, len(sizes)], np.int32), np.cumsum([0, *map(len, by_letter)]), patterns)


class _Features(NamedTuple):
    places: I64  # where each row starts; in a run, where each feature stood
    hashes: U32
    values: F32
    groups: I32


def gram_starts(rows: Rows, grammar: Grammar) -> I64:
    """Where each row would start with its grams."""
    starts = np.zeros(len(rows) + 1, np.int64)
    _count(rows.starts, rows.feature_groups, grammar, np.zeros(len(grammar.bounds) - 1, np.int64), starts)
    return starts


def with_grams(rows: Rows, starts: I64, grammar: Grammar, words: I32 | None = None) -> Rows:
    """`words`, if given, gets for each feature where its words stood in `rows`, up to END."""
    longest = int(np.diff(rows.starts).max()) + 1
    out, run = _room(starts, starts[-1]), _room(recycled(longest, np.int64), longest)
    given = _Features(rows.starts, rows.hashes, rows.values, rows.feature_groups)
    _write(given, grammar, np.zeros(len(grammar.bounds) - 1, np.int64), run, out, words)
    return replace(rows, starts=starts, hashes=out.hashes, values=out.values, groups=out.groups)


def _room(places: I64, size: int) -> _Features:
    return _Features(places, recycled(size, np.uint32), recycled(size, np.float32), recycled(size, np.int32))


@inline
def _span(pattern: I32) -> int:
    span = 0
    for distance in pattern:
        span = max(span, distance)
    return span


@kernel
def _count(starts: I64, groups: I32, grammar: Grammar, sizes: I64, out: I64) -> None:
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            sizes[grammar.letters[groups[at]]] += 1
        out[row + 1] = out[row]
        for letter in range(len(sizes)):
            for pattern in range(grammar.bounds[letter], grammar.bounds[letter + 1]):
                out[row + 1] += max(sizes[letter] - _span(grammar.patterns[pattern]), 0)
            sizes[letter] = 0


@kernel
def _write(
    given: _Features, grammar: Grammar, last_row: I64, run: _Features, out: _Features, words: I32 | None
) -> None:
    """`run` is room for one letter's features of one row."""
    count = 0
    for row in range(len(given.places) - 1):
        for first in range(given.places[row], given.places[row + 1]):
            letter = grammar.letters[given.groups[u64(first)]]
            if last_row[letter] > row:
                continue
            last_row[letter], size = row + 1, 0
            for at in range(first, given.places[row + 1]):
                to, group = u64(size), given.groups[u64(at)]
                run.places[to], run.groups[to] = at, group
                run.hashes[to], run.values[to] = given.hashes[u64(at)], given.values[u64(at)]
                size += grammar.letters[group] == letter
            for pattern in range(grammar.bounds[letter], grammar.bounds[letter + 1]):
                end = count + max(size - _span(grammar.patterns[pattern]), 0)
                _write_grams(run, grammar.patterns[pattern], out, slice(count, end), words)
                count = end


@inline
def _write_grams(run: _Features, pattern: I32, out: _Features, to: slice, words: I32 | None) -> None:
    hashes, values, groups, is_word = out.hashes[to], out.values[to], out.groups[to], pattern[1] == END
    for at in range(len(hashes)):
        hashes[at], values[at], groups[at] = 0, run.values[at] if is_word else f32(1), run.groups[at]
    for position in range(len(pattern)):
        if pattern[position] == END:
            return
        members = run.hashes[pattern[position] :]
        for at in range(len(hashes)):
            hashes[at] = u32(hashes[at] * u32(_FOLD) + members[at])
        if words is not None:
            for at in range(len(hashes)):
                words[to.start + at, position] = run.places[pattern[position] + at]
