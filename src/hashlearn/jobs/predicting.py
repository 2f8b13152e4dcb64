"""Predictions as CSV or Parquet: one line for each row of the input, in order."""

from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from hashlearn.arrays import F64, I64
from hashlearn.errors import InputError
from hashlearn.jobs.csv_text import NO_STRINGS, csv_header, csv_lines
from hashlearn.jobs.progress import Progress
from hashlearn.jobs.scoring import Scoring
from hashlearn.model.model import Model
from hashlearn.read.atoms import locate_in
from hashlearn.read.data import Data
from hashlearn.read.rows import Rows, Strings
from hashlearn.read.table import column_key, pack


class Layout(NamedTuple):
    """The columns of the output."""

    model: Model
    id: str | None
    with_margin: bool
    with_std: bool = False

    @property
    def names(self) -> list[str]:
        plan = self.model.plan
        if plan.task == "multiclass":
            prefixes = ["score_" if plan.gives_scores else "p_", "margin_"][: 1 + self.with_margin]
            scores = [prefix + name for prefix in prefixes for name in self.model.classes]
        else:
            scores = [] if plan.task == "regression" else ["score" if plan.gives_scores else "probability"]
            scores += ["margin"] * self.with_margin + ["std"] * self.with_std
        ids = [] if self.id is None else [self.id + "_id" * (self.id in ("prediction", *scores))]
        return [*ids, "prediction", *scores]

    def ids(self, rows: Rows) -> Strings:
        if self.id is None:
            return NO_STRINGS
        return rows.ids or Strings(NO_STRINGS.text, *np.zeros((2, len(rows)), np.int64))

    def scores(self, rows: Rows, margins: F64) -> tuple[I64, F64]:
        """Each row's class, as an index into the model's `classes`; and its numbers."""
        if self.model.plan.task == "multiclass":
            margins = margins.take(self.model.class_order, axis=1)
        chosen = (
            margins.argmax(axis=1) if self.model.plan.task == "multiclass" else (margins[:, 0] > 0).astype(np.int64)
        )
        numbers = [self.model.link(margins), *[margins] * self.with_margin]
        numbers += [self.model.deviations(rows)[:, None]] if self.with_std else []
        return chosen, np.hstack(numbers) if len(numbers) > 1 else numbers[0]


def write_predictions(
    model: Model,
    data: Data,
    out: BinaryIO,
    *,
    parquet: bool = False,
    id: str | None = None,
    with_margin: bool = False,
    with_std: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    encoder = model.plan.encoder
    name = id or encoder.id
    scoring = Scoring(model, data, threads, progress, id=name, optional=() if id else (name,))
    layout = Layout(model, _id_column(scoring, name), with_margin, with_std)
    late_ids = 0

    def run(format_rows: Callable[[Rows, F64], Any]) -> Any:
        nonlocal late_ids
        for has_ids, result in scoring.map("predicting", lambda rows, margins: (rows.ids, format_rows(rows, margins))):
            late_ids += int(np.count_nonzero(has_ids.ends)) if has_ids and layout.id is None else 0
            yield result

    guarded = _write_parquet(layout, run, out) if parquet else _write_csv(layout, run, out)
    notes = scoring.tally.report() | {"unlabelled_rows": 0, "guarded_cells": guarded, "late_tags": late_ids}
    return {"rows": scoring.tally.rows} | {key: count for key, count in notes.items() if count}


def _id_column(scoring: Scoring, name: str | None) -> str | None:
    """The header comes first, so the first piece of the data decides whether there are ids."""
    kind, first = scoring.stream.first()
    if not isinstance(first, Rows):
        return name if name is not None and (column_key(name) in first.positions or first.open_ended) else None
    if kind == "indexed" and name is not None:
        raise InputError(f"--id: {scoring.stream.data.name} has no ids; only tables and VW text do")
    return name or ("id" if first.ids else None)


def _write_csv(layout: Layout, run: Callable[..., Any], out: BinaryIO) -> int:
    labels = locate_in(pack(layout.model.classes)) if layout.model.names else NO_STRINGS
    header, guarded = csv_header(locate_in(pack(layout.names))), 0
    for lines, count in run(
        lambda rows, margins: csv_lines(layout.ids(rows), labels, *layout.scores(rows, margins), rows.skipped)
    ):
        out.write(header)
        out.write(lines)
        out.flush()
        header, guarded = b"", guarded + count
    return guarded


def _write_parquet(layout: Layout, run: Callable[..., Any], out: BinaryIO) -> int:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    from hashlearn.read.arrow import string_array

    labels = pa.array(layout.model.classes, pa.string())
    texts = (layout.id is not None) + bool(layout.model.names)
    schema = pa.schema((name, pa.string() if at < texts else pa.float64()) for at, name in enumerate(layout.names))

    def as_batch(rows: Rows, margins: F64) -> Any:
        chosen, numbers = layout.scores(rows, margins)
        columns = [] if layout.id is None else [string_array(layout.ids(rows))]
        columns += [labels.take(pa.array(chosen, mask=rows.skipped))] if len(labels) else []
        return pa.record_batch(columns + [pa.array(each, mask=rows.skipped) for each in numbers.T], schema=schema)

    with ParquetWriter(out, schema, use_dictionary=["prediction"] if len(labels) else False) as writer:
        waiting: list[Any] = []
        for batch in run(as_batch):
            waiting.append(batch)
            if sum(each.nbytes for each in waiting) > 1 << 23:  # a row group for each piece would be far too many
                writer.write_table(pa.Table.from_batches(waiting))
                waiting.clear()
        writer.write_table(pa.Table.from_batches(waiting, schema))
    return 0
