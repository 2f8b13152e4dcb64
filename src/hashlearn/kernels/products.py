"""The inner products of any rows with some fixed rows, which is where a kernel method spends its time.

A column that many of the fixed rows have is held densely. If those columns are well filled, BLAS multiplies them;
otherwise a loop that skips the other side's zeros does. A rare column is a list of the rows that have it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hashlearn.arrays import I64, U32, recycled
from hashlearn.kernels.points import Matrix, Points
from hashlearn.native.jit import kernel, u64
from hashlearn.native.strips import STRIP_BYTES, sum_strips

_COMMON = 1 / 32  # the share of rows from which a column is dense
_WELL_FILLED = 0.4
_GOLDEN = 0x9E3779B97F4A7C15


class _Sparse(NamedTuple):
    starts: I64
    numbers: U32
    values: Any


def products_with(fixed: Points, dtype: Any) -> Callable[[Points], Matrix]:
    """`X -> X @ fixed.T`, which any thread may call. The result is the caller's to overwrite."""
    if sparse.issparse(fixed):
        return _SparseProducts(fixed, dtype)
    transposed = fixed.astype(dtype, copy=False).T
    return lambda X: X.astype(dtype, copy=False) @ transposed


class _SparseProducts:
    def __init__(self, fixed: Points, dtype: Any) -> None:
        self._count, self._dtype = fixed.shape[0], np.dtype(dtype)
        # An open-addressed table, because there may be 2^62 columns. The number 0 stands for any that is not in it.
        self._table = np.zeros(
            (2 << int(min(fixed.nnz, 2 * int(fixed.indices.max(initial=1)))).bit_length(), 2), np.int64
        )
        numbers = np.empty(fixed.nnz, np.uint32)
        _number(self._table, fixed.indices, numbers, True)
        counts = np.bincount(numbers, minlength=1)
        common = counts >= max(_COMMON * self._count, 1)
        self._common = int(common.sum())
        self._ranks = np.empty(len(counts), np.uint32)  # the common columns come first
        self._ranks[np.argsort(~common, kind="stable")] = np.arange(len(counts))

        dense, rare = self._split(fixed, numbers)
        lists = sparse.csr_array((rare.values, rare.numbers, rare.starts), shape=(self._count, len(counts))).tocsc()
        self._lists = _Sparse(lists.indptr.astype(np.int64), lists.indices.astype(np.uint32), lists.data)
        self._by_blas = len(dense.values) > _WELL_FILLED * self._common * self._count
        width = self._count if self._by_blas else STRIP_BYTES // self._dtype.itemsize
        self._strips = self._densely(dense, width)

    def __call__(self, X: Points) -> Matrix:
        X = X if sparse.issparse(X) else sparse.csr_array(X)
        numbers = np.empty(X.nnz, np.uint32)
        _number(self._table, X.indices, numbers, False)
        dense, rare = self._split(X, numbers)
        tiles, _, width = self._strips.shape
        out = recycled(X.shape[0] * tiles * width, self._dtype.type).reshape(X.shape[0], tiles * width)
        if self._by_blas:
            np.matmul(self._densely(dense, 1)[:, :, 0], self._strips[0], out=out)
        else:
            _multiply_strips(dense, self._strips, out)
        _add_lists(rare, self._lists, out)
        return out[:, : self._count]

    def _split(self, X: Points, numbers: U32) -> tuple[_Sparse, _Sparse]:
        dense, rare = (
            _Sparse(np.zeros(X.shape[0] + 1, np.int64), recycled(X.nnz, np.uint32), recycled(X.nnz, self._dtype.type))
            for _ in range(2)
        )
        whole = _Sparse(X.indptr.astype(np.int64), numbers, X.data.astype(self._dtype))
        _split(whole, self._ranks, self._common, dense, rare)
        dense, rare = (
            _Sparse(starts, ranks[: starts[-1]], values[: starts[-1]]) for starts, ranks, values in (dense, rare)
        )
        return dense, rare

    def _densely(self, rows: _Sparse, width: int) -> Matrix:
        """By tile of `width` rows, then by column."""
        shape = -(-(len(rows.starts) - 1) // width), self._common, width
        room = recycled(int(np.prod(shape)) + 16, self._dtype.type)
        tiles = room[-room.ctypes.data % 64 // room.itemsize :][: len(room) - 16].reshape(shape)  # on a cache line
        tiles.fill(0)
        _scatter(rows, tiles)
        return tiles


@kernel
def _number(table: I64, columns: Any, numbers: U32, add: bool) -> None:
    mask, known = u64(len(table) - 1), 0
    for at in range(len(columns)):
        place = (u64(columns[at]) * u64(_GOLDEN) >> u64(32)) & mask
        while (table[place, 0] != columns[at]) & (table[place, 1] != 0):
            place = (place + u64(1)) & mask
        if add and table[place, 1] == 0:
            known += 1
            table[place, 0], table[place, 1] = columns[at], known
        numbers[at] = table[place, 1]


@kernel
def _split(rows: _Sparse, ranks: U32, common: int, dense: _Sparse, rare: _Sparse) -> None:
    denses = rares = 0
    for row in range(len(rows.starts) - 1):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            number, value = rows.numbers[u64(at)], rows.values[u64(at)]
            rank = ranks[number]
            dense.numbers[u64(denses)], dense.values[u64(denses)] = rank, value
            rare.numbers[u64(rares)], rare.values[u64(rares)] = rank, value
            denses += rank < common
            rares += (rank >= common) & (number != 0)
        dense.starts[row + 1], rare.starts[row + 1] = denses, rares


@kernel
def _scatter(rows: _Sparse, tiles: Matrix) -> None:
    for row in range(len(rows.starts) - 1):
        tile, lane = divmod(row, tiles.shape[2])
        for at in range(rows.starts[row], rows.starts[row + 1]):
            tiles[u64(tile), rows.numbers[u64(at)], u64(lane)] = rows.values[u64(at)]


@kernel
def _multiply_strips(rows: _Sparse, strips: Matrix, out: Matrix) -> None:
    for tile in range(len(strips)):  # outermost, so that it stays in the cache
        for row in range(len(out)):
            span = slice(rows.starts[row], rows.starts[row + 1])
            sum_strips(out[row], tile * strips.shape[2], strips[tile], rows.numbers[span], rows.values[span])


@kernel
def _add_lists(rows: _Sparse, lists: _Sparse, out: Matrix) -> None:
    for row in range(len(out)):
        products = out[row]
        for at in range(rows.starts[row], rows.starts[row + 1]):
            column, value = rows.numbers[u64(at)], rows.values[u64(at)]
            for entry in range(lists.starts[column], lists.starts[column + 1]):
                products[lists.numbers[u64(entry)]] += value * lists.values[u64(entry)]
