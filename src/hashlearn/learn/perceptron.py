"""The perceptron: on a mistake, v += η·h·y·x. The intercept is the weight of a feature that is always 1.

Averaged (Freund and Schapire, 1999), it answers with the mean of v over all rows. That mean is v − u/T, where T is the
importance seen so far and u sums each change times the T before it, so a row costs no more than it does plain.

If every row h·x is at most R long, and a unit vector puts each at least γ on its right side, then there are at most
(R/γ)² mistakes (Novikoff, 1962).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, U32
from hashlearn.learn.losses import Loss
from hashlearn.learn.margins import sum_of_squares
from hashlearn.learn.rules import CELL, EXTRA, SQUARES, WEIGHT, Step
from hashlearn.learn.state import IMPORTANCE, LABEL_UNITS, OFFERED, SQUARED_LENGTH, State
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import f32, f64, i64, inline, kernel, u32, u64

# It has no use for what other rules keep in these places.
LATEST, LAG = SQUARES, EXTRA  # v and u, when WEIGHT holds their average
MISTAKES = OFFERED
SQUARED_RADIUS, CLOSEST = SQUARED_LENGTH, LABEL_UNITS  # the latter is the least h·y·v·x since the last mistake


class Perceptron(NamedTuple):
    rate: float
    column: int  # where v is: WEIGHT, or LATEST if it is averaged
    length: F64  # of the row just predicted, squared; NaN if a slot may occur in it twice

    @staticmethod
    def of(rate: float, *, averaged: bool) -> "Perceptron":
        return Perceptron(rate, LATEST if averaged else WEIGHT, np.zeros(1))

    def weight_column(self) -> int:
        return self.column

    def predict(self, table: F32, slots: U32, values: F32, ahead: U32, scratch: Any) -> float:
        """In float64, because whether the margin is exactly 0 decides what happens next."""
        margin, length, previous, unordered = 0.0, 0.0, -1, 0
        for at in range(len(slots)):
            prefetch(table, CELL * i64(ahead[at]) + self.column)
            slot, x = i64(slots[at]), f64(values[at])
            margin += f64(table[u64(slot), u64(self.column)]) * x
            length += x * x
            unordered, previous = unordered | (slot - previous - 1), slot
        self.length[0] = math.nan if unordered < 0 else length
        return margin

    def update(self, loss: Loss, state: State, output: int, row: Any, scratch: Any, step: Step) -> float:
        slots, values, _ = row
        if step.slope != 0:
            change, clock = -self.rate * step.importance * step.slope, state.sums[IMPORTANCE]
            table, intercept = state.table[output:], state.intercepts[output]
            intercept[self.column] += change
            if self.column == WEIGHT:
                for at in range(len(slots)):
                    table[slots[at], WEIGHT] += f32(change) * values[at]
            else:
                intercept[LAG] += change * clock
                for at in range(len(slots)):
                    cell, x = table[slots[at]], values[at]
                    cell[LATEST], cell[LAG] = cell[LATEST] + f32(change) * x, cell[LAG] + f32(change * clock) * x
        if len(state.intercepts) > 1:
            return 0.0
        return 1 + (_merged_length(slots, values, scratch) if math.isnan(self.length[0]) else float(self.length[0]))

    def remember(self, state: State, step: Step, squared_length: float) -> None:
        sums, clearance = state.sums, step.importance * step.target * step.margin
        state.counts[MISTAKES] += clearance <= 0
        sums[SQUARED_RADIUS] = max(sums[SQUARED_RADIUS], step.importance**2 * squared_length)
        sums[CLOSEST] = min(sums[CLOSEST] if sums[CLOSEST] > 0 else math.inf, max(clearance, 0.0))


@inline
def _merged_length(slots: U32, values: F32, scratch: Any) -> float:
    """The squared length of a row whose features may share slots, found with a small hash table."""
    firsts, sums, bits = scratch.quads, scratch.gains, 2
    while 2 << bits <= 4 * len(slots):
        bits += 1
    for quad in range(1 << bits - 2):
        firsts[quad, 0] = firsts[quad, 1] = firsts[quad, 2] = firsts[quad, 3] = 0
    length = 0.0
    for at in range(len(slots)):
        place = i64(u32(slots[at] * u32(0x9E3779B1))) >> 32 - bits
        while True:
            seen = i64(firsts[u64(place >> 2), place & 3])
            if seen == 0 or slots[u64(seen - 1)] == slots[at]:
                break
            place = place + 1 & (1 << bits) - 1
        if seen == 0:
            firsts[u64(place >> 2), place & 3], sums[at], seen = at + 1, 0, at + 1
        length += f64(values[at]) * (2 * f64(sums[u64(seen - 1)]) + f64(values[at]))
        sums[u64(seen - 1)] += values[at]
    return length


def average(state: State) -> None:
    """Bring WEIGHT up to date. It takes a look at every slot, so it waits until somebody needs it."""
    if clock := float(state.sums[IMPORTANCE]):
        _average(state.table, state.table.view(np.uint32).reshape(-1), clock)
        state.intercepts[:, WEIGHT] = state.intercepts[:, LATEST] - state.intercepts[:, LAG] / clock


@kernel
def _average(table: F32, bits: U32, clock: float) -> None:
    for first in range(0, len(table), 256):
        used = u32(0)
        for word in bits[CELL * first : CELL * (first + 256)]:
            used = u32(used | word)
        for cell in table[first : first + 256 * (used != 0)]:  # pages that were never written cost no memory
            cell[WEIGHT] = cell[LATEST] - cell[LAG] / clock


class Guarantee(NamedTuple):
    radius: float
    margin: float
    bound: float

    @staticmethod
    def of(state: State, closest: float, squared_norm: float) -> "Guarantee":
        """From a separator of this squared length, whose least h·y·margin is `closest`."""
        squared_radius = float(state.sums[SQUARED_RADIUS])
        bound = squared_radius * squared_norm / closest**2
        return Guarantee(math.sqrt(squared_radius), closest / math.sqrt(squared_norm), bound)


def findings(rule: Perceptron, state: State, *, has_separated: bool = False) -> dict[str, float]:
    """What to report. It `has_separated` the rows if it went over them all without a mistake."""
    found: dict[str, float] = {"mistakes": int(state.counts[MISTAKES])}
    if len(state.intercepts) > 1:
        return found
    if not has_separated:
        return found | {"radius": math.sqrt(state.sums[SQUARED_RADIUS])}
    squared_norm = sum_of_squares(state.table[:, rule.column]) + float(state.intercepts[0, rule.column]) ** 2
    return found | Guarantee.of(state, float(state.sums[CLOSEST]), squared_norm)._asdict()
