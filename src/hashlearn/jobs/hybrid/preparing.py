"""What the hybrid settles between reading and learning: idf, the slots in use, and a sample."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F64, U8
from hashlearn.cache.batches import no_rows
from hashlearn.cluster.communicator import gathered, summed
from hashlearn.errors import InputError
from hashlearn.features.block import Block
from hashlearn.features.families import (
    FamilyMarks,
)
from hashlearn.features.idf import DocumentCounts
from hashlearn.features.kmers import BUCKETS, DnaExpander
from hashlearn.jobs.job import Job
from hashlearn.jobs.passes import Examples, draw, shuffled_by_content
from hashlearn.jobs.progress import Tally, merged_notes
from hashlearn.learn.numbering import Numbering, SlotCounts
from hashlearn.learn.objective import Weights
from hashlearn.learn.penalty import Start
from hashlearn.learn.sequences import mean_width
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.tuning import Baseline, baseline
from hashlearn.model.plan import Plan
from hashlearn.parallel import has_spare_threads, ordered_map
from hashlearn.read.rows import Rows
from hashlearn.read.stream import SAMPLE_ROWS

_SAMPLE_ROWS, _SAMPLE_FEATURES, _SAMPLE_PRODUCTS = 250_000, 6_000_000, 100_000_000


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


def sample_size(width: float, outputs: int, job: Job) -> float:
    most = _SAMPLE_ROWS if job.settings.chooses_l2 else SAMPLE_ROWS
    return max(min(most, _SAMPLE_FEATURES / width, _SAMPLE_PRODUCTS / (width * outputs)), 100.0)


def count(examples: Examples, outputs: int, job: Job) -> Counted:
    cache, plan, tally = examples.cache, examples.plan, Tally()
    examples = replace(examples, tally=tally)
    wanted = sample_size(mean_width(cache[0], plan.expander.for_trials) if len(cache) else 1, outputs, job)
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
