"""The hash of a name in VW text: our own, or, given a `VwHashing`, the one that Vowpal Wabbit has."""

from typing import NamedTuple

from hashlearn.arrays import U8
from hashlearn.hashing import hash_bytes, hash_integer
from hashlearn.native.jit import inline, u32, u64
from hashlearn.read.numbers import WHOLE_TENS, leading_digits

CONSTANT = 11650396


class VwHashing(NamedTuple):
    seed: int = 0
    keeps_digits: bool = True  # a name that is all digits counts as that number
    constant: bool = True  # every row ends in the feature CONSTANT, in place of an intercept
    numeric_tags: bool = False  # `7|a x` has the tag 7, and no label


@inline
def hash_word(hashing: VwHashing | None, text: U8, start: int, end: int, seed: int) -> int:
    if hashing is None:
        return hash_bytes(text, start, end, seed)
    if leading_digits(text, start)[1] >= min(end - start, 8) and hashing.keeps_digits:
        number, at, count = u64(0), start, 8
        while count == 8:
            digits, count = leading_digits(text, at)
            number, at = number * WHOLE_TENS[u64(count)] + digits, at + count
        if at == end:
            return u32(number + u64(seed))
    return hash_bytes(text, start, end, seed)


@inline
def hash_namespace(hashing: VwHashing | None, text: U8, start: int, end: int) -> int:
    if hashing is None:
        return hash_bytes(text, start, end, 0)
    if start == end:
        return hash_bytes(text, start, end, hashing.seed)
    return hash_word(hashing, text, start, end, hashing.seed)


@inline
def hash_nameless(hashing: VwHashing | None, number: int, seed: int) -> int:
    return hash_integer(number, seed) if hashing is None else u32(u32(number) + u32(seed))


@inline
def has_constant(hashing: VwHashing | None) -> bool:
    return False if hashing is None else hashing.constant


@inline
def has_numeric_tags(hashing: VwHashing | None) -> bool:
    return False if hashing is None else hashing.numeric_tags
