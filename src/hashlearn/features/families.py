"""Kinds of feature, which can want very different penalties: a word is not as reliable as a number's value."""

import numpy as np

from hashlearn.arrays import U8, U32, Mask, mapped_zeros
from hashlearn.cluster.communicator import Communicator
from hashlearn.features.expand import Expander
from hashlearn.features.kmers import DnaExpander
from hashlearn.read.cells import NUMBER
from hashlearn.read.encoder import ID_WEIGHT, Encoder
from hashlearn.read.rows import Rows
from hashlearn.read.scalars import BIN_CODES, VALUE_CODE

# Where slots collide, the later one counts.
FAMILIES = ("crosses", "long_kmers", "kmers", "spectra", "categories", "ids", "words", "bins", "values")
CROSS, LONG_KMER, KMER, SPECTRUM, CATEGORY, ID, WORD, BIN, VALUE = range(len(FAMILIES))
_ROWS_FOR_BINS = 20_000


class FamilyMarks:
    """The family of each slot. Base features are marked as they are seen, so what stays unmarked is a cross."""

    def __init__(self, expander: Expander, encoder: Encoder, is_text: Mask) -> None:
        self._expander, self._is_text = expander, is_text
        self._seeds = np.sort(encoder.shapes["seed"][encoder.shapes["kind"] == NUMBER])
        self._has_ids = any(field.exact_weight == ID_WEIGHT for field in encoder.fields)
        # With none of these, whatever is unmarked is a category, and the rows need not be looked at.
        self._sees_all = bool(expander.crosses) or bool(is_text.any()) or self._has_ids or bool(encoder.dna)
        self._marks = mapped_zeros(1 << expander.bits, np.uint8)
        if isinstance(expander, DnaExpander):
            kinds = expander.slots_of("hashed"), expander.slots_of("exact"), expander.slots_of("spectra")
            for family, runs in zip((LONG_KMER, KMER, SPECTRUM), kinds, strict=True):
                for slots in runs:
                    self._marks[slots] = family

    def add(self, rows: Rows) -> None:
        if isinstance(self._expander, DnaExpander):
            rows = self._expander.without_dna(rows)
        if self._sees_all:
            families = np.full(len(rows.hashes), CATEGORY, np.uint8)
            if self._has_ids:
                families[rows.values == ID_WEIGHT] = ID
            if self._is_text.any():
                families[self._is_text[rows.feature_groups]] = WORD
            self._mark(rows.hashes, families)

    def add_numbers(self, sample: Rows) -> None:
        """A number's value and bins have hashes just above its column's seed. They are few, so a sample shows them."""
        if len(self._seeds):
            hashes = np.unique(sample.hashes[: sample.starts[min(len(sample), _ROWS_FOR_BINS)]])
            codes = hashes - self._seeds[np.searchsorted(self._seeds, hashes, side="right") - 1]
            self._mark(hashes[codes == VALUE_CODE], np.array(VALUE, np.uint8))
            self._mark(hashes[(codes >= BIN_CODES.start) & (codes < BIN_CODES.stop)], np.array(BIN, np.uint8))

    def of(self, slots: U32, outputs: int, cluster: Communicator) -> U8:
        """For rising slots. Each output of a feature belongs to its family."""
        if not self._sees_all and not len(self._seeds):
            return np.full(len(slots), CATEGORY, np.uint8)
        families = self._marks.take(slots, mode="clip")
        cluster.allreduce(families, "max")
        if outputs > 1:
            latest = np.maximum.accumulate(np.where(families > 0, np.arange(len(slots), dtype=np.uint32), 0))
            families = np.where(slots - slots[latest] < outputs, families[latest], 0).astype(np.uint8)
        return families if self._sees_all else np.maximum(families, np.uint8(CATEGORY))

    def _mark(self, hashes: U32, families: U8) -> None:
        slots, _ = self._expander.place(hashes, np.ones(len(hashes), np.float32))
        np.maximum.at(self._marks, slots, families)
