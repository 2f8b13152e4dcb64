"""One sweep over the shuffled cache that numbers the Blocks, measures their features and learns online."""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from hashlearn.cache.blocks import BlockShelf
from hashlearn.cache.rows import RowCache
from hashlearn.cache.shelf import Shelf
from hashlearn.features.block import Block
from hashlearn.features.targets import Names
from hashlearn.jobs import caching
from hashlearn.jobs.hybrid.preparing import Counted, Survey
from hashlearn.jobs.job import Interrupted, Job
from hashlearn.jobs.passes import Examples, Expanded, Shelved
from hashlearn.learn.moments import Moments
from hashlearn.learn.numbering import Numbering
from hashlearn.learn.objective import Weights
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.penalty import Start
from hashlearn.learn.pooling import Pool
from hashlearn.learn.rules import WEIGHT
from hashlearn.learn.state import IMPORTANCE, LOSS, State
from hashlearn.learn.sweep import Batches
from hashlearn.model.model import Model
from hashlearn.model.weights import Snapshot
from hashlearn.parallel import has_spare_threads
from hashlearn.read.rows import Rows
from hashlearn.team import Understudy


class FirstPass(NamedTuple):
    blocks: Batches
    moments: Moments
    learned: State | None  # by number; None if there was no online pass


def shelf_for_blocks(counted: Counted, cache: RowCache, job: Job) -> Shelf | None:
    """Finished Blocks make a pass twice as quick. They are kept unless crosses make them too many."""
    if counted.block_bytes <= (memory := caching.memory_for(job.data)):
        return BlockShelf(memory, job.cache_folder)
    if counted.features <= 2 * cache.features and cache.shelf.has_room(1.5 * counted.block_bytes):
        return BlockShelf(0, job.cache_folder)
    return None


def first_pass(
    job: Job,
    examples: Examples,
    names: Names,
    numbering: Numbering,
    shelf: Shelf | None,
    online: bool,
    *,
    consume: bool = False,
) -> FirstPass:
    """With a `shelf`, the finished Blocks are kept on it. They may then `consume` the cache's disk as they go."""
    plan, racing = examples.plan, job.settings.hogwild
    contrast = plan.contrasts and job.settings.chooses_l2
    moments, places = Moments(numbering.size, plan.outputs(len(names)), contrast=contrast), list[int]()
    state = plan.fresh_state(len(names), numbering.size + 1) if online else None
    learner = None if state is None else OnlineLearner(plan.make_loss(), plan.make_rule(), plan.start, state)

    def prepare(block: Block) -> tuple[Block, int]:
        block = numbering.apply(block)
        if learner and racing:
            learner.learn_racing(block)
        return block, -1 if shelf is None else shelf.add(list(block))

    def batches() -> Iterator[Rows]:
        for number in np.random.default_rng(plan.seed).permutation(len(examples)).tolist():
            yield examples[number]
            if consume and shelf is not None and state is not None and places:  # or Ctrl-C would need the cache
                examples.cache.shelf.discard(number)

    measuring = Understudy()
    job.progress.stage("learning" if online else "measuring", examples.cache.rows)
    try:
        with closing(examples.map(prepare, batches(), job.threads)) as prepared:
            for block, place in prepared:
                measuring.do(moments.add, block, in_background=online and has_spare_threads(job.threads))
                if learner and not racing:
                    learner.learn(block)
                places.append(place)
                job.progress.advance(len(block.weights), len(block.weights))
        measuring.finish()
    except KeyboardInterrupt:
        if state is None or not places:
            raise
        raise Interrupted(Model(plan, names, by_slot(state, numbering))) from None
    return FirstPass(Expanded(examples, numbering) if shelf is None else Shelved(shelf, places), moments, state)


def by_slot(learned: State, numbering: Numbering) -> Snapshot:
    cells, intercepts = learned.table[numbering.numbers], learned.intercepts[: learned.outputs]
    return Snapshot(numbering.slots, cells, intercepts, learned.counts, learned.sums)


def averaged(learned: State, size: int, pool: Pool, survey: Survey) -> Start:
    """The workers' weights, each trusted as far as its accumulator goes. This one has `size` of them."""

    def means(cells: Any, pool: Pool) -> Any:
        if pool.cluster.size == 1:
            return cells[:, WEIGHT].copy()
        return pool.trusted_means(cells, WEIGHT + 1)[:, WEIGHT]

    weights = Weights(
        means(learned.table[:size], pool), means(learned.intercepts[: survey.outputs], Pool(pool.cluster))
    )
    pool.cluster.allreduce(sums := learned.sums.copy())
    # Sorted labels make a progressive loss look far better than any model could be, and a wild rate makes it worse.
    loss, constant = float(sums[LOSS] / sums[IMPORTANCE]), survey.baseline.mean_loss
    return Start(weights, min(max(loss, constant / 10), constant) if math.isfinite(loss) else constant)
