"""Data frames as Arrow tables."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from hashlearn.errors import InputError, quoted
from hashlearn.read.records import LISTS
from hashlearn.read.table import Needs

# What pandas calls objects that Arrow would force into the type of the first: a time into a date, an id into a float.
_MIXED = ("mixed", "mixed-integer", "mixed-integer-float", "date")


def as_arrow(frame: Any, needs: Needs) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(frame, pandas.DataFrame):
        try:
            return pa.table(frame)
        except pa.ArrowException as error:
            raise InputError(f"X holds a type that Arrow cannot take ({error})") from None
    names = list(map(str, frame.columns))
    chosen = needs.chosen(names)
    return pa.table([_converted(frame.iloc[:, at], pandas) for at in chosen], names=[names[at] for at in chosen])


def _converted(column: Any, pandas: Any) -> Any:
    """Where Arrow would fail or change a value, each is read as it prints, as it would be in a dict."""
    mixed = column.dtype == object and pandas.api.types.infer_dtype(column) in _MIXED
    nested = mixed and any(isinstance(value, (*LISTS, Mapping)) for value in column)
    if nested or not mixed:
        with suppress(pa.ArrowException, TypeError, OverflowError, UnicodeError):
            array = pa.array(column, from_pandas=True)
            kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
            if not isinstance(kind, pa.ExtensionType):  # periods and intervals
                return array
    if nested:
        raise InputError(f"X: the column {quoted(str(column.name))} holds lists or dicts of mixed types; use one type")
    printed = (value if isinstance(value, bytes) else str(value).encode(errors="replace") for value in column)
    return pa.array(list(printed), pa.binary(), mask=column.isna().to_numpy())
