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
    starts: I64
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
    out = _Features(starts, *(recycled(starts[-1], kind) for kind in (np.uint32, np.float32, np.int32)))  # type: ignore[arg-type]
    places = recycled(int(np.diff(rows.starts).max()) + 1, np.int64)
    given = _Features(rows.starts, rows.hashes, rows.values, rows.feature_groups)
    _write(given, grammar, np.zeros(len(grammar.bounds) - 1, np.int64), places, out, words)
    return replace(rows, starts=starts, hashes=out.hashes, values=out.values, groups=out.groups)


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
def _write(given: _Features, grammar: Grammar, last_row: I64, places: I64, out: _Features, words: I32 | None) -> None:
    count = 0
    for row in range(len(given.starts) - 1):
        for first in range(given.starts[row], given.starts[row + 1]):
            letter = grammar.letters[given.groups[first]]
            if last_row[letter] > row:
                continue
            last_row[letter], size = row + 1, 0
            for at in range(first, given.starts[row + 1]):
                places[u64(size)] = at
                size += grammar.letters[given.groups[u64(at)]] == letter
            for pattern in range(grammar.bounds[letter], grammar.bounds[letter + 1]):
                count = _write_grams(given, places[:size], grammar.patterns[pattern], out, words, count)


@inline
def _write_grams(given: _Features, places: I64, pattern: I32, out: _Features, words: I32 | None, count: int) -> int:
    for first in range(len(places) - _span(pattern)):
        key, length = u32(0), 0
        while pattern[length] != END:
            place = u64(places[u64(first + pattern[length])])
            key = u32(key * u32(_FOLD) + given.hashes[place])
            if words is not None:
                words[count, length] = place
            length += 1
        place = u64(places[first])
        out.hashes[u64(count)], out.groups[u64(count)] = key, given.groups[place]
        out.values[u64(count)] = given.values[place] if length == 1 else f32(1)
        count += 1
    return count
