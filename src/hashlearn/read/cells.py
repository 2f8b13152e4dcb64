"""What one cell of a table means. Every source of tables, and `predict_one`, goes through these functions."""

import math
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, I64, U8, U32, recycled
from hashlearn.hashing import hash_bytes, hash_integer
from hashlearn.native.intrinsics import choose, choose_float, float_bits, load_word
from hashlearn.native.jit import f64, i64, inline, kernel, outline, u32, u64
from hashlearn.read.chunks import SPACE
from hashlearn.read.dates import DAY_FIRST, EITHER_ORDER, MONTH_FIRST, parse_date
from hashlearn.read.numbers import (
    COMMA,
    LARGEST_FLOAT32,
    MINUS,
    PLUS,
    POINT,
    UNGROUPED,
    ZERO,
    append_digits,
    folded_word,
    leading_digits,
    packed,
    parse_number,
    plain_decimal,
    spells_infinity,
)
from hashlearn.read.rows import WORD_CODES
from hashlearn.read.table import Cells, Numbers

CATEGORY, NUMBER, DATE, LABEL = range(4)  # ways to read a cell
# What became of it. The first few tell the roles of columns apart; those from UNREADABLE on are faults.
PLAIN, MISSING, IDENTIFIER, SHOWS_DAY_FIRST, SHOWS_MONTH_FIRST, UNREADABLE, AMBIGUOUS, INFINITE = range(8)

WAY = np.dtype([("kind", "i4"), ("seed", "u4"), ("position", "i4"), ("order", "i4")])
ABSENT = -1  # as a position

_EXACT_BELOW = 2.0**53
_MISSING_WORDS = tuple(map(packed, ("?", "na", "n/a", "nan", "null", "<na>", "#n/a", "\\n")))
_NONE, _NAT = (int.from_bytes(word, "little") for word in (b"None", b"NaT"))
_TRUE, _FALSE, _NONE_AS_A_CLASS = packed("true"), packed("false"), packed("none")
_NO_NUMBER = tuple(map(packed, ("-", "--", ".", "n.a.", "none", "unknown", "missing")))
_BOOLEANS = np.frombuffer(b"truefalse".ljust(24), np.uint8)


class Atoms(NamedTuple):
    """Cells once read, by column and then by row."""

    numbers: F64  # a number, a label, or seconds since 1970; NaN if missing. Unused for categories.
    codes: U32  # the hash of a category or of a whole number; that of the empty string if missing
    states: U8

    @staticmethod
    def empty(columns: int, rows: int) -> "Atoms":
        return Atoms._make(recycled(columns * rows, kind).reshape(columns, rows) for kind in _ATOM_TYPES)

    def only(self, column: int) -> "Atoms":
        return Atoms._make(part[column : column + 1] for part in self)


_ATOM_TYPES: tuple[Any, ...] = (np.float64, np.uint32, np.uint8)


@inline
def cell_bounds(cells: Cells, edge: int) -> tuple[int, int]:
    """Where a cell starts and ends, without the white space round it."""
    start, end = i64(u32(cells.edges[u64(edge)] + u32(cells.gap))), i64(cells.edges[u64(edge + 1)])
    start = min(start, end)
    # One test, which an empty cell passes like any other: those are too common to branch on.
    while choose(start < end, min(cells.text[u64(start)], cells.text[u64(max(end - 1, 0))]), 255) <= SPACE:
        start, end = (start + 1, end) if cells.text[u64(start)] <= SPACE else (start, end - 1)
    return start, end


@inline
def is_missing(text: U8, start: int, end: int) -> bool:
    if end - start > 4:
        return False
    as_written = i64(load_word(text, start) & ((u64(1) << u64(8 * (end - start))) - u64(1)))
    return start == end or folded_word(text, start, end) in _MISSING_WORDS or as_written in (_NONE, _NAT)


