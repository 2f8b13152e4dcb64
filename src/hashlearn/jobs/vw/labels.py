"""From labels to targets and importances, as VW has them; but a label that it would misread is refused."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F64, Mask
from hashlearn.errors import quoted
from hashlearn.features.targets import Labelling, Targets
from hashlearn.jobs.vw.source import Lines
from hashlearn.model.vw_model import VwModel
from hashlearn.read.rows import Rows
from hashlearn.vw_flags import Options


class Batch(NamedTuple):
    rows: Rows  # labelled with ±1, a class from 0, or an amount
    held_out: Mask
    first_class: int  # how the class 0 is spelled

    def cut(self, first: int, rows: Rows) -> "Batch":
        """For the `rows` that were cut from these, from `first` on."""
        return Batch(rows, self.held_out[first : first + len(rows)], self.first_class)


class Labels:
    """Must see the rows in order."""

    def __init__(self, model: VwModel, options: Options) -> None:
        self._model, self._options = model, options
        self._class_weights = {label: weight for each in options.classweight for label, weight in each.items()}
        self._negative: float | None = None
        amounts = Labelling("regression", counts_only=model.plan.loss == "poisson")
        self._amounts = Targets(amounts, [], learning=False, skip_bad_rows=False)
        self.holds_out = not options.holdout_off and (options.passes > 1 or options.holdout_after > 0)

    def batches(self, lines: Lines) -> list[Batch]:
        rows, numbers = lines
        options, task, labels = self._options, self._model.plan.task, lines.rows.labels
        weights, held_out = rows.weights, np.zeros(len(rows), np.bool_)
        if self.holds_out:
            after = options.holdout_after
            held_out = (numbers > after if after else numbers % options.holdout_period == 0) & ~np.isnan(labels)
        for label, weight in () if options.testonly else self._class_weights.items():
            is_class = labels <= 0 if task == "binary" and label in (0, -1) else np.trunc(labels) == label
            weights = np.where(is_class & ~held_out, rows.weights * weight, weights)
        if task == "multiclass":
            return self._by_class(replace(rows, weights=weights), held_out)
        # VW's labels are float32, and a prediction that is clipped to one must equal it.
        targets = self._signs(rows) if task == "binary" else self._amounts.apply(rows).labels.astype(np.float32)
        return [Batch(replace(rows, labels=targets.astype(np.float64), weights=weights), held_out, 0)]

    def _signs(self, rows: Rows) -> F64:
        labels = rows.labels
        if self._negative is None and (labels <= 0).any():
            self._negative = 0.0 if labels[(labels <= 0).argmax()] == 0 else -1.0
        is_negative = labels == (self._negative or 0.0)
        needs = "--binary" if self._options.binary else f"the {self._model.plan.loss or 'logistic'} loss"
        _refuse(rows, ~is_negative & (labels != 1), f"does not suit {needs}, which takes 1 and either -1 or 0")
        return np.where(is_negative, -1.0, labels)

    def _by_class(self, rows: Rows, held_out: Mask) -> list[Batch]:
        """Classes count from 1, unless a 0 comes before the last class does; then they count from 0, from there on."""
        model, labels, classes, switch = self._model, rows.labels, self._model.outputs, 0
        rows.reject(
            rows.offsets != 0, lambda _: "under --oaa a row has a class and an importance, but no base", skip=False
        )
        if model.first_class is None and (telling := (labels == 0) | (labels == classes)).any():
            model.number_classes_from(int(labels[telling.argmax()] != 0))
            switch = int(telling.argmax()) * (model.first_class == 0)
        first = int(model.first_class != 0)
        targets = labels - first
        is_class = (targets >= 0) & (targets < classes) & (targets == np.trunc(targets))
        _refuse(rows, ~is_class, f"is not a class of --oaa {classes}, which has {first} to {classes - 1 + first}")
        targets[:switch] -= 1
        rows = replace(rows, labels=targets)
        early = [Batch(rows.cut(0, switch), held_out[:switch], 1)] if switch else []
        return [*early, Batch(rows.cut(switch, len(rows)), held_out[switch:], first)]


def _refuse(rows: Rows, bad: Mask, cause: str) -> None:
    rows.reject(
        bad & ~np.isnan(rows.labels), lambda row: f"the label {quoted(rows.label_text(row))} {cause}", skip=False
    )
