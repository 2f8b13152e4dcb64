"""AdaGrad for long rows of which most are easy, as where true splice sites are rare.

A row is first predicted without its hashed k-mers, which say little and are each a trip to memory. If that leaves it a
slope below the threshold, it is learned only with the probability p = slope/threshold, and then counts 1/p times.
"""

from typing import Any, NamedTuple

from hashlearn.arrays import F32, U32
from hashlearn.hashing import is_drawn
from hashlearn.learn.losses import Loss, slope
from hashlearn.learn.online import predict, update
from hashlearn.learn.rules import WEIGHT, AdaGrad, Step
from hashlearn.learn.state import ROWS, State
from hashlearn.native.jit import f32, f64, inline, u64

_THRESHOLD, _LEAST_CHANCE = 0.05, 0.005


class Screened(NamedTuple):
    rate: float
    damping: float
    hashed: int  # features at the end of each row

    def predict(self, table: F32, slots: U32, values: F32, ahead: U32, scratch: Any) -> float:
        return _roughly(table, slots[: max(len(slots) - self.hashed, 0)], values)

    def update(self, loss: Loss, state: State, output: int, row: Any, scratch: Any, step: Step) -> float:
        chance = max(min(abs(step.slope) / _THRESHOLD, 1.0), _LEAST_CHANCE)
        if not is_drawn(state.counts[ROWS], chance):
            return 1.0
        rule, (slots, values, _) = AdaGrad(self.rate, self.damping), row
        whole = predict(rule, state.table, slots, values, slots[:0], scratch)
        margin = step.margin + whole - _roughly(state.table, slots[: max(len(slots) - self.hashed, 0)], values)
        exact = Step(margin, step.target, step.importance / chance, slope(loss, margin, step.target), 0.0, step.pace)
        return update(rule, loss, state, output, (slots, values, slots[:0]), scratch, exact)


@inline
def _roughly(table: F32, slots: U32, values: F32) -> float:
    even = odd = f32(0)
    for at in range(1, len(slots), 2):
        even += table[slots[u64(at - 1)], WEIGHT] * values[u64(at - 1)]
        odd += table[slots[u64(at)], WEIGHT] * values[u64(at)]
    return f64(even + odd + (table[slots[-1], WEIGHT] * values[len(slots) - 1] if len(slots) & 1 else f32(0)))
