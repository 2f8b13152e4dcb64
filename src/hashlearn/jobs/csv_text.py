"""Writing CSV: cells of text that stay text in a spreadsheet, and numbers with ten significant digits."""

import math

import numpy as np

from hashlearn.arrays import F64, I64, U8, Mask, recycled
from hashlearn.native.intrinsics import PADDING, store_word
from hashlearn.native.jit import f64, i64, inline, kernel, outline, u64
from hashlearn.read.chunks import NEWLINE, RETURN
from hashlearn.read.numbers import COMMA, LOWER_E, MINUS, PLUS, POINT, ZERO
from hashlearn.read.rows import Strings

_QUOTE, _APOSTROPHE, _EQUALS, _AT, _BRACKET, _BAR, _BANG = b"\"'=@(|!"
_DIGITS = 10
_NUMBER_BYTES = 20
_TENS = 10.0 ** np.arange(-300, 301)
_ZERO_POINT_ZEROS, _NAN, _INFINITY = (int.from_bytes(word, "little") for word in (b"0.000000", b"nan", b"inf"))
NO_STRINGS = Strings(np.zeros(PADDING, np.uint8), np.zeros(0, np.int64), np.zeros(0, np.int64))


def csv_lines(ids: Strings, labels: Strings, chosen: I64, numbers: F64, empty: Mask) -> tuple[U8, int]:
    """A line for each row, and how many cells got an apostrophe. `ids` and `labels` may be NO_STRINGS.

    A line has the row's id, the label that it has `chosen`, and its numbers; or only the id if it is `empty`.
    """
    longest_label = int((labels.ends - labels.starts).max(initial=0))
    per_row = 2 * longest_label + _NUMBER_BYTES * numbers.shape[1] + 10
    out = recycled(2 * int((ids.ends - ids.starts).sum()) + per_row * len(numbers) + PADDING, np.uint8)
    length, guarded = _write_lines(ids, labels, chosen, numbers, empty, out)
    return out[:length], guarded


def csv_header(names: Strings) -> bytes:
    out = np.empty(2 * len(names.text) + 4 * len(names.starts), np.uint8)
    return out[: _write_header(names, out)].tobytes()


@kernel
def _write_header(names: Strings, out: U8) -> int:
    at = 0
    for index in range(len(names.starts)):
        at, _ = _write_text(names, index, out, at)
    out[at - 1] = NEWLINE
    return at


@kernel
def _write_lines(ids: Strings, labels: Strings, chosen: I64, numbers: F64, empty: Mask, out: U8) -> tuple[int, int]:
    at = guarded = 0
    for row in range(len(numbers)):
        line = at
        if len(ids.starts):
            at, count = _write_text(ids, row, out, at)
            guarded += count
        if len(labels.starts) and empty[row]:
            out[at] = COMMA
            at += 1
        elif len(labels.starts):
            at, count = _write_text(labels, chosen[row], out, at)
            guarded += count
        for column in range(numbers.shape[1]):
            at = at if empty[row] else write_number(numbers[row, column], _DIGITS, out, at)
            out[at] = COMMA
            at += 1
        if at == line + 1:  # readers would pass over a blank line
            out[line] = out[line + 1] = _QUOTE
            at += 2
        out[at - 1] = NEWLINE
    return at, guarded


@outline
def _write_text(strings: Strings, index: int, out: U8, at: int) -> tuple[int, int]:
    """Write a cell and its comma. Returns their end, and whether a spreadsheet would have run the cell."""
    cell = strings.text[strings.starts[index] : strings.ends[index]]
    quoted = calls = False
    for byte in cell:
        quoted |= (byte == COMMA) | (byte == _QUOTE) | (byte == NEWLINE) | (byte == RETURN)
        calls |= (byte == _BRACKET) | (byte == _BAR) | (byte == _BANG)
    formula = len(cell) > 0 and (cell[0] == _EQUALS or (calls and cell[0] in (PLUS, MINUS, _AT)))
    out[at] = _QUOTE
    at += quoted
    out[at] = _APOSTROPHE
    at += formula
    for byte in cell:
        out[u64(at)] = out[u64(at + 1)] = byte
        at += 1 + (byte == _QUOTE)
    out[at] = _QUOTE
    at += quoted
    out[at] = COMMA
    return at + 1, i64(formula)


@inline
def write_number(number: float, length: int, out: U8, at: int) -> int:
    """With `length` significant digits, as %g would."""
    size = abs(number)
    if size < 1e-280:
        out[at] = ZERO
        return at + 1
    out[at] = MINUS
    at += number < 0
    if not size < 1e280:
        store_word(out, at, _NAN if math.isnan(size) else _INFINITY)
        return at + 3
    power = (math.frexp(size)[1] - 1) * 1233 >> 12  # log10(size) rounded down, or one less
    power += (size >= _TENS[300 + power + 1]) - (size < _TENS[300 + power])
    digits = u64(size * _TENS[300 + length - 1 - power] + 0.5)
    if f64(digits) >= _TENS[300 + length]:
        digits, power = digits // u64(10), power + 1
    plain = -5 < power < length
    before_point = power + 1 if plain else 1
    if before_point <= 0:
        store_word(out, at, _ZERO_POINT_ZEROS)
        at += 1 - before_point
    else:
        out[at + before_point] = POINT
    for place in range(length - 1, -1, -1):
        out[u64(at + place + (place >= before_point))] = ZERO + i64(digits % u64(10))
        digits //= u64(10)
    at += length + 1
    while out[at - 1] == ZERO:
        at -= 1
    at -= i64(out[at - 1] == POINT)
    if plain:
        return at
    out[at], out[at + 1] = LOWER_E, MINUS if power < 0 else PLUS
    out[at + 2] = ZERO + abs(power) // 100
    at += i64(abs(power) >= 100)
    out[at + 2], out[at + 3] = ZERO + abs(power) // 10 % 10, ZERO + abs(power) % 10
    return i64(at + 4)
