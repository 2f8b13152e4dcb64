"""What the readers of tables hand to the encoder, and how column names are matched."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, I64, U8, U32, Mask
from hashlearn.errors import InputError, quoted
from hashlearn.native.intrinsics import PADDING
from hashlearn.read.vw_hashing import VwHashing

NO_DECIMAL_MARK = 0


class Cells(NamedTuple):
    """Strings that lie end to end, `gap` bytes apart. Row r's cell in column c ends at `edges[firsts[r] + c + 1]`."""

    text: U8
    edges: U32
    firsts: I64
    gap: int


class Column(NamedTuple):
    """One column of strings. If there is a `take`, each row picks one of them, or is missing where that is negative."""

    cells: Cells
    position: int = 0
    take: I64 | None = None


class Numbers(NamedTuple):
    """A column that needs no parsing. `valid` is a bitmap that starts at `first_bit`, or empty if all are valid."""

    values: Any
    valid: U8
    first_bit: int


class Given(NamedTuple):
    """Labels, weights and offsets that came as arguments rather than as columns."""

    labels: F64
    label_text: Callable[[int], str]
    weights: F64
    offsets: F64


@dataclass(frozen=True)
class Needs:
    """What the caller will ask of a table, so that a reader can find its header and leave out the rest."""

    names: tuple[str, ...] = ()
    only: bool = False  # no other column will be used
    numbered: int = 0  # the model learned from this many columns without a header
    label: str | None = None
    groups: bool = False
    origins: bool = False
    hashing: VwHashing | None = None  # of VW text, if not our own

    @property
    def keys(self) -> set[str]:
        return set(map(column_key, self.names))

    def chosen(self, names: Sequence[str]) -> list[int]:
        """The positions worth reading. Where a name is absent, all are, so that the message can suggest the nearest."""
        keys, wanted = list(map(column_key, names)), self.keys
        complete = self.only and wanted <= set(keys)
        return [position for position, key in enumerate(keys) if not complete or key in wanted]


@dataclass(kw_only=True)
class Table:
    """Some rows of a table. Each kind of source has a subclass."""

    names: Sequence[str]
    count: int
    source: str
    place: Callable[[int], str]
    size: int = 0
    grid: Cells | None = None  # all columns at once, where the source has them so
    broken: Mask | None = None  # bad rows that are being skipped, such as those that could not be split into cells
    given: Given | None = None
    decimal_mark: int = NO_DECIMAL_MARK
    open_ended: bool = False  # rows name their own columns, so one that is absent is merely missing
    continues: bool = False  # it is not the first piece of its source
    headerless: bool = False
    positions: Mapping[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.positions = _positions(tuple(self.names))
        if len(self.positions) < len(self.names):
            for position, name in enumerate(self.names):
                if column_key(name) and self.positions[column_key(name)] != position:
                    raise InputError(f"{self.source}: the column name {quoted(name)} occurs twice, letter case aside")

    @property
    def sound(self) -> Mask:
        return np.ones(self.count, np.bool_) if self.broken is None else ~self.broken

    def use_decimal_mark(self, mark: int) -> None:
        """The user's choice, if there is one, overrides what the reader made of the text."""
        self.decimal_mark = mark or self.decimal_mark

    def strings(self, position: int) -> Column:
        assert self.grid is not None
        return Column(self.grid, position)

    def numbers(self, position: int, dates: bool) -> Numbers | None:
        """The column as numbers, or as seconds since 1970, if it is stored that way."""
        return None

    @property
    def list_positions(self) -> Collection[int]:
        return ()

    def holds_lists(self, position: int) -> bool:
        return position in self.list_positions

    def items(self, position: int) -> tuple[I64, Cells] | None:
        """For a column of lists, where each row's items start, and the items."""
        return None

    def cell(self, position: int, row: int) -> str:
        cells, position, take = self.strings(position)
        if take is not None and (row := take[row]) < 0:
            return ""
        edge = cells.firsts[row] + position
        start = (int(cells.edges[edge]) + cells.gap) & 0xFFFFFFFF
        return cells.text[start : cells.edges[edge + 1]].tobytes().decode(errors="replace").strip()


def column_key(name: str) -> str:
    return name.strip().casefold()


@functools.lru_cache(4)
def _positions(names: tuple[str, ...]) -> Mapping[str, int]:
    """A piece of a wide table has few rows, so this would be much of its work."""
    return {column_key(name): position for position, name in enumerate(names)}


def matches(name: str, pattern: str) -> bool:
    return column_key(name) == column_key(pattern) or fnmatchcase(column_key(name), column_key(pattern))


def fractions_in_lists(table: Table, position: int) -> InputError:
    return InputError(
        f"{table.source}: the lists in column {quoted(table.names[position])} hold fractions, and a list is a bag of "
        "categories; give each number a column of its own, or leave it out with --ignore"
    )


def numbered_rows(source: str, first: int) -> Callable[[int], str]:
    return lambda row: f"{source}, row {first + row + 1}"


def padded(text: bytes) -> U8:
    return np.frombuffer(bytearray(text + bytes(PADDING)), np.uint8)


def pack(strings: Iterable[str], columns: int = 1) -> Cells:
    """Python strings, row by row, as Cells."""
    strings = list(strings)
    joined = "\0".join(["", *strings, ""])
    if joined.count("\0") != len(strings) + 1:
        return pack((each.replace("\0", " ") for each in strings), columns)
    text = padded(joined.encode(errors="replace"))
    edges = np.flatnonzero(text[:-PADDING] == 0).astype(np.uint32)
    return Cells(text, edges, np.arange(0, len(strings), columns), 1)
