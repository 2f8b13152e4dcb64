"""The features of DNA, as in Sonnenburg and Franc (2010). `docs/model-format.md` specifies them.

Weighted degree: each position, with each length k up to 20, owns 4,096 indices, and its k-mer takes one of them.
Spectra: each half of the sequence counts its k-mers up to 8, wherever they stand.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, U8, U32, U64, recycled, starts_of
from hashlearn.errors import InputError, quoted
from hashlearn.features.block import Block
from hashlearn.features.crosses import Cross
from hashlearn.features.expand import Expander, Part, Scheme, place
from hashlearn.native.jit import f32, i64, inline, kernel, u32, u64
from hashlearn.read.dna import MAX_LETTERS, PER_WORD, words_for
from hashlearn.read.encoder import Encoder, Field
from hashlearn.read.rows import Rows
from hashlearn.read.table import column_key

DEGREE, SPECTRUM_DEGREE = 20, 8
BUCKET_BITS = 12
BUCKETS = 1 << BUCKET_BITS
EXACT_DEGREE = BUCKET_BITS // 2  # k-mers up to this length need no hashing

_K = np.arange(DEGREE + 1)
LEVELS = (4**_K - 4) // 3  # where the k-mers start, in a list of all 1-mers, then all 2-mers, and so on
SPECTRUM = int(LEVELS[SPECTRUM_DEGREE + 1])
_DEGREE_SQUARES = 2 * (DEGREE + 1 - _K) / (DEGREE * (DEGREE + 1)) * (_K > 0)
_SUMMED_SQUARES = _DEGREE_SQUARES.cumsum()

# Multiply-shift hashing by the golden ratio. Shifting the factor up also drops the letters after the k-mer.
_GOLDEN = 0x9E3779B97F4A7C15
_FACTORS = np.array(
    [(_GOLDEN >> 64 - 2 * k | 1 if k > EXACT_DEGREE else 1) << 64 - 2 * k if k else 0 for k in range(DEGREE + 1)],
    np.uint64,
)

STRAND = np.dtype(
    [
        *((name, "i8") for name in ("length", "middle", "first_word", "first_index", "degree")),
        ("degree_values", "f4", DEGREE + 1),  # by k, for a row whose letters are all known
        ("spectrum_values", "f4", (2, SPECTRUM_DEGREE + 1)),
    ]
)
Strands = np.ndarray[tuple[int, ...], np.dtype[np.void]]


def indices_for(length: int) -> int:
    return length * DEGREE * BUCKETS + 2 * SPECTRUM


def _degree_values(length: int) -> F64:
    return np.sqrt(_DEGREE_SQUARES / (_DEGREE_SQUARES @ np.maximum(length - _K + 1, 0)))


def _spectrum_values(length: int) -> F64:
    """By k: what one occurrence adds, so that random letters give the k-mers their share of the squared length."""
    k = _K[: SPECTRUM_DEGREE + 1]
    count = np.maximum(length - k + 1, 1)
    shares = np.where((k >= 3) & (k <= 6), 1 / 24, 1 / 400)  # shorter ones are sums of these, and longer ones are rare
    return np.asarray(np.sqrt(shares / (count + count * (count - 1) / 4.0**k)))


class Scratch(NamedTuple):
    windows: U64  # by position: the letters from there on, the first one lowest
    runs: U8  # and how many of them are known, up to DEGREE
    counts: U32  # of one half's k-mers; all 0 between uses


@dataclass(frozen=True)
class DnaExpander(Expander):
    """Puts the k-mers of a row after its other features, the hashed ones last."""

    columns: tuple[Field, ...] = ()
    keep_kmers: bool = True  # an index that fits the table is the slot
    degree: int = DEGREE

    @functools.cached_property
    def strands(self) -> Strands:
        strands, word, index = [], 0, 0
        for column in self.columns:
            halves = column.middle, column.length - column.middle
            values = _degree_values(column.length), list(map(_spectrum_values, halves))
            strands.append((column.length, column.middle, word, index, min(self.degree, column.length), *values))
            word, index = word + words_for(column.length), index + indices_for(column.length)
        return np.array(strands, STRAND)

    @functools.cached_property
    def words(self) -> int:
        return sum(words_for(column.length) for column in self.columns)

    @functools.cached_property
    def indices(self) -> int:
        return sum(indices_for(column.length) for column in self.columns)

    @property
    def kmer_scheme(self) -> Scheme:
        return self.scheme._replace(kept_below=self.keep_kmers << self.bits)

    @property
    def is_direct(self) -> bool:
        """Every index is a slot."""
        return self.indices <= self.kmer_scheme.kept_below

    @property
    def is_costly(self) -> bool:
        return True

    @property
    def for_trials(self) -> "DnaExpander":
        """Without the hashed k-mers, which take nine tenths of the slots and say little."""
        return replace(self, degree=EXACT_DEGREE)

    @functools.cached_property
    def others(self) -> Expander:
        """For the other columns."""
        return Expander(self.bits, self.keep_indices, self.crosses, self.signed, self.weigh)

    def slots_of(self, kind: Literal["exact", "hashed", "spectra"]) -> Iterator[U32]:
        """Every slot that such k-mers can have, a position at a time."""
        placing = Expander(self.bits, self.keep_kmers)
        for length, first in self.strands[["length", "first_index"]].tolist():
            for position in [length] if kind == "spectra" else range(length):
                exact, every = (BUCKETS * min(degree, length - position) for degree in (EXACT_DEGREE, DEGREE))
                span = {"exact": (0, exact), "hashed": (exact, every), "spectra": (0, 2 * SPECTRUM)}[kind]
                indices = np.arange(*span, dtype=np.uint32) + np.uint32(first + position * DEGREE * BUCKETS)
                yield indices if self.is_direct else placing.place(indices, np.ones(len(indices), np.float32))[0]

    def apart(self, rows: Rows) -> tuple[Rows, U32, F32]:
        """The rows without their DNA; and by row, its words and their values, which are 0 if it was emptied."""
        sizes = np.diff(rows.starts)
        is_dna = np.zeros(len(rows.hashes), np.bool_)
        at = (rows.starts[1:, None] - self.words + np.arange(self.words))[sizes > 0]
        is_dna[at] = True
        shape = len(rows), self.words
        words, marks = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
        words[sizes > 0], marks[sizes > 0] = rows.hashes[at], rows.values[at]
        rest = replace(
            rows,
            starts=starts_of(np.maximum(sizes - self.words, 0)),
            hashes=rows.hashes[~is_dna],
            values=rows.values[~is_dna],
            groups=None if rows.groups is None else rows.groups[~is_dna],
        )
        return rest, words, marks

    def without_dna(self, rows: Rows) -> Rows:
        return self.apart(rows)[0]

    def expand(self, part: Part) -> Block:
        rest, words, marks = self.apart(part.rows)
        others = self.others.expand(Part(rest, self.others.expanded_starts(rest)))
        return self.joined(others, words, marks, None if self.is_direct else self.kmer_scheme)

    @functools.cached_property
    def most_kmers(self) -> int:
        """In a row: as many as if all its letters were known, and no k-mer came twice in a half."""
        spans = [(column.length, self.degree) for column in self.columns]
        spans += [(half, SPECTRUM_DEGREE) for each in self.columns for half in (each.middle, each.length - each.middle)]
        return sum(max(length - k + 1, 0) for length, degree in spans for k in range(1, degree + 1))

    @property
    def hashed_kmers(self) -> int:
        return self.most_kmers - self.for_trials.most_kmers

    def expanded_starts(self, rows: Rows) -> I64:
        """At the most: how many distinct k-mers a row has shows only when they are made."""
        return super().expanded_starts(rows) + self.most_kmers * starts_of(np.diff(rows.starts) > 0)

    def joined(self, others: Block, words: U32, marks: F32, scheme: Scheme | None) -> Block:
        room = len(others.slots) + int(np.count_nonzero(marks[:, 0])) * self.most_kmers + 1
        longest = int(self.strands["length"].max())
        block = others._replace(
            starts=np.zeros_like(others.starts), slots=recycled(room, np.uint32), values=recycled(room, np.float32)
        )
        scratch = Scratch(np.empty(longest, np.uint64), np.empty(longest, np.uint8), np.zeros(SPECTRUM, np.uint32))
        _expand(self.strands, words, marks, others, scheme, scratch, block)
        return block._replace(slots=block.slots[: block.starts[-1]], values=block.values[: block.starts[-1]])


def check_dna(crosses: Sequence[Cross], encoder: Encoder) -> None:
    if sum(indices_for(column.length) for column in encoder.dna) >> 32:
        raise InputError(f"--dna: the columns together are too long; the limit is about {MAX_LETTERS:,} letters")
    for cross in crosses:  # a glob, or `all`, passes DNA by
        for column in encoder.dna:
            if column_key(column.name) in map(column_key, cross):
                raise InputError(f"--cross {':'.join(cross)}: {quoted(column.name)} is DNA, which cannot be crossed")


def with_dna(expander: Expander, encoder: Encoder, *, one_output: bool = True) -> Expander:
    """With many outputs a feature takes a run of slots, so neighbouring indices must be scattered."""
    return DnaExpander(**vars(expander), columns=encoder.dna, keep_kmers=one_output) if encoder.dna else expander


@inline
def kmer_at(strands: Strands, words: U32, index: int) -> tuple[int, int, int, int]:
    """What has this index in a row with these words: its column, its position, k, and its letters as in a window.

    The spectra of the two halves have the two positions after the last letter.
    """
    column = len(strands) - 1
    while strands[column].first_index > index:
        column -= 1
    strand, k = strands[column], 1
    run, in_run = divmod(i64(index) - strand.first_index, DEGREE * BUCKETS)
    if run >= strand.length:
        half, code = divmod(i64(index) - strand.first_index - strand.length * DEGREE * BUCKETS, SPECTRUM)
        while LEVELS[k + 1] <= code:
            k += 1
        return column, strand.length + half, k, code - LEVELS[k]
    k, (first, skipped), window = in_run // BUCKETS + 1, divmod(run, PER_WORD), 0
    for word in range((skipped + k - 1) // PER_WORD + 1):
        letters = i64(words[strand.first_word + first + word])
        window |= letters << 2 * (word * PER_WORD - skipped) if word else letters >> 2 * skipped
    return column, run, k, window & (1 << 2 * k) - 1


@inline
def _unpack(words: U32, marks: F32, strand: Any, scratch: Scratch) -> tuple[float, bool]:
    """Returns the squared length of the weighted-degree features before they are scaled, and if all are there."""
    window, run, squares, all_known = u64(0), 0, 0.0, True
    for position in range(strand.length - 1, -1, -1):
        word, place_in_word = u64(strand.first_word) + u64(position) // u64(PER_WORD), u64(position) % u64(PER_WORD)
        window = window << u64(2) | u64(words[word]) >> u64(2) * place_in_word & u64(3)
        run = 0 if u64(marks[word] - f32(1)) >> place_in_word & u64(1) else min(run + 1, DEGREE)
        scratch.windows[u64(position)], scratch.runs[u64(position)] = window, run
        squares, all_known = squares + _SUMMED_SQUARES[u64(run)], all_known & (run > 0)
    return squares, all_known


@inline
def hash_of_length(k: int) -> tuple[int, int]:
    """The factor and the shift that take a window to the bucket of its k-mer."""
    return _FACTORS[u64(k)], u64(64 - 2 * min(k, EXACT_DEGREE))


@inline
def _weighted_degree(
    strand: Any, lengths: range, squares: float, all_known: bool, scratch: Scratch, indices: U32, values: F32
) -> int:
    count = 0
    for k in lengths:
        factor, shift = hash_of_length(k)
        windows, out = scratch.windows[: strand.length - k + 1], indices[count:]
        first = strand.first_index + (k - 1) * BUCKETS
        for position in range(len(windows)):
            out[position] = u32(first + position * DEGREE * BUCKETS) + u32(windows[position] * factor >> shift)
        kept = len(windows) if all_known else 0
        for position in range(kept, len(windows)):
            out[u64(kept)] = out[position]
            kept += scratch.runs[position] >= k
        same, value = values[count : count + kept], f32(np.sqrt(_DEGREE_SQUARES[k] / squares))
        for at in range(kept):
            same[at] = value
        count += kept
    return count


@inline
def _spectrum(windows: U64, runs: U8, first: int, by_k: F32, counts: U32, indices: U32, values: F32) -> int:
    count = 0
    for k in range(1, min(SPECTRUM_DEGREE, len(windows)) + 1):
        level, mask, start = counts[LEVELS[k] :], u64(4**k - 1), count
        for position in range(len(windows) - k + 1):
            code, is_known = windows[position] & mask, runs[position] >= k
            indices[u64(count)] = code
            count += is_known & (level[code] == 0)
            level[code] += is_known
        for at in range(start, count):
            code = u64(indices[u64(at)])
            indices[u64(at)], values[u64(at)] = first + LEVELS[k] + i64(code), f32(level[code]) * by_k[k]
            level[code] = 0
    return count


@kernel
def _expand(
    strands: Strands, words: U32, marks: F32, others: Block, scheme: Scheme | None, scratch: Scratch, block: Block
) -> None:
    count, slots, values = 0, block.slots, block.values
    for row in range(len(words)):
        for at in range(others.starts[row], others.starts[row + 1]):
            slots[u64(count)], values[u64(count)] = others.slots[u64(at)], others.values[u64(at)]
            count += 1
        start, filled = count, strands[: len(strands) * (marks[row, 0] > 0)]
        for strand in filled:
            squares, all_known = _unpack(words[row], marks[row], strand, scratch)
            exact = range(1, min(strand.degree, EXACT_DEGREE) + 1)
            count += _weighted_degree(strand, exact, squares, all_known, scratch, slots[count:], values[count:])
            for half in range(2):
                span = slice(strand.middle, strand.length) if half else slice(0, strand.middle)
                first = strand.first_index + strand.length * DEGREE * BUCKETS + half * SPECTRUM
                by_k = strand.spectrum_values[half]
                windows, runs = scratch.windows[span], scratch.runs[span]
                count += _spectrum(windows, runs, first, by_k, scratch.counts, slots[count:], values[count:])
        for strand in filled:
            if len(strands) > 1:
                squares, all_known = _unpack(words[row], marks[row], strand, scratch)
            hashed = range(EXACT_DEGREE + 1, strand.degree + 1)
            count += _weighted_degree(strand, hashed, squares, all_known, scratch, slots[count:], values[count:])
        if scheme is not None:
            place(scheme, slots[start:count], values[start:count], slots[start:count], values[start:count])
        block.starts[row + 1] = count
