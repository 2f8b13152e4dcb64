"""The hash of a name in VW text: our own, or, given a `VwHashing`, the one that Vowpal Wabbit has.

The parser only begins each feature's hash. Ending many at once, in a loop that vectorises, takes far less time.
"""

from typing import NamedTuple

from hashlearn.arrays import U8, U32, U64
from hashlearn.hashing import begin_hash, end_hash, hash_bytes
from hashlearn.native.jit import i64, inline, outline, u32, u64
from hashlearn.read.numbers import WHOLE_TENS, digits_value, first_bytes, leading_digits, non_digits

CONSTANT = 11650396
_FINAL = 0xFFFFFFFF  # as a length: the state is the hash

Begun = tuple[int, int, int]  # the state, the name's last word, and its length


class VwHashing(NamedTuple):
    seed: int = 0
    keeps_digits: bool = True  # a name that is all digits counts as that number
    constant: bool = True  # every row ends in the feature CONSTANT, in place of an intercept
    numeric_tags: bool = False  # `7|a x` has the tag 7, and no label


class Unended(NamedTuple):
    """The rest of what is Begun, for each feature since the last were ended. Their states wait among the hashes."""

    words: U64
    lengths: U32


@inline
def as_it_is(hashed: int) -> Begun:
    """Only under VW's hashing."""
    return u32(hashed), u64(0), i64(_FINAL)


@outline
def _long_number(text: U8, start: int, end: int) -> int:
    """Modulo 2^32, or −1 unless it is all digits."""
    number, at, count = u64(0), start, 8
    while count == 8:
        digits, count = leading_digits(text, at)
        number, at = number * WHOLE_TENS[u64(count)] + digits, at + count
    return i64(u32(number)) if at == end else -1


@inline
def begin_name(hashing: VwHashing | None, text: U8, start: int, end: int, seed: int) -> Begun:
    if hashing is not None:  # noqa: SIM102, because Numba drops the branch only if this is the whole test
        if end - start > 8 and hashing.keeps_digits and leading_digits(text, start)[1] == 8:
            number = _long_number(text, start, end)
            if number >= 0:
                return as_it_is(number + i64(seed))
    state, word = begin_hash(text, start, end, seed)
    return state, word, end - start


@inline
def begin_nameless(hashing: VwHashing | None, number: int, seed: int) -> Begun:
    return (u32(seed), u64(number), i64(8)) if hashing is None else as_it_is(number + i64(seed))


@inline
def end_name(hashing: VwHashing | None, state: int, word: int, length: int) -> int:
    hashed = end_hash(state, word, length)
    if hashing is None:
        return hashed
    is_number = hashing.keeps_digits & (length <= 8) & (first_bytes(non_digits(word), min(length, 8)) == 0)
    hashed = u32(state + u32(digits_value(word, min(length, 8)))) if is_number else hashed
    return state if length == _FINAL else hashed


@inline
def end_names(hashing: VwHashing | None, states: U32, unended: Unended) -> None:
    for at in range(len(states)):
        states[at] = end_name(hashing, states[at], unended.words[at], i64(unended.lengths[at]))


@inline
def hash_namespace(hashing: VwHashing | None, text: U8, start: int, end: int) -> int:
    if hashing is None:
        return hash_bytes(text, start, end, 0)
    state, word, length = begin_name(hashing, text, start, end, hashing.seed)
    return end_name(hashing, state, word, length) if length else end_hash(state, word, length)


@inline
def has_constant(hashing: VwHashing | None) -> bool:
    return False if hashing is None else hashing.constant


@inline
def has_numeric_tags(hashing: VwHashing | None) -> bool:
    return False if hashing is None else hashing.numeric_tags
