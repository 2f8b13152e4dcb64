"""Inverse document frequency: a word counts for more the fewer rows it is in."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from hashlearn.arrays import F32, I32, I64, U8, U32, Mask, mapped_zeros, recycled
from hashlearn.cluster.communicator import Communicator, summed, united
from hashlearn.native.jit import f32, kernel, u64
from hashlearn.read.rows import Rows

IDF_KEYS = 1 << 24  # a word is known by the low bits of its hash, so the model holds no word
_STEPS = 8  # to a unit of idf, so that one byte holds it


class DocumentCounts:
    def __init__(self, is_text: Mask) -> None:
        """`is_text` goes by group number; one more entry at the end serves NO_GROUP."""
        self._is_text = is_text
        self._counts = mapped_zeros(IDF_KEYS, np.uint32)
        self._rows = 0

    def add(self, rows: Rows) -> None:
        _count(rows.hashes, rows.feature_groups, self._is_text, self._counts)
        self._rows += len(rows)

    def idf(self, cluster: Communicator) -> "Idf":
        keys, (rows,) = united(cluster, self._counts).astype(np.uint32), summed(cluster, self._rows)
        cluster.allreduce(counts := self._counts[keys].astype(np.int64))
        idf = 1 + np.log((1 + rows) / (1.0 + np.minimum(counts, rows)))
        return Idf(keys, np.round(_STEPS * idf).astype(np.uint8))


@dataclass(frozen=True, eq=False)
class Idf:
    keys: U32  # rising
    steps: U8

    def __reduce__(self) -> tuple[type, tuple[U32, U8]]:
        return Idf, (self.keys, self.steps)

    @functools.cached_property
    def lookup(self) -> tuple[U8, int]:
        table = mapped_zeros(IDF_KEYS, np.uint8, huge_pages=len(self.keys) > 4096)
        table[self.keys] = self.steps
        return table, int(self.steps.max(initial=_STEPS))

    def weigh(self, rows: Rows, is_text: Mask) -> F32:
        """The rows' values, with each text weighted and brought back to unit length."""
        values = recycled(len(rows.values), np.float32)
        values[:] = rows.values
        weigh_texts(rows.starts, rows.hashes, rows.feature_groups, is_text, *self.lookup, values)
        return values


@kernel
def _count(hashes: U32, groups: I32, is_text: Mask, counts: U32) -> None:
    for at in range(len(hashes)):
        key = u64(hashes[at] & (IDF_KEYS - 1))
        counts[key] += is_text[groups[at]] & (counts[key] < 0xFFFFFFFF)


@kernel
def weigh_texts(starts: I64, hashes: U32, groups: I32, is_text: Mask, table: U8, rarest: int, values: F32) -> None:
    """A word that training never saw counts as the rarest, so that it can still be learned.

    It is left out of the length: it has no weight yet, and would only dilute the words that have.
    """
    for row in range(len(starts) - 1):
        first = starts[row]
        while first < starts[row + 1]:
            end = first + 1
            while end < starts[row + 1] and groups[u64(end)] == groups[first]:
                end += 1
            if is_text[groups[first]]:
                words, text = hashes[first:end], values[first:end]
                known = unknown = 0.0
                for at in range(len(text)):
                    steps = table[u64(words[at] & (IDF_KEYS - 1))]
                    text[at] *= f32(steps if steps else rarest)
                    known += text[at] ** 2 if steps else 0.0
                    unknown += 0.0 if steps else text[at] ** 2
                for at in range(len(text)):
                    text[at] *= f32(1 / math.sqrt(known or unknown))
            first = end
