"""How large each feature is and how often it occurs. L-BFGS takes its preconditioner from these."""

from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, U32, Mask, mapped_zeros
from hashlearn.cluster.communicator import summed
from hashlearn.features.block import Block, row_of
from hashlearn.learn.contrast import Contrast
from hashlearn.learn.pooling import Pool
from hashlearn.native.intrinsics import float_bits, prefetch
from hashlearn.native.jit import f32, f64, i64, inline, kernel, u64

_PRESENT, _SUM, _SQUARES, _LARGEST, _LOGS = range(5)
_TAME = 8  # times its geometric mean: the size of a feature whose squares are nearly all in a few rows
_FREQUENT = 0.01  # the share of its squares that a feature's mean must explain
_CONSTANT = 1e-11  # a feature that varies less than this share of its squares is left to the intercept
_BLURRED, _HUGE = 1e-6, 1e15


class Centres(NamedTuple):
    """The features that are frequent enough for their mean to matter."""

    numbers: I64
    means: F64


class Sizes(NamedTuple):
    """By slot number. Square roots, because float32 could not hold the squares of all that it can hold."""

    centres: Centres
    length: F32  # √Σ weight·x², over all rows
    spread: F32  # the same about its centre, if it has one
    typical: F32  # the size of x where it is not 0; if it is never 0, at most twice its deviation
    largest: F32
    weight: float  # of all rows
    squared_length: float  # of the average row
    relative_length: float  # the same with each x over its largest
    typical_length: float  # the same with each x over its typical size
    doubt: F32  # if classes were contrasted: the less a feature tells them apart, the larger; about 1


class Moments:
    def __init__(self, size: int, outputs: int, *, contrast: bool = False) -> None:
        """`contrast` is for two classes."""
        self._size, self._outputs = size, outputs
        self._contrast = Contrast(size) if contrast else None
        self._table = mapped_zeros(5 * (size + 1), np.float64).reshape(-1, 5)
        self._totals = np.zeros(2)  # the rows' weight and their count

    def add(self, block: Block) -> None:
        _add(block, self._table)
        if self._contrast:
            self._contrast.add(block)
        self._totals += block.weights.sum(), len(block.weights)

    def add_columns(self, numbers: U32, signs: F32, columns: "ColumnMoments", weights: F64) -> None:
        np.maximum.at(self._table[:, _LARGEST], numbers, columns.table[:, _LARGEST])
        for at in _PRESENT, _SUM, _SQUARES, _LOGS:
            np.add.at(self._table[:, at], numbers, columns.table[:, at] * (signs if at == _SUM else 1))
        self._totals += weights.sum(), np.count_nonzero(weights)

    def sizes(self, pool: Pool, saturates: bool) -> Sizes:
        """If the loss `saturates`, a row far out has no curvature, so it must not set a feature's scale."""
        table, size = self._table, self._size
        if pool.cluster.size > 1:
            maxima = pool.total(table[:size, _LARGEST].astype(np.float32), "max")
            table, size = pool.total(table[:size]), len(maxima)
            table[:, _LARGEST] = maxima
        weight, rows = summed(pool.cluster, *self._totals)
        doubt = np.zeros(0, np.float32)
        if self._contrast:
            doubt, emphasis = self._contrast.factors(pool, table[:size, _PRESENT])
            for at in _PRESENT, _SUM, _SQUARES, _LOGS:
                table[:size, at] *= emphasis
        length, spread, typical, largest = np.zeros((4, size), np.float32)
        is_centred = np.zeros(size, np.bool_)
        lengths = _derive(
            table, self._outputs, weight, weight / rows, saturates, is_centred, length, spread, typical, largest
        )
        numbers = np.flatnonzero(is_centred)
        centres = Centres(numbers, table[numbers, _SUM] / weight)
        squared, relative, by_typical = (each / weight for each in lengths)
        return Sizes(centres, length, spread, typical, largest, weight, squared, relative, by_typical, doubt)


