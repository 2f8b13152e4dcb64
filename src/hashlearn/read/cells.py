"""What one cell of a table means. Every source of tables, and `predict_one`, goes through these functions."""

import math
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, I32, I64, U8, U32, U64, recycled
from hashlearn.hashing import begin_hash, end_hash, hash_bytes, hash_integer
from hashlearn.native.intrinsics import choose, choose_float, float_bits, load_word, trailing_zeros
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
    digits_value,
    first_bytes,
    fold,
    folded_word,
    non_digits,
    packed,
    parse_number,
    plain_decimal,
    spells_infinity,
    ten_to_a_few,
)
from hashlearn.read.rows import WORD_CODES
from hashlearn.read.table import Cells, Numbers

CATEGORY, NUMBER, DATE, LABEL, LABEL_OR_NONE = range(5)  # ways to read a cell; in the last, "None" is a class
# What became of it. The first few tell the roles of columns apart; those from UNREADABLE on are faults.
PLAIN, MISSING, IDENTIFIER, SHOWS_DAY_FIRST, SHOWS_MONTH_FIRST, UNREADABLE, AMBIGUOUS, INFINITE = range(8)

WAY = np.dtype([("kind", "i4"), ("seed", "u4"), ("position", "i4"), ("order", "i4")])
ABSENT = -1  # as a position

_EXACT_BELOW = 2.0**53
_MISSING_WORDS = np.array(list(map(packed, ("?", "na", "n/a", "nan", "null", "<na>", "#n/a", "\\n"))))
_NONE, _NAT = (int.from_bytes(word, "little") for word in (b"None", b"NaT"))
_TRUE, _FALSE, _ANY_NONE = packed("true"), packed("false"), packed("none")
_NO_NUMBER = tuple(map(packed, ("-", "--", ".", "n.a.", "none", "unknown")))
_TILE_ROWS = 128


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


class Tile(NamedTuple):
    """What is left to hash of some rows of one column. Ending many hashes in one loop, which vectorises, is quicker."""

    words: U64
    lengths: I32

    @staticmethod
    def empty() -> "Tile":
        return Tile(np.empty(_TILE_ROWS, np.uint64), np.empty(_TILE_ROWS, np.int32))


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
def _spells_missing(word: int, length: int) -> bool:
    """From a cell's first eight bytes, and without a branch."""
    as_written, folded = i64(word & ~(~u64(0) << u64(8 * min(length, 4)))), fold(word, length)
    is_listed = (length == 0) | (as_written == _NONE) | (as_written == _NAT)
    for at in range(len(_MISSING_WORDS)):
        is_listed |= folded == _MISSING_WORDS[at]
    return is_listed & (length <= 4)


@inline
def is_missing(text: U8, start: int, end: int) -> bool:
    return _spells_missing(load_word(text, start), end - start)


@inline
def _begin_category(text: U8, start: int, end: int, seed: int) -> tuple[int, int, int]:
    # pandas writes the whole numbers of a column with gaps as 5.0
    if end - start > 2 and text[u64(end - 2)] == POINT and text[u64(end - 1)] == ZERO:
        end -= 2 * (append_digits(text, start + (text[start] == MINUS), u64(0))[2] == end - 2)
    state, word = begin_hash(text, start, end, seed)
    return state, word, end - start


@inline
def _end_category(state: int, word: int, length: int) -> int:
    folded = fold(word, length)
    word = choose((folded == _TRUE) | (folded == _FALSE), folded, i64(word))
    return end_hash(state, u64(word), choose(_spells_missing(word, length), 0, length))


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
def _judged(value: float, whole: int) -> tuple[float, int, int]:
    """The value, the integer that names it, and its state. `whole` has the digits that a float would lose."""
    whole = i64(value) if abs(value) < _EXACT_BELOW else whole
    return value, whole, PLAIN if abs(value) <= LARGEST_FLOAT32 else INFINITE


@inline
def _whole_of(value: float) -> int:
    """What names a large float: the integer that it equals, where there is one."""
    return i64(value) if abs(value) < 2.0**63 else float_bits(value)


@inline
def _short_number(word: int, signed_length: int, point: int) -> tuple[float, int]:
    """Without a branch, from at most eight bytes after any minus. A state of UNREADABLE means only: not so simple."""
    length = abs(signed_length)
    before = min(trailing_zeros(non_digits(word)) >> 3, length)
    has_point = (before > 0) & (before < length) & (i64(word >> u64(8 * (before & 7))) & 0xFF == point)
    later = first_bytes(~u64(0), 8 - before)
    digits, count = word & ~later | word >> u64(8) & later, min(length - has_point, 8)
    is_simple = (length <= 8) & (has_point | (before == length)) & (first_bytes(non_digits(digits), count) == 0)
    size = f64(i64(digits_value(digits, count))) / ten_to_a_few(count - before)
    state = MISSING * (length == 0) + IDENTIFIER * ((before == length) & (length > 1) & (i64(word) & 0xFF == ZERO))
    return choose_float(length, math.copysign(size, signed_length), math.nan), choose(is_simple, state, UNREADABLE)


@inline
def _longer_number(text: U8, start: int, end: int, mark: int) -> tuple[float, int, int]:
    value = plain_decimal(text, start, end)
    if mark != COMMA and abs(value) < _EXACT_BELOW:
        return value, i64(value), PLAIN
    return _rarer_number(text, start, end, mark)


