"""The online learning curve. Its points lie at fixed counts of rows, so they do not depend on how the data arrives."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hashlearn.features.block import Block
from hashlearn.learn.state import IMPORTANCE, LOSS, ROWS, State

_FIRST_MARK = 16


def next_mark(rows: int) -> int:
    """16, 24, 32, 48, 64, 96 and so on."""
    half = 1 << max(rows.bit_length() - 2, 0)
    return max((rows // half + 1) * half, _FIRST_MARK)


def point(state: Any) -> list[float]:
    return [float(state.counts[ROWS]), float(state.sums[IMPORTANCE]), float(state.sums[LOSS])]


def due_point(state: State, noted: list[list[float]]) -> list[list[float]]:
    """A point, if a mark has been passed since the last one."""
    is_due = state.counts[ROWS] >= next_mark(int(noted[-1][0]) if noted else 0)
    return [point(state)] if is_due and math.isfinite(state.sums[LOSS]) else []


def learn_in_stretches(learn: Callable[[Block], None], state: State, block: Block) -> Iterator[list[float]]:
    """Learn the Block, and give a point for each mark that it passes."""
    first, before = 0, int(state.counts[ROWS])
    if (mark := next_mark(before)) <= before + len(block.targets):
        ends = np.flatnonzero(~np.isnan(block.targets) & (block.weights != 0)) + 1
        while mark <= before + len(ends):
            learn(_cut(block, first, end := ends[mark - before - 1]))
            yield from due_point(state, [])
            first, mark = end, next_mark(mark)
    learn(_cut(block, first, len(block.targets)) if first else block)


def _cut(block: Block, first: int, end: int) -> Block:
    by_row = {name: getattr(block, name)[first:end] for name in ("targets", "weights", "offsets")}
    return block._replace(starts=block.starts[first : end + 1], **by_row)
