"""The names of base features. Nothing here decides what a feature is: each is traced back to what the encoder read."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import I32, I64, U8, U32, U64, Mask
from hashlearn.explain.strings import interleaved, joined, only_where, picked, strings_of
from hashlearn.hashing import hash_name
from hashlearn.native.intrinsics import PADDING
from hashlearn.native.jit import i64, kernel
from hashlearn.read.atoms import locate, locate_in
from hashlearn.read.cells import ABSENT
from hashlearn.read.chunks import SPACE
from hashlearn.read.encoder import Encoder, Field, Origins
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.scalars import BIN_CODES, VALUE_CODE, bin_in, bin_start, date_code, date_parts
from hashlearn.read.sparse_text import NAMELESS
from hashlearn.read.vw import UNNAMED_NAMESPACE
from hashlearn.read.words import WHOLE_WORDS, Grams, Work, find_tokens, room_for, with_characters

LONGEST_NAME = 1000  # bytes; a longer name is cut short
MISSING = "(missing)"

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_OPEN, _CLOSE = b"[]"


def base_names(encoder: Encoder, rows: Rows, columns: I32, at: I64) -> Strings:
    """The names of the features at these rising positions. `columns` has every feature's column or namespace."""
    names = _table_names(encoder, rows, columns, at) if encoder.kind == "table" else _written_names(rows, at)
    return names._replace(ends=np.minimum(names.ends, names.starts + LONGEST_NAME))


def _written_names(rows: Rows, at: I64) -> Strings:
    if rows.origins is None:  # a matrix, whose column numbers are their own hashes
        return strings_of(map(str, rows.hashes[at].tolist()))
    starts, ends = np.ascontiguousarray(rows.origins.bounds.take(at, axis=0).T, np.int64)
    nameless = ends == NAMELESS
    which = starts * nameless
    numbers = strings_of(f"[{number}]" for number in range(which.max(initial=0) + 1))
    namespaces = strings_of("" if name == UNNAMED_NAMESPACE else f"{name}^" for name in rows.group_names)
    return joined(
        picked(namespaces, rows.feature_groups[at].astype(np.int64)),
        only_where(Strings(rows.origins.text, starts, ends), ~nameless),
        only_where(picked(numbers, which), nameless),
    )


class _Wanted(NamedTuple):
    """Some features of one column."""

    encoder: Encoder
    origins: Origins
    columns: I32
    column: int
    at: I64
    rows: I64
    hashes: U32

    @property
    def field(self) -> Field:
        return self.encoder.fields[self.column]

    @property
    def cells(self) -> Strings:
        table, position = self.origins.table, self.origins.positions[self.column]
        if table.grid is None or position == ABSENT:
            return picked(locate(table, position), self.rows)
        return locate_in(table.grid._replace(firsts=table.grid.firsts[self.rows]), position)

    @property
    def ranks(self) -> I64:
        """Of each, among all the features of this column."""
        return np.searchsorted(np.flatnonzero(self.columns == self.column), self.at)


def _table_names(encoder: Encoder, rows: Rows, columns: I32, at: I64) -> Strings:
    order = np.argsort(columns[at], kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(columns[at[order]])) + 1)
    names = []
    for chosen in (at[place] for place in places):
        owners = np.searchsorted(rows.starts, chosen, side="right") - 1
        wanted = _Wanted(encoder, rows.origins, columns, int(columns[chosen[0]]), chosen, owners, rows.hashes[chosen])
        names.append(_NAMERS[wanted.field.role](wanted))
    return interleaved(names, places)


def _labelled(field: Field, sign: str, values: Strings, missing: Mask) -> Strings:
    prefixes = strings_of([field.name + sign, f"{field.name}={MISSING}"])
    return joined(picked(prefixes, missing.astype(np.int64)), only_where(values, ~missing))


def _categories(wanted: _Wanted) -> Strings:
    return _labelled(wanted.field, "=", wanted.cells, wanted.hashes == hash_name("", wanted.field.seed))


def _items(wanted: _Wanted) -> Strings:
    items = wanted.origins.table.items(wanted.origins.positions[wanted.column])
    assert items is not None
    values = picked(locate_in(items[1]), wanted.ranks)
    return _labelled(wanted.field, "=", values, wanted.hashes == hash_name("", wanted.field.seed))


