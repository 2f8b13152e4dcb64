"""What a kernel model settles before learning: the options that apply, the encoder, the width and the penalty."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hashlearn.cache.rows import RowCache
from hashlearn.errors import InputError, listed
from hashlearn.features.classes import asks_for_classes
from hashlearn.features.idf import DocumentCounts
from hashlearn.features.targets import Names
from hashlearn.jobs import planning
from hashlearn.jobs.job import Job
from hashlearn.jobs.kernel.examples import CachedExamples
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.choosing import SAMPLE, choose, stratified
from hashlearn.kernels.custom import Function, Precomputed
from hashlearn.kernels.formula import as_kernel
from hashlearn.kernels.relevance import relevances
from hashlearn.kernels.support import Batch, signs
from hashlearn.kernels.vectors import Gaussian, Polynomial
from hashlearn.model.kernel_model import KernelModel
from hashlearn.model.kernel_space import Space, for_distances
from hashlearn.model.plan import Plan
from hashlearn.read.encoder import INPUT_NAMES, Encoder
from hashlearn.read.memory import InMemory, is_texts
from hashlearn.read.stream import Stream
from hashlearn.settings import MAX_BITS, PERCEPTRONS, option

REGRESSION_BUDGET = 2500
_POOL = 20 * SAMPLE  # rows among which rare classes are looked for
_PENALTIES = 10.0 ** np.arange(-6, 3.1, 0.5)  # relative to a typical K(x, x)
_LEAST_FOR_CLASSES = 0.003
_FEWEST_TO_SCALE, _MOST_COLUMNS_TO_SCALE = 100, 100
_SHARPENING = 0.12  # gamma grows as this power of the rows
# The hinge loss keeps far fewer rows where classes hardly overlap. Elsewhere the logistic one has better probabilities.
_MISTAKES_BY_CLASS, _FEW_ROWS = 0.05, 5000
# For each loss, what l2 is at least: times the best one for the squared loss, and times the sample's novelty.
_L2_FACTORS = {"logistic": (0.4, 0.1), "hinge": (1.0, 0.5), "squared": (1.0, 0.5)}


class Settled(NamedTuple):
    kernel: Kernel
    loss: str
    l2: float
    scale: float  # a typical K(x, x)
    sample: Batch


Learned = tuple[KernelModel, dict[str, Any]]  # and what to report


def telling(job: Job, stage: str, rows: int) -> Callable[[int], None]:
    job.progress.stage(stage, rows)
    return lambda done: job.progress.advance(done, done)


def is_perceptron(job: Job) -> bool:
    return job.resume is not None or job.settings.update in PERCEPTRONS


def refuse_misfits(job: Job) -> None:
    settings, perceptron = job.settings, is_perceptron(job)
    names = ["bits", "crosses", "rate", "l1", "quantile", "hogwild", "downsample", "downsampled"]
    unfit = {option(name): getattr(settings, name) for name in names}
    unfit |= {option(name): getattr(settings.columns, name) for name in ("offset", "dna")}
    unfit |= {"--save-every": job.saving, "--validate": job.validation, "--cache": job.cache_folder}
    unfit |= {"--checkpoint": job.checkpoint, "--tol": perceptron and settings.tol is not None}
    unfit |= {f"--update {settings.update}": settings.update not in (None, *PERCEPTRONS)}
    unfit |= {f"--solver {settings.solver}": settings.solver not in (None, "online" if perceptron else None)}
    unfit |= {
        f"--loss {settings.loss}": settings.loss in ("quantile", "poisson"),
        "--l2 0": settings.l2 == 0 and not perceptron,
    }
    for name, value in unfit.items():
        if value:
            raise InputError(f"{name} does not work with --kernel")
    if job.resume is not None and not (job.resume.plan.solver == "kernel" and job.resume.plan.gives_scores):
        kind = "a kernel perceptron" if job.resume.plan.solver == "kernel" else "a linear model without --kernel"
        raise InputError(f"--resume cannot go on from this model; it takes {kind}")


def asked_kernel(job: Job) -> Kernel:
    """The bare word `polynomial` scales the rows as a whole, except for a perceptron, which keeps to the textbook."""
    given = job.settings.kernel
    kernel = as_kernel(given)
    if isinstance(kernel, Precomputed) and kernel.gram is None:
        raise InputError("--kernel precomputed is for Python, where `fit` takes the matrix")
    is_bare = isinstance(kernel, Polynomial) and isinstance(given, str) and "(" not in given
    return Polynomial(gamma=None) if is_bare and not is_perceptron(job) else kernel


def for_reading(job: Job, kernel: Kernel) -> Job:
    """The job for the linear planner, which knows no squared loss for classes, nor a hinge loss for many."""
    settings, columns = job.settings, job.settings.columns
    if settings.loss and settings.task != "regression" and asks_for_classes(settings):
        settings = replace(settings, loss=None, classes=settings.classes or ())
    if kernel.takes_strings:
        for name in "categorical", "numeric", "ngrams", "char_ngrams":
            if getattr(columns, name):
                raise InputError(f"{option(name)} does not work with the kernel {kernel}, which compares strings")
    return replace(job, settings=replace(settings, l2=None))


def encoder_for(stream: Stream, job: Job, kernel: Kernel) -> Encoder:
    settings = job.settings
    given_strings = isinstance(job.data, InMemory) and is_texts(job.data.X)
    if not (given_strings if kernel.takes_strings is None else kernel.takes_strings):
        if any(isinstance(part, Function) and part.columns is None for part in kernel.walk()):
            raise InputError(f"the kernel {kernel} needs a NumPy or SciPy matrix, or a list of strings")
        return for_distances(*planning.sample_data(stream, settings))
    if (kind := stream.first()[0]) != "table":
        raise InputError(f"the kernel {kernel} compares strings, and {job.data.name} is {INPUT_NAMES[kind]}")
    as_text = replace(settings, columns=replace(settings.columns, text=("*",)))
    encoder, _ = planning.sample_data(stream, as_text, rows=1000)
    if len(encoder.fields) != 1 or encoder.fields[0].role != "text":
        raise InputError(
            f"{job.data.name}: the kernel {kernel} compares one column of strings, but there are "
            f"{listed(field.name for field in encoder.fields)}; leave the others out with --ignore"
        )
    return replace(encoder, fields=(replace(encoder.fields[0], role="letters"),))


def plan_for(encoder: Encoder, cache: RowCache, job: Job) -> tuple[Plan, Names]:
    plan, names = planning.draft_plan(encoder, cache.census, job)
    if plan.task == "multiclass" and len(names) < 2:
        raise InputError(f"{job.data.name}: there is one class, and a multiclass kernel model needs at least two")
    if plan.task == "regression":
        for name in "passes", "tol":
            if getattr(job.settings, name) is not None:
                raise InputError(f"{option(name)} does not work with --kernel for regression, which is solved directly")
    if plan.is_text.any():
        counts = DocumentCounts(plan.is_text)
        for number in range(len(cache)):
            counts.add(cache[number])
        plan = replace(plan, idf=counts.idf(job.cluster))
    return replace(plan, bits=MAX_BITS, solver="kernel", l2_by_size=False), names


def _sample(examples: CachedExamples, plan: Plan) -> Batch:
    random = np.random.default_rng(plan.seed)
    return examples.sample(SAMPLE, random) if plan.task == "regression" else stratified(examples.sample(_POOL, random))


def with_column_scales(plan: Plan, kernel: Kernel, examples: CachedExamples, outputs: int, job: Job) -> Plan:
    """For a table under a Gaussian kernel whose width is ours to choose."""
    fields = plan.encoder.fields
    is_plain = 1 < len(fields) <= _MOST_COLUMNS_TO_SCALE and fields == plan.encoder.scalars
    if kernel != Gaussian() or not is_plain or examples.rows < _FEWEST_TO_SCALE:
        return plan
    rows = examples.as_rows(_sample(examples, plan).numbers)
    if np.ptp(rows.labels) == 0:
        return plan
    job.progress.stage("weighing the columns", None)
    y = rows.labels[None] if plan.task == "regression" else signs(rows.labels, outputs)
    scales = relevances(*Space(plan).by_column(rows), len(fields) + 1, y)
    plan = replace(plan, column_scales=tuple(float(f"{scale:.3g}") for scale in scales))
    examples.look_through(plan)
    return plan


def settle(kernel: Kernel, examples: CachedExamples, plan: Plan, outputs: int, job: Job) -> Settled:
    settings, sample, regression = job.settings, _sample(examples, plan), plan.task == "regression"
    has_width = kernel.fitted(sample.points) != kernel
    if not has_width and (is_perceptron(job) or (settings.l2 and (settings.loss or regression))):
        scale = float(np.mean(kernel.diagonal(sample.points))) or 1.0
        return Settled(kernel, settings.loss or plan.loss, float(settings.l2 or 0), scale, sample)
    job.progress.stage("choosing the kernel's width and the penalty", None)
    mean_weight = examples.weight / examples.rows
    penalties = _PENALTIES[_LEAST_FOR_CLASSES * (not regression) <= _PENALTIES]
    if settings.l2 and regression:
        penalties = np.array([settings.l2 / mean_weight])
    found = choose(kernel, sample, None if regression else outputs, penalties, job.threads)
    # More rows than the sample has can pin down a narrower kernel, if there are centres enough to carry it.
    rows = min(examples.rows, settings.budget or (REGRESSION_BUDGET if regression else examples.rows))
    kernel = kernel.fitted(sample.points, found.sharpness * (rows / len(sample.targets)) ** _SHARPENING)
    loss = plan.loss if regression or is_perceptron(job) else settings.loss
    is_separable = found.mistakes <= min(_MISTAKES_BY_CLASS * max(outputs - 1, 1), 0.5)
    loss = loss or ("hinge" if is_separable and examples.rows > _FEW_ROWS else "logistic")
    # Below the novelty, a row would be fitted by what is its own alone, which is slow and gains nothing.
    l2 = found.l2 if regression else max(np.multiply(_L2_FACTORS.get(loss, 1), (found.l2, found.novelty)))
    l2 = settings.l2 or float(f"{l2 * mean_weight:.3g}")
    return Settled(kernel, loss, float(l2), found.scale, sample)
