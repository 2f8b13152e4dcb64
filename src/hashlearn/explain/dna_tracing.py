"""Tracing k-mers. Long ones share their position's slots whatever the bits, and each still has its own name."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from hashlearn.arrays import I32, I64, U32, U64, Mask, recycled
from hashlearn.explain.strings import interleaved, joined, picked, strings_of
from hashlearn.explain.tracing import Stretch, Trace, Tracer
from hashlearn.features.block import Block
from hashlearn.features.expand import Part
from hashlearn.features.kmers import DEGREE, DnaExpander, kmer_at
from hashlearn.hashing import mix
from hashlearn.native.jit import kernel, u64
from hashlearn.read.dna import LETTERS
from hashlearn.read.rows import NO_GROUP, Strings


@dataclass(frozen=True, eq=False)
class DnaTracer(Tracer):
    expander: DnaExpander

    @functools.cached_property
    def _of_others(self) -> Tracer:
        return Tracer(self.encoder, self.expander.others)

    def trace(self, stretch: Stretch) -> Trace:
        expander, kept = self.expander, np.flatnonzero(stretch.columns != NO_GROUP)
        rest, words, marks = expander.apart(stretch.part.rows)
        part = Part(rest, expander.others.expanded_starts(rest))
        others = self._of_others.trace(Stretch(part, stretch.columns[kept], lambda at: stretch.names(kept[at])))
        indices = expander.joined(others.block, words, marks, None)
        block = indices if expander.is_direct else expander.joined(others.block, words, marks, expander.kmer_scheme)
        keys, sources = recycled(len(block.slots), np.uint64), recycled(len(block.slots), np.int32)
        first_source = len(self.encoder.fields) - len(expander.columns)
        _identify(
            expander.strands,
            words,
            indices,
            others.block.starts,
            others.keys,
            others.sources,
            first_source,
            keys,
            sources,
        )

        def apart(at: I64) -> tuple[I64, Mask, I64]:
            """The rows of these features, which are k-mers, and where the rest stand among the others."""
            rows = np.searchsorted(block.starts, at, side="right") - 1
            among_others = at - block.starts[rows] + others.block.starts[rows]
            is_kmer = among_others >= others.block.starts[rows + 1]
            return rows, is_kmer, among_others[~is_kmer]

        def names(at: I64) -> Strings:
            rows, is_kmer, rest = apart(at)
            kmers = self._names(indices.slots[at[is_kmer]], rows[is_kmer], words)
            if is_kmer.all():
                return kmers
            return joined(interleaved([kmers, others.names(rest)], [np.flatnonzero(is_kmer), np.flatnonzero(~is_kmer)]))

        def negated(at: I64) -> Mask:
            (_, is_kmer, rest), found = apart(at), np.signbit(block.values[at])
            found[~is_kmer] = others.negated(rest)
            return found

        return others._replace(block=block, keys=keys, sources=sources, names=names, negated=negated)

    def _names(self, indices: U32, rows: I64, words: U32) -> Strings:
        columns, found = self.expander.columns, np.empty((4, len(indices)), np.int64)
        _decode(self.expander.strands, words, indices, rows, found)
        strands, places, lengths, codes = found

        def where(strand: int, place: int) -> str:
            length, middle = columns[strand].length, columns[strand].middle
            return (
                f" at {place + 1}"
                if place < length
                else (f" in 1-{middle}", f" in {middle + 1}-{length}")[place - length]
            )

        distinct, which = np.unique(strands << 32 | places, return_inverse=True)
        letters = np.frombuffer(LETTERS.encode(), np.uint8)[codes[:, None] >> 2 * np.arange(DEGREE) & 3]
        starts = DEGREE * np.arange(len(codes))
        return joined(
            picked(strings_of(f"{column.name}:" for column in columns), strands),
            Strings(letters.ravel(), starts, starts + lengths),
            picked(strings_of(where(*divmod(each, 1 << 32)) for each in distinct.tolist()), which),
        )


@kernel
def _identify(
    strands: Any,
    words: U32,
    indices: Block,
    other_starts: I64,
    other_keys: U64,
    other_sources: I32,
    first_source: int,
    keys: U64,
    sources: I32,
) -> None:
    for row in range(len(words)):
        to = indices.starts[row]
        for at in range(other_starts[row], other_starts[row + 1]):
            keys[to], sources[to] = other_keys[at], other_sources[at]
            to += 1
        for at in range(to, indices.starts[row + 1]):
            index = indices.slots[u64(at)]
            strand, _, _, code = kmer_at(strands, words[row], index)
            keys[u64(at)], sources[u64(at)] = mix(mix(index) + u64(code)), first_source + strand


@kernel
def _decode(strands: Any, words: U32, indices: U32, rows: I64, found: I64) -> None:
    for at in range(len(indices)):
        found[0, at], found[1, at], found[2, at], found[3, at] = kmer_at(strands, words[rows[at]], indices[at])