def _one_by_one(name: Callable[[Field, int, int, float], str]) -> Callable[[_Wanted], Strings]:
    """`name` gets the column's seed, the feature's hash, and the number that its cell was read as."""

    def names(wanted: _Wanted) -> Strings:
        hashes, firsts, which = np.unique(wanted.hashes, return_index=True, return_inverse=True)
        numbers = wanted.origins.atoms.numbers[wanted.column, wanted.rows[firsts]]
        field, seed = wanted.field, wanted.field.seed
        endings = (
            f"={MISSING}" if math.isnan(number) else name(field, seed, code, number)
            for code, number in zip(hashes.tolist(), numbers.tolist(), strict=True)
        )
        return picked(strings_of(field.name + ending for ending in endings), which)

    return names


def _number_name(field: Field, seed: int, code: int, number: float) -> str:
    code = (code - seed) % (1 << 32)
    if code == VALUE_CODE:
        return " (scaled)"
    if code not in BIN_CODES:
        return f"={number:.0f}"
    bin, mantissa_bits = bin_in(code)
    size, side = (bin, 1) if bin >= 0 else (~bin, -1)
    near, far = (field.origin + side * field.width * bin_start(each, mantissa_bits) for each in (size, size + 1))
    inner, outer = _edge(near, far), _edge(far, near)
    return f"∈[{inner},{outer})" if side > 0 else f"∈({outer},{inner}{']' if size else ')'}"


def _edge(edge: float, other: float) -> str:
    """To a ten-thousandth of the bin's width."""
    if (width := abs(other - edge)) == 0:
        return repr(edge)
    return repr(round(edge, 4 - math.floor(math.log10(width))) + 0.0).removesuffix(".0")


def _date_name(field: Field, seed: int, code: int, seconds: float) -> str:
    part, (year, month, day, _, _, weekday, hour, _) = _date_part(seconds, seed, code)
    return (
        f".year={year}",
        f".month={month}",
        f".day={day}",
        f"={year}-{month:02}",
        f"={year}-{month:02}-{day:02}",
        f".weekday={_WEEKDAYS[weekday]}",
        f".hour={hour}",
        f"={_WEEKDAYS[weekday]} {hour:02}h",
    )[part]


@kernel
def _date_part(seconds: float, seed: int, code: int) -> tuple[int, tuple[int, ...]]:
    parts, part = date_parts(seconds), 0
    while part + 1 < len(parts) and date_code(parts[part], part, seed) != code:
        part += 1
    return part, parts


def _words(wanted: _Wanted) -> Strings:
    field, cells = wanted.field, wanted.cells
    grams = Grams(field.seed, wanted.encoder.ngrams, wanted.encoder.char_ngrams)
    work, edges = room_for(cells, grams, with_spans=True), np.zeros(len(wanted.at) + 1, np.int64)
    text = np.empty(len(wanted.at) * (min(len(work.folded), LONGEST_NAME) + 2) + PADDING, np.uint8)
    with_characters(lambda table: _copy_tokens(cells, wanted.rows, wanted.hashes, grams, table, work, text, edges))
    return _labelled(field, ":", Strings(text, edges[:-1], edges[1:]), np.diff(edges) == 0)


@kernel
def _copy_tokens(
    cells: Strings, rows: I64, hashes: U32, grams: Grams, characters: U64, work: Work, text: U8, edges: I64
) -> bool:
    """A row's bag keeps the order in which its tokens first came, so one walk over them finds all that are wanted."""
    token = count = 0
    for index in range(len(rows)):
        if index == 0 or rows[index] != rows[index - 1]:
            token, count = 0, find_tokens(cells, index, grams, characters, work)
            if count == 0:
                return False
        while token + 1 < count and work.tokens[token] != hashes[index]:
            token += 1
        start, end, word = work.spans[token]  # type: ignore[index]
        to, is_part = edges[index], word != WHOLE_WORDS
        text[to] = _OPEN
        to += is_part
        for at in range(i64(start), min(i64(end), i64(start) + LONGEST_NAME)):
            outside = is_part and not work.starts[word] <= at < work.ends[word]
            text[to] = SPACE if outside or work.folded[at] <= SPACE else work.folded[at]
            to += text[to] != SPACE or text[to - 1] != SPACE
        text[to] = _CLOSE
        edges[index + 1] = to + is_part
    return True


_NAMERS: dict[str, Callable[[_Wanted], Strings]] = {
    "category": _categories,
    "list": _items,
    "number": _one_by_one(_number_name),
    "date": _one_by_one(_date_name),
    "text": _words,
}
