"""What the report is made from: two passes over the data, in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.explain.index import Index
from hashlearn.explain.indexing import build_index
from hashlearn.jobs.progress import Progress
from hashlearn.jobs.scoring import evaluate
from hashlearn.model.model import Model
from hashlearn.read.data import Data
from hashlearn.read.rows import Rows
from hashlearn.settings import MAX_CLASSES

_SAMPLE_CELLS = 1 << 21
_CLASSES_SHOWN = 24


class Sample:
    """Every row while they are few, and then a fair share of them."""

    def __init__(self) -> None:
        self.share = 1.0
        self._parts: list[F64] = []
        self._cells = 0
        self._random = np.random.default_rng(0)

    def add(self, rows: F64) -> None:
        self._parts.append(rows[self._random.random(len(rows)) < self.share])
        self._cells += self._parts[-1].size
        while self._cells > _SAMPLE_CELLS:
            kept = self.rows
            self._parts, self.share = [kept[self._random.random(len(kept)) < 0.5]], self.share / 2
            self._cells = self._parts[0].size

    @property
    def rows(self) -> F64:
        self._parts = [np.concatenate(self._parts)]
        return self._parts[0]


@dataclass
class Findings:
    model: Model
    metrics: dict[str, Any] = field(default_factory=dict)
    index: Index | None = None
    outcomes: Sample = field(default_factory=Sample)  # a row's prediction, what came true, and its weight
    confusion: Counter[tuple[int, int]] = field(default_factory=Counter)  # rows by true and predicted output
    class_weights: F64 = field(default_factory=lambda: np.zeros(MAX_CLASSES))  # of the rows, by true output
    numbers: Sample = field(default_factory=Sample)  # of the numeric columns

    @property
    def numeric_columns(self) -> dict[str, int]:
        return {field.name: at for at, field in enumerate(self.model.plan.encoder.scalars) if field.role == "number"}

    @property
    def commonest_outputs(self) -> list[int]:
        """As many as the page shows."""
        return list(np.argsort(-self.class_weights[: self.model.outputs], kind="stable")[:_CLASSES_SHOWN].tolist())

    def note_outcomes(self, margins: F64, targets: F64, weights: F64) -> None:
        """Of many classes, the prediction is the likeliest one's probability, and it comes true or not."""
        task, predicted = self.model.plan.task, self.model.link(margins).max(axis=1)
        if task == "regression":
            self.outcomes.add(np.column_stack([predicted, targets, weights]))
            return
        truths, guesses = (
            (targets, margins.argmax(axis=1)) if task == "multiclass" else (targets > 0, margins[:, 0] > 0)
        )
        self.outcomes.add(np.column_stack([predicted, truths == guesses if task == "multiclass" else truths, weights]))
        self.class_weights += np.bincount(truths.astype(np.int64), weights, MAX_CLASSES)
        pairs, counts = np.unique(truths.astype(np.int64) << 32 | guesses, return_counts=True)
        self.confusion.update(
            {divmod(pair, 1 << 32): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)}
        )

    def note_numbers(self, piece: Rows) -> None:
        if columns := list(self.numeric_columns.values()):
            self.numbers.add(piece.origins.atoms.numbers[columns].T[~piece.skipped])


def gather(
    model: Model, data: Data, threads: int | None, progress: Progress | None, label: str | None, weight: str | None
) -> Findings:
    if data.may_stall:
        raise InputError(f"{data.name}: the report reads its data twice, so it needs files and not a pipe")
    findings = Findings(model)
    findings.metrics = evaluate(model, data, threads, progress, label, weight, watch=findings.note_outcomes)
    if model.is_linear:
        findings.index = build_index(model, data, threads, progress, watch=findings.note_numbers)
    return findings
