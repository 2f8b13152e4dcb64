"""Taking a model elsewhere: a small file that only scores, or its weights as a table."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from hashlearn.arrays import F64, I64
from hashlearn.atomic import check_output, replacing
from hashlearn.errors import InputError
from hashlearn.explain.contributions import INTERCEPT
from hashlearn.explain.index import Index
from hashlearn.explain.kept import index_of
from hashlearn.explain.labels import labelled_outputs, refuse_kernels
from hashlearn.explain.strings import joined, picked, repeated, strings_of
from hashlearn.jobs.csv_text import NO_STRINGS, csv_header, csv_lines
from hashlearn.jobs.progress import Progress
from hashlearn.learn.rules import WEIGHT
from hashlearn.model.model import Model
from hashlearn.read.data import Data, Files
from hashlearn.read.rows import Strings

NO_SLOT = -1  # an intercept's

_PARQUET = (".parquet", ".pq")
_OTHER_TABLES = (".gz", ".zst", ".bz2", ".xz", ".tsv", ".txt", ".json", ".jsonl", ".xlsx")
_WHOLE = ("slot", "sign", "count")
_BATCH_ROWS = 1 << 18


class _Batch(NamedTuple):
    names: Strings
    label: str | None
    numbers: dict[str, Any]


def _is_table(path: Path) -> bool:
    if path.suffix.lower() in _OTHER_TABLES:
        raise InputError(f"{path}: weights are written as .csv or .parquet, and a model under any other name, as .hl")
    return path.suffix.lower() in (".csv", *_PARQUET)


def export(
    model: Model, path: Path, data: Data | None, threads: int | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """A table has a row for each feature of the `data` or of saved names, if those are all; else for each slot."""
    refuse_kernels(model)
    check_output(path, [file.path for file in data.files] if isinstance(data, Files) else [])
    if not _is_table(path):
        if data is not None:
            raise InputError(f"{path}: data gives names to a .csv or .parquet table; a model for scoring holds none")
        small = model.for_predicting()
        small.save(path)
        return {"weights": len(small.learned[0])}
    has_names = data is not None or (model.kept_names is not None and model.kept_names[0].get("complete"))
    batches = _by_name(index_of(model, data, threads, progress)) if has_names else _by_slot(model)
    with replacing(path) as file:
        write = _write_parquet if path.suffix.lower() in _PARQUET else _write_csv
        return write(batches, model.plan.task == "multiclass", file)


def _intercepts(model: Model, **others: Any) -> Iterator[_Batch]:
    for output, label in labelled_outputs(model).items():
        numbers = {"slot": NO_SLOT, "weight": model.learned.intercepts[output, WEIGHT], **others}
        yield _Batch(strings_of([INTERCEPT]), label, {name: np.array([each]) for name, each in numbers.items()})


def _in_batches(count: int) -> Iterator[I64]:
    return (np.arange(first, min(first + _BATCH_ROWS, count)) for first in range(0, count, _BATCH_ROWS))


def _by_slot(model: Model) -> Iterator[_Batch]:
    slots, cells, *_ = model.for_predicting().learned
    yield from _intercepts(model)
    for at in _in_batches(len(slots)):
        yield _Batch(repeated("", len(at)), None, {"slot": slots[at], "weight": cells[at, WEIGHT]})


def _by_name(index: Index) -> Iterator[_Batch]:
    yield from _intercepts(index.model, sign=1, count=index.rows, effect=0.0)
    for part in index.parts():
        entries = part.entries
        for output, label in labelled_outputs(index.model).items():
            for at in _in_batches(len(part)):
                weights, signs = part.weights(at, output), np.where(entries.negated[at], -1, 1)
                numbers = {"slot": entries.slots[at] + output, "weight": weights, "sign": signs}
                numbers |= {"count": entries.counts[at], "effect": part.effects(at, output)}
                yield _Batch(picked(entries.names, at), label, numbers)


def _write_csv(batches: Iterable[_Batch], by_class: bool, file: BinaryIO) -> dict[str, Any]:
    rows = guarded = 0
    for names, label, columns in batches:
        if rows == 0:
            file.write(csv_header(strings_of(["name", *["class"] * by_class, *columns])))
        numbers: F64 = np.column_stack([*columns.values()]).astype(np.float64)
        labels, count = strings_of([label or ""]) if by_class else NO_STRINGS, len(numbers)
        lines, formulas = csv_lines(
            _as_utf8(names), labels, np.zeros(count, np.int64), numbers, np.zeros(count, np.bool_)
        )
        file.write(lines.data)
        rows, guarded = rows + count, guarded + formulas
    return {"weights": rows, "guarded_cells": guarded or None}


def _write_parquet(batches: Iterable[_Batch], by_class: bool, file: BinaryIO) -> dict[str, Any]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def arrow_strings(strings: Strings) -> Any:
        text, starts, ends = _as_utf8(strings)
        buffers = map(pa.py_buffer, (np.append(starts[:1], ends).astype(np.int32), text))
        return pa.Array.from_buffers(pa.string(), len(ends), [None, *buffers])

    def as_table(batch: _Batch) -> Any:
        count, columns = len(batch.names.starts), {"name": arrow_strings(batch.names)}
        if by_class:
            columns["class"] = arrow_strings(repeated(batch.label or "", count))
        for name, values in batch.numbers.items():
            values = values.astype(np.int64 if name in _WHOLE else np.float64)
            columns[name] = pa.Array.from_buffers(
                pa.from_numpy_dtype(values.dtype), count, [None, pa.py_buffer(values)]
            )
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    tables = map(as_table, batches)
    first, rows = next(tables), 0
    with ParquetWriter(file, first.schema, use_dictionary=["class", "sign", "count"]) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return {"weights": rows}


def _as_utf8(strings: Strings) -> Strings:
    """End to end. VW text may hold any bytes, and a name that was cut short may end within a character."""
    strings = joined(strings)
    if strings.text[: strings.ends[-1]].max(initial=0) < 128:
        return strings
    return strings_of(map(strings.at, range(len(strings.starts))))
