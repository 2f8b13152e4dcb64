"""The online loop: predict a row, score the prediction, then learn from it. One loop serves every loss and rule."""

import math
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, U32
from hashlearn.features.block import Block, row_of
from hashlearn.learn.losses import Loss, label_units, one_against_rest, slope, value
from hashlearn.learn.margins import compute_margins
from hashlearn.learn.rules import (
    CELL,
    EXTRA,
    SQUARES,
    WEIGHT,
    Rule,
    Step,
    announce,
    apply,
    apply_to_intercept,
    direction,
    outgrown,
    predicts_every_row,
    scales,
    stride,
    weight_column,
)
from hashlearn.learn.state import FEATURES, IMPORTANCE, LABEL_UNITS, LOSS, OUTPUTS, ROWS, SQUARED_LENGTH, State
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import f32, f64, i64, inline, kernel, method, outline, u64
from hashlearn.native.lanes import (
    WIDTH,
    Lanes,
    copy_quad,
    first,
    load,
    load_firsts,
    load_rest,
    load_seconds,
    load_thirds,
    smaller,
    spread,
    store,
    store_quads,
    total,
)

_LARGEST_GAIN = 1e30  # float32 can add these up for ever without overflow
_LONG_ROW = 1024  # what is fetched for a longer one would be gone again before its turn
_NEGLIGIBLE = 1e-4  # a rival class less likely than this is not worth an update


