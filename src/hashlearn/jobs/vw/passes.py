"""Passes over the data: each row is predicted, reported, and, unless it is held out, learned."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hashlearn.errors import InputError
from hashlearn.features.block import Block
from hashlearn.features.expand import Part
from hashlearn.jobs.vw.labels import Batch, Labels
from hashlearn.jobs.vw.log import Log, Scored
from hashlearn.jobs.vw.source import Source
from hashlearn.jobs.vw.text import prediction_lines
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.vw_classes import OneAgainstAll, WrongClass
from hashlearn.model.model import LINKS
from hashlearn.model.vw_model import VwModel, settle_penalties
from hashlearn.parallel import available_threads, ordered_map
from hashlearn.read.rows import Rows
from hashlearn.vw_flags import Options

_SCORES_AT_ONCE = 1 << 20


@dataclass
class Passes:
    model: VwModel
    options: Options
    source: Source
    log: Log
    predictions: BinaryIO | None
    raw_predictions: BinaryIO | None
    watch: Callable[[Rows], None] | None  # sees each row once, as it was parsed

    def __post_init__(self) -> None:
        self.labels, self.threads = Labels(self.model, self.options), available_threads()
        self.rows = self.labelled = 0

    def batches(self) -> Generator[Batch, None, None]:
        is_first = not self.source.is_cached or not self.rows
        expands = self.model.plan.expander.needs_groups
        # With crosses or grams, parsing is the lesser part, and its threads would only push the others aside.
        with closing(self.source.read(max(self.threads // 2, 1) if expands else self.threads)) as read:
            for lines in read:
                if is_first:
                    self.rows += len(lines.rows)
                    self.labelled += int(np.count_nonzero(~np.isnan(lines.rows.labels)))
                    if self.watch:
                        self.watch(lines.rows)
                for first in range(0, len(lines.rows), most := _SCORES_AT_ONCE // self.model.outputs):
                    yield from self.labels.batches(lines.cut(first, min(first + most, len(lines.rows))))

    def run(self) -> VwModel:
        """Returns the model to keep: that of the best pass if the holdout ends the run, else the last."""
        options, log, best = self.options, self.log, self.model
        for number in range(options.passes):
            if options.testonly:
                self.predict()
            else:
                self._learn(options.decay_learning_rate**number)
            if self.labels.holds_out and log.passes - log.best_pass == options.early_terminate:
                return best
            if self.labels.holds_out and log.best_pass == log.passes <= options.passes - options.early_terminate:
                best = self.model.as_it_stands()
        return self.model

    def predict(self) -> None:
        model = self.model
        _ = model.table  # built once, before the threads ask for it

        def score(batch: Batch, block: Block) -> Scored:
            margins = model.block_margins(block)
            return Scored(batch, np.diff(block.starts), margins, model.clipped(margins))

        self._sweep(score, lambda scored: scored)

    def _learn(self, decay: float) -> None:
        model, plan, state = self.model, self.model.plan, self.model.state()
        loss, one_output = plan.make_loss(), state._replace(intercepts=state.intercepts[:1])

        def prepare(batch: Batch, block: Block) -> tuple[Scored, OnlineLearner, Block]:
            assert model.lengths is not None
            rule = plan.rule(model.totals, model.lengths, len(batch.rows), decay)
            learner = OnlineLearner(loss, rule, 0.0, one_output)
            if plan.task == "multiclass":
                learner = OnlineLearner(WrongClass(), OneAgainstAll.of(rule, loss), 0.0, one_output)
            scored = Scored(batch, np.diff(block.starts), rule.margins, rule.predictions)
            return scored, learner, block._replace(targets=np.where(batch.held_out, np.nan, block.targets))

        def learn(prepared: tuple[Scored, OnlineLearner, Block]) -> Scored:
            scored, learner, block = prepared
            learner.learn(block)
            if not np.isfinite(scored.margins).all():
                row = int(np.isfinite(scored.margins).all(axis=1).argmin())
                raise InputError(f"{scored.batch.rows.place(row)}: the weights have overflowed by this row; lower -l")
            return scored

        self._sweep(prepare, learn)
        if self.options.predict_only_model and (plan.l1 or plan.l2) and not self.options.ftrl:
            settle_penalties(model.totals, state.table)

    def _sweep(self, prepare: Callable[[Batch, Block], object], finish: Callable[..., Scored]) -> None:
        """`prepare` runs on any thread, and `finish` in order."""
        expander = self.model.plan.expander

        def parts(batches: Iterator[Batch]) -> Iterator[tuple[Batch, Part]]:
            for batch in batches:
                first = 0
                for part in expander.split(batch.rows):
                    yield batch.cut(first, part.rows), part
                    first += len(part.rows)

        def expand(item: tuple[Batch, Part]) -> object:
            return prepare(item[0], expander.expand(item[1]))

        # While the threads parse plain rows, expanding is so quick that it is best done just before learning.
        threads = self.threads if expander.needs_groups or self.source.is_cached else 1
        may_stall = threads > 1 and self.source.may_stall and not self.source.is_cached
        with closing(ordered_map(expand, parts(self.batches()), threads, may_stall=may_stall)) as work:
            for scored in map(finish, work):
                self._write(scored)
                self.log.add(scored)
        self.log.end_pass()

    def _write(self, scored: Scored) -> None:
        options, tags, first_class = self.options, scored.batch.rows.ids, scored.batch.first_class
        if self.predictions:
            self.predictions.write(prediction_lines(scored.answers(options), tags, first_class).data)
            self.predictions.flush()
        if self.raw_predictions:
            raw = LINKS[options.link](scored.predictions) if options.oaa else scored.margins
            self.raw_predictions.write(prediction_lines(raw, tags, first_class, indent=True).data)
            self.raw_predictions.flush()
