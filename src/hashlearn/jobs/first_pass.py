"""One sweep over the shuffled cache that numbers the Blocks, measures their features and learns online."""

import math
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from hashlearn.cache.shelf import Shelf
from hashlearn.cluster.communicator import Communicator
from hashlearn.features.block import Block
from hashlearn.features.targets import Names
from hashlearn.jobs.job import Interrupted, Job
from hashlearn.jobs.passes import Examples, Expanded, Shelved
from hashlearn.jobs.preparing import Survey
from hashlearn.learn.moments import Moments, Sizes
from hashlearn.learn.objective import Weights
from hashlearn.learn.online import OnlineLearner
from hashlearn.learn.penalty import Start
from hashlearn.learn.rules import SQUARES, TINY, WEIGHT
from hashlearn.learn.state import IMPORTANCE, LOSS, State
from hashlearn.learn.sweep import Batches
from hashlearn.model.model import Model
from hashlearn.model.weights import Snapshot


class FirstPass(NamedTuple):
    blocks: Batches
    sizes: Sizes
    start: Start | None  # what the online pass reached, if there was one


def first_pass(
    job: Job, examples: Examples, names: Names, survey: Survey, shelf: Shelf | None, online: bool
) -> FirstPass:
    """With a `shelf`, the finished Blocks are kept on it."""
    plan, numbering, racing = examples.plan, survey.numbering, job.settings.hogwild
    moments, places = Moments(numbering.size, survey.outputs), []
    state = plan.fresh_state(len(names), numbering.size + 1) if online else None
    learner = None if state is None else OnlineLearner(plan.make_loss(), plan.make_rule(), plan.start, state)

    def prepare(block: Block) -> tuple[Block, int]:
        block = numbering.apply(block)
        if learner and racing:
            learner.learn_racing(block)
        return block, -1 if shelf is None else shelf.add(list(block))

    order = np.random.default_rng(plan.seed).permutation(len(examples)).tolist()
    job.progress.stage("learning" if online else "measuring", survey.rows)
    try:
        with closing(examples.map(prepare, map(examples.__getitem__, order), job.threads)) as prepared:
            for block, place in prepared:
                moments.add(block)
                if learner and not racing:
                    learner.learn(block)
                places.append(place)
                job.progress.advance(len(block.weights), len(block.weights))
    except KeyboardInterrupt:
        if state is None or not places:
            raise
        cells, intercepts = state.table[numbering.numbers], state.intercepts[: survey.outputs]
        raise Interrupted(
            Model(plan, names, Snapshot(numbering.slots, cells, intercepts, state.counts, state.sums))
        ) from None
    start = None if state is None else _averaged(state, survey, job.cluster)
    blocks = Expanded(examples, numbering) if shelf is None else Shelved(shelf, places)
    return FirstPass(blocks, moments.sizes(job.cluster, survey.shape.saturates), start)


def _averaged(state: State, survey: Survey, cluster: Communicator) -> Start:
    """The workers' weights, each trusted as far as its accumulator goes."""

    def averaged(cells: Any) -> Any:
        if cluster.size == 1:
            return cells[:, WEIGHT].copy()
        sums = np.stack([cells[:, SQUARES], cells[:, SQUARES] * cells[:, WEIGHT]])
        cluster.allreduce(sums)
        return sums[1] / np.maximum(sums[0], TINY)

    weights = Weights(averaged(state.table[: survey.numbering.size]), averaged(state.intercepts[: survey.outputs]))
    cluster.allreduce(state.sums)
    # Sorted labels make a progressive loss look far better than any model could be, and a wild rate makes it worse.
    loss, constant = float(state.sums[LOSS] / state.sums[IMPORTANCE]), survey.baseline.mean_loss
    return Start(weights, min(max(loss, constant / 10), constant) if math.isfinite(loss) else constant)
