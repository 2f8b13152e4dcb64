"""Parquet files, streamed in batches."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from hashlearn.errors import InputError
from hashlearn.read.arrow import as_table, rows_per_batch
from hashlearn.read.files import File
from hashlearn.read.table import Needs, Table, numbered_rows

_SMALL_DICTIONARY = 100_000  # bytes; Arrow copies the dictionary into each batch, so a large one is slower than none


def parquet_pieces(file: File, needs: Needs, threads: int) -> Iterator[Callable[[], Table]]:
    if file.size is None:
        raise InputError(f"{file.name}: Parquet cannot be read from a pipe, because its index is at the end")
    try:
        metadata = parquet.read_metadata(file.path)
        names = metadata.schema.to_arrow_schema().names
        columns = [names[position] for position in needs.chosen(names)]
        reader = parquet.ParquetFile(
            file.path, metadata=metadata, pre_buffer=False, buffer_size=1 << 18, read_dictionary=_repetitive(metadata)
        )
        total = max(metadata.num_rows, 1)
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        size = sum(group.total_byte_size for group in groups)
        start, stop = (metadata.num_rows * at // file.size for at in file.span) if file.span else (0, total)
        edges = list(itertools.accumulate((group.num_rows for group in groups), initial=0))
        chosen = [group for group in range(len(groups)) if edges[group] < stop and start < edges[group + 1]]
        end = edges[chosen[0]] if chosen else 0
        for whole in reader.iter_batches(
            rows_per_batch(size / total + 8 * len(columns) + 1), chosen, columns, use_threads=threads > 2
        ):
            begin, end = end, end + len(whole)
            if (first := max(begin, start)) < (last := min(end, stop)):
                share = file.size * last // total - file.size * first // total
                batch = whole.slice(first - begin, last - first)
                yield functools.partial(as_table, batch, file.name, numbered_rows(file.name, first), size=share)
            if end >= stop:
                break
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name}: the Parquet file cannot be read ({str(error).splitlines()[0]})") from None


def _repetitive(metadata: Any) -> list[str]:
    if metadata.num_row_groups == 0:
        return []
    columns = map(metadata.row_group(0).column, range(metadata.num_columns))
    return [
        each.path_in_schema
        for each in columns
        if each.physical_type == "BYTE_ARRAY"
        and "." not in each.path_in_schema
        and each.has_dictionary_page
        and each.data_page_offset - each.dictionary_page_offset < _SMALL_DICTIONARY
    ]
