"""One online pass: from a stream of Rows to a changed model."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from hashlearn.errors import InputError
from hashlearn.features.block import Block
from hashlearn.features.expand import Part
from hashlearn.features.targets import Targets, drop_negatives
from hashlearn.jobs.job import Job
from hashlearn.jobs.progress import Tally
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.state import IMPORTANCE, LOSS
from hashlearn.model.metrics import mean_loss
from hashlearn.model.model import Model
from hashlearn.parallel import ordered_map
from hashlearn.read.rows import Rows


class OnlinePass:
    def __init__(self, model: Model, job: Job) -> None:
        plan = model.plan
        self.model, self.tally = model, Tally()
        self.targets = Targets(plan.labelling, model.names, learning=True, skip_bad_rows=job.skip_bad_rows)
        self.progress, self.threads, self.hogwild, self.saving = (
            job.progress,
            job.threads,
            job.settings.hogwild,
            job.saving,
        )
        self._learner = OnlineLearner(plan.make_loss(), plan.make_rule(), plan.start, model.state())
        self._before = self._learner.state.sums.copy()
        self._first_row = model.rows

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
            **self.tally.report(),
        }

    def run(self, stream: Iterable[Rows], *, all_or_nothing: bool = False) -> None:
        """With `all_or_nothing`, every row is read and checked before any is learned."""
        plan = self.model.plan
        parts = list(self._parts(stream)) if all_or_nothing else self._parts(stream)

        def prepare(part: Part) -> tuple[Rows, Block]:
            block = plan.expander.expand(part)
            if self.hogwild:
                self._learner.learn_racing(block)
            return part.rows, block

        # Without crosses, expanding is so quick that it is best done just before learning, while the Block is in cache.
        threads = self.threads if plan.crosses or self.hogwild else 1
        seen = 0
        with closing(ordered_map(prepare, parts, threads, may_stall=threads > 1 and bool(self.saving))) as work:
            for rows, block in work:
                if not self.hogwild:
                    self._learner.learn(block)
                self._check_finite(rows)
                name, loss = self.progressive_loss
                self.progress.advance(rows.size, len(rows), f"{name.replace('_', ' ')} {loss:.5g}")
                seen += len(rows)
                if self.saving and seen % self.saving.every == 0:
                    self.saving.save(self.model)

    def _parts(self, stream: Iterable[Rows]) -> Iterator[Part]:
        plan = self.model.plan
        for rows in stream:
            rows, first = self.targets.apply(rows), self.tally.rows
            self.tally.add(rows)
            if plan.labelling.downsample < 1:
                rows = drop_negatives(rows, plan.labelling.downsample, plan.seed, self._first_row + first)
            # Of several saves that fall within these rows, only the last would outlive the next millisecond.
            cut = max(len(rows) - self.tally.rows % self.saving.every, 0) if self.saving else 0
            for first, last in (0, cut), (cut, len(rows)):
                if first < last:
                    yield from plan.expander.split(rows.cut(first, last))

    def _check_finite(self, rows: Rows) -> None:
        state = self._learner.state
        if not (np.isfinite(state.sums[LOSS]) and np.isfinite(state.intercepts[: state.outputs]).all()):
            raise InputError(
                f"{rows.place(0)}: soon after this row, --update {self.model.plan.update} diverged at --rate "
                f"{self.model.plan.rate:.3g}; lower the rate, or use --update normalized"
            )
