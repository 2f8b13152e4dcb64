"""Margins and gradients of rows that have few zeros, by BLAS. That is several times as quick as a slot at a time."""

from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, mapped_zeros
from hashlearn.features.block import Block, row_of
from hashlearn.native.jit import kernel

WELL_FILLED = 0.25
WORTHWHILE_VALUES = 1 << 16


class Dense(NamedTuple):
    others: Block  # the rows without any features
    matrix: Any  # of float32 or float64
    numbers: I64  # of the weights, by column and then by output
    signs: F32  # by column

    @staticmethod
    def of(matrix: Any, numbers: Any, signs: F32, outputs: int, *by_row: F64) -> "Dense":
        """Each column has the number of its first output. `by_row` are the targets, weights and offsets."""
        no_features = np.zeros(len(matrix) + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32)
        return Dense(Block(*no_features, *by_row), matrix, numbers[:, None] + np.arange(outputs), signs[:, None])

    def products(self, weights: F32) -> Any:
        """By row, then by output."""
        return self.matrix @ (weights[self.numbers] * self.signs).astype(self.matrix.dtype, copy=False)

    def add_gradient(self, gradient: F32, pulls: Any) -> None:
        by_column = self.signs * (pulls.T @ self.matrix).T
        _add_at(gradient, self.numbers.ravel(), by_column.astype(np.float32, copy=False).ravel())


def dense_if_quicker(block: Block, size: int, outputs: int) -> Block | Dense:
    """Its numbers are below `size`."""
    if len(block.slots) < max(WORTHWHILE_VALUES, WELL_FILLED * len(block.weights) * size / outputs):
        return block
    is_used = np.zeros(size + 1, np.bool_)
    is_used[block.slots] = True
    numbers = np.flatnonzero(is_used)
    matrix = mapped_zeros(len(block.weights) * len(numbers), np.float32).reshape(-1, len(numbers))
    _fill(block, is_used.cumsum() - 1, matrix)
    signs = np.ones(len(numbers), np.float32)
    return Dense.of(matrix, numbers, signs, outputs, block.targets, block.weights, block.offsets)


@kernel
def _fill(block: Block, columns: I64, matrix: F32) -> None:
    for row in range(len(matrix)):
        slots, values, _ = row_of(block, row)
        for at in range(len(slots)):
            matrix[row, columns[slots[at]]] += values[at]


@kernel
def _add_at(gradient: F32, numbers: I64, amounts: F32) -> None:
    for at in range(len(numbers)):
        gradient[numbers[at]] += amounts[at]
