"""The losses of a run, and VW's table and summary of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F64, I64, Mask
from hashlearn.jobs.vw.labels import Batch
from hashlearn.model.metrics import row_losses
from hashlearn.model.model import LINKS
from hashlearn.model.vw_model import VwModel, probabilities
from hashlearn.vw_flags import Options

_HEADING = """\
average  since         example        example        current        current  current
loss     last          counter         weight          label        predict features"""
# What a row adds to the totals. A row that is held out adds only to the last two.
_ROWS, _WEIGHT, _LABELLED, _LOSS, _HELD, _HELD_LOSS = range(6)


class Scored(NamedTuple):
    batch: Batch
    sizes: I64  # of each row, crosses included
    margins: F64  # by output
    predictions: F64  # the same, clipped

    def answers(self, options: Options) -> F64:
        """What -p prints."""
        if options.probabilities:
            return probabilities(self.predictions)
        if options.oaa:
            return np.asarray(self.predictions.argmax(axis=1, keepdims=True) + self.batch.first_class, np.float64)
        return np.where(self.predictions > 0, 1.0, -1.0) if options.binary else LINKS[options.link](self.predictions)


@dataclass
class Log:
    model: VwModel
    options: Options
    tell: Callable[[str], None] | None

    def __post_init__(self) -> None:
        self.passes, self.best_pass, self._best_loss = 0, 0, math.inf
        self._totals, self._at_last_line, self._at_last_pass = np.zeros((3, 6))
        self._label_sum = self._log_loss = 0.0
        self._features, self._due = 0, float(self.options.progress if isinstance(self.options.progress, int) else 1)
        if self.tell:
            self.tell(_HEADING)

    def add(self, scored: Scored) -> None:
        rows, held_out = scored.batch.rows, scored.batch.held_out
        if self.tell is None:  # only the holdout's loss is of any use
            if held_out.any():
                weights = rows.weights[held_out]
                self._totals[_HELD:] += weights.sum(), weights @ self._losses(scored, held_out)
            return
        labelled, losses = ~np.isnan(rows.labels), np.zeros(len(rows))
        losses[labelled] = self._losses(scored, labelled)
        weights, held = rows.weights * ~held_out, rows.weights * held_out
        added = np.array([~held_out, weights, weights * labelled, weights * losses, held, held * losses])
        if self._totals[_WEIGHT] + weights.sum() >= self._due:
            self._tell_rows(scored, self._totals[:, None] + added.cumsum(axis=1))
        self._totals += added.sum(axis=1)
        self._features += int(scored.sizes @ ~held_out)
        if self.options.probabilities:
            right = probabilities(scored.predictions[labelled])[
                np.arange(labelled.sum()), rows.labels[labelled].astype(int)
            ]
            self._log_loss -= float(weights[labelled] @ np.log(right))
        elif not self.options.oaa:
            self._label_sum += float(weights[labelled] @ rows.labels[labelled])

    def end_pass(self) -> None:
        self.passes += 1
        weight, loss = (self._totals - self._at_last_pass)[_HELD:]
        self._at_last_pass = self._totals.copy()
        if (mean := float(np.float32(loss / weight if weight else 1e38))) < self._best_loss:
            self.best_pass, self._best_loss = self.passes, mean

    def finish(self, holds_out: bool, passes: int) -> None:
        if self.tell is None:
            return
        totals, rows = self._totals, int(self._totals[_ROWS])
        loss = self._mean(totals[_LOSS], totals[_LABELLED])
        if holds_out:
            loss = self._mean(self._best_loss, 1) + " h" if totals[_HELD] else "undefined (no holdout)"
        counts = [f"number of examples per pass = {rows // self.passes}", f"passes used = {passes}"]
        lines = ["", "finished run", *(counts if passes > 1 else [f"number of examples = {rows}"])]
        lines += [f"weighted example sum = {totals[_WEIGHT]:f}", f"weighted label sum = {self._label_sum:f}"]
        lines += [f"average loss = {loss}"]
        if self.options.probabilities:
            lines += [f"average multiclass log loss = {self._mean(self._log_loss, totals[_LABELLED])}"]
        if holds_out and not totals[_HELD] and 1 < passes < self.options.passes:
            self.tell("No row was held out, so no pass could beat the first, which is kept; --holdout_off avoids that.")
        self.tell("\n".join([*lines, f"total feature number = {self._features}"]))

    def _losses(self, scored: Scored, chosen: Mask) -> F64:
        predictions, targets = scored.predictions[chosen], scored.batch.rows.labels[chosen]
        if self.options.oaa:
            return np.asarray(predictions.argmax(axis=1) != targets, np.float64)
        if self.options.binary:
            return np.asarray((predictions[:, 0] > 0) != (targets > 0), np.float64)
        if not self.model.plan.loss:
            return np.full(len(targets), np.nan)
        return self.model.plan.loss_factor * row_losses(self.model, predictions, targets)

    @staticmethod
    def _mean(loss: float, weight: float) -> str:
        return f"{loss / weight:f}" if weight > 0 and math.isfinite(loss) else "n.a."

    def _tell_rows(self, scored: Scored, running: F64) -> None:
        """`running` has the totals after each row."""
        assert self.tell is not None
        options, labels, step = self.options, scored.batch.rows.labels, self.options.progress
        answers = scored.answers(Options(options.given | {"probabilities": False}))[:, 0]
        spelled = "{:.0f}" if options.oaa else "{:.4f}"
        shows_holdout = self.passes > 0 and self._at_last_pass[_HELD] > 0
        columns = [_HELD_LOSS, _HELD] if shows_holdout else [_LOSS, _LABELLED]
        lines, row = [], -1
        while (row := max(int(running[_WEIGHT].searchsorted(self._due)), row + 1)) < len(labels):
            now = running[:, row]
            label = "unknown" if math.isnan(labels[row]) else spelled.format(labels[row] + scored.batch.first_class)
            lines.append(
                f"{self._mean(*now[columns]):<8} {self._mean(*(now - self._at_last_line)[columns]):<8} "
                f"{now[_ROWS]:12.0f} {now[_WEIGHT]:14.1f} {label:>14} {spelled.format(answers[row]):>14} "
                f"{scored.sizes[row]:8}{' h' * bool(shows_holdout)}"
            )
            self._at_last_line = now
            self._due = now[_WEIGHT] + step if isinstance(step, int) else now[_WEIGHT] * step
        if lines:
            self.tell("\n".join(lines))
