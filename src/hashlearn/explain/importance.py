"""How much each column, namespace and cross moves the margin."""

from dataclasses import dataclass

import numpy as np

from hashlearn.arrays import F32, F64, I32, Mask
from hashlearn.explain.tracing import Trace
from hashlearn.features.block import Block, row_of
from hashlearn.learn.rules import WEIGHT
from hashlearn.native.intrinsics import prefetch
from hashlearn.native.jit import f64, i64, kernel, u64


@dataclass(frozen=True)
class Column:
    name: str
    importance: float  # the standard deviation over rows of all that it adds to the margin; for many classes, their RMS
    features: int  # distinct ones in the index


class Sources:
    """Numbers for the columns and crosses, and sums over rows of what each adds to each margin, and of its square."""

    def __init__(self, outputs: int) -> None:
        self.numbers: dict[str, int] = {}
        self.moments: F64 = np.zeros((0, outputs, 2))
        self._latest: tuple[tuple[str, ...], I32] = (), np.zeros(0, np.int32)

    def add(self, names: tuple[str, ...], moments: F64) -> I32:
        """Returns the number of each name."""
        if names != self._latest[0]:
            numbers = [self.numbers.setdefault(name, len(self.numbers)) for name in names]
            self._latest = names, np.array(numbers, np.int32)
            self.moments = np.pad(self.moments, [(0, len(self.numbers) - len(self.moments)), (0, 0), (0, 0)])
        np.add.at(self.moments[:, : moments.shape[1]], self._latest[1], moments)
        return self._latest[1]

    def ranked(self, rows: int, of_features: I32) -> list[Column]:
        means, squares = self.moments.T / max(rows, 1)
        deviations = np.sqrt(np.maximum(squares - means**2, 0).mean(axis=0)).tolist()
        columns = map(Column, self.numbers, deviations, np.bincount(of_features, minlength=len(self.numbers)).tolist())
        return sorted((column for column in columns if column.features), key=lambda column: -column.importance)


def moments_of(trace: Trace, table: F32 | None, outputs: int) -> F64:
    """All 0 without a table."""
    count = len(trace.source_names)
    moments = np.zeros((count, outputs, 2))
    if table is not None:
        _add_moments(table, trace.block, trace.skipped, trace.sources, np.zeros((count, outputs)), moments)
    return moments


@kernel
def _add_moments(table: F32, block: Block, skipped: Mask, all_sources: I32, sums: F64, moments: F64) -> None:
    outputs = sums.shape[1]
    for row in range(len(skipped)):
        if skipped[row]:
            continue
        slots, values, ahead = row_of(block, row)
        sources = all_sources[block.starts[row] : block.starts[row + 1]]
        for at in range(len(slots)):
            prefetch(table, i64(ahead[at]) * table.shape[1])
            source, slot, value = u64(sources[at]), u64(slots[at]), f64(values[at])
            if outputs == 1:
                sums[source, 0] += table[slot, WEIGHT] * value
                continue
            for output in range(outputs):
                sums[source, output] += table[slot + u64(output), WEIGHT] * value
        for at in range(len(sources)):  # a source that comes up again finds its sum cleared
            if at == 0 or sources[at] != sources[at - 1]:
                source = u64(sources[at])
                common = 0.0  # to all classes, and so of no consequence
                for output in range(outputs if outputs > 1 else 0):
                    common += sums[source, output] / outputs
                for output in range(outputs):
                    moments[source, output, 0] += sums[source, output] - common
                    moments[source, output, 1] += (sums[source, output] - common) ** 2
                    sums[source, output] = 0
