"""JSON Lines. Arrow reads each chunk, unless it would refuse or round something; then Python's parser does."""

import functools
import io
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from hashlearn.errors import InputError
from hashlearn.read.arrow import as_table
from hashlearn.read.chunks import Chunk
from hashlearn.read.records import record_table
from hashlearn.read.table import Table


def read_jsonl(chunk: Chunk, *, skip_bad_rows: bool) -> Table:
    chunk.check_utf8()
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=chunk.length + 1)
    try:
        whole = pyarrow.json.read_json(pa.BufferReader(chunk.text[: chunk.length].data), options).combine_chunks()
    except pa.ArrowException:  # a bad line, or 1 and "1" under one key
        return _read_in_python(chunk, skip_bad_rows)
    if whole.num_rows == 0:
        return _read_in_python(chunk, skip_bad_rows)

    @functools.cache
    def line_numbers() -> list[int]:
        return [number for number, _ in _filled_lines(chunk)]

    def place(row: int) -> str:
        return f"{chunk.source}, line {line_numbers()[min(row, len(line_numbers()) - 1)]}"

    table = as_table(whole.to_batches()[0], chunk.source, place, open_ended=True, **_details(chunk))
    for position, array in enumerate(table.arrays):
        numbers = table.numbers(position, dates=False) if pa.types.is_floating(array.type) else None
        if numbers is not None and (np.abs(numbers.values) >= 2**53).any():  # perhaps an id that lost digits
            return _read_in_python(chunk, skip_bad_rows)
    return table


def _details(chunk: Chunk) -> dict[str, Any]:
    return {"size": chunk.size, "continues": chunk.first_line > 1}


def _filled_lines(chunk: Chunk) -> list[tuple[int, bytes]]:
    lines = enumerate(io.BytesIO(chunk.text[: chunk.length].tobytes()), chunk.first_line)
    return [(number, line) for number, line in lines if line.strip()]


def _read_in_python(chunk: Chunk, skip_bad_rows: bool) -> Table:
    lines = _filled_lines(chunk)
    records: list[Any] = []
    broken = np.zeros(len(lines), np.bool_)
    for row, (number, line) in enumerate(lines):
        try:
            record = json.loads(line, parse_int=str, parse_float=str)
            cause = "" if isinstance(record, dict) else "it is not an object in braces"
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
        if cause and not skip_bad_rows:
            raise InputError(f"{chunk.source}, line {number}: the line is not one JSON object: {cause}")
        broken[row] = bool(cause)
        records.append({} if cause else record)
    return record_table(
        records, chunk.source, lambda row: f"{chunk.source}, line {lines[row][0]}", broken=broken, **_details(chunk)
    )
