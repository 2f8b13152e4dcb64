"""Training with `--kernel`: the perceptron, the classifier and the regressor."""

from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hashlearn.blas import blas_threads
from hashlearn.features.targets import Names
from hashlearn.jobs import caching, planning
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.kernel import planning as kernel_planning
from hashlearn.jobs.kernel.examples import CachedExamples, read_all
from hashlearn.jobs.kernel.perceptron import go_on, perceive
from hashlearn.jobs.kernel.planning import Learned, Settled, telling
from hashlearn.kernels.ascent import Problem
from hashlearn.kernels.classifying import Schedule, classify
from hashlearn.kernels.custom import Precomputed
from hashlearn.kernels.ridge import regress
from hashlearn.kernels.support import Expansion, precision_for
from hashlearn.model.kernel_model import KernelModel, Record
from hashlearn.model.plan import Plan
from hashlearn.read.stream import Stream

_INTERCEPT = 0.1  # of a typical K(x, x)
_MOST_EXACT = 20_000
_CENTRES = {"hinge": 8192, "logistic": 4096, "squared": 4096}
_MANY_ROWS = 10_000
_TOLERANCES, _MOST_PASSES = (0.02, 0.12), (300, 50)  # for few rows, and for many


def train_kernel(job: Job) -> Trained:
    kernel_planning.refuse_misfits(job)
    with blas_threads(1), np.errstate(all="ignore"):
        return _train_afresh(job) if job.resume is None else go_on(job, cast(KernelModel, job.resume))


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
        learn = perceive if plan.gives_scores else _regress if plan.task == "regression" else _classify
        model, report = learn(plan, names, settled, examples, job)
    if isinstance(kernel, Precomputed):
        model.kernel, model.plan = Precomputed(), replace(model.plan, encoder=replace(encoder, width=len(kernel.gram)))
    return Trained(model, {"rows": examples.rows} | report | examples.notes)


def _placed(expansion: Expansion, examples: CachedExamples) -> Expansion:
    return expansion._replace(numbers=examples.places(expansion.numbers))


def _regress(plan: Plan, names: Names, settled: Settled, examples: CachedExamples, job: Job) -> Learned:
    budget = job.settings.budget or kernel_planning.REGRESSION_BUDGET
    drawn, tell = examples.sample(budget, np.random.default_rng(plan.seed)), telling(job, "learning", examples.rows)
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
    schedule = Schedule(tolerance, most_passes, plan.seed, lambda rows: telling(job, "learning", rows))
    expansion, passes, has_converged, is_exact = classify(problem, examples, schedule)
    report: dict[str, Any] = {
        "passes": passes,
        "stopped": "converged" if has_converged else "pass limit",
        "exact": is_exact,
    }
    if not has_converged and settings.passes is None:
        report["warning"] = f"the margins were still moving after {passes} passes; raise --passes or --l2"
    record = Record(loss, most_exact, examples.rows, np.dtype(dtype).name)
    plan = replace(plan, loss="logistic", l2=l2)
    return KernelModel(plan, names, kernel, _placed(expansion, examples), record), report