@inline
def category_code(text: U8, start: int, end: int, seed: int) -> int:
    if end - start <= 5:
        word = folded_word(text, start, end)
        if (word == _TRUE) | (word == _FALSE):
            return hash_bytes(_BOOLEANS, 0, 4, seed) if word == _TRUE else hash_bytes(_BOOLEANS, 4, 9, seed)
        end = start if is_missing(text, start, end) else end
    # pandas writes the whole numbers of a column with gaps as 5.0
    if end - start > 2 and text[u64(end - 2)] == POINT and text[u64(end - 1)] == ZERO:
        end -= 2 * (append_digits(text, start + (text[start] == MINUS), u64(0))[2] == end - 2)
    return hash_bytes(text, start, end, seed)


@outline
def _spelled_number(text: U8, start: int, end: int, mark: int) -> tuple[float, int]:
    """The value and the state of a cell whose decimal mark is `mark`, or unknown."""
    with_comma, comma_end = parse_number(text, start, end, i64(COMMA), i64(POINT)) if mark == COMMA else (0.0, start)
    if comma_end == end:
        return with_comma, PLAIN
    value, stop = parse_number(text, start, end, i64(POINT), i64(UNGROUPED))
    if stop != end and text[stop] in (COMMA, POINT) and mark != COMMA:
        value, stop = parse_number(text, start, end, i64(POINT), i64(COMMA))
        with_comma, comma_end = parse_number(text, start, end, i64(COMMA), i64(POINT))
        if comma_end == end and mark != POINT:
            return with_comma, AMBIGUOUS if stop == end else PLAIN
    if stop == end:
        return value, PLAIN
    if stop > start and (text[stop] == SPACE or text[stop] >= 0x80):  # spaces between thousands leave no doubt
        for point in POINT, COMMA:
            value, stop = parse_number(text, start, end, i64(point), i64(SPACE))
            if stop == end:
                return value, PLAIN
    if is_missing(text, start, end) or folded_word(text, start, end) in _NO_NUMBER:
        return math.nan, MISSING
    return math.nan, INFINITE if spells_infinity(text, start, end) else UNREADABLE


@inline
def _judged(value: float, whole: int, seed: int) -> tuple[float, int, int]:
    """`whole` has the digits that a float would lose."""
    code = hash_integer(i64(value) if abs(value) < _EXACT_BELOW else whole, seed)
    return value, code, PLAIN if abs(value) <= LARGEST_FLOAT32 else INFINITE


@inline
def _whole_of(value: float) -> int:
    """What names a large float: the integer that it equals, where there is one."""
    return i64(value) if abs(value) < 2.0**63 else float_bits(value)


@inline
def _number(text: U8, start: int, end: int, seed: int, mark: int) -> tuple[float, int, int]:
    digits, count = leading_digits(text, start)
    if count == end - start:  # short and whole, or empty: the usual cases, told apart without a branch
        state = MISSING * (count == 0) + IDENTIFIER * ((count > 1) & (text[u64(start)] == ZERO))
        return choose_float(count, f64(i64(digits)), math.nan), hash_integer(digits, seed), state
    return _rarer_number(text, start, end, seed, mark)


@outline
def _rarer_number(text: U8, start: int, end: int, seed: int, mark: int) -> tuple[float, int, int]:
    value = plain_decimal(text, start, end)
    if mark != COMMA and abs(value) < _EXACT_BELOW:
        return _judged(value, 0, seed)
    value, state = _spelled_number(text, start, end, mark) if start < end else (math.nan, MISSING)
    if state != PLAIN:
        return math.nan, u32(0), state
    first = start + (text[start] == MINUS or text[start] == PLUS)
    if abs(value) < _EXACT_BELOW and (text[first] != ZERO or value != math.floor(value)):
        return _judged(value, 0, seed)
    digits, _, stop = append_digits(text, first, u64(0))
    if stop < end or end - first == 1:
        return _judged(value, _whole_of(value), seed)
    value, code, state = _judged(value, i64(digits) if value >= 0 else -i64(digits), seed)
    return value, code, IDENTIFIER if state == PLAIN else state


