"""How a delimited file is laid out, judged from its opening: the delimiter, the header and the decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from hashlearn.errors import InputError
from hashlearn.read.numbers import COMMA, POINT
from hashlearn.read.table import NO_DECIMAL_MARK, Needs, column_key
from hashlearn.settings import Reading

_DELIMITERS = "\t;|,"  # a comma is the likeliest to be mere text, so it loses ties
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


def sniff(opening: bytes, source: str, tabs: bool, reading: Reading, needs: Needs) -> Dialect:
    lines = [line.decode(errors="surrogateescape") for line in itertools.islice(io.BytesIO(opening), 5 * _RECORDS)]
    if len(lines) == 1 and "\r" in lines[0].strip():
        raise InputError(f"{source}, line 1: the lines end in CR alone; save the file with LF or CRLF line ends")
    wanted = set(map(column_key, needs.names))
    candidates = reading.delimiter or ("\t" + _DELIMITERS if tabs else _DELIMITERS)
    tried = {delimiter: _records(lines, delimiter) for delimiter in candidates}
    merits = {delimiter: _merit(records, wanted) for delimiter, records in tried.items()}
    delimiter = max(merits, key=merits.__getitem__)
    if merits[delimiter][1] == 0 and reading.delimiter is None:  # a single column, in which a comma is text
        delimiter = "\x1f"
        tried[delimiter] = _records(lines, delimiter)
    records = tried[delimiter]
    if not records:
        raise InputError(f"{source}: the file is empty")

    first = _first_of_the_table(records, wanted if not reading.no_header else set())
    header = records[first]
    headerless = reading.no_header or (needs.numbered > 0 and not wanted <= set(map(column_key, header.cells)))
    if headerless:
        header = records[_first_of_the_table(records, set())]
    names = _numbered(len(header.cells), source, needs) if headerless else [name.strip() for name in header.cells]
    preamble = "".join(lines[: header.start if headerless else header.end]).encode(errors="surrogateescape")
    if not preamble.isascii() and not _is_utf8("".join(names)):
        raise InputError(f"{source}, line {header.end}: the text is not UTF-8; name its --encoding, such as cp1252")
    loose_quotes = delimiter in "\t\x1f" and all(record.end == record.start + 1 for record in records)
    return Dialect(
        ord(delimiter), tuple(names), headerless, len(preamble), loose_quotes, _decimal_mark(records, delimiter)
    )


def _is_utf8(text: str) -> bool:
    return not any("\udc80" <= character <= "\udcff" for character in text)


def _records(lines: list[str], delimiter: str) -> list[_Record]:
    """The first records that are not blank. Between tabs, quotes count only if all of them are well formed."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 28))
    lines = [
        line.replace("\r", " ").replace("\0", " ") if "\r" in line[:-2] or "\0" in line else line for line in lines
    ]
    strict = delimiter in "\t\x1f"
    reader, records, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), [], 0
    try:
        for cells in itertools.islice(reader, _RECORDS):
            records.append(_Record(cells, start, reader.line_num))
            start = reader.line_num
    except csv.Error:
        records = [_Record(line.split(delimiter), at, at + 1) for at, line in enumerate(lines[:_RECORDS])]
    return [record for record in records if any(cell.strip() for cell in record.cells)]


def _usual_width(records: list[_Record]) -> tuple[int, int]:
    widths = Counter(len(record.cells) for record in records)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _merit(records: list[_Record], wanted: set[str]) -> tuple[int, float]:
    """Finding the columns that we were told of counts most; then rows of one width."""
    found = max((len(wanted.intersection(map(column_key, each.cells))) for each in records[:_MOST_TITLES]), default=0)
    width, count = _usual_width(records)
    header = records[_first_of_the_table(records, wanted)] if records else None
    splits = header is not None and len(header.cells) > 1 and (found or width > 1)
    return found, round(count / len(records), 1) + 0.01 if splits else 0


def _first_of_the_table(records: list[_Record], wanted: set[str]) -> int:
    """Pass over titles. The header is the line with the most wanted names, else the first with several cells."""
    width, _ = _usual_width(records)
    top = records[:_MOST_TITLES]
    found = [len(wanted.intersection(map(column_key, each.cells))) for each in top]
    if max(found) and not all(name.isdigit() for name in wanted):
        return max(range(len(top)), key=lambda at: (found[at], len(top[at].cells) == width))
    titles = (len(each.cells) < min(width, 2) or (width > 2 and not "".join(each.cells[1:]).strip()) for each in top)
    return min(sum(1 for _ in itertools.takewhile(bool, titles)), len(top) - 1)


def _numbered(count: int, source: str, needs: Needs) -> list[str]:
    names = [str(number) for number in range(1, (needs.numbered or count) + 1)]
    if count == len(names) - 1 and needs.label in names:
        names.remove(str(needs.label))
    if count != len(names):
        raise InputError(f"{source}: there are {count} columns, but the model learned from {len(names)} with no header")
    return names


def _decimal_mark(records: list[_Record], delimiter: str) -> int:
    cells = {cell.strip() for record in records for cell in record.cells[:200] if "," in cell or "." in cell}
    comma = any(map(_DECIMAL_COMMA.fullmatch, cells))
    point = any(map(_DECIMAL_POINT.fullmatch, cells))
    return COMMA if comma and not point and delimiter != "," else POINT if point and not comma else NO_DECIMAL_MARK
