"""One online pass: from a stream of Rows to a changed model."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from hashlearn.errors import InputError
from hashlearn.features.block import Block
from hashlearn.features.expand import Part
from hashlearn.features.targets import Targets, drop_negatives
from hashlearn.jobs.job import Job
from hashlearn.jobs.progress import Tally
from hashlearn.learn.curve import due_point, learn_in_stretches
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.perceptron import MISTAKES, Perceptron, findings
from hashlearn.learn.state import IMPORTANCE, LOSS, OFFERED
from hashlearn.model.metrics import mean_loss
from hashlearn.model.model import Model
from hashlearn.parallel import has_spare_threads, ordered_map
from hashlearn.read.rows import Rows
from hashlearn.settings import PERCEPTRONS

_ROWS_OF_A_CLASS = 100
_SORTED = (
    "the rows are sorted by label, so an online pass has mostly learned the last class, whatever its loss says; "
    "shuffle them, or use the default solver"
)


class OnlinePass:
    def __init__(self, model: Model, job: Job) -> None:
        plan = model.plan
        self.model, self._job, self.tally = model, job, Tally()
        self.targets = Targets(plan.labelling, model.names, learning=True, skip_bad_rows=job.skip_bad_rows)
        self._learner = OnlineLearner(plan.make_loss(), plan.make_rule(), plan.start, model.state())
        self._before = self._learner.state.sums.copy()
        self._first_row, self._mistakes = model.rows, self._learner.state.counts[MISTAKES]
        self._has_offsets = False
        self._label_changes, self._last_label = -1, math.nan
        self.groups: dict[str, None] = {}  # the columns or namespaces that it has met

    @property
    def progressive_loss(self) -> tuple[str, float]:
        """Each row was scored before it was learned, so this estimates the loss on new rows."""
        sums = self._learner.state.sums - self._before
        return mean_loss(self.model.plan.loss, float(sums[LOSS]), float(sums[IMPORTANCE]))

    def report(self) -> dict[str, Any]:
        name, loss = self.progressive_loss
        return {
            "rows": self.model.rows - self._first_row,
            "measured_on": "progressive",
            name: loss,
            **self.findings(),
            **self.tally.report(),
            **({"warning": _SORTED} if self._are_labels_sorted else {}),
        }

    @property
    def _are_labels_sorted(self) -> bool:
        is_one_pass = (self._job.settings.passes or 1) == 1
        return is_one_pass and 0 < self._label_changes < len(self.model.names) <= self.tally.rows // _ROWS_OF_A_CLASS

    def findings(self, *, has_separated: bool = False) -> dict[str, float]:
        rule, state = self._learner.rule, self._learner.state
        return findings(rule, state, has_separated=has_separated) if isinstance(rule, Perceptron) else {}

    @property
    def has_separated(self) -> bool:
        """This was a perceptron's pass without a mistake, so further ones would change nothing."""
        return isinstance(self._learner.rule, Perceptron) and self._learner.state.counts[MISTAKES] == self._mistakes

    def finish_early(self, passes: int) -> dict[str, Any]:
        """Let the separator count in the average for the passes that are left. Returns what to report."""
        sums, job = self._learner.state.sums, self._job
        sums[IMPORTANCE] += (sums[IMPORTANCE] - self._before[IMPORTANCE]) * ((job.settings.passes or 1) - passes)
        # The bound knows nothing of offsets, nor of rows that a resumed model saw before.
        is_bounded = job.resume is None and not self._has_offsets
        return self.findings(has_separated=is_bounded) | {"stopped": "a pass made no mistake"}

    def run(self, stream: Iterable[Rows]) -> None:
        self._learn(self._parts(stream))

    def run_or_undo(self, stream: Iterable[Rows]) -> None:
        """An error leaves the model as it was. Holds all the rows in memory, to check them before learning any."""
        names, state = list(self.model.names), self._learner.state
        totals = [part.copy() for part in state[1:]] if self.model.plan.update in ("sgd", *PERCEPTRONS) else []
        offered, touched = state.counts[OFFERED], np.zeros(0, np.intp)
        cells, curve = state.table[touched], self.model.curve
        try:
            parts = list(self._parts(stream))
            if totals:  # the rules that can diverge
                slots = np.unique(np.concatenate([self.model.plan.expander.expand(part).slots for part in parts]))
                touched = slots[:, None] + np.arange(len(self.model.names) if len(state.intercepts) > 1 else 1)
                cells = state.table[touched]
            self._learn(parts)
        except InputError:
            self.model.names[:], state.counts[OFFERED], state.table[touched] = names, offered, cells
            self.model.curve = curve
            for part, before in zip(state[1:], totals, strict=False):
                part[:] = before
            raise

    def _learn(self, parts: Iterable[Part]) -> None:
        job, expander, hogwild = self._job, self.model.plan.expander, self._job.settings.hogwild

        def prepare(part: Part) -> tuple[Rows, Block]:
            block = expander.expand(part)
            if hogwild:
                self._learner.learn_racing(block)
            return part.rows, block

        # Without crosses, expanding is so quick that it is best done just before learning, while the Block is in cache.
        threads = job.threads if expander.is_costly or hogwild else 1 + has_spare_threads(job.threads)
        seen = 0
        with closing(ordered_map(prepare, parts, threads, may_stall=threads > 1 and job.data.may_stall)) as work:
            for rows, block in work:
                self._learn_noting_curve(block)
                self._check_finite(rows)
                name, loss = self.progressive_loss
                job.progress.advance(rows.size, len(rows), f"{name.replace('_', ' ')} {loss:.5g}")
                seen += len(rows)
                if job.saving and seen % job.saving.every == 0:
                    job.saving.save(self.model)

    def _learn_noting_curve(self, block: Block) -> None:
        state, noted = self._learner.state, self.model.curve.get("rows", [])
        if self._job.settings.hogwild:  # the threads have learned it already
            points = due_point(state, noted)
        else:
            points = list(learn_in_stretches(self._learner.learn, state, block))
        if points:
            self.model.curve = self.model.curve | {"rows": noted + points}

    def _parts(self, stream: Iterable[Rows]) -> Iterator[Part]:
        plan, saving, counts = self.model.plan, self._job.saving, self._learner.state.counts
        for rows in map(self.targets.apply, stream):
            self.tally.add(rows)
            self._label_changes += int(np.count_nonzero(np.diff(rows.labels, prepend=self._last_label)))
            self._last_label = rows.labels[-1] if len(rows) else self._last_label
            self.groups.update(dict.fromkeys(rows.group_names))
            self._has_offsets |= plan.gives_scores and bool(rows.offsets.any())
            if plan.labelling.downsample < 1:
                before = int(counts[OFFERED])
                counts[OFFERED] += np.count_nonzero(rows.usable)
                rows = drop_negatives(rows, plan.labelling.downsample, plan.seed, before)
                if plan.expander.is_costly:
                    rows = replace(rows, skipped=~rows.usable).emptied()
            # Of several saves that fall within these rows, only the last would outlive the next millisecond.
            cut = max(len(rows) - self.tally.rows % saving.every, 0) if saving else 0
            for first, last in (0, cut), (cut, len(rows)):
                if first < last:
                    yield from plan.expander.split(rows.cut(first, last))

    def _check_finite(self, rows: Rows) -> None:
        state, plan = self._learner.state, self.model.plan
        if not (np.isfinite(state.sums[LOSS]) and np.isfinite(state.intercepts[: state.outputs]).all()):
            other_rule = "" if plan.update == "normalized" else ", or use --update normalized"
            raise InputError(
                f"{rows.place(0)}: soon after this row, --update {plan.update} diverged at --rate {plan.rate:.3g}; "
                f"lower the rate{other_rule}"
            )
