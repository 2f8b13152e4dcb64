"""DNA as packed letters. They travel in the place of base features, last in each row, until k-mers are made of them.

Each has 16 letters: two bits for each in the hash, the first letter lowest; and in the value, 1 plus a mask of those
that are unknown.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, I64, U8, U32, Mask, recycled
from hashlearn.errors import InputError, quoted
from hashlearn.native.jit import f32, kernel, u32, u64
from hashlearn.read.rows import Strings
from hashlearn.read.scalars import Features

LETTERS = "ACGT"
PER_WORD = 16
MAX_LETTERS = 50_000  # their k-mers' indices must fit 32 bits
_AMBIGUOUS = "NRYSWKMBDHVX-"
_ENOUGH_SEQUENCES, _FIXED_SHARE = 50, 0.98
_UNKNOWN, _FOREIGN = 4, 8
_CODES = np.full(256, _FOREIGN, np.uint8)
for _spellings, _code in *zip(("A", "C", "G", "TU"), range(4), strict=True), (_AMBIGUOUS, _UNKNOWN):
    _CODES[list((_spellings + _spellings.lower()).encode())] = _code


class Packed(NamedTuple):
    words: Features
    bad: Mask
    cause: Callable[[int], str]


def words_for(length: int) -> int:
    return -(-length // PER_WORD)


def measure(sample: Sequence[str], source: str, column: str) -> tuple[int, int]:
    """The sequences' length, and where their second half starts."""
    ((length, _),) = Counter(map(len, sample or [""])).most_common(1)
    if not 0 < length <= MAX_LETTERS:
        raise InputError(
            f"{source}: the sequences in column {quoted(column)} have {length:,} letters; "
            f"--dna takes 1 to {MAX_LETTERS:,}"
        )
    return length, _middle([each for each in sample if len(each) == length and each.isascii()], length)


def _middle(sample: Sequence[str], length: int) -> int:
    """Sequences are often cut out around a site, such as the AG of an acceptor. Its two sides then differ in kind."""
    if len(set(sample)) < _ENOUGH_SEQUENCES:
        return length // 2
    codes = _CODES[np.frombuffer("".join(sample).encode(), np.uint8)].reshape(-1, length)
    is_fixed = np.max([(codes == code).mean(axis=0) for code in range(len(LETTERS))], axis=0) >= _FIXED_SHARE
    sites = [at for at in range(length // 4 + 1, length - length // 4) if is_fixed[at] and not is_fixed[at - 1]]
    return min(sites, key=lambda at: abs(2 * at - length), default=length // 2)


def pack_letters(strings: Strings, length: int, column: str) -> Packed:
    count, width = len(strings.starts), words_for(length)
    hashes, values = recycled(count * width, np.uint32), recycled(count * width, np.float32)
    bad = np.empty(count, np.bool_)
    _pack(strings.text, strings.starts, strings.ends, length, _CODES, hashes, values, bad)

    def cause(row: int) -> str:
        sequence, where = strings.at(row), f"the sequence in column {quoted(column)}"
        for position, letter in enumerate(sequence, 1):
            if not letter.isascii() or _CODES[ord(letter)] == _FOREIGN:
                return f"{where} has {quoted(letter)} at position {position}, which is no letter of DNA"
        return f"{where} has {len(sequence):,} letters, where {length:,} are expected"

    return Packed(Features(np.arange(count + 1) * width, hashes, values, np.zeros(0, np.int32)), bad, cause)


@kernel
def _pack(text: U8, starts: I64, ends: I64, length: int, codes: U8, hashes: U32, values: F32, bad: Mask) -> None:
    at = 0
    for row in range(len(starts)):
        seen = u32(0) if ends[row] - starts[row] == length else u32(_FOREIGN)
        letters = text[starts[row] : ends[row]]
        for first in range(0, length, PER_WORD):
            some, word, unknown = letters[first : first + PER_WORD], u64(0), u64(0)
            for place in range(len(some)):
                code = u64(codes[some[place]])
                word |= (code & u64(3)) << u64(2 * place)
                unknown |= (code >> u64(2) & u64(1)) << u64(place)
                seen |= u32(code)
            hashes[u64(at)], values[u64(at)] = word, f32(unknown) + f32(1)
            at += 1
        bad[row] = seen >= _FOREIGN
