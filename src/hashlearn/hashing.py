"""The hash. Every saved model depends on these functions: `docs/model-format.md` specifies them."""

import numpy as np

from hashlearn.arrays import U8
from hashlearn.native.intrinsics import PADDING, load_word
from hashlearn.native.jit import f64, inline, kernel, u32, u64

IDENTITY = "murmur3-x86-32/splitmix64/1"


@inline
def _rotate(word: int, by: int) -> int:
    return u32((u64(word) << u64(by)) | (u64(word) >> u64(32 - by)))


@inline
def _absorb(state: int, word: int, whole: bool) -> int:
    """One round of MurmurHash3. A last word that is not `whole` skips the stirring."""
    state = u32(state ^ u32(_rotate(u32(u32(word) * u32(0xCC9E2D51)), 15) * u32(0x1B873593)))
    stirred = u32(_rotate(state, 13) * u32(5) + u32(0xE6546B64))
    return stirred if whole else state


@inline
def _finish(state: int, word: int, left: int, length: int) -> int:
    """Take in the last `left` bytes, 0 to 8 of them, without a branch: lengths are too varied to predict."""
    half = u64(4 * left)
    word &= ~(~u64(0) << half << half)
    state = _absorb(_absorb(state, word, left >= 4), word >> u64(32), left == 8)
    state = u32(state ^ u32(length))
    state = u32(u32(state ^ (state >> u32(16))) * u32(0x85EBCA6B))
    state = u32(u32(state ^ (state >> u32(13))) * u32(0xC2B2AE35))
    return u32(state ^ (state >> u32(16)))


@inline
def begin_hash(text: U8, start: int, end: int, seed: int) -> tuple[int, int]:
    """Take in all but the last word, of at most eight bytes. Returns the state, and that word."""
    state, at = u32(seed), start
    while end - at > 8:
        word = load_word(text, at)
        state = _absorb(_absorb(state, word, True), word >> u64(32), True)
        at += 8
    return state, load_word(text, at)


@inline
def end_hash(state: int, word: int, length: int) -> int:
    return _finish(state, word, min((length - 1 & 7) + 1, length), length)


@inline
def hash_bytes(text: U8, start: int, end: int, seed: int) -> int:
    """MurmurHash3 x86_32 of `text[start:end]`."""
    state, word = begin_hash(text, start, end, seed)
    return end_hash(state, word, end - start)


@inline
def hash_integer(value: int, seed: int) -> int:
    """MurmurHash3 x86_32 of the eight little-endian bytes of `value`."""
    return _finish(u32(seed), u64(value), 8, 8)


@inline
def mix(key: int) -> int:
    """SplitMix64. The low bits of the result give a slot and the top bit gives a sign."""
    key = u64(key) + u64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> u64(27))) * u64(0x94D049BB133111EB)
    return key ^ (key >> u64(31))


@inline
def is_drawn(key: int, chance: float) -> bool:
    """True for that share of all keys."""
    return f64(mix(key) >> u64(11)) < chance * 2.0**53


@inline
def hash_index(index: int) -> int:
    """A column number stays as it is, unless it is too large for any table. Then it is hashed to a larger one."""
    return u32(index) if u64(index) < u64(1 << 31) else u32(hash_integer(index, 0) | u32(1 << 31))


@kernel
def _hash_all(text: U8, length: int, seed: int) -> int:
    return hash_bytes(text, 0, length, seed)


def hash_name(name: str, seed: int = 0) -> int:
    encoded = name.encode()
    return _hash_all(np.frombuffer(bytearray(encoded + bytes(PADDING)), np.uint8), len(encoded), seed)