class Scratch(NamedTuple):
    """One row, gathered from the table so that the arithmetic can run on whole lanes."""

    quads: F32  # its cells, and later their changes
    scales: F32
    headings: F32
    gains: F32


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
            before = _with_own_totals(shared)
        own = _with_own_totals(before)
        self._run(block, own)
        with self._merging:
            own.intercepts[:, SQUARES] += shared.intercepts[:, SQUARES] - before.intercepts[:, SQUARES]
            shared.intercepts[: own.outputs] = own.intercepts[: own.outputs]
            shared.sums[:] += own.sums - before.sums
            shared.counts[:OUTPUTS] += (own.counts - before.counts)[:OUTPUTS]
            shared.counts[OUTPUTS] = max(shared.outputs, own.outputs)

    def _run(self, block: Block, state: State) -> None:
        longest = int(np.diff(block.starts).max(initial=0))
        room = (longest // WIDTH + 1) * WIDTH
        scratch = Scratch(np.zeros((room, 4), np.float32), *np.zeros((3, room), np.float32))
        if len(state.intercepts) == 1:
            _learn(self.rule, self.loss, self.start, state, block, scratch)
        else:
            _learn_classes(self.rule, self.loss, state, block, scratch, np.empty((2, len(state.intercepts))))


def _with_own_totals(state: State) -> State:
    return State(state.table, state.intercepts.copy(), state.counts.copy(), state.sums.copy())


@inline
def fetch_ahead(table: F32, ahead: U32, start: int, count: int) -> None:
    """Each loop over the row asks for a share of the cells to come, so that memory is kept busy throughout."""
    first = min(start, len(ahead) - count)  # at the row's end, ask for some twice rather than test each
    for step in range(count if first >= 0 and len(ahead) < _LONG_ROW else 0):
        cell = CELL * i64(ahead[u64(first + step)])
        prefetch(table, cell)
        prefetch(table, cell + 3)  # it can straddle two cache lines


@inline
def gather(table: F32, slots: U32, quads: F32) -> None:
    for at in range(len(slots)):
        copy_quad(quads, 4 * at, table, CELL * i64(slots[at]))


@method
def predict(rule: Rule, table: F32, slots: U32, values: F32, ahead: U32, scratch: Scratch) -> float:
    """w·x. Leaves the row's cells and scales in `scratch`."""
    quads = scratch.quads
    gather(table, slots, quads)
    products = spread(f32(0))
    for at in range(0, len(slots), WIDTH):
        fetch_ahead(table, ahead, at, 5)
        x, extras = load_rest(values, at), load_thirds(quads, at)
        row_scales = scales(rule, x, extras)
        store(scratch.scales, at, row_scales)
        if outgrown(rule, row_scales, extras):
            _shrink(table, slots, scratch, at)
        products = products + load_firsts(quads, at) * x
    return f64(total(products))


@outline
def _shrink(table: F32, slots: U32, scratch: Scratch, start: int) -> None:
    for at in range(start, min(start + WIDTH, len(slots))):
        cell = table[slots[at]]
        if 0 < cell[EXTRA] < scratch.scales[at]:
            ratio = cell[EXTRA] / scratch.scales[at]
            cell[WEIGHT], cell[SQUARES], cell[EXTRA] = (
                cell[WEIGHT] * ratio,
                cell[SQUARES] * ratio**2,
                scratch.scales[at],
            )
        scratch.quads[at, WEIGHT], scratch.quads[at, SQUARES] = cell[WEIGHT], cell[SQUARES]


@inline
def _heading(rule: Rule, x: Lanes, squares: Lanes, surprise: Lanes) -> tuple[Lanes, Lanes]:
    """The rule's direction, and what the row adds to G."""
    gain = smaller((surprise * x) * (surprise * x), spread(f32(_LARGEST_GAIN)))
    return direction(rule, x, squares + gain), gain


@method
def update(
    rule: Rule, loss: Loss, state: State, output: int, row: tuple[U32, F32, U32], scratch: Scratch, step: Step
) -> float:
    """Learn from the row just predicted, which the state's sums do not count yet. Returns its squared length."""
    slots, values, ahead = row
    table, intercepts, sums, quads = state.table[output:], state.intercepts[output:], state.sums, scratch.quads
    surprise = spread(f32(min(math.sqrt(step.importance) * abs(step.slope), _LARGEST_GAIN)))
    own_heading, own_gain = _heading(rule, spread(f32(1)), spread(f32(intercepts[0, SQUARES])), surprise)
    reach, length = spread(f32(0)), spread(f32(0))
    for at in range(0, len(slots), WIDTH):
        fetch_ahead(table, ahead, at + 5, 5)
        x = load_rest(values, at) / load(scratch.scales, at)
        heading, gain = _heading(rule, x, load_seconds(quads, at), surprise)
        reach, length = reach + heading * x, length + x * x
        store(scratch.headings, at, heading)
        store(scratch.gains, at, gain)
    squared_length = min(1 + f64(total(length)), _LARGEST_GAIN)

    importance = sums[IMPORTANCE] + step.importance
    pace = step.pace / math.sqrt(importance * (sums[SQUARED_LENGTH] + step.importance * squared_length))
    step = Step(step.margin, step.target, step.importance, step.slope, f64(first(own_heading) + total(reach)), pace)
    distance = stride(rule, loss, step)
    apply_to_intercept(rule, intercepts, distance * first(own_heading), first(own_gain))
    for at in range(0, len(slots), WIDTH):
        fetch_ahead(table, ahead, at + 10, 6)
        row_scales = load(scratch.scales, at)
        changes = spread(f32(distance)) * load(scratch.headings, at) / row_scales
        store_quads(quads, at, changes, load(scratch.gains, at), row_scales)
    # The quads of neighbouring slots overlap, and reading one just after writing the other would stall.
    if len(slots) > 2 and u64(i64(slots[-1]) - i64(slots[0])) < u64(2 * len(slots)):
        for at in range(0, len(slots), 2):
            apply(rule, table, i64(slots[u64(at)]), quads, at)
        for at in range(1, len(slots), 2):
            apply(rule, table, i64(slots[u64(at)]), quads, at)
        return squared_length
    for at in range(len(slots)):
        apply(rule, table, i64(slots[at]), quads, at)
    return squared_length


@method
def remember(rule: Rule, state: State, step: Step, squared_length: float) -> None:
    """Add the row to the sums that only the rule reads."""
    state.sums[SQUARED_LENGTH] += step.importance * squared_length
    state.sums[LABEL_UNITS] = step.pace


@inline
def _count(rule: Rule, loss: Loss, state: State, step: Step, squared_length: float, features: int) -> None:
    state.counts[ROWS] += 1
    state.counts[FEATURES] += features
    state.sums[IMPORTANCE] += step.importance
    state.sums[LOSS] += step.importance * value(loss, step.margin, step.target)
    remember(rule, state, step, squared_length)


@kernel
def _learn(rule: Rule, loss: Loss, start: float, state: State, block: Block, scratch: Scratch) -> None:
    for row in range(len(block.targets)):
        y, importance = block.targets[row], block.weights[row]
        teaches = not math.isnan(y) and importance != 0
        if not (teaches or predicts_every_row(rule)):
            continue
        features = slots, values, ahead = row_of(block, row)
        margin = block.offsets[row] + state.intercepts[0, weight_column(rule)]
        margin += predict(rule, state.table, slots, values, ahead, scratch)
        margin = announce(rule, margin, y, row)
        if not teaches:
            continue
        units = state.sums[LABEL_UNITS] + importance * label_units(loss, y, start + block.offsets[row])
        step = Step(margin, y, importance, slope(loss, margin, y), 0.0, units)
        length = update(rule, loss, state, 0, features, scratch, step)
        _count(rule, loss, state, step, length, len(slots))


@kernel
def _learn_classes(rule: Rule, loss: Loss, state: State, block: Block, scratch: Scratch, work: F64) -> None:
    """Each class against the rest is a problem of two classes, on a margin that the loss works out."""
    for row in range(len(block.targets)):
        importance = block.weights[row]
        if math.isnan(block.targets[row]) or importance == 0:
            continue
        right = i64(block.targets[row])
        classes = state.counts[OUTPUTS] = max(state.counts[OUTPUTS], right + 1)
        slots, values, ahead = row_of(block, row)
        margins, against_rest = work[0, :classes], work[1, :classes]
        compute_margins(state.table, state.intercepts, slots, values, ahead, margins, weight_column(rule))
        one_against_rest(loss, margins, right, against_rest)
        units, length = state.sums[LABEL_UNITS] + importance, 0.0
        for k in range(classes):
            y = 1.0 if k == right else -1.0
            step = Step(against_rest[k], y, importance, slope(loss, against_rest[k], y), 0.0, units)
            if k == right or abs(step.slope) > _NEGLIGIBLE:
                predict(rule, state.table[k:], slots, values, slots, scratch)
                length = update(rule, loss, state, k, (slots, values, slots), scratch, step)
        _count(rule, loss, state, Step(against_rest[right], 1.0, importance, 0.0, 0.0, units), length, len(slots))
