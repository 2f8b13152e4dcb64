"""Arrow's record batches as Tables, read straight from their buffers.

Nothing here may call `pa.array`, `pa.scalar` or `to_numpy`: each imports pandas, which takes a quarter of a second.
"""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from hashlearn.arrays import I64, recycled, starts_of
from hashlearn.errors import InputError, quoted
from hashlearn.native.intrinsics import PADDING
from hashlearn.read.rows import Strings
from hashlearn.read.table import Cells, Column, Numbers, Table, fractions_in_lists, pack

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_BATCH_ROWS = 12_304  # not a power of two, at which every column would compete for the same lines of the cache
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_ALL_VALID = np.frombuffer(b"", np.uint8)


@dataclass(kw_only=True)
class ArrowTable(Table):
    arrays: list[Any]

    def strings(self, position: int) -> Column:
        array = self.arrays[position]
        if types.is_dictionary(array.type) and len(array.dictionary) <= 2 * len(array):
            take = values_of(array.indices, array.type.index_type.to_pandas_dtype()).astype(np.int64)
            if array.indices.null_count:
                take[~_valid_mask(array.indices)] = -1
            return Column(self._cells(position, array.dictionary)[0], 0, take)
        cells, take = self._cells(position, _decoded(array))
        return Column(cells, 0, take)

    def numbers(self, position: int, dates: bool) -> Numbers | None:
        array = _decoded(self.arrays[position]) if not holds_strings(self.arrays[position].type) else None
        if array is None:
            return None
        kind = array.type
        if dates and (types.is_timestamp(kind) or types.is_date32(kind)):
            stored = values_of(array, np.int32 if types.is_date32(kind) else np.int64)
            values = stored * np.int64(86_400) if types.is_date32(kind) else stored // _PER_SECOND[kind.unit]
        elif not dates and (types.is_integer(kind) or types.is_floating(kind) or types.is_duration(kind)):
            wide = np.float64 if types.is_floating(kind) else np.uint64 if kind == pa.uint64() else np.int64
            values = values_of(array, np.int64 if types.is_duration(kind) else kind.to_pandas_dtype())
            values = values / _PER_SECOND[kind.unit] if types.is_duration(kind) else values.astype(wide, copy=False)
        else:
            return None
        values.flags.writeable = False  # one compiled version, whoever owns the memory
        valid = np.frombuffer(memoryview(array.buffers()[0]).toreadonly(), np.uint8) if array.null_count else _ALL_VALID
        return Numbers(values, valid, array.offset)

    @functools.cached_property
    def list_positions(self) -> Collection[int]:
        return {position for position, array in enumerate(self.arrays) if _is_list(array.type)}

    def items(self, position: int) -> tuple[I64, Cells] | None:
        array = self.arrays[position]
        if types.is_null(array.type):
            array = pa.nulls(len(array), pa.list_(pa.string()))
        if not _is_list(array.type):
            return None
        lengths = array.value_lengths().cast(pa.int64())
        sizes = values_of(lengths, np.int64) * (_valid_mask(lengths) if lengths.null_count else 1)
        items = _decoded(array.flatten())
        if types.is_floating(items.type) and not types.is_integer(_whole_if_possible(items).type):
            raise fractions_in_lists(self, position)
        cells, take = self._cells(position, items)
        return starts_of(sizes), cells if take is None else _with_gaps_empty(cells, take)

    def _cells(self, position: int, array: Any) -> tuple[Cells, I64 | None]:
        """The array as strings; and which to take, if a null hides one that is not empty."""
        if array.type == pa.uuid():
            return pack(map(str, array.to_pylist())), None
        if types.is_floating(array.type) and types.is_floating((array := _whole_if_possible(array)).type):
            return _printed(array), None
        try:
            array = _as_strings(array)
        except pa.ArrowException:
            raise InputError(
                f"{self.source}: the column {quoted(self.names[position])} has the type {array.type}, which gives no "
                "features; leave it out with --ignore"
            ) from None
        _, offsets, data = array.buffers()
        edges = (
            np.frombuffer(offsets, np.uint32, len(array) + 1, 4 * array.offset)
            if len(array)
            else np.zeros(1, np.uint32)
        )
        first, size = int(edges[0]), int(edges[-1] - edges[0])
        text = recycled(size + PADDING, np.uint8)  # Arrow promises no padding
        text[size:] = 0
        if size:
            text[:size] = np.frombuffer(data, np.uint8, size, first)
        rows = np.arange(len(array))
        cells = Cells(text, edges - np.uint32(first), rows, 0)
        if array.null_count and np.diff(edges)[~(valid := _valid_mask(array))].any():
            return cells, np.where(valid, rows, -1)
        return cells, None


def _printed(floats: Any) -> Cells:
    """As Python prints them. Arrow would write 12345678901 with an exponent, and so make it another category."""
    values = values_of(floats, floats.type.to_pandas_dtype())
    return pack(map(str, np.where(_valid_mask(floats), values, np.nan) if floats.null_count else values))


def _with_gaps_empty(cells: Cells, take: I64) -> Cells:
    edges = np.append(cells.edges, cells.edges[-1])
    return cells._replace(edges=edges, firsts=np.where(take < 0, len(take), take))


def values_of(array: Any, dtype: Any) -> Any:
    size = np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), size * array.offset if len(array) else 0)


def _valid_mask(array: Any) -> Any:
    bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 : (array.offset + len(array)) // 8 + 1]
    return np.unpackbits(bits, bitorder="little")[array.offset % 8 :][: len(array)].view(np.bool_)


def _decoded(array: Any) -> Any:
    if not types.is_dictionary(array.type):
        return array
    values = array.dictionary
    return (values.cast(pa.string()) if types.is_string_view(values.type) else values).take(array.indices)


def holds_strings(kind: Any) -> bool:
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def _is_list(kind: Any) -> bool:
    return isinstance(kind, _LISTS) and not types.is_map(kind)


def _whole_if_possible(floats: Any) -> Any:
    try:
        return floats.cast(pa.int64())
    except pa.ArrowException:
        return floats


def _as_strings(array: Any) -> Any:
    kind = array.type
    if kind in (pa.string(), pa.binary()):
        return array
    if types.is_timestamp(kind):
        array = array.cast(pa.timestamp(kind.unit)).cast(pa.timestamp("s"), safe=False)
    binary = types.is_large_binary(kind) or types.is_fixed_size_binary(kind) or types.is_binary_view(kind)
    return array.cast(pa.binary() if binary else pa.string())


def _flattened(name: str, array: Any) -> list[tuple[str, Any]]:
    """The fields of a struct are columns called `outer.inner`."""
    if not types.is_struct(array.type):
        return [(name, array)]
    inner = zip(array.type, array.flatten(), strict=True)
    return [each for field, child in inner for each in _flattened(f"{name}.{field.name}", child)]


def as_table(batch: Any, source: str, place: Callable[[int], str], **details: Any) -> ArrowTable:
    columns = [each for pair in zip(batch.schema.names, batch.columns, strict=True) for each in _flattened(*pair)]
    names, arrays = [name for name, _ in columns], [array for _, array in columns]
    return ArrowTable(names=names, arrays=arrays, count=batch.num_rows, source=source, place=place, **details)


def rows_per_batch(row_bytes: float) -> int:
    """Few enough that the features stay near the cache, but enough that Python's cost for each column is small."""
    return int(max(min(_BATCH_ROWS, 8e6 / row_bytes), min(1040, 4e7 / row_bytes), 1))


def string_array(strings: Strings) -> Any:
    starts, data = strings.packed()
    buffers = [None, pa.py_buffer(starts.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(starts) - 1, buffers)
