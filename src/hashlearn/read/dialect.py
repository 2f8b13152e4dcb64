"""How a delimited file is laid out, judged from its opening: the delimiter, the header and the decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from hashlearn.errors import InputError
from hashlearn.read.chunks import MAX_RECORD_BYTES, NOT_UTF8
from hashlearn.read.numbers import COMMA, POINT
from hashlearn.read.table import NO_DECIMAL_MARK, Needs, column_key
from hashlearn.settings import Reading

_DELIMITERS = "\t;|,"  # a comma is the likeliest to be mere text, so it loses ties
_NO_DELIMITER = "\x1f"  # for a single column, in which a comma is text
_RECORDS = 200
_MOST_TITLES = 30
# Spellings that cannot be a thousands separator.
_SURELY_DECIMAL = (
    r"[-+]?(?:0?{mark}\d+|\d{{4,}}{mark}\d+|\d+{mark}(?:\d\d?|\d{{4,}})|\d{{1,3}}(?:{other}\d{{3}})+{mark}\d+)"
)
_DECIMAL_COMMA = re.compile(_SURELY_DECIMAL.format(mark=",", other=r"\."))
_DECIMAL_POINT = re.compile(_SURELY_DECIMAL.format(mark=r"\.", other=","))


@dataclass(frozen=True)
class Dialect:
    delimiter: int
    names: tuple[str, ...]
    headerless: bool
    preamble: int  # bytes before the first row of data
    loose_quotes: bool  # a quote that does not close on its own line is text, as it is in most tab-separated files
    decimal_mark: int


class _Record(NamedTuple):
    cells: list[str]
    start: int  # in lines
    end: int


class _Split(NamedTuple):
    """The first lines, as one delimiter would split them."""

    delimiter: str
    records: list[_Record]  # without the blank ones
    bare_quotes: bool  # some quotes are not well formed, so all were taken for text

    @property
    def usual_width(self) -> tuple[int, int]:
        """The commonest count of cells, and how many records have it."""
        widths = Counter(len(record.cells) for record in self.records)
        return max(widths.items(), key=lambda item: (item[1], item[0]))

    @property
    def loose_quotes(self) -> bool:
        if self.delimiter == "\t":
            return all(record.end == record.start + 1 for record in self.records)
        return self.bare_quotes and self.delimiter == _NO_DELIMITER


def sniff(opening: bytes, source: str, tabs: bool, reading: Reading, needs: Needs) -> Dialect:
    lines = [line.decode(errors="surrogateescape") for line in itertools.islice(io.BytesIO(opening), 5 * _RECORDS)]
    if len(lines) == 1 and "\r" in lines[0].strip():
        raise InputError(f"{source}, line 1: the lines end in CR alone; save the file with LF or CRLF line ends")
    headerless = reading.no_header or needs.numbered > 0
    # A number among the cells is far more often data than the name of a column.
    wanted = set() if headerless else {key for key in needs.keys if not key.isdigit()}
    split = _split(lines, reading.delimiter) if reading.delimiter else _best_split(lines, tabs, wanted, headerless)
    if not split.records:
        raise InputError(f"{source}: the file is empty")

    top = _top_of_the_table(split, wanted, headerless)
    names = _numbered(len(top.cells), source, needs) if headerless else [name.strip() for name in top.cells]
    if any("\udc80" <= character <= "\udcff" for character in "".join(names)):
        raise InputError(f"{source}, line {top.end}: {NOT_UTF8}")
    if not headerless and not needs.only:
        _refuse_data_as_header(names, f"{source}, line {top.end}", needs)
    preamble = "".join(lines[: top.start if headerless else top.end]).encode(errors="surrogateescape")
    return Dialect(
        ord(split.delimiter), tuple(names), headerless, len(preamble), split.loose_quotes, _decimal_mark(split)
    )


def _best_split(lines: list[str], tabs: bool, wanted: set[str], headerless: bool) -> _Split:
    """Finding the columns that we were told of counts most; then rows of one width."""

    def merit(split: _Split) -> tuple[int, float]:
        if not split.records:
            return 0, 0
        top, (width, count) = _top_of_the_table(split, wanted, headerless), split.usual_width
        found = _count_wanted(top, wanted)
        divides = len(top.cells) > 1 and (found or width > 1)
        return found, round(count / len(split.records), 1) + 0.01 if divides else 0

    best = max((_split(lines, delimiter) for delimiter in _DELIMITERS), key=merit)
    return best if merit(best)[1] else _split(lines, "\t" if tabs else _NO_DELIMITER)


def _split(lines: list[str], delimiter: str) -> _Split:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    plain = (re.sub(r"\r(?!\n)|\0", " ", line) if "\r" in line[:-2] or "\0" in line else line for line in lines)
    reader = csv.reader(plain, delimiter=delimiter, skipinitialspace=True, strict=delimiter in ("\t", _NO_DELIMITER))
    records, start, malformed = [], 0, False
    try:
        for cells in itertools.islice(reader, _RECORDS):
            records.append(_Record(cells, start, reader.line_num))
            start = reader.line_num
    except csv.Error:
        # The lines may just end in the middle of a cell, if such cells are usual here.
        malformed = reader.line_num < len(lines) or start == len(records)
    # Two bare quotes can look like one cell of many lines, but then each of those lines is a whole row.
    counts = {line.count(delimiter) for line in lines[:start] if line.strip()}
    bare_quotes = malformed or (delimiter == "\t" and start > len(records) and len(counts) == 1 and 0 not in counts)
    if bare_quotes:
        records = [_Record(line.split(delimiter), at, at + 1) for at, line in enumerate(lines[:_RECORDS])]
    return _Split(delimiter, [record for record in records if "".join(record.cells).strip()], bare_quotes)


def _count_wanted(record: _Record, wanted: set[str]) -> int:
    return len(wanted.intersection(map(column_key, record.cells))) if wanted else 0


def _top_of_the_table(split: _Split, wanted: set[str], headerless: bool) -> _Record:
    """Pass over titles. The header is the line with the most wanted names, else the first with several cells."""
    (width, _), top = split.usual_width, split.records[:_MOST_TITLES]
    # A second line of full cells is data, so a wanted name below it is a mere value.
    full = [at for at, record in enumerate(top) if len(record.cells) == width > 1 and all(record.cells)]
    candidates = top[: full[1] + 1] if len(full) > 1 else top
    best = max(candidates, key=lambda record: (_count_wanted(record, wanted), len(record.cells) == width))
    if _count_wanted(best, wanted):
        return best

    def is_title(cells: list[str]) -> bool:
        # A spreadsheet pads its titles with empty cells. Without a header, that could as well be a row with gaps.
        return len(cells) < min(width, 2) or (width > 2 and not headerless and not "".join(cells[1:]).strip())

    return next((record for record in top if not is_title(record.cells)), top[-1])


def _refuse_data_as_header(names: list[str], place: str, needs: Needs) -> None:
    """`--label 1` without `--no-header` would find its column wherever the first row happens to hold a 1."""
    numbers = [int(name) for name in names if re.fullmatch("[0-9]{1,9}", name)]
    counts_up = len(numbers) > 1 and all(low + 1 == high for low, high in itertools.pairwise(numbers))
    if not counts_up and any(str(number) in needs.keys and 0 < number <= len(names) for number in numbers):
        raise InputError(f"{place}: this looks like data, not the names of the columns; say --no-header")


def _numbered(count: int, source: str, needs: Needs) -> list[str]:
    names = [str(number) for number in range(1, (needs.numbered or count) + 1)]
    if count == len(names) - 1 and needs.label in names:
        names.remove(str(needs.label))
    if count != len(names):
        raise InputError(f"{source}: there are {count} columns, but the model learned from {len(names)} with no header")
    return names


def _decimal_mark(split: _Split) -> int:
    cells = {cell.strip() for record in split.records for cell in record.cells[:200] if "," in cell or "." in cell}
    comma = any(map(_DECIMAL_COMMA.fullmatch, cells))
    point = any(map(_DECIMAL_POINT.fullmatch, cells))
    if comma == point or (comma and split.delimiter == ","):
        return NO_DECIMAL_MARK
    return COMMA if comma else POINT
