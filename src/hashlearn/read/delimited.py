"""CSV and TSV: finding the cells of a chunk. They stay where they are, and the encoder reads them in place.

Arrow's reader takes five times as long, counts records instead of lines, and lets an unclosed quote swallow rows.
"""

from typing import NamedTuple

import numpy as np

from hashlearn.arrays import I64, U8, U32, recycled
from hashlearn.errors import InputError
from hashlearn.native.intrinsics import bytes_equal, bytes_up_to
from hashlearn.native.jit import i64, inline, kernel, outline, u32, u64
from hashlearn.read.chunks import (
    NEWLINE,
    RETURN,
    SPACE,
    Chunk,
    after_last_line,
    append_positions,
    find_byte,
    first_bits,
)
from hashlearn.read.dialect import Dialect
from hashlearn.read.table import Cells, Table

_QUOTE = ord('"')
_MALFORMED, _RUNS_ON = -1, -2
_OPEN_QUOTE = -1  # in place of a row's count of cells


class _Marks(NamedTuple):
    delimiter: int
    loose_quotes: bool


def after_last_record(dialect: Dialect, text: U8, length: int) -> int:
    if dialect.loose_quotes:
        return after_last_line(text, length)
    return _after_last_record(text, length, _Marks(dialect.delimiter, False))


def read_delimited(chunk: Chunk, dialect: Dialect, *, skip_bad_rows: bool) -> Table:
    width = len(dialect.names)
    edges = recycled(chunk.length + 14, np.uint32)
    firsts, widths = np.empty((2, chunk.lines), np.int64)
    marks = _Marks(dialect.delimiter, dialect.loose_quotes)
    edge_count, has_quotes, is_ascii = _find_edges(chunk.text, chunk.length, marks.delimiter, edges)
    if not is_ascii:
        chunk.check_utf8()
    if has_quotes:
        count = _split_quoted(chunk.text, chunk.length, marks, edges[:edge_count], width, firsts, widths)
    else:
        count = _split_plain(chunk.text, chunk.lines, marks.delimiter, edges[:edge_count], width, firsts, widths)
    firsts, widths = firsts[:count], widths[:count]
    positions = edges[firsts] + np.uint32(1)

    broken = widths != width
    if broken.any():
        row = int(broken.argmax())
        if not skip_bad_rows:
            raise InputError(f"{chunk.place(int(positions[row]))}: {_why_broken(int(widths[row]), dialect)}")
        # They all read one row of empty cells, placed after the real ones.
        edges = np.concatenate([edges[:edge_count], np.full(width + 1, chunk.length - 1, np.uint32)])
        firsts[broken] = edge_count
    return Table(
        names=dialect.names,
        count=count,
        source=chunk.source,
        place=lambda row: chunk.place(int(positions[row])),
        size=chunk.size,
        grid=Cells(chunk.text, edges, firsts, 1),
        broken=broken if broken.any() else None,
        decimal_mark=dialect.decimal_mark,
        headerless=dialect.headerless,
    )


def _why_broken(cells: int, dialect: Dialect) -> str:
    if cells == _OPEN_QUOTE:
        return 'a quote is not closed at the end of its cell; inside quotes, write a quote as ""'
    expected = f"the {'first row' if dialect.headerless else 'header'} has {len(dialect.names)}"
    return f"the row has {cells} cell{'s' * (cells != 1)}, but {expected} (split at {chr(dialect.delimiter)!r})"


@kernel
def _find_edges(text: U8, length: int, delimiter: int, edges: U32) -> tuple[int, bool, bool]:
    """List each delimiter and newline, after one that stands just before the text."""
    edges[0], count = u32(0xFFFFFFFF), 1
    quotes = beyond_ascii = u64(0)
    for at in range(0, length, 64):
        inside = first_bits(length - at)
        mask = bytes_equal(text, at, delimiter) | bytes_equal(text, at, NEWLINE)
        count = append_positions(mask & inside, at, edges, count)
        quotes |= bytes_equal(text, at, _QUOTE) & inside
        beyond_ascii |= ~bytes_up_to(text, at, 127) & inside
    return count, quotes != 0, beyond_ascii == 0


