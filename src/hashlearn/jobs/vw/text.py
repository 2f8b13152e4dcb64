"""Predictions and weights in the layouts that VW prints."""

import math

import numpy as np

from hashlearn.arrays import F32, F64, U8, U32, recycled
from hashlearn.jobs.csv_text import NO_STRINGS, write_number
from hashlearn.native.intrinsics import PADDING
from hashlearn.native.jit import f32, f64, inline, kernel, u64
from hashlearn.read.chunks import NEWLINE, SPACE
from hashlearn.read.numbers import MINUS, POINT, ZERO
from hashlearn.read.rows import Strings
from hashlearn.read.sparse_text import COLON

_DIGITS = 6
_NUMBER_BYTES = 24


def prediction_lines(numbers: F64, tags: Strings | None, first_class: int = 0, indent: bool = False) -> U8:
    """`value tag` for one column of numbers, and `class:value ... tag` for more."""
    tags = tags or NO_STRINGS
    out = recycled((_NUMBER_BYTES + 8) * numbers.size + _length(tags) + PADDING, np.uint8)
    return out[: _write_predictions(numbers, tags, first_class, indent, out)]


def weight_lines(slots: U32, cells: F32, names: Strings | None) -> U8:
    """`name:slot:weight accumulators`."""
    names = names or NO_STRINGS
    out = recycled(_NUMBER_BYTES * (cells.size + len(slots)) + _length(names) + PADDING, np.uint8)
    return out[: _write_weights(slots, cells, names, out)]


def _length(strings: Strings) -> int:
    return int((strings.ends - strings.starts).sum())


@inline
def _put(byte: int, out: U8, at: int) -> int:
    out[u64(at)] = byte
    return at + 1


@inline
def _write_whole(number: int, least_digits: int, out: U8, at: int) -> int:
    digits, rest = 1, u64(number) // u64(10)
    while rest or digits < least_digits:
        digits, rest = digits + 1, rest // u64(10)
    rest = u64(number)
    for place in range(digits - 1, -1, -1):
        out[u64(at + place)], rest = u64(ZERO) + rest % u64(10), rest // u64(10)
    return at + digits


@inline
def _write_fixed(number: float, out: U8, at: int) -> int:
    """Six decimals, or none for a whole number."""
    size = abs(f64(f32(number)))
    if not size < 1e18:
        return write_number(number, 10, out, at)
    at = _put(MINUS, out, at) if number < 0 and size > 0 else at
    if size == math.floor(size):
        return _write_whole(u64(size), 1, out, at)
    millionths = u64(np.rint(size * 1e6))
    at = _put(POINT, out, _write_whole(millionths // u64(10**6), 1, out, at))
    return _write_whole(millionths % u64(10**6), 6, out, at)


@inline
def _write_string(strings: Strings, index: int, out: U8, at: int) -> int:
    for byte in strings.text[strings.starts[index] : strings.ends[index]]:
        at = _put(byte, out, at)
    return at


@kernel
def _write_predictions(numbers: F64, tags: Strings, first_class: int, indent: bool, out: U8) -> int:
    at = 0
    for row in range(len(numbers)):
        if numbers.shape[1] == 1:
            at = _write_fixed(numbers[row, 0], out, at)
        for k in range(numbers.shape[1] if numbers.shape[1] > 1 else 0):
            at = _write_whole(first_class + k, 1, out, _put(SPACE, out, at) if k or indent else at)
            at = write_number(numbers[row, k], _DIGITS, out, _put(COLON, out, at))
        if len(tags.starts) and tags.ends[row] > tags.starts[row]:
            at = _write_string(tags, row, out, _put(SPACE, out, at))
        at = _put(NEWLINE, out, at)
    return at


@kernel
def _write_weights(slots: U32, cells: F32, names: Strings, out: U8) -> int:
    at = 0
    for row in range(len(slots)):
        if len(names.starts):
            at = _put(COLON, out, _write_string(names, row, out, at))
        at = _write_whole(slots[row], 1, out, at)
        for column in range(cells.shape[1]):
            at = write_number(f64(cells[row, column]), _DIGITS, out, _put(SPACE if column else COLON, out, at))
        at = _put(NEWLINE, out, at)
    return at
