"""Python dicts as a Table. Each value is read as it prints, so 5, 5.0 and "5" agree, and None is missing."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from types import NoneType
from typing import Any

import numpy as np

from hashlearn.arrays import I64
from hashlearn.errors import InputError
from hashlearn.read.numbers import COMMA
from hashlearn.read.table import Cells, Table, column_key, fractions_in_lists, pack

MAX_CELLS = 1 << 26
LISTS = (list, tuple, set, frozenset, np.ndarray)
_DURATIONS = (timedelta, np.timedelta64)
_FLOATS = (float, np.floating)


@dataclass(kw_only=True)
class RecordTable(Table):
    values: list[Any]  # row by row
    lists: dict[int, list[Any]]  # by position, the columns that hold a list anywhere

    def use_decimal_mark(self, mark: int) -> None:
        if mark == COMMA != self.decimal_mark and self.names:  # or the float 1.234 would be read as 1234
            spelled = (_with_comma(each) if isinstance(each, _FLOATS) else str(each) for each in self.values)
            self.grid = pack(spelled, len(self.names))
        super().use_decimal_mark(mark)

    @property
    def list_positions(self) -> Collection[int]:
        return self.lists

    def items(self, position: int) -> tuple[I64, Cells] | None:
        values = self.lists.get(position) or [self.cell(position, row) for row in range(self.count)]
        bags = [_bag(value) for value in values]
        starts = np.cumsum([0, *map(len, bags)])
        items = list(map(_plain, itertools.chain.from_iterable(bags)))
        if any(isinstance(item, _FLOATS) and item == item and not item.is_integer() for item in items):
            raise fractions_in_lists(self, position)
        return starts, pack(map(str, items))


def _with_comma(number: Any) -> str:
    return str(number).removesuffix(".0").replace(".", ",")


def _plain(value: Any) -> Any:
    """For the few types that do not print as Arrow stores them."""
    if isinstance(value, _DURATIONS):
        return value.total_seconds() if isinstance(value, timedelta) else value / np.timedelta64(1, "s")
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _bag(value: Any) -> Sequence[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, LISTS) else [] if str(value) in ("", "None", "nan", "<NA>") else [value]


def _flattened(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def record_table(records: Sequence[Any], source: str, place: Callable[[int], str], **details: Any) -> Table:
    for row, record in enumerate(records):
        if type(record) is not dict and not isinstance(record, Mapping):
            raise InputError(f"{place(row)}: a {type(record).__name__} stands among the dicts")
    keys = list(records[0]) if records else []
    are_alike = all(type(record) is dict and list(record) == keys for record in records)
    keys = keys if are_alike else list(dict.fromkeys(itertools.chain.from_iterable(records)))
    if len(keys) * len(records) > MAX_CELLS:
        raise InputError(
            f"{place(0)}: these rows have {len(keys):,} different keys, and each key is a column; "
            "put names that vary from row to row into one list"
        )
    if len({column_key(str(key)) for key in keys}) < len(keys):  # the same key in another letter case
        merged = [{column_key(str(key)): value for key, value in record.items()} for record in records]
        if list(map(len, merged)) == list(map(len, records)):
            return record_table(merged, source, place, **details)
    by_row = map(dict.values, records) if are_alike else (map(record.get, keys) for record in records)
    values = list(itertools.chain.from_iterable(by_row))
    kinds = set(map(type, values))
    if any(issubclass(kind, Mapping) for kind in kinds):
        return record_table([_flattened(record) for record in records], source, place, **details)
    lists = {}
    if any(issubclass(kind, LISTS) for kind in kinds):
        columns = {position: values[position :: len(keys)] for position in range(len(keys))}
        lists = {at: column for at, column in columns.items() if any(isinstance(each, LISTS) for each in column)}
        values = [None if isinstance(value, LISTS) else value for value in values]
    if NoneType in kinds:  # as a label, the word would be a class
        values = ["" if value is None else value for value in values]
    if any(issubclass(kind, (bytes, *_DURATIONS)) for kind in kinds):
        values = list(map(_plain, values))
    return RecordTable(
        names=list(map(str, keys)),
        count=len(records),
        source=source,
        place=place,
        grid=pack(map(str, values), len(keys)) if keys else pack([""] * len(records)),
        values=values,
        lists=lists,
        open_ended=True,
        **details,
    )
