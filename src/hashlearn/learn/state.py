"""Everything that online learning changes."""

from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, mapped_zeros
from hashlearn.learn.rules import CELL
from hashlearn.room import check_memory
from hashlearn.settings import MAX_CLASSES

ROWS, FEATURES, OUTPUTS, OFFERED = range(4)  # `counts`; the last is rows before down-sampling, if there is any
IMPORTANCE, LOSS, SQUARED_LENGTH, LABEL_UNITS = range(4)  # `sums`, each weighted by importance


class State(NamedTuple):
    table: F32  # a row for each slot: the weight, then the update rule's accumulators
    intercepts: F64  # a row for each output, like those of the table
    counts: I64
    sums: F64

    @property
    def outputs(self) -> int:
        return int(self.counts[OUTPUTS])


def fresh_state(slots: int, start: float, classes: int | None) -> State:
    """Output k of a feature lies k slots after its first, so many `classes` need room past the end of the table."""
    room = 1 if classes is None else MAX_CLASSES
    intercepts = np.zeros((room, 3))
    intercepts[:, 0] = start
    return State(zero_table(slots + room, CELL), intercepts, np.array([0, 0, classes or 1, 0], np.int64), np.zeros(4))


def zero_table(slots: int, width: int, *, crowded: bool = True) -> F32:
    check_memory(4 * slots * width, "the table", "lower --bits")
    return mapped_zeros(slots * width, np.float32, huge_pages=crowded).reshape(slots, width)
