"""L-BFGS on a dense matrix, read where it lies. Copying it into the cache would take longer than all the passes."""

import functools
import itertools
from contextlib import ExitStack
from typing import Any

import numpy as np

from hashlearn.features.families import FamilyMarks
from hashlearn.features.targets import Targets
from hashlearn.jobs import planning
from hashlearn.jobs.caching import memory_for
from hashlearn.jobs.hybrid import preparing, solving
from hashlearn.jobs.hybrid.descent import DEFAULT_PASSES, Descent
from hashlearn.jobs.hybrid.penalty import choose_penalty
from hashlearn.jobs.job import Job, Trained
from hashlearn.jobs.passes import shuffled_by_content
from hashlearn.learn.dense import WELL_FILLED, WORTHWHILE_VALUES, Dense
from hashlearn.learn.moments import ColumnMoments, Moments
from hashlearn.learn.numbering import SlotCounts
from hashlearn.learn.objective import Problem
from hashlearn.learn.pooling import Pool
from hashlearn.learn.sweep import Sweeper
from hashlearn.model.plan import Plan
from hashlearn.parallel import ordered_map
from hashlearn.read.encoder import Encoder
from hashlearn.read.matrices import read_matrix, read_only
from hashlearn.read.memory import InMemory
from hashlearn.read.rows import Rows
from hashlearn.read.table import Given
from hashlearn.settings import Columns

_PART_VALUES, _PART_ROWS = 1 << 19, 128  # the second product finds the part in the cache
_ROWS_FOR_A_WEIGHT, _FEWEST_ROWS = 100, 2500  # of the rarest class; a larger sample would choose no better


def solve_in_place(job: Job) -> Trained | None:
    """None unless this is a plain job on a large, sound and well-filled matrix."""
    if not (isinstance(data := job.data, InMemory) and _is_plain(job, data.X)):
        return None
    rows = _as_rows(data.X[:, :0], data.given(0, len(data.X)))  # only their labels
    census = planning.take_census([rows], job.settings)
    if census.rows == 0:
        return None
    plan, names = planning.draft_plan(Encoder("indexed", width=data.X.shape[1]), census, job)
    targets, outputs = Targets(plan.labelling, names, learning=True, skip_bad_rows=False), plan.outputs(len(names))
    targets.check_class_weights()
    rows = targets.apply(rows)

    width = data.X.shape[1]
    step = max(_PART_VALUES // (width + 16), _PART_ROWS)
    spans = list(itertools.starmap(slice, itertools.pairwise([*range(0, len(rows), step), len(rows)])))

    def measured(span: slice) -> tuple[Any, ColumnMoments]:
        with np.errstate(over="ignore"):
            part = read_only(data.X[span], data.X.dtype if _suits_blas(data.X) else np.float32)
        return part, ColumnMoments.of(part, rows.weights[span])

    parts, found = zip(*ordered_map(measured, spans, job.threads), strict=True)
    with np.errstate(invalid="ignore"):
        columns, weight = functools.reduce(ColumnMoments.joined, found), float(rows.weights.sum())
        if not (columns.present.mean() > WELL_FILLED * weight and columns.are_tame(weight)):
            return None
    slots, signs = plan.expander.place(np.arange(width, dtype=np.uint32), np.ones(width, np.float32))
    counts, marks = SlotCounts(plan.bits), FamilyMarks(plan.expander, plan.encoder, plan.is_text)
    counts.assume([slots[columns.present > 0]], often=True)
    usable = int(np.count_nonzero(rows.weights))
    drawn, features = _sample(data.X, rows, plan, outputs, job), round(columns.present.sum() * usable / weight)
    counted = preparing.Counted(counts, marks, drawn, len(drawn), usable, features, {})
    survey, sample = preparing.survey(counted, plan, outputs, job)
    plan, start = planning.tune(plan, len(names), [drawn], job), None

    numbers, moments = survey.numbering.numbers_of(slots), Moments(survey.numbering.size, outputs)
    moments.add_columns(numbers, signs, columns, rows.weights)
    blocks = [
        [Dense.of(part, numbers, signs, outputs, rows.labels[span], rows.weights[span], rows.offsets[span])]
        for part, span in zip(parts, spans, strict=True)
    ]
    with ExitStack() as stack:
        team, watch = solving.team_and_validation(stack, plan, names, job)
        if job.settings.chooses_l2:
            plan, start = choose_penalty(plan, survey, sample, team, job)
        sweeper = Sweeper(survey.numbering.size, outputs, survey.numbering.hot, len(blocks), team)
        problem = Problem(blocks, moments.sizes(Pool(), survey.shape.saturates), outputs, sweeper, team, job.cluster)
        return Descent(job, plan, names, survey, problem, watch, None).run(start or survey.zero())


def _is_plain(job: Job, X: Any) -> bool:
    settings = job.settings
    needs_rows = job.cache_folder or job.checkpoint or job.skip_bad_rows or settings.crosses or settings.downsample
    has_few_passes = (settings.passes or DEFAULT_PASSES) < DEFAULT_PASSES
    needs_online_pass = job.solver == "hybrid" and (settings.update or settings.rate or has_few_passes)
    is_large = isinstance(X, np.ndarray) and X.size >= 4 * WORTHWHILE_VALUES
    fits = is_large and (_suits_blas(X) or 4 * X.size <= memory_for(job.data))
    return fits and not (needs_rows or needs_online_pass or settings.columns != Columns())


def _suits_blas(X: Any) -> bool:
    """Any other matrix is copied."""
    return bool(X.flags.c_contiguous and X.dtype in (np.float32, np.float64))


def _sample(X: Any, rows: Rows, plan: Plan, outputs: int, job: Job) -> Rows:
    usable, width = np.flatnonzero(rows.weights), X.shape[1] + 1
    if plan.task == "regression":  # amounts can be nearly all alike too
        rarest = min(np.count_nonzero(rows.labels != rows.labels.min()) / len(rows), 0.5)
    else:
        rarest = np.bincount(np.maximum(rows.labels[usable], 0).astype(np.intp)).min() / len(usable)
    enough = max(_ROWS_FOR_A_WEIGHT * width, _FEWEST_ROWS) / max(rarest, 1e-9)
    size = int(min(preparing.sample_size(width, outputs, job), enough, len(usable)))
    chosen = np.sort(np.random.default_rng(plan.seed).choice(usable, size, replace=False, shuffle=False))
    given = Given(rows.labels[chosen], str, rows.weights[chosen], rows.offsets[chosen])
    return shuffled_by_content([_as_rows(X[chosen], given)], plan.seed)


def _as_rows(X: Any, given: Given) -> Rows:
    return read_matrix(X, 0, len(X), given, with_groups=False, skip_bad_rows=False)
