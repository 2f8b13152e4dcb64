"""What the hybrid settles between reading and learning: idf, the slots in use, the step size and the penalty."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hashlearn.cache.batches import taken
from hashlearn.cluster.communicator import Alone
from hashlearn.errors import InputError
from hashlearn.features.idf import DocumentCounts
from hashlearn.jobs.job import Job
from hashlearn.jobs.passes import Examples, draw, shuffled_by_content
from hashlearn.learn.moments import Moments
from hashlearn.learn.numbering import Numbering, SlotCounts
from hashlearn.learn.objective import Weights
from hashlearn.learn.penalty import FOLDS, Choice, choose_l2
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.tuning import Baseline
from hashlearn.model.plan import Plan
from hashlearn.parallel import ordered_map
from hashlearn.read.rows import Rows
from hashlearn.read.stream import SAMPLE_ROWS
from hashlearn.team import Team

_SAMPLE_ROWS, _SAMPLE_FEATURES, _SAMPLE_PRODUCTS = 250_000, 8_000_000, 100_000_000
_FEWEST_TO_HOLD_OUT = 10


class Survey(NamedTuple):
    numbering: Numbering
    sample: Rows  # shuffled
    rows: int
    features: int  # crosses included


def with_idf(examples: Examples, job: Job) -> Plan:
    plan = examples.plan
    if not plan.is_text.any():
        return plan
    counts = DocumentCounts(plan.is_text)
    job.progress.stage("counting words", examples.cache.rows)
    for rows in ordered_map(examples.__getitem__, range(len(examples)), job.threads):
        counts.add(rows)
        job.progress.advance(len(rows), len(rows))
    return replace(plan, idf=counts.idf())


def survey(examples: Examples, outputs: int, job: Job) -> Survey:
    cache, plan = examples.cache, examples.plan
    first = cache[0]
    width = sum(int(part.starts[-1]) for part in plan.expander.split(first)) / len(first) + 1
    wanted = _SAMPLE_ROWS if job.settings.chooses_l2 else SAMPLE_ROWS
    wanted = max(min(wanted, _SAMPLE_FEATURES / width, _SAMPLE_PRODUCTS / (width * outputs)), 100)
    counts, drawn = SlotCounts(plan.bits), []

    def batch(number: int) -> Rows:
        rows = examples[number]
        drawn.append(draw(rows, wanted / cache.rows, plan.seed, number))
        return rows

    rows = features = 0
    job.progress.stage("counting", cache.rows)
    for block in examples.map(lambda block: block, map(batch, range(len(cache))), job.threads):
        counts.add(block)
        rows, features = rows + len(block.weights), features + len(block.slots)
        job.progress.advance(len(block.weights), len(block.weights))
    if sum(map(len, drawn)) == 0:
        raise InputError(f"{cache.source}: the class weights or the down-sampling leave too few rows to learn from")
    return Survey(counts.numbering(outputs, job.cluster), shuffled_by_content(drawn, plan.seed), rows, features)


def choose_penalty(plan: Plan, found: Survey, shape: Shape, baseline: Baseline, team: Team, job: Job) -> Choice:
    """The weights in the result are numbered like all the data. They are worth starting from only if it has any."""
    sample, is_whole = found.sample, len(found.sample) == found.rows and job.cluster.size == 1
    nothing = Weights(np.zeros(0, np.float32), np.zeros(0))
    unit = shape.curvature(baseline.mean_loss) * float(sample.weights.mean())
    if len(sample) < _FEWEST_TO_HOLD_OUT or sample.labels.min() == sample.labels.max():
        return Choice(float(f"{unit / 4:.3g}"), nothing, baseline.mean_loss)
    folds = [list(plan.expander.blocks(taken(sample, np.arange(fold, len(sample), FOLDS)))) for fold in range(FOLDS)]
    numbering = found.numbering
    if not is_whole:
        counts = SlotCounts(plan.bits)
        for block in (block for fold in folds for block in fold):
            counts.add(block)
        numbering = counts.numbering(shape.outputs, Alone())
    folds = [list(map(numbering.apply, fold)) for fold in folds]

    # The walk begins where the penalty, read as a prior, lets a margin vary by about 1.
    moments = Moments(numbering.size, shape.outputs)
    for block in folds[0]:
        moments.add(block)
    sizes = moments.sizes(Alone())
    length = max(sizes.typical_length if plan.l2_by_size else sizes.squared_length, 1e-3)
    zero = Weights(np.zeros(numbering.size, np.float32), np.full(shape.outputs, baseline.start))
    job.progress.stage("choosing the penalty", None)
    choice = choose_l2(
        folds,
        numbering,
        shape,
        Choice(unit * length / shape.outputs, zero, baseline.mean_loss),
        plan.l2_by_size,
        team,
        tell=lambda l2: job.progress.advance(0, len(sample), f"l2 {l2:.3g}"),
    )
    return choice if is_whole else choice._replace(weights=nothing)
