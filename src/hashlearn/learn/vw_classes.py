"""VW's rule for one class against all the others. A feature's classes lie side by side, so each takes a lane."""

import math
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, I64, U32
from hashlearn.learn.losses import Loss, slope
from hashlearn.learn.online import Scratch
from hashlearn.learn.rules import CELL, Step
from hashlearn.learn.state import State
from hashlearn.learn.vw_rule import (
    GRAVITY,
    TIME,
    VwRule,
    clip,
    distance_of,
    divisors,
    follow,
    relative_squares,
    settle_if_extreme,
    shrink_if_outgrown,
    surprise_of,
    truncated,
    widen,
)
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import f32, f64, i64, inline, u64
from hashlearn.native.lanes import (
    WIDTH,
    Lanes,
    larger,
    load,
    load_triples,
    positive_lanes,
    smaller,
    spread,
    store,
    store_triples,
)

_LINES = 4
_AHEAD = 24
_GAIN, _GROW, _REACH, _LENGTH, _DISTANCE = range(5)  # the rows of `work`


class WrongClass(NamedTuple):
    """The loss of a prediction that is a class number."""

    def value(self, p: float, y: float) -> float:
        return 1.0 * (p != y)

    def slope(self, p: float, y: float) -> float:
        return 0.0


class OneAgainstAll(NamedTuple):
    """To the loop it is one output, which predicts a class. Each class learns ±1 by the rule `each`, under `loss`."""

    each: VwRule
    loss: Loss
    sums: F32
    work: F32  # by lane
    row: I64  # holds the number of the row in hand

    @staticmethod
    def of(each: VwRule, loss: Loss) -> "OneAgainstAll":
        return OneAgainstAll(
            each,
            loss,
            np.zeros(CELL * len(each.lengths) + _LINES * WIDTH, np.float32),
            np.zeros((5, WIDTH), np.float32),
            np.zeros(1, np.int64),
        )

    def predicts_every_row(self) -> bool:
        return True

    def predict(self, table: F32, slots: U32, values: F32, ahead: U32, scratch: Scratch) -> float:
        floats = CELL * len(self.each.lengths)
        for first in range(0, floats, _LINES * WIDTH):
            _sum_cells(self.each, table, first, floats - first, slots, values, ahead, self.sums)
        return 0.0

    def announce(self, margin: float, y: float, row: int) -> float:
        best, highest = 0, -math.inf
        for k in range(len(self.each.lengths)):
            prediction = clip(self.each, f64(self.sums[CELL * k]), row, k)
            best, highest = (k, prediction) if prediction > highest else (best, highest)
        self.row[0] = row
        return f64(best)

    def update(
        self, loss: Loss, state: State, output: int, row: tuple[U32, F32, U32], scratch: Scratch, step: Step
    ) -> float:
        each, classes = self.each, len(self.each.lengths)
        each.totals[TIME] += step.importance
        widen(each, -1.0)
        widen(each, 1.0)
        if each.ftrl:
            for k in range(classes):
                follow(each, state.table[k:], row[0], row[1], _step_of(self, k, step))
        else:
            for first in range(0, classes, WIDTH):
                _descend(self, state.table[first:], row[0], row[1], first, min(classes - first, WIDTH), step)
            settle_if_extreme(each, state.table)
        return 1.0


@inline
def _add_line(rule: VwRule, table: F32, at: int, soon: int, x: Lanes, sums: Lanes) -> Lanes:
    prefetch(table, soon)
    return sums + (truncated(rule, load(table, at)) if rule.totals[GRAVITY] else load(table, at)) * x


@inline
def _sum_cells(rule: VwRule, table: F32, first: int, left: int, slots: U32, values: F32, ahead: U32, sums: F32) -> None:
    """Σ x·cells, for four Lanes of each feature's. Taking the accumulators along is quicker than leaving them out."""
    a = b = c = d = spread(f32(0))
    for at in range(len(slots)):
        later = at + min(_AHEAD, len(slots)) - len(slots)
        soon = CELL * i64(slots[u64(later + len(slots))] if later < 0 else ahead[u64(later)]) + first
        cell, x = CELL * i64(slots[at]) + first, spread(values[at])
        a = _add_line(rule, table, cell, soon, x, a)
        if left > WIDTH:
            b = _add_line(rule, table, cell + WIDTH, soon + WIDTH, x, b)
        if left > 2 * WIDTH:
            c = _add_line(rule, table, cell + 2 * WIDTH, soon + 2 * WIDTH, x, c)
            d = _add_line(rule, table, cell + 3 * WIDTH, soon + 3 * WIDTH, x, d)
    store(sums, first, a)
    store(sums, first + WIDTH, b)
    store(sums, first + 2 * WIDTH, c)
    store(sums, first + 3 * WIDTH, d)


@inline
def _step_of(rule: OneAgainstAll, k: int, step: Step) -> Step:
    p, y = rule.each.predictions[rule.row[0], k], 1.0 if k == step.target else -1.0
    return Step(p, y, step.importance, slope(rule.loss, p, y), 0.0, 0.0)


@inline
def _descend(rule: OneAgainstAll, table: F32, slots: U32, values: F32, first: int, count: int, step: Step) -> None:
    """For `count` classes from `first` on, which `table` starts at. A lane that does not learn adds only zeros."""
    each, work, learning = rule.each, rule.work, 0
    for lane in range(WIDTH):
        surprise = surprise_of(each, _step_of(rule, first + lane, step)) if lane < count else 0.0
        work[_GAIN, lane], work[_GROW, lane] = surprise * each.adaptive, each.normalized & (surprise > 0)
        learning |= i64(surprise > 0) << lane
    if not learning:
        return
    gain, grow = load(work[_GAIN], 0), load(work[_GROW], 0)
    reach = length = spread(f32(0))
    for at in range(len(slots)):
        slot, x, size = i64(slots[at]), spread(values[at]), abs(values[at])
        weights, squares, old_scales = load_triples(table, CELL * slot, count)
        squares, scales = squares + (gain * x) * (gain * x), larger(old_scales, grow * spread(size))
        outgrown = positive_lanes(smaller(old_scales, scales - old_scales))
        if outgrown:
            for lane in range(count):
                shrink_if_outgrown(each, table, slot + lane, size * f32(outgrown >> lane & 1))
            weights = load_triples(table, CELL * slot, count)[0]
        store_triples(table, CELL * slot, count, weights, squares, scales)
        reach, length = reach + x / divisors(each.powers, squares, scales) * x, length + relative_squares(x, scales)
    store(work[_REACH], 0, reach)
    store(work[_LENGTH], 0, length)
    store(work[_DISTANCE], 0, spread(f32(0)))
    for lane in range(count):
        if learning >> lane & 1:
            k, its_reach, its_length = first + lane, f64(work[_REACH, lane]), f64(work[_LENGTH, lane])
            work[_DISTANCE, lane] = distance_of(each, rule.loss, k, _step_of(rule, k, step), its_reach, its_length)
    distances = load(work[_DISTANCE], 0)
    for at in range(len(slots)):
        weights, squares, scales = load_triples(table, CELL * i64(slots[at]), count)
        weights = weights + distances * spread(values[at]) / divisors(each.powers, squares, scales)
        store_triples(table, CELL * i64(slots[at]), count, weights, squares, scales)
