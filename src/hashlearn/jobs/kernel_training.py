"""Training with `--kernel`: the perceptron, the classifier and the regressor."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hashlearn.errors import InputError
from hashlearn.features.classes import Census
from hashlearn.features.targets import Names
from hashlearn.jobs import caching, kernel_planning, planning
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.kernel_examples import CachedExamples, read_all
from hashlearn.jobs.kernel_planning import Settled
from hashlearn.jobs.resuming import refuse_conflicts
from hashlearn.kernels.ascent import Problem
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.classifying import Schedule, classify
from hashlearn.kernels.custom import Precomputed
from hashlearn.kernels.factoring import blas_threads
from hashlearn.kernels.formula import AUTOMATIC
from hashlearn.kernels.perceptron import BATCH, DualPerceptron, Mistakes, constant_for
from hashlearn.kernels.ridge import regress
from hashlearn.kernels.support import Expansion, Support, precision_for
from hashlearn.model.kernel_model import KernelModel, Record
from hashlearn.model.kernel_space import compares_strings
from hashlearn.model.plan import Plan
from hashlearn.read.stream import Stream

_INTERCEPT = 0.1  # of a typical K(x, x)
_PERCEPTRON_BUDGET, _MOST_EXACT = 8192, 20_000
_CENTRES = {"hinge": 8192, "logistic": 4096, "squared": 4096}
_MANY_ROWS = 10_000
_TOLERANCES, _MOST_PASSES = (0.02, 0.12), (300, 50)  # for few rows, and for many
_ROWS_TO_SEE, _MOST_PERCEPTRON_PASSES, _FEW_MISTAKES = 400_000, 100, 2000
_FEWEST_FOR_A_WIDTH = 10

Learned = tuple[KernelModel, dict[str, Any]]


def train_kernel(job: Job) -> Trained:
    kernel_planning.refuse_misfits(job)
    with blas_threads(1), np.errstate(all="ignore"):
        return _train_afresh(job) if job.resume is None else _go_on(job, cast(KernelModel, job.resume))


def _train_afresh(job: Job) -> Trained:
    kernel = kernel_planning.asked_kernel(job)
    reading = kernel_planning.for_reading(job, kernel)
    stream = Stream(job.data, planning.first_needs(job.settings), job.threads)
    encoder = kernel_planning.encoder_for(stream, reading, kernel)
    with closing(caching.new_cache(job, job.data, planning.take_census((), reading.settings))) as cache:
        gaps = read_all(cache, stream, encoder, job)
        plan, names = kernel_planning.plan_for(encoder, cache, reading)
        examples = CachedExamples(cache, gaps, plan, names, job)
        outputs = plan.outputs(len(names))
        plan = kernel_planning.with_column_scales(plan, kernel, examples, outputs, job)
        settled = kernel_planning.settle(kernel, examples, plan, outputs, job)
        if plan.gives_scores:
            model, report = _perceive(plan, names, settled, examples, job)
            if settled.kernel != kernel and job.settings.solver == "online" and examples.rows < _FEWEST_FOR_A_WIDTH:
                report["warning"] = f"the kernel {model.kernel} was chosen from very few rows; give it, or more rows"
        else:
            model, report = (_regress if plan.task == "regression" else _classify)(plan, names, settled, examples, job)
    if isinstance(kernel, Precomputed):
        model.kernel = Precomputed()
    return Trained(model, {"rows": examples.rows} | report | examples.notes)


def _telling(job: Job, stage: str, rows: int) -> Callable[[int], None]:
    job.progress.stage(stage, rows)
    return lambda done: job.progress.advance(done, done)


def _placed(expansion: Expansion, examples: CachedExamples) -> Expansion:
    return expansion._replace(numbers=examples.places(expansion.numbers))


def _regress(plan: Plan, names: Names, settled: Settled, examples: CachedExamples, job: Job) -> Learned:
    budget = job.settings.budget or kernel_planning.REGRESSION_BUDGET
    drawn, tell = examples.sample(budget, np.random.default_rng(plan.seed)), _telling(job, "learning", examples.rows)
    expansion, spread, l2 = regress(settled.kernel, examples, drawn, settled.l2, not job.settings.l2, job.threads, tell)
    record = Record(settled.loss, budget, examples.rows)
    return KernelModel(replace(plan, l2=l2), names, settled.kernel, _placed(expansion, examples), record, spread), {}


def _classify(plan: Plan, names: Names, settled: Settled, examples: CachedExamples, job: Job) -> Learned:
    settings, (kernel, loss, l2, scale, sample) = job.settings, settled
    centres = settings.budget or _CENTRES[loss]
    most_exact = settings.budget or (_MOST_EXACT if loss == "hinge" or examples.rows <= _MOST_EXACT else centres)
    dtype, outputs = precision_for(kernel, sample.points), plan.outputs(len(names))
    problem = Problem(kernel, _INTERCEPT * scale, dtype, loss, l2, outputs, most_exact, centres, job.threads)
    most_passes = settings.passes or _MOST_PASSES[examples.rows > _MANY_ROWS]
    tolerance = _TOLERANCES[examples.rows > _MANY_ROWS] if settings.tol is None else settings.tol
    schedule = Schedule(tolerance, most_passes, plan.seed, lambda rows: _telling(job, "learning", rows))
    expansion, passes, has_converged, is_exact = classify(problem, examples, schedule)
    report: dict[str, Any] = {
        "passes": passes,
        "stopped": "converged" if has_converged else "pass limit",
        "exact": is_exact,
    }
    if not has_converged and settings.passes is None:
        report["warning"] = f"the margins were still moving after {passes} passes; raise --passes or --l2"
    record = Record(loss, most_exact, examples.rows, np.dtype(dtype).name)
    return KernelModel(
        replace(plan, loss="logistic", l2=l2), names, kernel, _placed(expansion, examples), record
    ), report


def _perceive(plan: Plan, names: Names, settled: Settled, examples: CachedExamples, job: Job) -> Learned:
    precision = np.dtype(precision_for(settled.kernel, settled.sample.points)).name
    record = Record(plan.loss, job.settings.budget or _PERCEPTRON_BUDGET, 0, precision)
    mistakes = Mistakes.blank(0, plan.outputs(len(names)))
    learner = DualPerceptron(settled.kernel, precision, record.budget, Support(job.threads), mistakes)
    return _make_passes(learner, plan, names, settled.kernel, record, examples, job)


def _go_on(job: Job, model: KernelModel) -> Trained:
    settings, plan, record = job.settings, model.plan, model.record
    if isinstance(model.kernel, Precomputed):
        raise InputError("a model with a precomputed kernel cannot learn from further rows")
    columns = replace(settings.columns, text=()) if compares_strings(plan.encoder) else settings.columns
    refuse_conflicts(model, replace(settings, columns=columns))
    if settings.budget not in (None, record.budget):
        raise InputError(
            f"--budget {settings.budget} conflicts with the model that is resumed, which has {record.budget}"
        )
    if settings.kernel is not None and not kernel_planning.asked_kernel(job).could_become(model.kernel):
        raise InputError(
            f"--kernel {settings.kernel} conflicts with the model that is resumed, which has {model.kernel}"
        )
    request = planning.training_request(plan.encoder, job.data.reading, plan.expander.needs_groups)
    stream, names = Stream(job.data, plan.encoder.needs(request), job.threads), list(model.names)
    with closing(caching.new_cache(job, job.data, Census(wanted=True))) as cache:
        examples = CachedExamples(cache, read_all(cache, stream, plan.encoder, job), plan, names, job)
        mistakes = cast(Mistakes, model.extra).widened(plan.outputs(len(names)))
        support = Support(job.threads).extended(model.expansion.centres)
        learner = DualPerceptron(model.kernel, record.precision, record.budget, support, mistakes)
        learner.clock = record.clock
        model, report = _make_passes(learner, plan, names, model.kernel, record, examples, job)
    return Trained(model, {"rows": examples.rows} | report | examples.notes)


def _make_passes(
    learner: DualPerceptron,
    plan: Plan,
    names: Names,
    kernel: Kernel,
    record: Record,
    examples: CachedExamples,
    job: Job,
) -> Learned:
    """Whoever names the kernel or the passes gets the rows in their own order, as in the textbook."""
    settings, is_ours = job.settings, job.settings.passes is None and job.settings.solver is None and job.resume is None
    passes = min(math.ceil(_ROWS_TO_SEE / examples.rows), _MOST_PERCEPTRON_PASSES) if is_ours else settings.passes or 1
    shuffles = is_ours and str(settings.kernel) == AUTOMATIC
    report: dict[str, Any] = {"measured_on": "progressive"}
    for number in range(1, passes + 1):
        made, tell = learner.made, _telling(job, f"pass {number}", examples.rows)
        batches = examples.batches(BATCH, np.random.default_rng(plan.seed) if shuffles else None)
        placed = (batch._replace(numbers=record.offered + examples.places(batch.numbers)) for batch in batches)
        learner.run(placed, min(job.threads, math.ceil(examples.rows / BATCH)), tell, will_repeat=passes > 1)
        report.setdefault("mistake_rate", learner.erred / examples.weight)
        report["passes"] = number
        if learner.made == made:
            learner.clock += (passes - number) * examples.weight  # as if it had made the other passes too
            report["stopped"] = "a pass made no mistake"
            break
        if is_ours and learner.made > np.clip(
            examples.rows, _FEW_MISTAKES, max(record.budget, _FEW_MISTAKES)
        ):  # the classes overlap, and more would not help
            break
    totals = record.rows + examples.rows, record.offered + examples.offered, record.mistakes + learner.made
    record = replace(record, rows=totals[0], offered=totals[1], mistakes=totals[2], clock=learner.clock)
    weights = learner.mistakes.weights(None if plan.update == "plain-perceptron" else learner.clock)
    expansion = Expansion(
        learner.support.points, learner.mistakes.numbers, weights, constant_for(kernel) * weights.sum(axis=0)
    )
    return KernelModel(plan, names, kernel, expansion, record, learner.mistakes), report | {"mistakes": record.mistakes}
