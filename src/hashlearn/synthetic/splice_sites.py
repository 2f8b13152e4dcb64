"""Splice sites with planted motifs.

Every sequence has 141 letters with AG at offset 60. A true site tends to have TTTTC before that, a branch point
somewhere upstream, and more G and C downstream. None of those is certain, so some error remains however many rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import U8, Mask

LENGTH, SITE = 141, 60
TRUE_SHARE = 0.03
CSV_HEADER = b"label,sequence\n"
_INTRON, _EXON = (
    np.repeat(np.frombuffer(b"ACGT", np.uint8), in_256) for in_256 in ((82, 46, 46, 82), (74, 56, 56, 70))
)
_BEFORE_SITE, _BRANCH_POINT = (np.frombuffer(motif, np.uint8) for motif in (b"TTTTC", b"TACTAACA"))
_FIDELITY = 0.8  # the chance of each letter of a motif being planted
_BATCH = 50_000


class Sites(NamedTuple):
    is_true: Mask
    letters: U8  # a row of ASCII for each


def splice_sites(rows: int, seed: int) -> Iterator[Sites]:
    """Batches of rows. Every seed draws from the same planted model, so another seed gives held-out rows."""
    random = np.random.default_rng(seed)
    for first in range(0, rows, _BATCH):
        size = min(_BATCH, rows - first)
        is_true = random.random(size) < TRUE_SHARE
        draws, true = random.integers(256, size=(size, LENGTH), dtype=np.uint8), np.flatnonzero(is_true)
        letters = np.frombuffer(bytearray(draws).translate(bytes(_INTRON)), np.uint8).reshape(size, LENGTH)
        letters[true, SITE:] = _EXON[draws[true, SITE:]]
        letters[:, SITE : SITE + 2] = list(b"AG")
        upstream = random.integers(SITE - 40, SITE - 15, size=(len(true), 1))
        for motif, starts in (_BEFORE_SITE, SITE - len(_BEFORE_SITE)), (_BRANCH_POINT, upstream):
            places = true[:, None], starts + np.arange(len(motif))
            letters[places] = np.where(random.random((len(true), len(motif))) < _FIDELITY, motif, letters[places])
        yield Sites(is_true, letters)


def as_csv_text(batch: Sites) -> bytes:
    """The lines that follow `CSV_HEADER`."""
    lines = np.full((len(batch.is_true), LENGTH + 3), ord("\n"), np.uint8)
    lines[:, 0], lines[:, 1], lines[:, 2:-1] = batch.is_true + ord("0"), ord(","), batch.letters
    return lines.tobytes()
