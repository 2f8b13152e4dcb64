"""L-BFGS as a job runs it: within a budget of passes, watched by validation, saved to a checkpoint."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hashlearn.errors import ClusterError
from hashlearn.features.families import FAMILIES
from hashlearn.features.targets import Names
from hashlearn.jobs import validation
from hashlearn.jobs.hybrid.checkpoint import Checkpoint, passes_of
from hashlearn.jobs.hybrid.preparing import Survey
from hashlearn.jobs.job import Interrupted, Job, Trained
from hashlearn.jobs.passes import Expanded
from hashlearn.learn.handover import Handover
from hashlearn.learn.lbfgs import CONVERGED, PASS_LIMIT, STALLED, Iterate, Minimiser
from hashlearn.learn.objective import Objective, Penalty, Problem
from hashlearn.learn.penalty import Start
from hashlearn.learn.smoothing import QUANTILE_WIDTH, InCorner, SmoothQuantile
from hashlearn.learn.state import IMPORTANCE, LABEL_UNITS, LOSS, SQUARED_LENGTH
from hashlearn.learn.sweep import Sweeper
from hashlearn.model.metrics import mean_loss
from hashlearn.model.model import Model
from hashlearn.model.plan import Plan
from hashlearn.model.weights import Snapshot

DEFAULT_TOLERANCE = 1e-4
DEFAULT_PASSES, PASSES_FOR_A_GIVEN_TOLERANCE = 50, 1000
_ROOMY_CORNER = 0.08  # of the rows on the quantile's nearer side


@dataclass
class Descent:
    job: Job
    plan: Plan
    names: Names
    survey: Survey
    problem: Problem
    watch: validation.Validation | None
    checkpoint: Checkpoint | None
    validation_sweeper: Sweeper | None = None  # if the problem's own does not take the survey's numbers

    def __post_init__(self) -> None:
        self.passes = passes_of(self.checkpoint.model if self.checkpoint else None)  # earlier runs' count too
        self._curve: list[list[float]] = []

    @property
    def most_passes(self) -> int:
        settings = self.job.settings
        return settings.passes or (DEFAULT_PASSES if settings.tol is None else PASSES_FOR_A_GIVEN_TOLERANCE)

    def run(self, start: Start) -> Trained:
        self.job.progress.stage("L-BFGS", None)
        search = self._search_from(start)
        is_worse_than_nothing = (
            not search.best.value <= 1.5 * self.survey.baseline.mean_loss * self.problem.sizes.weight
        )
        if is_worse_than_nothing and start.weights.by_number.any():
            self.passes += 1
            search = self._search_from(self.survey.zero())
        search, best = self._sharpened(search, self._follow(search))
        return Trained(self._saved(search.objective, best), self._report(search, best))

    def _sharpened(self, search: Minimiser, best: Iterate) -> tuple[Minimiser, Iterate]:
        """A quantile is biased while many rows lie in its rounded corner, so narrow that for as long as it helps."""
        before = math.inf
        while isinstance(loss := search.objective.loss, SmoothQuantile) and search.stopped == CONVERGED:
            inside = search.objective.loss_on(best.point, self.problem.blocks, InCorner(loss.width))
            crowding = inside / (_ROOMY_CORNER * min(loss.tau, 1 - loss.tau) * self.problem.sizes.weight)
            if not 3 < crowding < (0.7 * before if inside < 0.3 * self.problem.sizes.weight else math.inf):
                break
            mean_loss_there = loss.width / QUANTILE_WIDTH / min(crowding, 20)
            if self.passes >= self.most_passes or mean_loss_there < 1e-6 * self.survey.shape.constant_loss:
                break
            before, search = crowding, self._search_from(Start(search.objective.weights(best.point), mean_loss_there))
            best = self._follow(search)
        return search, best

    def _search_from(self, start: Start) -> Minimiser:
        plan, shape, tolerance = self.plan, self.survey.shape, self.job.settings.tol
        loss, curvature = shape.smooth(start.mean_loss), shape.curvature(start.mean_loss)
        l2 = np.array([plan.l2_by_family.get(family, plan.l2) for family in FAMILIES])
        penalty = Penalty(plan.l1, l2, self.survey.families, plan.l2_by_size)
        objective = Objective(self.problem, loss, penalty, curvature, start.weights)
        least, most = shape.scales(start.mean_loss, self.problem.sizes.weight)
        tolerance, least = (DEFAULT_TOLERANCE, least) if tolerance is None else (tolerance, 0.0)
        return Minimiser(objective, tolerance, self.most_passes - self.passes, (least, most))

    def _follow(self, search: Minimiser) -> Iterate:
        """Run it to its end, or until validation calls a halt. Returns the iterate to keep."""
        objective, before, watch, kept = search.objective, self.passes, self.watch, search.best
        try:
            for iterate in search:
                rows = (before + search.passes - self.passes) * self.survey.rows
                self.passes = before + search.passes
                self.job.progress.advance(0, rows, f"pass {self.passes}, objective {iterate.value:.8g}")
                loss = mean_loss(self.plan.loss, iterate.summed_loss, self.problem.sizes.weight)[1]
                self._curve += [[float(self.passes), loss]] * math.isfinite(loss)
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
        except ClusterError:
            self._saved(objective, kept if watch else search.best)
            raise
        self.passes = before + search.passes
        return kept

    def _validation_loss(self, watch: validation.Validation, objective: Objective, iterate: Iterate) -> float:
        blocks = Expanded(watch.examples, self.survey.numbering)
        return objective.loss_on(iterate.point, blocks, self.survey.shape.loss, self.validation_sweeper)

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
        if search.stopped == STALLED:
            report["warning"] = "L-BFGS found no lower point before it converged; are some values extreme?"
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
        model = Model(plan, self.names, Snapshot(survey.numbering.slots, cells, intercepts, counts, sums))
        model.curve = {"training": list(self._curve)} | ({"validation": self.watch.curve} if self.watch else {})
        return model
