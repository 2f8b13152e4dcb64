"""The usual kind of JSON Lines as Cells: flat objects, with the first line's keys in its order, or some of them.

Anything else is left to a full parser, which is also the one to say what is wrong with a line.
"""

import json

import numpy as np

from hashlearn.arrays import I64, U8, U32, recycled
from hashlearn.native.intrinsics import PADDING, bytes_equal, bytes_up_to, load_word, store_word, trailing_zeros
from hashlearn.native.jit import i64, inline, kernel, u32, u64
from hashlearn.read.chunks import NEWLINE, RETURN, SPACE, Chunk, find_byte
from hashlearn.read.numbers import COMMA, MINUS, POINT, ZERO, append_digits, first_bytes
from hashlearn.read.table import Cells, padded

_OPEN, _CLOSE, _QUOTE, _BACKSLASH, _COLON = b'{}"\\:'
_NULL, _TRUE, _FALSE, _TINY = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false", b"0.0000"))
_SURE_DIGITS = 15  # a decimal of so many prints as it was written
_UNUSUAL = -1


def flat_cells(chunk: Chunk) -> tuple[list[str], Cells] | None:
    """The keys and their values."""
    try:
        first = json.loads(chunk.text[: _line_end(chunk.text, chunk.length)].tobytes())
        keys = [json.dumps(key, ensure_ascii=False).encode() for key in first]
    except (ValueError, TypeError, RecursionError):
        return None
    if not isinstance(first, dict) or not 0 < (most := len(keys) * chunk.lines) <= chunk.length:
        return None
    text, edges = recycled(chunk.length + most + PADDING, np.uint8), recycled(most + 1, np.uint32)
    key_edges = np.cumsum([0, *map(len, keys)])
    cells = _copy_values(chunk.text, chunk.length, padded(b"".join(keys)), key_edges, text, edges)
    return None if cells == _UNUSUAL else (list(first), Cells(text, edges, np.arange(0, cells, len(keys)), 1))


@kernel
def _line_end(text: U8, length: int) -> int:
    return find_byte(text, 0, length, NEWLINE)


@inline
def _after_spaces(text: U8, at: int) -> int:
    while text[u64(at)] == SPACE:
        at += 1
    return at


@inline
def _opens_with(text: U8, at: int, word: int, size: int) -> bool:
    return first_bytes(load_word(text, at) ^ u64(word), size) == 0


@inline
def _is_key(text: U8, at: int, keys: U8, start: int, end: int) -> bool:
    for step in range(0, end - start, 8):
        if not _opens_with(text, at + step, load_word(keys, start + step), min(end - start - step, 8)):
            return False
    return True


@inline
def _value(text: U8, at: int) -> tuple[int, int, int]:
    """Where the cell starts and ends, and where the value ends; the last is _UNUSUAL if the value is."""
    if text[u64(at)] == _QUOTE:
        end, stops = at + 1 - 64, u64(0)
        while stops == 0:
            end += 64
            stops = bytes_equal(text, end, _QUOTE) | bytes_equal(text, end, _BACKSLASH) | bytes_up_to(text, end, 31)
        end += trailing_zeros(stops)
        return at + 1, end, end + 1 if text[u64(end)] == _QUOTE else _UNUSUAL
    first = at + (text[u64(at)] == MINUS)
    end = append_digits(text, first, u64(0))[2]
    if end == first:
        if _opens_with(text, at, _NULL, 4):
            return at, at, at + 4
        end = at + 4 if _opens_with(text, at, _TRUE, 4) else at + 5 if _opens_with(text, at, _FALSE, 5) else _UNUSUAL
        return at, end, end
    is_usual = text[u64(first)] != ZERO or end == first + 1
    if text[u64(end)] == POINT:  # as a category it must be spelled as the float would print
        point, end = end, append_digits(text, end + 1, u64(0))[2]
        is_usual &= point + 1 < end <= first + _SURE_DIGITS + 1 and not _opens_with(text, first, _TINY, 6)
        is_usual &= text[u64(end - 1)] != ZERO or end == point + 2
    return at, end, end if is_usual else _UNUSUAL


@kernel
def _copy_values(text: U8, length: int, keys: U8, key_edges: I64, out: U8, edges: U32) -> int:
    """A zero byte follows each. Returns their number."""
    at = to = cells = 0
    edges[0] = u32(0xFFFFFFFF)
    while at < length:
        if text[at] != _OPEN:
            return _UNUSUAL
        for key in range(len(key_edges) - 1):
            name = _after_spaces(text, at + 1)
            if text[u64(at)] != _CLOSE and _is_key(text, name, keys, key_edges[key], key_edges[key + 1]):
                colon = name + key_edges[key + 1] - key_edges[key]
                start, end, after = _value(text, _after_spaces(text, colon + 1))
                if text[u64(colon)] != _COLON or after == _UNUSUAL:
                    return _UNUSUAL
                for step in range(0, end - start, 8):
                    store_word(out, to + step, load_word(text, start + step))
                to, at = to + end - start, i64(after)
                if text[u64(at)] != COMMA and text[u64(at)] != _CLOSE:
                    return _UNUSUAL
            cells += 1
            out[u64(to)], edges[u64(cells)] = 0, to
            to += 1
        line_end = at + 1 + (text[at + 1] == RETURN)
        if text[at] != _CLOSE or text[line_end] != NEWLINE:
            return _UNUSUAL
        at = line_end + 1
    out[to : to + PADDING] = 0
    return cells