class ColumnMoments(NamedTuple):
    """Of a dense matrix."""

    table: F64

    @staticmethod
    def of(matrix: Any, weights: F64) -> "ColumnMoments":
        _add_rows(matrix, weights, table := np.zeros((matrix.shape[1], 5), order="F"))  # so that it vectorises
        return ColumnMoments(table)

    def joined(self, other: "ColumnMoments") -> "ColumnMoments":
        table = self.table + other.table
        table[:, _LARGEST] = np.maximum(self.table[:, _LARGEST], other.table[:, _LARGEST])
        return ColumnMoments(table)

    @property
    def present(self) -> F64:
        """The weight of the rows in which each is not 0."""
        return self.table[:, _PRESENT]

    def are_tame(self, weight: float) -> bool:
        """All are finite, and none varies so little beside its mean that float32 would blur it."""
        squares = self.table[:, _SQUARES]
        varying = squares - self.table[:, _SUM] ** 2 / weight
        return bool(((varying > _BLURRED * squares) | (varying <= _CONSTANT * squares)).all())


@inline
def _note(table: F64, slot: int, weight: float, x: float) -> None:
    table[slot, _PRESENT] += weight
    table[slot, _SUM] += weight * x
    table[slot, _SQUARES] += weight * x * x
    table[slot, _LOGS] += weight * (f64(float_bits(abs(x))) * 2.0**-52 - 1023)  # about log2
    table[slot, _LARGEST] = max(table[slot, _LARGEST], abs(x))


@kernel
def _add(block: Block, table: F64) -> None:
    for row in range(len(block.weights)):
        weight = block.weights[row]
        slots, values, ahead = row_of(block, row)
        for at in range(len(slots) if weight > 0 else 0):
            prefetch(table, 5 * i64(ahead[at]))
            prefetch(table, 5 * i64(ahead[at]) + 4)
            _note(table, u64(slots[at]), weight, f64(values[at]))


@kernel
def _add_rows(matrix: Any, weights: F64, table: F64) -> None:
    for row in range(len(matrix)):
        weight = weights[row]
        for column in range(matrix.shape[1]):
            x = f64(f32(matrix[row, column]))
            # A row that does not count is still multiplied, so a huge value there must spoil the sums as NaN does.
            _note(table, column, weight if x != 0 else 0.0, x if weight > 0 else 0.0 if abs(x) < _HUGE else np.nan)


@kernel
def _derive(
    table: F64,
    outputs: int,
    weight: float,
    row_weight: float,
    saturates: bool,
    is_centred: Mask,
    length: F32,
    spread: F32,
    typical: F32,
    largest: F32,
) -> tuple[float, float, float]:
    squared_length = relative_length = typical_length = 0.0
    for slot in range(len(length)):
        present, total, squares, most = table[slot, 0], table[slot, 1], table[slot, 2], table[slot, 3]
        if squares == 0:
            continue
        varying = squares - total * total / weight
        varying = varying if varying > _CONSTANT * squares else 0.0
        never_zero = present > (1 - _CONSTANT) * weight
        size = (min(squares, 4 * varying) if never_zero and varying else squares) / present
        tame = min(squares, present * (_TAME * 2 ** (table[slot, _LOGS] / present)) ** 2)
        if tame < squares < 20 * row_weight * most**2 and present > 50 * row_weight:
            size = tame / present
            squares, varying = (tame, tame) if saturates else (squares, varying)
        squared_length += squares
        relative_length += squares / most**2
        typical_length += min(squares / size, 4 * present)
        is_centred[slot] = varying < (1 - _FREQUENT) * squares
        about_centre = np.sqrt(varying if is_centred[slot] else squares)
        for each in range(slot, slot + outputs):  # where features overlap, the larger decides
            length[each] = max(length[each], min(np.sqrt(squares), 1e38))
            spread[each] = max(spread[each], min(about_centre, 1e38))
            typical[each] = max(typical[each], np.sqrt(size))
            largest[each] = max(largest[each], most)
    return squared_length, relative_length, typical_length
