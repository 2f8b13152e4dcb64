"""The passes of a kernel perceptron, from nothing or from a model."""

import math
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.features.targets import Names
from hashlearn.jobs import caching, planning
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.kernel import planning as kernel_planning
from hashlearn.jobs.kernel.examples import CachedExamples, read_all
from hashlearn.jobs.kernel.planning import Learned, Settled, telling
from hashlearn.jobs.resuming import refuse_conflicts
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.custom import Precomputed
from hashlearn.kernels.perceptron import BATCH, DualPerceptron, Mistakes, constant_for
from hashlearn.kernels.support import Expansion, Support, precision_for
from hashlearn.model.kernel_model import KernelModel, Record
from hashlearn.model.kernel_space import compares_strings
from hashlearn.model.plan import Plan
from hashlearn.read.stream import Stream

_BUDGET = 8192
_ROWS_TO_SEE, _MOST_PASSES, _FEW_MISTAKES = 400_000, 100, 2000
_FEWEST_FOR_A_WIDTH = 10


def perceive(plan: Plan, names: Names, settled: Settled, examples: CachedExamples, job: Job) -> Learned:
    """Whoever gives the width or the passes gets the rows in their own order, as in the textbook."""
    settings, precision = job.settings, np.dtype(precision_for(settled.kernel, settled.sample.points)).name
    record = Record(plan.loss, settings.budget or _BUDGET, 0, precision)
    mistakes = Mistakes.blank(0, plan.outputs(len(names)))
    learner = DualPerceptron(settled.kernel, precision, record.budget, Support(job.threads), mistakes)
    chose_width, is_online = settled.kernel != kernel_planning.asked_kernel(job), settings.solver == "online"
    passes = settings.passes or (1 if is_online else None)
    report = _make_passes(learner, examples, passes, plan.seed if chose_width and not passes else None, record, job)
    if chose_width and is_online and examples.rows < _FEWEST_FOR_A_WIDTH:
        report["warning"] = f"the kernel {settled.kernel} was chosen from very few rows; give it, or more rows"
    return _model(learner, plan, names, settled.kernel, record, examples), report


def go_on(job: Job, model: KernelModel) -> Trained:
    _refuse_conflicts(job, model)
    plan, names, record = model.plan, list(model.names), model.record
    request = planning.training_request(plan.encoder, job.data.reading, plan.expander.needs_groups)
    stream = Stream(job.data, plan.encoder.needs(request), job.threads)
    with closing(caching.new_cache(job, job.data, Census.for_task(plan.task))) as cache:
        examples = CachedExamples(cache, read_all(cache, stream, plan.encoder, job), plan, names, job)
        mistakes = cast(Mistakes, model.extra).widened(plan.outputs(len(names)))
        support = Support(job.threads).extended(model.expansion.centres)
        learner = DualPerceptron(model.kernel, record.precision, record.budget, support, mistakes)
        learner.clock = record.clock
        report = _make_passes(learner, examples, job.settings.passes or 1, None, record, job)
    model = _model(learner, plan, names, model.kernel, record, examples)
    return Trained(model, {"rows": examples.rows} | report | examples.notes)


def _refuse_conflicts(job: Job, model: KernelModel) -> None:
    settings = job.settings
    if isinstance(model.kernel, Precomputed):
        raise InputError("a model with a precomputed kernel cannot learn from further rows")
    columns = replace(settings.columns, text=()) if compares_strings(model.plan.encoder) else settings.columns
    refuse_conflicts(model, replace(settings, columns=columns))
    conflict = "conflicts with the model that is resumed, which has"
    if settings.budget not in (None, model.record.budget):
        raise InputError(f"--budget {settings.budget} {conflict} {model.record.budget}")
    if settings.kernel is not None and not kernel_planning.asked_kernel(job).could_become(model.kernel):
        raise InputError(f"--kernel {settings.kernel} {conflict} {model.kernel}")


def _make_passes(
    learner: DualPerceptron, examples: CachedExamples, asked: int | None, seed: int | None, before: Record, job: Job
) -> dict[str, Any]:
    """With a `seed`, the rows are shuffled, the same way in each pass."""
    passes = asked or min(math.ceil(_ROWS_TO_SEE / examples.rows), _MOST_PASSES)
    overlapping = max(min(examples.rows, before.budget), _FEW_MISTAKES)  # after so many, more passes would not help
    threads = min(job.threads, math.ceil(examples.rows / BATCH))
    report: dict[str, Any] = {"measured_on": "progressive"}
    for number in range(1, passes + 1):
        made, batches = learner.made, examples.batches(BATCH, None if seed is None else np.random.default_rng(seed))
        placed = (batch._replace(numbers=before.offered + examples.places(batch.numbers)) for batch in batches)
        learner.run(placed, threads, telling(job, f"pass {number}", examples.rows), will_repeat=passes > 1)
        report.setdefault("mistake_rate", learner.erred / examples.weight)
        report |= {"mistakes": before.mistakes + learner.made, "passes": number}
        if learner.made == made:
            learner.clock += (passes - number) * examples.weight  # as if it had made the other passes too
            return report | {"stopped": "a pass made no mistake"}
        if not asked and learner.made > overlapping:
            break
    return report


def _model(
    learner: DualPerceptron, plan: Plan, names: Names, kernel: Kernel, before: Record, examples: CachedExamples
) -> KernelModel:
    record = replace(
        before,
        rows=before.rows + examples.rows,
        offered=before.offered + examples.offered,
        mistakes=before.mistakes + learner.made,
        clock=learner.clock,
    )
    weights = learner.mistakes.weights(None if plan.update == "plain-perceptron" else learner.clock)
    intercepts = constant_for(kernel) * weights.sum(axis=0)
    expansion = Expansion(learner.support.points, learner.mistakes.numbers, weights, intercepts)
    return KernelModel(plan, names, kernel, expansion, record, learner.mistakes)
