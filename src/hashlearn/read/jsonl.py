"""JSON Lines. A chunk that is not flat goes to Arrow; and if that would refuse or round something, to Python."""

import functools
import io
import json
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from hashlearn.arrays import U8
from hashlearn.errors import InputError, quoted
from hashlearn.native.jit import kernel
from hashlearn.read.arrow import as_table, values_of
from hashlearn.read.chunks import NEWLINE, SPACE, Chunk, after_last_line, find_byte
from hashlearn.read.flat_json import flat_cells
from hashlearn.read.records import RecordTable, record_table
from hashlearn.read.table import Table

_BRACE = ord("{")
_PROBE_BYTES = 1 << 13


def read_jsonl(chunk: Chunk, *, skip_bad_rows: bool, decimal_comma: bool) -> Table:
    chunk.check_utf8()
    try:
        table = (None if decimal_comma else _read_flat(chunk)) or _read_with_arrow(chunk)
    except (pa.ArrowException, InputError):  # a bad line, 1 and "1" under one key, or a key in two letter cases
        table = None
    return table or _read_in_python(chunk, skip_bad_rows)


def _read_flat(chunk: Chunk) -> Table | None:
    if (found := flat_cells(chunk)) is None:
        return None
    return RecordTable(
        names=found[0],
        grid=found[1],
        count=chunk.lines,
        source=chunk.source,
        place=lambda row: f"{chunk.source}, line {chunk.first_line + row}",
        values=[],
        lists={},
        open_ended=True,
        **_details(chunk),
    )


def _parse(text: memoryview, types: list[Any]) -> Any:
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    parsing = pyarrow.json.ParseOptions(explicit_schema=pa.schema(types))
    return pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)


def _without_timestamps(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_timestamps(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_timestamps(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _dates_as_strings(schema: Any) -> list[Any]:
    """Arrow turns strings that look like dates into timestamps, which loses their spelling as categories or ids."""
    return [field.with_type(kind) for field in schema if (kind := _without_timestamps(field.type)) != field.type]


@kernel
def _count_objects(text: U8, length: int) -> int:
    """How many lines open with a brace; or -1 if one opens with anything else."""
    count = at = 0
    while at < length:
        if text[at] == _BRACE:
            count, at = count + 1, find_byte(text, at, length, NEWLINE)
        elif text[at] > SPACE:
            return -1
        at += 1
    return count


def _read_with_arrow(chunk: Chunk) -> Table | None:
    # Arrow takes a bare null for a row, and pays no heed to where lines end.
    if (count := _count_objects(chunk.text, chunk.length)) <= 0:
        return None
    text = chunk.text[: chunk.length].data
    opening = after_last_line(chunk.text, min(chunk.length, _PROBE_BYTES))
    types = _dates_as_strings(_parse(text[:opening], []).schema) if opening else []  # saves a second reading
    whole = _parse(text, types)
    if late := _dates_as_strings(whole.schema):
        whole = _parse(text, list({field.name: field for field in types + late}.values()))
    if whole.num_rows != count:
        return None

    @functools.cache
    def line_numbers() -> list[int]:
        return [number for number, _ in _filled_lines(chunk)]

    def place(row: int) -> str:
        return f"{chunk.source}, line {line_numbers()[row]}"

    table = as_table(whole.combine_chunks().to_batches()[0], chunk.source, place, open_ended=True, **_details(chunk))
    return None if any(map(_may_have_lost_digits, table.arrays)) else table


def _may_have_lost_digits(array: Any) -> bool:
    """Arrow reads a whole number that is too long for it as a float."""
    if pa.types.is_list(array.type):
        return bool(pa.types.is_floating(array.type.value_type))
    return pa.types.is_floating(array.type) and bool((np.abs(values_of(array, np.float64)) >= 2**53).any())


def _details(chunk: Chunk) -> dict[str, Any]:
    return {"size": chunk.size, "continues": chunk.first_line > 1}


def _filled_lines(chunk: Chunk) -> list[tuple[int, bytes]]:
    lines = enumerate(io.BytesIO(chunk.text[: chunk.length].tobytes()), chunk.first_line)
    return [(number, line) for number, line in lines if line.strip()]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])} occurs twice")
    return record


def _read_in_python(chunk: Chunk, skip_bad_rows: bool) -> Table:
    lines = _filled_lines(chunk)
    records: list[Any] = []
    broken = np.zeros(len(lines), np.bool_)
    for row, (number, line) in enumerate(lines):
        try:
            record = json.loads(line, parse_int=str, object_pairs_hook=_without_repeats)
            cause = "" if isinstance(record, dict) else "it is not an object in braces"
        except ValueError as error:
            cause = getattr(error, "msg", str(error))
        except RecursionError:
            cause = "it is nested too deeply"
        if cause and not skip_bad_rows:
            raise InputError(f"{chunk.source}, line {number}: the line is not one JSON object: {cause}")
        broken[row] = bool(cause)
        records.append({} if cause else record)
    return record_table(
        records, chunk.source, lambda row: f"{chunk.source}, line {lines[row][0]}", broken=broken, **_details(chunk)
    )
