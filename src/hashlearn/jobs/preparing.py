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
from hashlearn.jobs.progress import Tally
from hashlearn.learn.moments import Moments
from hashlearn.learn.numbering import Numbering, SlotCounts
from hashlearn.learn.objective import Weights
from hashlearn.learn.penalty import FOLDS, Choice, choose_l2
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.tuning import Baseline, baseline
from hashlearn.model.plan import Plan
from hashlearn.parallel import ordered_map
from hashlearn.read.rows import Rows
from hashlearn.read.stream import SAMPLE_ROWS
from hashlearn.team import Team

_SAMPLE_ROWS, _SAMPLE_FEATURES, _SAMPLE_PRODUCTS = 250_000, 6_000_000, 100_000_000
_FEWEST_TO_HOLD_OUT = 10


class Start(NamedTuple):
    """Where L-BFGS begins."""

    weights: Weights
    mean_loss: float  # roughly


class Survey(NamedTuple):
    numbering: Numbering
    rows: int
    features: int  # crosses included
    baseline: Baseline
    shape: Shape

    @property
    def outputs(self) -> int:
        return self.shape.outputs

    @property
    def block_bytes(self) -> int:
        return 8 * self.features + 32 * self.rows

    def zero(self, size: int | None = None) -> Start:
        by_number = np.zeros(self.numbering.size if size is None else size, np.float32)
        return Start(Weights(by_number, np.full(self.outputs, self.baseline.start)), self.baseline.mean_loss)

    def without_lookup(self) -> "Survey":
        """To spare memory once every Block has been numbered."""
        return self._replace(numbering=self.numbering._replace(by_slot=np.zeros(0, np.uint32)))


def with_idf(examples: Examples, job: Job) -> Examples:
    plan = examples.plan
    if not plan.is_text.any():
        return examples
    counts = DocumentCounts(plan.is_text)
    job.progress.stage("counting words", examples.cache.rows)
    for rows in ordered_map(examples.__getitem__, range(len(examples)), job.threads):
        counts.add(rows)
        job.progress.advance(len(rows), len(rows))
    return replace(examples, plan=replace(plan, idf=counts.idf()))


def survey(examples: Examples, outputs: int, job: Job) -> tuple[Survey, Rows]:
    """One pass over the cache. Also returns a sample of it, shuffled."""
    cache, plan, tally = examples.cache, examples.plan, Tally()
    examples = replace(examples, tally=tally)
    first = cache[0]
    width = sum(int(part.starts[-1]) for part in plan.expander.split(first)) / len(first) + 1
    most = _SAMPLE_ROWS if job.settings.chooses_l2 else SAMPLE_ROWS
    wanted = max(min(most, _SAMPLE_FEATURES / width, _SAMPLE_PRODUCTS / (width * outputs)), 100)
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
    cache.note_skipped(tally.skipped, tally.first_skipped)
    sample, loss = shuffled_by_content(drawn, plan.seed), plan.make_loss()
    constant = baseline(loss, outputs, sample.labels, sample.weights, sample.offsets)
    shape = Shape(loss, outputs, float(np.average(sample.labels, weights=sample.weights)), constant.mean_loss)
    return Survey(counts.numbering(outputs, job.cluster), rows, features, constant, shape), sample


def choose_penalty(plan: Plan, found: Survey, sample: Rows, team: Team, job: Job) -> tuple[float, Start | None]:
    """L2; and, if the sample is all the data, weights that were fitted to most of it at about that penalty."""
    shape, is_whole = found.shape, len(sample) == found.rows and job.cluster.size == 1
    unit = shape.curvature(shape.constant_loss) * float(sample.weights.mean())
    if len(sample) < _FEWEST_TO_HOLD_OUT or sample.labels.min() == sample.labels.max():
        return float(f"{unit / 4:.3g}"), None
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
    first = Choice(unit * length / shape.outputs, *found.zero(numbering.size))

    def tell(l2: float) -> None:
        job.progress.advance(0, len(sample), f"l2 {l2:.3g}")

    job.progress.stage("choosing the penalty", None)
    choice = choose_l2(folds, numbering, shape, first, plan.l2_by_size, team, tell)
    return choice.l2, Start(choice.weights, choice.mean_loss) if is_whole else None
