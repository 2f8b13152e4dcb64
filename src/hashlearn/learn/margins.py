"""intercept + w·x, for one output or many."""

import math

from hashlearn.arrays import F32, F64, U32
from hashlearn.learn.rules import WEIGHT
from hashlearn.native.intrinsics import exp, prefetch
from hashlearn.native.jit import f64, i64, inline, u64


@inline
def compute_margins(table: F32, intercepts: F64, slots: U32, values: F32, ahead: U32, margins: F64) -> None:
    """Output k of a feature lies k slots after its first."""
    outputs, width = len(margins), table.shape[1]
    for output in range(outputs):
        margins[output] = intercepts[output, WEIGHT]
    if outputs == 1:
        margin = 0.0
        for at in range(len(slots)):
            prefetch(table, i64(ahead[at]) * width)
            margin += f64(table[u64(slots[at]), WEIGHT]) * f64(values[at])
        margins[0] += margin
        return
    for at in range(len(slots)):
        for line in range(0, min(outputs * width + 15, 96), 16):
            prefetch(table, i64(ahead[at]) * width + line)
        slot, x = u64(slots[at]), f64(values[at])
        for output in range(outputs):
            margins[output] += table[slot + u64(output), WEIGHT] * x


@inline
def log_odds(margins: F64, against_rest: F64) -> None:
    """For each class, the log-odds that softmax gives it against all the others."""
    best = 0
    for k in range(len(margins)):
        best = k if margins[k] > margins[best] else best
    others = 1e-300
    for k in range(len(margins)):
        against_rest[k] = exp(margins[k] - margins[best])
        others += against_rest[k] if k != best else 0.0
    for k in range(len(margins)):
        against_rest[k] = margins[k] - margins[best] - math.log(others if k == best else 1 + others - against_rest[k])
