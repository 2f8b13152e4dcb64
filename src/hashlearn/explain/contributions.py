"""Why one row got its margin; and what a numeric column adds to the margin at each of its values."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from hashlearn.arrays import F64
from hashlearn.errors import InputError, quoted, suggestion
from hashlearn.explain.indexing import traceable_pieces, tracer_of
from hashlearn.explain.labels import labelled_outputs, refuse_kernels
from hashlearn.jobs.inputs import as_data
from hashlearn.learn.rules import WEIGHT
from hashlearn.learn.vw_rule import HIGH, LOW
from hashlearn.model.model import Model
from hashlearn.model.one_row import rows_of_one
from hashlearn.model.vw_model import VwModel
from hashlearn.parallel import available_threads
from hashlearn.read.data import Data
from hashlearn.read.encoder import Encoder, Request
from hashlearn.read.memory import is_frame
from hashlearn.read.records import record_table
from hashlearn.read.rows import Rows
from hashlearn.read.table import column_key
from hashlearn.settings import Reading, check_number

INTERCEPT, OFFSET, CLIPPING = "(intercept)", "(offset)", "(clipping)"


@dataclass(frozen=True)
class Contribution:
    name: str
    contribution: float
    weight: float | None = None  # with the sign undone
    value: float | None = None  # for a support row, the kernel's
    slot: int | None = None
    row: int | None = None  # of a support row, how many came before it in the training data


@dataclass(frozen=True)
class Explanation:
    place: str
    label: str | None  # the class whose margin this is
    margin: float
    prediction: float  # that class's probability or score; or the amount
    contributions: tuple[Contribution, ...]  # the largest first; they add up to the margin

    def largest(self, count: int | None) -> tuple[Contribution, ...]:
        """And one more for all the others, so that they still add up."""
        others = self.contributions[count:] if count else ()
        if len(others) < 2:
            return self.contributions
        rest = Contribution(f"({len(others):,} others)", math.fsum(each.contribution for each in others))
        return (*self.contributions[:count], rest)


def explain_given(model: Model, row: Any, label: Any) -> Explanation:
    is_file = isinstance(row, os.PathLike | str) and os.path.isfile(row)  # noqa: PTH113
    if is_frame(row) and getattr(row, "shape", (0,))[0] == 1:
        return explain_numbered(model, as_data(model, row), 0, label, 1)
    if is_file or hasattr(row, "columns") or math.prod(getattr(row, "shape", ())[:-1]) != 1:
        raise InputError("to explain one of many rows, give its number: explain(X, row=0)")
    if hasattr(row, "tocoo"):
        (cells := row.tocoo(copy=True)).sum_duplicates()
        row = dict(zip(cells.coords[-1].tolist(), cells.data.tolist(), strict=True))
    elif isinstance(row, np.ndarray):
        row = np.ravel(row)
    elif hasattr(row, "to_dict") and model.plan.encoder.kind != "indexed":
        row = row.to_dict()
    return _explain(model, rows_of_one(model, row, origins=model.is_linear), 0, label)


def explain_numbered(model: Model, data: Data, number: int, label: Any, threads: int | None) -> Explanation:
    """`number` counts from 0, and counts bad rows too, as the lines of `predict` do."""
    check_number("row", number, 0, math.inf, whole=True)
    labelled_outputs(model, label)
    encoder, passed = model.plan.encoder, 0
    with traceable_pieces(
        encoder, data, threads or available_threads(), lambda rows: rows, offset=encoder.offset
    ) as pieces:
        for piece in pieces:
            if (row := number - passed) < len(piece):
                if piece.skipped[row]:
                    raise InputError(f"{piece.place(row)}: this row is bad; leave out --skip-bad-rows to see why")
                return _explain(model, piece, row, label)
            passed += len(piece)
    raise InputError(f"{data.name}: there is no such row; it has {passed:,}")


def _explain(model: Model, piece: Rows, row: int, label: Any) -> Explanation:
    """Of many classes, the predicted one is explained unless a `label` names another."""
    margins, labels = model.margins(piece.cut(row, row + 1)), labelled_outputs(model, label)
    output = max(labels, key=lambda each: margins[0, each])
    margin, prediction = float(margins[0, output]), float(model.link(margins)[0, output])
    parts = (_of_features if model.is_linear else _of_support_rows)(model, piece, row, output)
    parts.append(Contribution(INTERCEPT, float(model.learned.intercepts[output, WEIGHT])))
    if piece.offsets[row] and output == 0:
        parts.append(Contribution(OFFSET, float(piece.offsets[row])))
    if isinstance(model, VwModel) and margin in model.totals[[LOW, HIGH]]:
        parts.append(Contribution(CLIPPING, margin - math.fsum(part.contribution for part in parts)))
    ranked = tuple(sorted(parts, key=lambda part: -abs(part.contribution)))
    return Explanation(piece.place(row), labels[output], margin, prediction, ranked)


def _of_features(model: Model, piece: Rows, row: int, output: int) -> list[Contribution]:
    tracer = tracer_of(model)
    trace = tracer.trace(next(tracer.stretches(piece, row, row + 1)))
    if len(trace.keys) == 0:
        return []
    _, firsts, which = np.unique(trace.keys, return_index=True, return_inverse=True)
    at, totals = np.sort(firsts), np.bincount(which, trace.block.values)[np.argsort(firsts)]
    signs, slots, names = np.where(trace.negated(at), -1.0, 1.0), trace.block.slots[at] + output, trace.names(at)
    values, weights = signs * totals, signs * model.table[slots, WEIGHT] + 0.0
    numbers = (each.tolist() for each in (values * weights + 0.0, weights, values, slots))
    return list(map(Contribution, map(names.at, range(len(at))), *numbers))


def _of_support_rows(model: Any, piece: Rows, row: int, output: int) -> list[Contribution]:
    if model.plan.update == "voted-perceptron":
        raise InputError("--update voted-perceptron scores by a vote, which is no sum of parts; `perceptron` does not")
    return [
        Contribution(f"training row {each.row + 1:,}", each.contribution, each.weight, each.similarity, row=each.row)
        for each in model.influences(piece.cut(row, row + 1), None, output)
    ]


def shape_of(model: Model, column: str, values: Any) -> F64:
    """A row for each value, with what it adds to each class's margin or to the only one. Crosses are left out."""
    refuse_kernels(model)
    numeric = {column_key(field.name): field for field in model.plan.encoder.fields if field.role == "number"}
    if (field := numeric.get(column_key(column))) is None:
        raise InputError(f"{quoted(column)} is not a numeric column of this model; {suggestion(column, numeric)}")
    records = [{field.name: math.nan if value is None else value} for value in values]
    if not records:
        return np.zeros((0, model.outputs))
    table = record_table(records, "values", lambda row: f"value {row + 1}")
    rows = Encoder("table", (field,)).rows(table, Request(Reading()))
    added = np.add.reduceat(model.weights_of(rows.hashes) * rows.values[:, None], rows.starts[:-1])
    return added[:, list(labelled_outputs(model))]
