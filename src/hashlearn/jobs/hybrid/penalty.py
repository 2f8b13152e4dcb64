"""The search for the penalty, set up on the sample."""

from dataclasses import replace

import numpy as np

from hashlearn.cache.batches import taken
from hashlearn.features.families import (
    BIN,
    CATEGORY,
    CROSS,
    FAMILIES,
    ID,
    KMER,
    LONG_KMER,
    SPECTRUM,
    VALUE,
    WORD,
)
from hashlearn.jobs.hybrid.preparing import Sample, Survey
from hashlearn.jobs.job import Job
from hashlearn.learn.numbering import SlotCounts
from hashlearn.learn.objective import Penalty
from hashlearn.learn.penalty import FOLDS, PenaltySearch, Start
from hashlearn.learn.pooling import positions_in
from hashlearn.learn.sequences import numbered
from hashlearn.model.plan import Plan
from hashlearn.team import Team

_FEWEST_TO_HOLD_OUT = 10
_LONG_KMER_FACTOR = 8  # trials leave them out, and unrelated k-mers share their slots


def choose_penalty(plan: Plan, found: Survey, sample: Sample, team: Team, job: Job) -> tuple[Plan, Start | None]:
    """The Plan with its L2; and the weights at which the search ended, if there was one."""
    shape, own, expander = found.shape, sample.own, plan.expander.for_trials
    is_whole = len(sample.labels) == found.rows and expander is plan.expander
    unit = shape.curvature(shape.constant_loss) * float(sample.weights.mean())
    if len(sample.labels) < _FEWEST_TO_HOLD_OUT or sample.labels.min() == sample.labels.max():
        return replace(plan, l2=float(f"{unit / 4:.3g}")), None
    chosen = (np.arange((fold - sample.before) % FOLDS, len(own), FOLDS) for fold in range(FOLDS))
    parts = [[taken(own, each)] if len(each) else [] for each in chosen]
    numbering, families = found.numbering, found.families
    if not is_whole:
        counts = SlotCounts(plan.bits)
        for block in (block for part in parts for rows in part for block in expander.blocks(rows)):
            counts.add(block)
        numbering = counts.numbering(shape.outputs, job.cluster)
        in_all = found.numbering.numbers[positions_in(found.numbering.slots, numbering.slots)]
        families = numbering.by_number(families[in_all])
    folds = [[block for rows in part for block in numbered(rows, expander, numbering)] for part in parts]

    job.progress.stage("choosing the penalty", None)
    search = PenaltySearch(
        folds, numbering, shape, team, job.cluster, lambda: job.progress.advance(0, len(own)), plan.contrasts
    )
    # The search begins where the penalty, read as a prior, lets a margin vary by about 1.
    sizes = search.problems[0].sizes
    length = max(sizes.typical_length if plan.l2_by_size else sizes.squared_length, 1e-3)
    first = Penalty(0.0, np.full(len(FAMILIES), unit * length / shape.outputs), families, plan.l2_by_size)
    l2, start = search.run(first, found.zero(numbering.size))

    order = CATEGORY, WORD, BIN, VALUE, ID, KMER, SPECTRUM, CROSS
    present = [family for family in order if family in families] or [CATEGORY]
    if KMER in present:
        l2[LONG_KMER], present = float(f"{_LONG_KMER_FACTOR * l2[KMER]:.3g}"), [*present, LONG_KMER]
    by_family = {FAMILIES[family]: float(l2[family]) for family in present} if len(present) > 1 else {}
    plan = replace(plan, l2=float(l2[present[0]]), l2_by_family=by_family)
    if is_whole:
        return plan, start
    by_number = found.zero().weights.by_number
    by_number[in_all] = start.weights.by_number[numbering.numbers]
    return plan, start._replace(weights=start.weights._replace(by_number=by_number))
