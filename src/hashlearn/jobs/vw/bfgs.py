"""`--bfgs`: our L-BFGS on VW's objective, Σ h·loss + l1·‖w‖₁ + (l2/2)·‖w‖², with the constant among the weights."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, U32
from hashlearn.cache.batches import only_usable
from hashlearn.cache.blocks import BlockShelf
from hashlearn.cache.shelf import Shelf
from hashlearn.cluster.communicator import Alone
from hashlearn.features.block import Block
from hashlearn.jobs.caching import MEMORY
from hashlearn.jobs.passes import Shelved
from hashlearn.jobs.vw.passes import Passes
from hashlearn.learn.lbfgs import Minimiser
from hashlearn.learn.losses import Loss, Mistake, slope, value
from hashlearn.learn.moments import Centres, Moments
from hashlearn.learn.numbering import Numbering, SlotCounts
from hashlearn.learn.objective import Objective, Penalty, Problem, Weights
from hashlearn.learn.pooling import Pool
from hashlearn.learn.rules import CELL, WEIGHT
from hashlearn.learn.smoothing import Shape
from hashlearn.learn.sweep import Sweeper
from hashlearn.learn.tuning import baseline
from hashlearn.learn.vw_rule import HIGH, LOW
from hashlearn.model.vw_model import VwModel, snapshot_from
from hashlearn.read.rows import Rows
from hashlearn.team import Team

# VW's step lengths come from the curvature, which can put it ahead for the first few passes. Ours are far cheaper.
_ALLOWANCE = 2


class Clipped(NamedTuple):
    """A loss of the prediction clipped to a range. Beyond that it goes on straight, or stays level."""

    loss: Loss
    low: float
    high: float
    goes_on: bool

    def value(self, p: float, y: float) -> float:
        inside = min(max(p, self.low), self.high)
        return value(self.loss, inside, y) + (slope(self.loss, inside, y) * (p - inside) if self.goes_on else 0.0)

    def slope(self, p: float, y: float) -> float:
        return slope(self.loss, min(max(p, self.low), self.high), y)


def minimise(passes: Passes) -> tuple[VwModel, int]:
    """The model, and how many passes it took."""
    model, plan = passes.model, passes.model.plan
    counts, sample = SlotCounts(plan.bits), None
    for learned, _ in _divided(passes):
        for block in _blocks(model, learned):
            counts.add(block)
        sample = learned if sample is None and len(learned) else sample
        if plan.fixed_range is None:
            labels = np.concatenate([learned.labels, model.totals[[LOW, HIGH]]])
            model.totals[[LOW, HIGH]] = labels.min(), labels.max()
    numbering = counts.numbering(1, Alone())
    if sample is None or not numbering.size:
        return model, 1
    with ExitStack() as stack:
        shelf, team = (
            stack.enter_context(closing(BlockShelf(MEMORY))),
            stack.enter_context(closing(Team(passes.threads))),
        )
        weights, taken = _solve(passes, numbering, sample, shelf, team)
    return _with_weights(model, numbering.slots, weights[numbering.numbers]), taken


def _divided(passes: Passes) -> Iterator[tuple[Rows, Rows]]:
    """The rows to learn from, and those that are held out."""
    for rows, held_out, _ in passes.batches():
        learned, held = (only_usable(replace(rows, weights=rows.weights * mask)) for mask in (~held_out, held_out))
        yield learned, held


def _blocks(model: VwModel, rows: Rows) -> Iterator[Block]:
    return model.plan.expander.blocks(rows) if len(rows) else iter(())


def _solve(passes: Passes, numbering: Numbering, sample: Rows, shelf: Shelf, team: Team) -> tuple[F32, int]:
    model, plan, options = passes.model, passes.model.plan, passes.options
    moments, training, holdout = Moments(numbering.size, 1), list[int](), list[int]()
    for learned, held_out in _divided(passes):
        for block in map(numbering.apply, _blocks(model, learned)):
            moments.add(block)
            training.append(shelf.add(list(block)))
        holdout += [shelf.add(list(numbering.apply(block))) for block in _blocks(model, held_out)]

    loss, by_row = plan.make_loss(), (sample.labels, sample.weights, sample.offsets)
    mean_loss = baseline(loss, 1, *by_row).mean_loss
    shape, (low, high) = Shape.of(loss, 1, mean_loss, *by_row), model.totals[[LOW, HIGH]].tolist()
    sizes = moments.sizes(Pool(), shape.saturates)
    # There is no intercept: an infinite weight holds it at 0, and no feature is measured from its mean.
    sizes = sizes._replace(centres=Centres(np.zeros(0, np.int64), np.zeros(0)), spread=sizes.length, weight=math.inf)
    sweeper = Sweeper(numbering.size, 1, numbering.hot, len(training), team)
    problem = Problem(Shelved(shelf, training), sizes, 1, sweeper, team, Alone())
    l1, l2 = plan.l1 / plan.steepness, plan.l2 / plan.steepness
    penalty = Penalty(l1, np.array([l2]), np.zeros(numbering.size, np.uint8), False)
    start = Weights(np.empty(numbering.size, np.float32), np.zeros(1))
    start.by_number[numbering.numbers] = model.table[numbering.slots, WEIGHT]
    objective = Objective(
        problem, Clipped(shape.smooth(mean_loss), low, high, True), penalty, shape.curvature(mean_loss), start
    )
    search = Minimiser(
        objective, options.termination, _ALLOWANCE * options.passes, (0.0, math.inf), max(options.mem, 1)
    )

    judge: Loss = Mistake() if options.binary else Clipped(loss, low, high, False)
    best, least, waited = search.best.point, math.inf, 0
    for iterate in search:
        if passes.log.tell:
            passes.log.tell(f"pass {search.passes}: objective {iterate.value * plan.steepness:.8g}")
        if holdout and (held := objective.loss_on(iterate.point, Shelved(shelf, holdout), judge)) < least:
            best, least, waited = iterate.point.copy(), held, 0
        elif holdout and (waited := waited + 1) == options.early_terminate:
            return objective.weights(best).by_number, search.passes
    return objective.weights(search.best.point).by_number, search.passes


def _with_weights(model: VwModel, slots: U32, weights: F32) -> VwModel:
    """A weight that the data never touches stays as it was, unless a penalty takes it."""
    before = model.for_predicting().snapshot()
    stays = np.isin(before.slots, slots, invert=True) & (not (model.plan.l1 or model.plan.l2))
    slots, order = np.unique(np.concatenate([slots, before.slots[stays]]), return_index=True)
    cells = np.zeros((len(slots), CELL), np.float32)
    cells[:, WEIGHT] = np.concatenate([weights, before.cells[stays, WEIGHT]])[order]
    totals = np.concatenate([model.totals[[LOW, HIGH]], model.plan.fresh_totals()[HIGH + 1 :]])
    return VwModel(model.plan, snapshot_from(model.plan, slots, cells), totals, None)
