"""The hybrid solver: an online pass over the cache, then L-BFGS from where that ended."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np

from hashlearn.cache.rows import RowCache
from hashlearn.cache.shelf import Shelf
from hashlearn.features.block import Block
from hashlearn.features.targets import Names, Targets
from hashlearn.jobs import caching, planning, preparing, validation
from hashlearn.jobs.checkpoint import Checkpoint
from hashlearn.jobs.job import Interrupted, Job, Trained
from hashlearn.jobs.passes import Examples, Expanded, Shelved
from hashlearn.learn import tuning
from hashlearn.learn.handover import Handover
from hashlearn.learn.lbfgs import CONVERGED, PASS_LIMIT, Iterate, Minimiser
from hashlearn.learn.losses import Quantile
from hashlearn.learn.moments import Moments
from hashlearn.learn.objective import Objective, Penalty, Problem, Weights
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.rules import SQUARES, WEIGHT
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.state import IMPORTANCE, LABEL_UNITS, LOSS, SQUARED_LENGTH, State
from hashlearn.learn.sweep import Batches, Sweeper
from hashlearn.model.metrics import mean_loss
from hashlearn.model.model import Model
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot
from hashlearn.team import Team

DEFAULT_TOLERANCE = 1e-4
DEFAULT_PASSES, PASSES_FOR_A_GIVEN_TOLERANCE = 50, 1000
_PATIENCE = 5


class Hybrid:
    """One run. The steps are in `_run`, in order."""

    def __init__(self, job: Job, cache: RowCache, plan: Plan, names: Names) -> None:
        self.job, self.cache, self.plan, self.names = job, cache, plan, names
        self.outputs = len(names) if plan.task == "multiclass" else 1
        self.targets = Targets(plan.labelling, names, learning=True, skip_bad_rows=job.skip_bad_rows)
        self.resources = ExitStack()

    def run(self) -> Trained:
        with self.resources:
            self.team = self.resources.enter_context(closing(Team(self.job.threads)))
            return self._run()

    @property
    def examples(self) -> Examples:
        return Examples(self.cache, self.plan, self.targets, self.plan.labelling.downsample)

    def _run(self) -> Trained:
        job, settings = self.job, self.job.settings
        self.targets.check_class_weights()
        self.checkpoint = job.checkpoint and Checkpoint(
            job.checkpoint, self.cache, self.plan, (settings.rate, settings.l2)
        )
        self.plan = preparing.with_idf(self.examples, job)
        self.watch = job.validation and validation.Validation(job, self.plan, self.names, _PATIENCE)
        if self.watch:
            self.resources.callback(self.watch.cache.close)
        self.survey = preparing.survey(self.examples, self.outputs, job)
        sample = self.survey.sample
        self.baseline = tuning.baseline(
            self.plan.make_loss(), self.outputs, sample.labels, sample.weights, sample.offsets
        )
        mean_label = float(np.average(sample.labels, weights=sample.weights))
        self.shape = Shape(self.plan.make_loss(), self.outputs, mean_label, self.baseline.mean_loss)

        start, loss_there = self._settle()
        online = start is None and job.solver == "hybrid"
        blocks, moments, state = self._first_pass(online)
        self.survey = self.survey._replace(sample=sample.cut(0, 1))
        numbering = self.survey.numbering
        sweeper = Sweeper(numbering.size, self.outputs, numbering.hot, len(blocks), self.team)
        self.problem = Problem(blocks, moments.sizes(job.cluster), self.outputs, sweeper, self.team, job.cluster)
        if state is not None:
            start, loss_there = self._averaged(state)
        del moments, state, sample
        return self._minimise(start or self._zero(), loss_there)

    def _zero(self) -> Weights:
        return Weights(np.zeros(self.survey.numbering.size, np.float32), np.full(self.outputs, self.baseline.start))

    def _settle(self) -> tuple[Weights | None, float]:
        """Finish the Plan. Returns better weights to start from than an online pass would give, if any; and their loss."""
        if self.checkpoint and (saved := self.checkpoint.model):
            self.plan, learned = saved.plan, saved.learned
            assert isinstance(learned, Snapshot)
            weights = self._zero()._replace(intercepts=learned.intercepts[:, WEIGHT].copy())
            weights.by_number[self.survey.numbering.numbers] = learned.cells[:, WEIGHT]
            self.job.progress.tell(f"Continuing from pass {self.checkpoint.passes} of the checkpoint.")
            return weights, float(learned.sums[LOSS] / learned.sums[IMPORTANCE])
        job = self.job
        self.plan = planning.tune(self.plan, len(self.names), [self.survey.sample], job)
        if not job.settings.chooses_l2:
            return None, self.baseline.mean_loss
        choice = preparing.choose_penalty(self.plan, self.survey, self.shape, self.baseline, self.team, job)
        self.plan = replace(self.plan, l2=choice.l2)
        return choice.weights if len(choice.weights.intercepts) and job.solver == "hybrid" else None, choice.mean_loss

    def _first_pass(self, online: bool) -> tuple[Batches, Moments, State | None]:
        """Number the Blocks, measure their features and learn online, all in one sweep over the shuffled batches."""
        job, plan, numbering, examples = self.job, self.plan, self.survey.numbering, self.examples
        shelf, places = self._shelf_for_blocks(), []
        moments = Moments(numbering.size, self.outputs)
        state = plan.fresh_state(len(self.names), numbering.size + 1) if online else None
        learner = state and OnlineLearner(plan.make_loss(), plan.make_rule(), plan.start, state)

        def prepare(block: Block) -> tuple[Block, int]:
            block = numbering.apply(block)
            if learner and job.settings.hogwild:
                learner.learn_racing(block)
            return block, -1 if shelf is None else shelf.add(list(block))

        order = np.random.default_rng(plan.seed).permutation(len(examples)).tolist()
        job.progress.stage("learning" if online else "measuring", self.survey.rows)
        try:
            with closing(examples.map(prepare, map(examples.__getitem__, order), job.threads)) as prepared:
                for block, place in prepared:
                    places.append(place)
                    moments.add(block)
                    if learner and not job.settings.hogwild:
                        learner.learn(block)
                    job.progress.advance(len(block.weights), len(block.weights))
        except KeyboardInterrupt:
            if state is None or not places:
                raise
            rest = (state.intercepts[: self.outputs], state.counts, state.sums)
            raise Interrupted(
                Model(plan, self.names, Snapshot(numbering.slots, state.table[numbering.numbers], *rest))
            ) from None
        if shelf is None:
            return Expanded(examples, numbering), moments, state
        self.cache.close()
        return Shelved(shelf, places), moments, state

    def _shelf_for_blocks(self) -> Shelf | None:
        """Finished Blocks make a pass twice as quick. They are kept unless crosses make them too many."""
        size, memory = 8 * self.survey.features + 32 * self.survey.rows, caching.memory_for(self.job.data)
        shelf = self.resources.enter_context(
            closing(Shelf(memory if size <= memory else 0, folder=self.job.cache_folder))
        )
        fits = self.survey.features <= 2 * self.cache.features and shelf.has_room(1.5 * size)
        return shelf if size <= memory or fits else None

    def _averaged(self, state: State) -> tuple[Weights, float]:
        """The workers' weights, each trusted as far as its accumulator goes; and their progressive loss."""
        parts = state.table[: self.survey.numbering.size], state.intercepts[: self.outputs]
        weights = [part[:, WEIGHT].copy() for part in parts]
        if self.job.cluster.size > 1:
            for mine, part in zip(weights, parts, strict=True):
                sums = np.stack([part[:, SQUARES], part[:, SQUARES] * mine])
                self.job.cluster.allreduce(sums)
                mine[:] = sums[1] / np.maximum(sums[0], 1e-35)
            self.job.cluster.allreduce(state.sums)
        loss = float(state.sums[LOSS] / state.sums[IMPORTANCE])
        # Sorted labels make a progressive loss look far better than any model could be, and a wild rate makes it worse.
        return Weights(*weights), min(
            max(loss, self.baseline.mean_loss / 10), self.baseline.mean_loss
        ) if math.isfinite(loss) else self.baseline.mean_loss

    def _minimise(self, start: Weights, loss_there: float) -> Trained:
        settings, weight = self.job.settings, self.problem.sizes.weight
        self.passes = self.checkpoint.passes if self.checkpoint else 0
        self.most_passes = settings.passes or (DEFAULT_PASSES if settings.tol is None else PASSES_FOR_A_GIVEN_TOLERANCE)
        self.job.progress.stage("L-BFGS", None)
        search = self._search_from(start, loss_there)
        if not search.best.value <= 1.5 * self.baseline.mean_loss * weight and start.by_number.any():
            self.passes += 1
            search = self._search_from(self._zero(), self.baseline.mean_loss)
        del start
        while True:
            best = self._follow(search)
            # The quantile's corner is rounded to suit the residuals, so if those shrank much, it is rounded anew.
            if not (
                isinstance(self.shape.loss, Quantile)
                and search.stopped == CONVERGED
                and 0 < 2 * best.summed_loss < loss_there * weight
            ):
                break
            loss_there = best.summed_loss / weight
            search = self._search_from(search.objective.weights(best.point), loss_there)
        return self._finish(search, best)

    def _search_from(self, start: Weights, loss_there: float) -> Minimiser:
        plan, shape, tolerance = self.plan, self.shape, self.job.settings.tol
        penalty = Penalty(plan.l1, plan.l2, plan.l2_by_size)
        objective = Objective(self.problem, shape.smooth(loss_there), penalty, shape.curvature(loss_there), start)
        passes = self.most_passes - self.passes
        if tolerance is not None:
            return Minimiser(objective, tolerance, passes)
        return Minimiser(objective, DEFAULT_TOLERANCE, passes, shape.least_scale * self.problem.sizes.weight)

    def _follow(self, search: Minimiser) -> Iterate:
        """Run it to its end, or until validation calls a halt. Returns the iterate to keep."""
        objective, before, watch, kept = search.objective, self.passes, self.watch, search.best
        held_out = watch and Expanded(watch.examples, self.survey.numbering)
        try:
            for iterate in search:
                rows = (before + search.passes - self.passes) * self.survey.rows
                self.passes = before + search.passes
                self.job.progress.advance(0, rows, f"pass {self.passes}, objective {iterate.value:.8g}")
                if not watch or not held_out:
                    kept = iterate
                elif watch.improved(self.passes, objective.loss_on(iterate.point, held_out, self.shape.loss)):
                    kept = iterate._replace(point=iterate.point.copy())
                elif watch.is_exhausted:
                    search.stopped = validation.STOPPED
                if self.checkpoint:
                    self.checkpoint.save(lambda: self._model(objective, kept), self.passes, if_due=True)  # noqa: B023
        except KeyboardInterrupt:
            raise Interrupted(self._saved(objective, kept if watch else search.best)) from None
        self.passes = before + search.passes
        return kept

    def _finish(self, search: Minimiser, best: Iterate) -> Trained:
        objective, loss = search.objective, best.summed_loss
        if type(objective.loss) is not type(self.shape.loss):  # report the loss that was asked for, not its smooth twin
            loss = objective.loss_on(best.point, self.problem.blocks, self.shape.loss)
        name, mean = mean_loss(self.plan.loss, loss, self.problem.sizes.weight)
        report: dict[str, Any] = {"rows": self.survey.rows, "measured_on": "training", name: mean, **self.cache.notes}
        report |= {"objective": best.value - best.summed_loss + loss, "passes": self.passes, "stopped": search.stopped}
        if search.stopped == PASS_LIMIT:
            report["warning"] = (
                f"L-BFGS stopped at the limit of {self.most_passes} passes before it converged; raise --passes"
            )
        return Trained(self._saved(objective, best), report | (self.watch.report() if self.watch else {}))

    def _saved(self, objective: Objective, iterate: Iterate) -> Model:
        model = self._model(objective, iterate)
        if self.checkpoint:
            self.checkpoint.save(lambda: model, self.passes)
        return model

    def _model(self, objective: Objective, iterate: Iterate) -> Model:
        plan, sizes, numbering, baseline = self.plan, self.problem.sizes, self.survey.numbering, self.baseline
        sums = np.zeros(4)
        sums[[IMPORTANCE, LOSS]] = sizes.weight, iterate.summed_loss
        sums[[SQUARED_LENGTH, LABEL_UNITS]] = sizes.weight * (1 + sizes.relative_length), sizes.weight * baseline.units
        pace, curvature = (
            baseline.units / math.sqrt(1 + sizes.relative_length),
            self.shape.curvature(iterate.summed_loss / sizes.weight),
        )
        handover = Handover.to(plan.make_rule(), pace, curvature, baseline.squared_slope, objective.penalty)
        cells, intercepts = handover.cells(objective.weights(iterate.point), sizes, numbering.numbers)
        counts = np.array([self.survey.rows, self.survey.features, self.outputs], np.int64)
        plan = replace(plan, damping=max(plan.damping, handover.damping))
        return Model(plan, self.names, Snapshot(numbering.slots, cells, intercepts, counts, sums))
