"""Running a model over data: its margins, and its metrics."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from hashlearn.arrays import F64
from hashlearn.cluster.communicator import Communicator, gathered_json
from hashlearn.errors import InputError
from hashlearn.features.targets import Targets
from hashlearn.jobs.matrix_scoring import margins_in_place
from hashlearn.jobs.progress import Progress, Tally, merged_notes
from hashlearn.model.metrics import Metrics
from hashlearn.model.model import Model
from hashlearn.parallel import available_threads
from hashlearn.read.data import Data
from hashlearn.read.encoder import Request
from hashlearn.read.rows import Rows
from hashlearn.read.stream import Stream

Result = TypeVar("Result")


class Scoring:
    """One pass of a model over some data. `columns` names what to read besides the features and the offset."""

    def __init__(self, model: Model, data: Data, threads: int | None, progress: Progress | None = None, **columns: Any):
        self.model, self.tally = model, Tally()
        self._progress = progress or Progress()
        plan = model.plan
        self._request = Request(data.reading, offset=plan.encoder.offset, groups=plan.expander.needs_groups, **columns)
        self.stream = Stream(data, plan.encoder.needs(self._request), threads or available_threads())

    def map(self, stage: str, work: Callable[[Rows, F64], Result], *, may_be_empty: bool = False) -> Iterator[Result]:
        """`work` gets each piece's rows and margins, on any thread. Its results come back in order."""
        model = self.model
        _ = model.table  # built once, before the threads ask for it

        def score(rows: Rows) -> tuple[Rows, Result]:
            return rows, work(rows, model.margins(rows))

        self._progress.stage(stage, self.stream.data.size)
        with closing(self.stream.map(model.plan.encoder, self._request, score)) as scored:
            for rows, result in scored:
                self.tally.add(rows)
                self._progress.advance(rows.size, len(rows))
                yield result
        if self.tally.rows == 0 and not may_be_empty:
            raise InputError(f"{self.stream.data.name}: there are no rows; the file is empty")


def margins_of(model: Model, data: Data, threads: int | None) -> F64:
    """A row of raw scores for each row; NaN for one that was skipped."""
    if (margins := margins_in_place(model, data, threads or available_threads())) is not None:
        return margins
    parts = Scoring(model, data, threads).map(
        "", lambda rows, margins: np.where(rows.skipped[:, None], np.nan, margins)
    )
    if model.is_linear:
        return np.concatenate(list(parts))
    from hashlearn.blas import blas_threads

    with blas_threads(1):
        return np.concatenate(list(parts))


def evaluate(
    model: Model,
    data: Data,
    threads: int | None = None,
    progress: Progress | None = None,
    label: str | None = None,
    weight: str | None = None,
    cluster: Communicator | None = None,
    watch: Callable[[F64, F64, F64], None] = lambda *_: None,
) -> dict[str, Any]:
    """`label` and `weight` name columns other than those of training. Without the latter, rows count alike.

    `watch` sees the margins, targets and weights of the rows that count, in order.
    """
    encoder = model.plan.encoder
    if (label or weight) and encoder.kind != "table":
        raise InputError(f"--{'label' if label else 'weight'} is for tables, and this model did not learn from one")
    if not model.plan.loss and model.plan.task != "multiclass":
        raise InputError("a VW model does not record its loss; name it with --loss, or with load(path, loss=...)")
    optional = () if weight else (encoder.weight,)
    label = label or (encoder.label if getattr(data, "labels", None) is None else None)  # arguments come first
    weight = weight or (encoder.weight if getattr(data, "weights", None) is None else None)
    scoring = Scoring(model, data, threads, progress, label=label, weight=weight, optional=optional)
    # A class whose rows all had the weight zero has a name, but no output.
    names = model.learned_names
    targets = Targets(model.plan.labelling, names, learning=False, skip_bad_rows=data.reading.skip_bad_rows)

    def measure(rows: Rows, margins: F64) -> tuple[Metrics, list[F64]]:
        labelled = targets.apply(rows)
        rows.skipped, rows.labels, usable = labelled.skipped, labelled.labels, labelled.usable
        counted = [part.compress(usable, axis=0) for part in (margins, rows.labels, rows.weights)]
        return Metrics.of(model, *counted), counted

    metrics = Metrics()
    for part, counted in scoring.map("evaluating", measure, may_be_empty=cluster is not None):
        metrics.merge(part)
        watch(*counted)
    notes: dict[str, Any] = scoring.tally.report()
    if cluster is not None:
        metrics.pool(cluster)
        notes = merged_notes(gathered_json(cluster, notes))
    if metrics.rows == 0:
        hint = "; name its column with --label" if encoder.kind == "table" and not (label or encoder.label) else ""
        raise InputError(f"{data.name}: no row has a usable label to evaluate against{hint}")
    return {"rows": metrics.rows, **metrics.result(), **notes}