@outline
def _rarer_number(text: U8, start: int, end: int, mark: int) -> tuple[float, int, int]:
    value, state = _spelled_number(text, start, end, mark) if start < end else (math.nan, MISSING)
    if state != PLAIN:
        return math.nan, 0, state
    first = start + (text[start] == MINUS or text[start] == PLUS)
    if abs(value) < _EXACT_BELOW and (text[first] != ZERO or value != math.floor(value)):
        return _judged(value, 0)
    digits, _, stop = append_digits(text, first, u64(0))
    if stop < end or end - first == 1:
        return _judged(value, _whole_of(value))
    value, whole, state = _judged(value, i64(digits) if value >= 0 else -i64(digits))
    return value, whole, IDENTIFIER if state == PLAIN else state


@outline
def _word_label(text: U8, start: int, end: int, none_is_class: bool) -> tuple[float, int]:
    """52 bits of hash, so that even ten thousand classes stay apart, as a float that no number can equal."""
    if is_missing(text, start, end) and not (none_is_class and folded_word(text, start, end) == _ANY_NONE):
        return math.nan, PLAIN
    bits = (i64(hash_bytes(text, start, end, 1)) << 20) ^ i64(hash_bytes(text, start, end, 2))
    return f64(bits + (1 << 52)) * WORD_CODES, INFINITE if spells_infinity(text, start, end) else PLAIN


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
def _bounds_in_row(cells: Cells, first: int, position: int) -> tuple[int, int]:
    return (0, 0) if position == ABSENT else cell_bounds(cells, first + position)


@inline
def _read_categories(cells: Cells, firsts: I64, position: int, seed: int, tile: Tile, codes: U32) -> None:
    for row in range(len(firsts)):
        start, end = _bounds_in_row(cells, firsts[row], position)
        codes[row], tile.words[row], tile.lengths[row] = _begin_category(cells.text, start, end, seed)
    for row in range(len(firsts)):
        codes[row] = _end_category(codes[row], tile.words[row], i64(tile.lengths[row]))


@inline
def _read_dates(cells: Cells, firsts: I64, position: int, order: int, numbers: F64, states: U8) -> None:
    for row in range(len(firsts)):
        start, end = _bounds_in_row(cells, firsts[row], position)
        numbers[row], states[row] = _date(cells.text, start, end, order)


@inline
def _read_numbers(cells: Cells, firsts: I64, way: Any, mark: int, tile: Tile, numbers: F64, states: U8) -> None:
    """Leaves in the tile the integers that name them."""
    text, position, is_label = cells.text, way.position, way.kind >= LABEL
    for row in range(len(firsts)):
        start, end = _bounds_in_row(cells, firsts[row], position)
        is_negative = i64(text[u64(start)] == MINUS) & i64(end - start > 1)
        tile.words[row] = load_word(text, start + is_negative)
        tile.lengths[row] = (end - start - is_negative) * (1 - 2 * is_negative)
    others = 0
    for row in range(len(firsts)):
        value, state = _short_number(tile.words[row], i64(tile.lengths[row]), COMMA if mark == COMMA else POINT)
        numbers[row], states[row], tile.words[row] = value, state, i64(choose_float(state == MISSING, 0.0, value))
        others += state == UNREADABLE
    for row in range(len(firsts) if others else 0):
        if states[row] == UNREADABLE:
            start, end = _bounds_in_row(cells, firsts[row], position)
            numbers[row], tile.words[row], states[row] = _longer_number(text, start, end, mark)
            if is_label and not abs(numbers[row]) < _EXACT_BELOW and states[row] != AMBIGUOUS:
                numbers[row], states[row] = _word_label(text, start, end, way.kind == LABEL_OR_NONE)


@inline
def read_cells(cells: Cells, ways: Any, mark: int, tile: Tile, out: Atoms) -> int:
    """Read each row's cell `ways[i].position` into row i of `out`. Returns the count of faults."""
    faults = 0
    for first in range(0, len(cells.firsts), _TILE_ROWS):
        firsts = cells.firsts[first : first + _TILE_ROWS]
        for column in range(len(ways)):
            way, seed, codes = ways[column], ways[column].seed, out.codes[column][first:]
            if way.kind == CATEGORY:
                _read_categories(cells, firsts, way.position, seed, tile, codes)
                continue
            numbers, states = out.numbers[column][first:], out.states[column][first:]
            if way.kind == DATE:
                _read_dates(cells, firsts, way.position, i64(way.order), numbers, states)
            else:
                _read_numbers(cells, firsts, way, mark, tile, numbers, states)
            for row in range(len(firsts)):
                codes[row] = hash_integer(tile.words[row], seed)
                faults += states[row] >= UNREADABLE
    return faults


_read_cells = kernel(read_cells)


def read_all_cells(cells: Cells, ways: Any, mark: int, out: Atoms) -> int:
    return _read_cells(cells, ways, mark, Tile.empty(), out)


@kernel
def read_numbers(column: Numbers, seed: int, whole_type: bool, out: Atoms) -> int:
    """What `read_cells` would make of these numbers if they were written out."""
    numbers, codes, states = out.numbers[0], out.codes[0], out.states[0]
    for row in range(len(numbers)):
        stored = column.values[row]
        value, whole, state = _judged(f64(stored), i64(stored) if whole_type else _whole_of(f64(stored)))
        state = IDENTIFIER if whole_type & (abs(value) >= _EXACT_BELOW) else state
        state = MISSING if math.isnan(value) else state
        numbers[row], codes[row], states[row] = value, hash_integer(whole, seed), state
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