@inline
def _is_blank_row(text: U8, start: int, end: int, delimiter: int, width: int) -> bool:
    """Spreadsheets save an empty row as bare delimiters. In a single column, it is a missing value."""
    while start < end and (text[start] <= SPACE or text[start] == delimiter):
        start += 1
    return start == end and width > 1


@inline
def _after(edges: U32, edge: int) -> int:
    return i64(u32(edges[edge] + u32(1)))


@kernel
def _split_plain(text: U8, lines: int, delimiter: int, edges: U32, width: int, firsts: I64, widths: I64) -> int:
    regular = len(edges) == lines * width + 1  # then only every `width`-th edge needs a look
    for line in range(lines if regular else 0):
        regular &= text[edges[(line + 1) * width]] == NEWLINE
    row = first = 0
    while first + 1 < len(edges):
        last = first + (width if regular else 1)
        while text[edges[last]] != NEWLINE:
            last += 1
        firsts[row], widths[row] = first, last - first
        row += not _is_blank_row(text, _after(edges, first), i64(edges[last]), delimiter, width)
        first = last
    return row


@kernel
def _split_quoted(text: U8, length: int, marks: _Marks, edges: U32, width: int, firsts: I64, widths: I64) -> int:
    """Drop the edges that stand inside quotes, and take the quotes out of the text."""
    row = kept = read = 0
    while read + 1 < len(edges):
        first, open_quote = kept, False
        while kept == first or text[edges[kept]] != NEWLINE:
            start = _after(edges, kept)
            while text[start] == SPACE and marks.delimiter != SPACE:
                start += 1
            if text[start] == _QUOTE and not open_quote:
                closing = _closing_quote(text, start, length, marks)
                open_quote = closing < 0 and not marks.loose_quotes
                if closing >= 0:
                    _unquote(text, start, closing)
                    while i64(edges[read + 1]) < closing:
                        read += 1
            read += 1
            kept += 1
            edges[kept] = edges[read]
        firsts[row], widths[row] = first, _OPEN_QUOTE if open_quote else kept - first
        filled = width == 1
        for edge in range(first, kept):
            if not _is_blank_row(text, _after(edges, edge), i64(edges[edge + 1]), SPACE, width):
                filled = True
                break
        row += filled
    return row


@outline
def _closing_quote(text: U8, opening: int, length: int, marks: _Marks) -> int:
    """Where the cell that opens with a quote closes it, or why it does not."""
    limit = find_byte(text, opening, length, NEWLINE) + 1 if marks.loose_quotes else length
    at = find_byte(text, opening + 1, limit, _QUOTE)
    while at + 1 < limit and text[at + 1] == _QUOTE:
        at = find_byte(text, at + 2, limit, _QUOTE)
    after = at + 1
    while after < limit and text[after] != marks.delimiter and text[after] in (SPACE, RETURN):
        after += 1
    if after >= limit:
        return _RUNS_ON
    return at if text[after] in (marks.delimiter, NEWLINE) else _MALFORMED


@inline
def _unquote(text: U8, opening: int, closing: int) -> None:
    """The quotes become spaces, which readers of cells trim, and each doubled quote becomes one."""
    text[opening] = SPACE
    to = at = find_byte(text, opening, closing, _QUOTE)
    while at < closing:
        text[to] = text[at]
        at += 1 + (text[at] == _QUOTE)
        to += 1
    for at in range(to, closing + 1):
        text[at] = SPACE


@kernel
def _after_last_record(text: U8, length: int, marks: _Marks) -> int:
    cut = at = 0
    while True:
        quote = find_byte(text, at, length, _QUOTE)
        end = quote
        while end > at and text[end - 1] != NEWLINE:
            end -= 1
        cut = end if end > at else cut
        if quote == length:
            return cut
        before = quote
        while before > 0 and text[before - 1] == SPACE and marks.delimiter != SPACE:
            before -= 1
        at = quote + 1
        if before == 0 or text[before - 1] in (marks.delimiter, NEWLINE):
            closing = _closing_quote(text, quote, length, marks)
            if closing == _RUNS_ON:
                return cut
            at = find_byte(text, quote, length, NEWLINE) if closing == _MALFORMED else closing + 1
