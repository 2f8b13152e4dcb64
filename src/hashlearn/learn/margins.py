"""intercept + w·x, for one output or many; and x·x."""

from hashlearn.arrays import F32, F64, U32
from hashlearn.learn.rules import WEIGHT
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import f64, i64, inline, kernel, u64


@inline
def compute_margins(
    table: F32, intercepts: F64, slots: U32, values: F32, ahead: U32, margins: F64, column: int = WEIGHT
) -> None:
    """Output k of a feature lies k slots after its first."""
    outputs, width = len(margins), table.shape[1]
    for output in range(outputs):
        margins[output] = intercepts[output, u64(column)]
    if outputs == 1:
        margin = 0.0
        for at in range(len(slots)):
            prefetch(table, i64(ahead[at]) * width)
            margin += f64(table[u64(slots[at]), u64(column)]) * f64(values[at])
        margins[0] += margin
        return
    for at in range(len(slots)):
        for line in range(0, min(outputs * width + 15, 96), 16):
            prefetch(table, i64(ahead[at]) * width + line)
        slot, x = u64(slots[at]), f64(values[at])
        for output in range(outputs):
            margins[output] += table[slot + u64(output), u64(column)] * x


@inline
def margins_of_one(table: F32, intercepts: F64, slots: U32, values: F32, margins: F64) -> float:
    """For a row that nothing has fetched ahead. Returns the first."""
    for slot in slots:
        prefetch(table, i64(slot) * table.shape[1])
    compute_margins(table, intercepts, slots, values, slots, margins)
    return float(margins[0])


@kernel
def sum_of_squares(vector: F32) -> float:
    total = 0.0
    for item in vector:
        total += f64(item) ** 2
    return total
