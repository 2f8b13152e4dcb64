"""L-BFGS as a job runs it: within a budget of passes, watched by validation, saved to a checkpoint."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hashlearn.features.families import FAMILIES
from hashlearn.features.targets import Names
from hashlearn.jobs import validation
from hashlearn.jobs.checkpoint import Checkpoint
from hashlearn.jobs.job import Interrupted, Job, Trained
from hashlearn.jobs.passes import Expanded
from hashlearn.jobs.preparing import Survey
from hashlearn.learn.handover import Handover
from hashlearn.learn.lbfgs import CONVERGED, PASS_LIMIT, Iterate, Minimiser
from hashlearn.learn.losses import Quantile
from hashlearn.learn.objective import Objective, Penalty, Problem
from hashlearn.learn.penalty import Start
from hashlearn.learn.state import IMPORTANCE, LABEL_UNITS, LOSS, SQUARED_LENGTH
from hashlearn.model.metrics import mean_loss
from hashlearn.model.model import Model
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot

DEFAULT_TOLERANCE = 1e-4
DEFAULT_PASSES, PASSES_FOR_A_GIVEN_TOLERANCE = 50, 1000


@dataclass
class Descent:
    job: Job
    plan: Plan
    names: Names
    survey: Survey
    problem: Problem
    watch: validation.Validation | None
    checkpoint: Checkpoint | None
    passes: int = 0  # taken so far, by this run and those before its checkpoint

    @property
    def most_passes(self) -> int:
        settings = self.job.settings
        return settings.passes or (DEFAULT_PASSES if settings.tol is None else PASSES_FOR_A_GIVEN_TOLERANCE)

    def run(self, start: Start) -> Trained:
        weight, mean_loss_there = self.problem.sizes.weight, start.mean_loss
        self.job.progress.stage("L-BFGS", None)
        search = self._search_from(start)
        if not search.best.value <= 1.5 * self.survey.baseline.mean_loss * weight:  # the start is worse than nothing
            self.passes += 1
            search = self._search_from(self.survey.zero())
        best = self._follow(search)
        # The quantile's corner is rounded to suit the residuals, so if those have shrunk much, it is rounded anew.
        is_quantile = isinstance(self.survey.shape.loss, Quantile)
        while is_quantile and search.stopped == CONVERGED and 0 < best.summed_loss / weight < mean_loss_there / 2:
            mean_loss_there = best.summed_loss / weight
            search = self._search_from(Start(search.objective.weights(best.point), mean_loss_there))
            best = self._follow(search)
        return Trained(self._saved(search.objective, best), self._report(search, best))

    def _search_from(self, start: Start) -> Minimiser:
        plan, shape, tolerance = self.plan, self.survey.shape, self.job.settings.tol
        loss, curvature = shape.smooth(start.mean_loss), shape.curvature(start.mean_loss)
        l2 = np.array([plan.l2_by_family.get(family, plan.l2) for family in FAMILIES])
        penalty = Penalty(plan.l1, l2, self.survey.families, plan.l2_by_size)
        objective = Objective(self.problem, loss, penalty, curvature, start.weights)
        passes = self.most_passes - self.passes
        if tolerance is not None:
            return Minimiser(objective, tolerance, passes)
        return Minimiser(objective, DEFAULT_TOLERANCE, passes, shape.least_scale * self.problem.sizes.weight)

    def _follow(self, search: Minimiser) -> Iterate:
        """Run it to its end, or until validation calls a halt. Returns the iterate to keep."""
        objective, before, watch, kept = search.objective, self.passes, self.watch, search.best
        try:
            for iterate in search:
                rows = (before + search.passes - self.passes) * self.survey.rows
                self.passes = before + search.passes
                self.job.progress.advance(0, rows, f"pass {self.passes}, objective {iterate.value:.8g}")
                if watch is None:
                    kept = iterate
                elif watch.improved(self.passes, self._validation_loss(watch, objective, iterate)):
                    kept = iterate._replace(point=iterate.point.copy())
                elif watch.is_exhausted:
                    search.stopped = validation.STOPPED
                if self.checkpoint and self.checkpoint.is_due:
                    self._saved(objective, kept)
        except KeyboardInterrupt:
            raise Interrupted(self._saved(objective, kept if watch else search.best)) from None
        self.passes = before + search.passes
        return kept

    def _validation_loss(self, watch: validation.Validation, objective: Objective, iterate: Iterate) -> float:
        return objective.loss_on(iterate.point, Expanded(watch.examples, self.survey.numbering), self.survey.shape.loss)

    def _report(self, search: Minimiser, best: Iterate) -> dict[str, Any]:
        asked_for, loss = self.survey.shape.loss, best.summed_loss
        if type(search.objective.loss) is not type(asked_for):  # what was minimised is its smooth twin
            loss = search.objective.loss_on(best.point, self.problem.blocks, asked_for)
        name, mean = mean_loss(self.plan.loss, loss, self.problem.sizes.weight)
        report: dict[str, Any] = {"rows": self.survey.rows, "measured_on": "training", name: mean}
        report |= {"objective": best.value - best.summed_loss + loss, "passes": self.passes, "stopped": search.stopped}
        if search.stopped == PASS_LIMIT:
            report["warning"] = (
                f"L-BFGS stopped at its limit of {self.most_passes} passes before it converged; raise --passes"
            )
        return report | (self.watch.report() if self.watch else {})

    def _saved(self, objective: Objective, iterate: Iterate) -> Model:
        if self.checkpoint is None:
            return self._model(objective, iterate)
        return self.checkpoint.save(lambda: self._model(objective, iterate), self.passes)

    def _model(self, objective: Objective, iterate: Iterate) -> Model:
        """With the totals and accumulators that an online pass over the same rows would have left."""
        plan, survey, sizes, baseline = self.plan, self.survey, self.problem.sizes, self.survey.baseline
        squared_length, sums = 1 + sizes.relative_length, np.zeros(4)
        sums[[IMPORTANCE, LOSS]] = sizes.weight, iterate.summed_loss
        sums[[SQUARED_LENGTH, LABEL_UNITS]] = sizes.weight * squared_length, sizes.weight * baseline.units
        counts = np.array([survey.rows, survey.features, survey.outputs, survey.rows], np.int64)
        pace, curvature = baseline.units / math.sqrt(squared_length), survey.shape.curvature(baseline.mean_loss)
        handover = Handover.to(plan.make_rule(), pace, curvature, baseline.squared_slope, objective.penalty, plan.l2)
        cells, intercepts = handover.cells(objective.weights(iterate.point), sizes, survey.numbering.numbers)
        plan = replace(plan, damping=max(plan.damping, handover.damping))
        return Model(plan, self.names, Snapshot(survey.numbering.slots, cells, intercepts, counts, sums))
