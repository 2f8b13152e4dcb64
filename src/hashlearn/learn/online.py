"""The online loop: predict a row, score the prediction, then learn from it. One loop serves every loss and rule."""

import math
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, U32
from hashlearn.features.block import Block, row_of
from hashlearn.learn.losses import Loss, label_units, slope, value
from hashlearn.learn.margins import compute_margins, log_odds
from hashlearn.learn.rules import SQUARES, WEIGHT, Rule, Step, apply, direction, rescale, stride
from hashlearn.learn.state import FEATURES, IMPORTANCE, LABEL_UNITS, LOSS, OUTPUTS, ROWS, SQUARED_LENGTH, State
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import f32, f64, i64, inline, kernel, u64
from hashlearn.native.lanes import WIDTH, load, smaller, spread, store, total

_LARGEST_GAIN = 1e30  # float32 can add these up for ever without overflow
_NEGLIGIBLE = 1e-4  # a rival class less likely than this is not worth an update


class Scratch(NamedTuple):
    """One row, gathered from the table so that the arithmetic can run on whole lanes. The intercept comes last."""

    x: F32
    weights: F32
    squares: F32
    scales: F32
    changes: F32


@dataclass(frozen=True)
class OnlineLearner:
    loss: Loss
    rule: Rule
    start: float  # the margin before any learning
    state: State
    _merging: threading.Lock = field(default_factory=threading.Lock)

    def learn(self, block: Block) -> None:
        self._run(block, self.state)

    def learn_racing(self, block: Block) -> None:
        """Hogwild: for many threads at once. They share the table without locks, but not the totals."""
        shared = self.state
        with self._merging:
            before = State(shared.table, *(part.copy() for part in shared[1:]))
        own = State(shared.table, *(part.copy() for part in before[1:]))
        self._run(block, own)
        with self._merging:
            own.intercepts[:, SQUARES] += shared.intercepts[:, SQUARES] - before.intercepts[:, SQUARES]
            shared.intercepts[: own.outputs] = own.intercepts[: own.outputs]
            shared.sums[:] += own.sums - before.sums
            shared.counts[:OUTPUTS] += (own.counts - before.counts)[:OUTPUTS]
            shared.counts[OUTPUTS] = max(shared.outputs, own.outputs)

    def _run(self, block: Block, state: State) -> None:
        longest = int(np.diff(block.starts).max(initial=0))
        scratch = Scratch(*np.ones((len(Scratch._fields), (longest // WIDTH + 2) * WIDTH), np.float32))
        if len(state.intercepts) == 1:
            _learn(self.rule, self.loss, self.start, state, block, scratch)
        else:
            _learn_classes(self.rule, self.loss, state, block, scratch, np.empty((2, len(state.intercepts))))


@inline
def _predict(rule: Rule, table: F32, intercept: F64, slots: U32, values: F32, ahead: U32, scratch: Scratch) -> float:
    count, width = len(slots), table.shape[1]
    for at in range(count):
        prefetch(table, i64(ahead[at]) * width)
        slot = u64(slots[at])
        scratch.scales[at] = rescale(rule, table, slot, values[at])
        scratch.x[at], scratch.weights[at], scratch.squares[at] = values[at], table[slot, WEIGHT], table[slot, SQUARES]
    store(scratch.x, count, spread(f32(0)))
    products = spread(f32(0))
    for at in range(0, count, WIDTH):
        products = products + load(scratch.weights, at) * load(scratch.x, at)
    store(scratch.x, count + 1, spread(f32(0)))
    scratch.x[count], scratch.squares[count], scratch.scales[count] = 1, intercept[SQUARES], 1
    return f64(intercept[WEIGHT] + total(products))


@inline
def _update(
    rule: Rule, loss: Loss, table: F32, intercepts: F64, slots: U32, ahead: U32, scratch: Scratch, step: Step, sums: F64
) -> float:
    """Learn from the row in `scratch`, which `sums` do not count yet. Returns its squared length."""
    count, width = len(slots), table.shape[1]
    surprise = spread(f32(min(math.sqrt(step.importance) * abs(step.slope), _LARGEST_GAIN)))
    reach, length = spread(f32(0)), spread(f32(0))
    for at in range(0, count + 1, WIDTH):
        x = load(scratch.x, at) / load(scratch.scales, at)
        gain = smaller((surprise * x) * (surprise * x), spread(f32(_LARGEST_GAIN)))
        heading = direction(rule, x, load(scratch.squares, at) + gain)
        reach, length = reach + heading * x, length + x * x
        store(scratch.changes, at, heading)
        store(scratch.squares, at, gain)
    squared_length = min(f64(total(length)), _LARGEST_GAIN)

    importance = sums[IMPORTANCE] + step.importance
    pace = step.pace / math.sqrt(importance * (sums[SQUARED_LENGTH] + step.importance * squared_length))
    step = Step(step.margin, step.target, step.importance, step.slope, f64(total(reach)), pace)
    distance = spread(f32(stride(rule, loss, step)))
    for at in range(0, count + 1, WIDTH):
        store(scratch.changes, at, distance * load(scratch.changes, at) / load(scratch.scales, at))

    for at in range(count):
        prefetch(table, i64(ahead[at]) * width + width - 1)  # a slot can straddle two cache lines
        apply(rule, table, u64(slots[at]), scratch.changes[at], scratch.squares[at], True)
    apply(rule, intercepts, u64(0), scratch.changes[count], scratch.squares[count], False)
    return squared_length


@inline
def _count(state: State, importance: float, loss: float, squared_length: float, units: float, features: int) -> None:
    state.counts[ROWS] += 1
    state.counts[FEATURES] += features
    state.sums[IMPORTANCE] += importance
    state.sums[LOSS] += importance * loss
    state.sums[SQUARED_LENGTH] += importance * squared_length
    state.sums[LABEL_UNITS] = units


@kernel
def _learn(rule: Rule, loss: Loss, start: float, state: State, block: Block, scratch: Scratch) -> None:
    for row in range(len(block.targets)):
        y, importance = block.targets[row], block.weights[row]
        if math.isnan(y) or importance == 0:
            continue
        slots, values, ahead = row_of(block, row)
        margin = block.offsets[row] + _predict(rule, state.table, state.intercepts[0], slots, values, ahead, scratch)
        units = state.sums[LABEL_UNITS] + importance * label_units(loss, y, start + block.offsets[row])
        step = Step(margin, y, importance, slope(loss, margin, y), 0.0, units)
        length = _update(rule, loss, state.table, state.intercepts, slots, ahead, scratch, step, state.sums)
        _count(state, importance, value(loss, margin, y), length, units, len(slots))


@kernel
def _learn_classes(rule: Rule, loss: Loss, state: State, block: Block, scratch: Scratch, work: F64) -> None:
    """Softmax. Class k against the rest is a logistic problem on the margin z_k − ln Σ_{j≠k} exp(z_j)."""
    for row in range(len(block.targets)):
        importance = block.weights[row]
        if math.isnan(block.targets[row]) or importance == 0:
            continue
        right = i64(block.targets[row])
        classes = state.counts[OUTPUTS] = max(state.counts[OUTPUTS], right + 1)
        slots, values, ahead = row_of(block, row)
        margins, against_rest = work[0, :classes], work[1, :classes]
        compute_margins(state.table, state.intercepts, slots, values, ahead, margins)
        log_odds(margins, against_rest)
        units, length = state.sums[LABEL_UNITS] + importance, 0.0
        for k in range(classes):
            y = 1.0 if k == right else -1.0
            step = Step(against_rest[k], y, importance, slope(loss, against_rest[k], y), 0.0, units)
            if k == right or abs(step.slope) > _NEGLIGIBLE:
                table, intercepts = state.table[k:], state.intercepts[k:]
                _predict(rule, table, intercepts[0], slots, values, slots, scratch)
                length = _update(rule, loss, table, intercepts, slots, slots, scratch, step, state.sums)
        _count(state, importance, value(loss, against_rest[right], 1.0), length, units, len(slots))
