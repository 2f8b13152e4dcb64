"""What the hybrid settles between reading and learning: idf, the slots in use, the step size and the penalty."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, U8
from hashlearn.cache.batches import no_rows, taken
from hashlearn.cluster.communicator import gathered, summed
from hashlearn.errors import InputError
from hashlearn.features.block import Block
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
    FamilyMarks,
)
from hashlearn.features.idf import DocumentCounts
from hashlearn.features.kmers import BUCKETS, DnaExpander
from hashlearn.jobs.job import Job
from hashlearn.jobs.passes import Examples, draw, shuffled_by_content
from hashlearn.jobs.progress import Tally, merged_notes
from hashlearn.learn.numbering import Numbering, SlotCounts
from hashlearn.learn.objective import Penalty, Weights
from hashlearn.learn.penalty import FOLDS, PenaltySearch, Start
from hashlearn.learn.pooling import positions_in
from hashlearn.learn.sequences import mean_width, numbered
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.tuning import Baseline, baseline
from hashlearn.model.plan import Plan
from hashlearn.parallel import has_spare_threads, ordered_map
from hashlearn.read.rows import Rows
from hashlearn.read.stream import SAMPLE_ROWS
from hashlearn.team import Team

_SAMPLE_ROWS, _SAMPLE_FEATURES, _SAMPLE_PRODUCTS = 250_000, 6_000_000, 100_000_000
_FEWEST_TO_HOLD_OUT = 10
_LONG_KMER_FACTOR = 8  # trials leave them out, and unrelated k-mers share their slots


class Counted(NamedTuple):
    """What one pass over this worker's cache has found."""

    slots: SlotCounts
    marks: FamilyMarks
    drawn: Rows  # shuffled
    wanted: float  # rows, in a sample of all workers together
    rows: int
    features: int  # crosses included
    notes: dict[str, Any]  # about the rows that were left out

    @property
    def block_bytes(self) -> int:
        return 8 * self.features + 32 * self.rows


class Sample(NamedTuple):
    own: Rows
    before: int  # rows on the workers ahead of this one
    labels: F64  # of all workers
    weights: F64


class Survey(NamedTuple):
    """The same on all workers."""

    numbering: Numbering
    families: U8  # by number
    rows: int
    features: int  # crosses included
    baseline: Baseline
    shape: Shape

    @property
    def outputs(self) -> int:
        return self.shape.outputs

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
    return replace(examples, plan=replace(plan, idf=counts.idf(job.cluster)))


def count(examples: Examples, outputs: int, job: Job) -> Counted:
    cache, plan, tally = examples.cache, examples.plan, Tally()
    examples, wanted = replace(examples, tally=tally), float(_SAMPLE_ROWS if job.settings.chooses_l2 else SAMPLE_ROWS)
    if len(cache):
        width = mean_width(cache[0], plan.expander.for_trials)
        wanted = max(min(wanted, _SAMPLE_FEATURES / width, _SAMPLE_PRODUCTS / (width * outputs)), 100)
    # Skipped rows must be tallied in order.
    helpers = job.threads // 2 if has_spare_threads(job.threads) and len(cache) > 50 and not job.skip_bad_rows else 1
    counts, marks, drawn = SlotCounts(plan.bits, helpers), FamilyMarks(plan.expander, plan.encoder, plan.is_text), []

    def fetch(number: int) -> tuple[Rows, Rows]:
        rows = examples[number]
        return rows, draw(rows, wanted / cache.rows, plan.seed, number)

    def note(rows: Rows, sampled: Rows) -> Rows:
        if job.settings.chooses_l2:
            marks.add(rows)
        drawn.append(sampled)
        return rows

    def counted(block: Block) -> Block:
        counts.add(block)
        return block

    rows = features = kmers = 0
    expander = plan.expander
    batches: Iterator[Rows] = itertools.starmap(note, ordered_map(fetch, range(len(cache)), helpers))
    if isinstance(dna := expander, DnaExpander) and cache.rows * plan.labelling.downsample > 2 * BUCKETS:
        for kind in "hashed", "exact", "spectra":  # so many rows leave few of their slots empty
            counts.assume(dna.slots_of(kind), often=kind != "hashed")
        expander, batches, kmers = dna.others, map(dna.without_dna, batches), dna.most_kmers
    job.progress.stage("counting", cache.rows)
    for block in examples.map(counted, batches, job.threads, expander):
        rows, features = rows + len(block.weights), features + len(block.slots) + kmers * len(block.weights)
        job.progress.advance(len(block.weights), len(block.weights))
    sample = shuffled_by_content(drawn, plan.seed) if drawn else no_rows()
    if job.settings.chooses_l2:
        marks.add_numbers(sample)
    return Counted(counts, marks, sample, wanted, rows, features, merged_notes([cache.notes, tally.report()]))


def survey(counted: Counted, plan: Plan, outputs: int, job: Job) -> tuple[Survey, Sample]:
    cluster, own, loss = job.cluster, counted.drawn, plan.make_loss()
    rows, features = summed(cluster, counted.rows, counted.features)
    if cluster.size > 1:  # each has drawn as if it were alone
        cluster.allreduce(wanted := np.array([counted.wanted]), "min")
        own = own.cut(0, min(math.ceil(wanted[0] * counted.rows / max(rows, 1)), len(own)))
    parts = [gathered(cluster, each) for each in (own.labels, own.weights, own.offsets)]
    labels, weights, offsets = map(np.concatenate, parts)
    if len(labels) == 0:
        raise InputError(f"{job.data.name}: the class weights or the down-sampling leave too few rows to learn from")
    constant = baseline(loss, outputs, labels, weights, offsets)
    shape = Shape.of(loss, outputs, constant.mean_loss, labels, weights, offsets)
    numbering = counted.slots.numbering(outputs, cluster)
    families = np.zeros(numbering.size, np.uint8)
    if job.settings.chooses_l2:
        families = numbering.by_number(counted.marks.of(numbering.slots, outputs, cluster))
    sample = Sample(own, sum(map(len, parts[0][: cluster.rank])), labels, weights)
    return Survey(numbering, families, rows, features, constant, shape), sample


def choose_penalty(plan: Plan, found: Survey, sample: Sample, team: Team, job: Job) -> tuple[Plan, Start | None]:
    """The Plan with its L2; and, where they beat an online pass's, the weights at which the search ended."""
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
    if plan.encoder.dna:  # an online pass gives hashed k-mers weights that the penalty would only have to take off
        by_number = found.zero().weights.by_number
        by_number[in_all] = start.weights.by_number[numbering.numbers]
        return plan, start._replace(weights=start.weights._replace(by_number=by_number))
    return plan, start if is_whole else None