@outline
def _date(text: U8, start: int, end: int, order: int) -> tuple[float, int]:
    if is_missing(text, start, end):
        return math.nan, MISSING
    seconds, shown = parse_date(text, start, end, order)
    if math.isnan(seconds):
        return seconds, UNREADABLE
    if shown == EITHER_ORDER:
        return seconds, AMBIGUOUS
    return seconds, SHOWS_DAY_FIRST if shown == DAY_FIRST else SHOWS_MONTH_FIRST if shown == MONTH_FIRST else PLAIN


@inline
def _word_code(text: U8, start: int, end: int) -> float:
    """52 bits of hash, so that even ten thousand classes stay apart, as a float that no number can equal."""
    bits = (i64(hash_bytes(text, start, end, 1)) << 20) ^ i64(hash_bytes(text, start, end, 2))
    return f64(bits + (1 << 52)) * WORD_CODES


@inline
def read_cells(cells: Cells, ways: Any, mark: int, out: Atoms) -> int:
    """Read each row's cell `ways[i].position` into row i of `out`. Returns the count of faults."""
    text, faults = cells.text, 0
    for row in range(len(cells.firsts)):
        first = cells.firsts[row]
        for column in range(len(ways)):
            way = ways[column]
            start, end = (0, 0) if way.position == ABSENT else cell_bounds(cells, first + way.position)
            if way.kind == CATEGORY:
                out.codes[column, row] = category_code(text, start, end, way.seed)
                continue
            if way.kind == DATE:
                code = u32(0)
                value, state = _date(text, start, end, i64(way.order))
            else:
                value, code, state = _number(text, start, end, way.seed, mark)
                if way.kind == LABEL and not abs(value) < _EXACT_BELOW and state != AMBIGUOUS:
                    missing = is_missing(text, start, end) and folded_word(text, start, end) != _NONE_AS_A_CLASS
                    value = math.nan if missing else _word_code(text, start, end)
                    state = INFINITE if spells_infinity(text, start, end) else PLAIN
            out.numbers[column, row], out.codes[column, row], out.states[column, row] = value, code, state
            faults += state >= UNREADABLE
    return faults


read_all_cells = kernel(read_cells)


@kernel
def read_numbers(column: Numbers, seed: int, whole_type: bool, out: Atoms) -> int:
    """What `read_cells` would make of these numbers if they were written out."""
    numbers, codes, states = out.numbers[0], out.codes[0], out.states[0]
    for row in range(len(numbers)):
        stored = column.values[row]
        value, code, state = _judged(f64(stored), i64(stored) if whole_type else _whole_of(f64(stored)), seed)
        state = IDENTIFIER if whole_type & (abs(value) >= _EXACT_BELOW) else state
        numbers[row], codes[row], states[row] = value, code, MISSING if math.isnan(value) else state
    for row in range(len(numbers) if len(column.valid) else 0):
        bit = u64(column.first_bit + row)
        valid = i64(column.valid[bit >> u64(3)] >> (bit & u64(7))) & 1
        numbers[row], states[row] = choose_float(valid, numbers[row], math.nan), choose(valid, states[row], MISSING)
    faults = 0
    for row in range(len(states)):
        faults += states[row] >= UNREADABLE
    return faults


@kernel
def copy_apart(cells: Cells, text: U8, edges: U32) -> None:
    """Copy one column so that a zero byte follows each cell."""
    to = 0
    edges[0] = u32(0xFFFFFFFF)
    for row in range(len(cells.firsts)):
        start, end = cell_bounds(cells, cells.firsts[row])
        for at in range(start, end):
            text[u64(to + at - start)] = cells.text[u64(at)]
        to += end - start + 1
        text[to - 1], edges[row + 1] = 0, to - 1


@kernel
def locate_cells(cells: Cells, position: int, starts: I64, ends: I64) -> None:
    for row in range(len(starts)):
        starts[row], ends[row] = cell_bounds(cells, cells.firsts[row] + position)
