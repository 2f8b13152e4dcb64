"""NumPy and SciPy matrices as Rows. Like libsvm files they are indexed: column j is feature j."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from hashlearn.arrays import F32, I64, U8, U32, recycled
from hashlearn.hashing import hash_index
from hashlearn.native.jit import f32, inline, kernel, u32, u64
from hashlearn.read.numbers import LARGEST_FLOAT32
from hashlearn.read.rows import Rows
from hashlearn.read.table import Given, numbered_rows
from hashlearn.read.vw import UNNAMED_NAMESPACE

_PIECE_CELLS = 1 << 19


def matrix_cuts(matrix: Any) -> Iterator[tuple[int, int]]:
    count, width = matrix.shape
    if isinstance(matrix, np.ndarray):
        cuts = range(0, count, max(_PIECE_CELLS // (width + 1), 1))
    elif matrix.indptr[-1] < _PIECE_CELLS - count:
        cuts = range(1)
    else:
        work = matrix.indptr + np.arange(count + 1)
        cuts = np.searchsorted(work, np.arange(0, work[-1], _PIECE_CELLS)).tolist()
    return itertools.pairwise(sorted({*cuts, count}))


def read_matrix(matrix: Any, first: int, last: int, given: Given, *, with_groups: bool, skip_bad_rows: bool) -> Rows:
    dense = isinstance(matrix, np.ndarray)
    low, high = (first, last) if dense else matrix.indptr[[first, last]]
    stored = as_floats((matrix if dense else matrix.data)[low:high])
    starts, bad = np.zeros(last - first + 1, np.int64), np.zeros(last - first, np.uint8)
    hashes, values = recycled(stored.size, np.uint32), recycled(stored.size, np.float32)
    if dense:
        _copy_dense(stored, starts, hashes, values, bad)
    else:
        bounds = matrix.indptr[first : last + 1].astype(np.int64) - low
        indices = read_only(matrix.indices[low:high], matrix.indices.dtype)
        if _copy_if_plain(indices, stored, hashes, values):
            starts = bounds
        else:
            _copy_sparse(bounds, indices, stored, starts, hashes, values, bad)
    count = starts[-1]
    rows = Rows(
        starts,
        hashes[:count],
        values[:count],
        given.labels,
        given.weights,
        given.offsets,
        place=numbered_rows("X", first),
        label_text=given.label_text,
        skipped=np.zeros(last - first, np.bool_),
        groups=np.zeros(count, np.int32) if with_groups else None,
        group_names=(UNNAMED_NAMESPACE,),
        hashes_below=int(hashes[:count].max(initial=0)) + 1,
        size=last - first,
    )
    cause = "a value is NaN, infinite or beyond 3.4e38; to learn from missing values, pass a DataFrame"
    rows.reject(bad != 0, lambda _: cause, skip=skip_bad_rows)
    return rows


def as_floats(stored: Any) -> Any:
    return read_only(stored, np.float32 if stored.dtype.itemsize < 4 or stored.dtype == np.float32 else np.float64)


def read_only(array: Any, dtype: Any) -> Any:
    """So that one compiled version serves, whoever owns the memory."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


@inline
def append_feature(index: int, value: float, hashes: U32, values: F32, count: int) -> tuple[int, bool]:
    finite = abs(value) <= LARGEST_FLOAT32
    hashes[u64(count)], values[u64(count)] = hash_index(index), value
    return count + (finite & (f32(value) != 0)), finite


@kernel
def _copy_dense(matrix: Any, starts: I64, hashes: U32, values: F32, bad: U8) -> None:
    count = 0
    for row in range(len(matrix)):
        sound = True
        for column in range(matrix.shape[1]):
            count, finite = append_feature(column, matrix[row, column], hashes, values, count)
            sound &= finite
        starts[row + 1], bad[row] = count, not sound


@kernel
def _copy_if_plain(indices: Any, data: Any, hashes: U32, values: F32) -> bool:
    """Nearly always nothing is to be dropped, hashed or refused, and then the copy can run on whole vectors."""
    odd = u32(0)
    for at in range(len(data)):
        index, value = indices[at], data[at]
        hashes[at], values[at] = index, value
        odd = u32(odd | u32((u64(index) >= u64(1 << 31)) | (f32(value) == 0) | (not abs(value) <= LARGEST_FLOAT32)))
    return odd == 0


@kernel
def _copy_sparse(bounds: I64, indices: Any, data: Any, starts: I64, hashes: U32, values: F32, bad: U8) -> None:
    count = 0
    for row in range(len(bad)):
        sound = True
        for at in range(bounds[row], bounds[row + 1]):
            count, finite = append_feature(indices[u64(at)], data[u64(at)], hashes, values, count)
            sound &= finite
        starts[row + 1], bad[row] = count, not sound
