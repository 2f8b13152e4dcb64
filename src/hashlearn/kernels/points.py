"""What kernels compare: the rows of a dense or sparse matrix, or strings. All three can be sliced and indexed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from hashlearn.arrays import F64
from hashlearn.errors import InputError

Points = Any  # a two-dimensional float array, a canonical `csr_array`, or a one-dimensional array of str objects
Matrix = Any  # dense, of float32 or float64


def as_points(given: Any) -> Points:
    """Check what a user gave."""
    if sparse.issparse(given):
        points = sparse.csr_array(given, dtype=np.float64, copy=True)
        points.sum_duplicates()
    elif _starts_with_a_string(given):
        return _as_strings(given)
    else:
        points = _as_numbers(given)
    if points.ndim != 2 or points.shape[0] == 0:
        raise InputError(f"a kernel takes a matrix with a row for each point, or strings, not the shape {points.shape}")
    if not np.isfinite(points.data if sparse.issparse(points) else points).all():
        raise InputError("a value is NaN or infinite")
    return points


def _starts_with_a_string(given: Any) -> bool:
    is_column = isinstance(given, list | tuple) or len(getattr(given, "shape", ())) == 1
    return is_column and isinstance(next(iter(given), None), str)


def _as_strings(given: Any) -> Points:
    strings = np.fromiter(given, object)
    for number, each in enumerate(strings, 1):
        if not isinstance(each, str):
            raise InputError(f"row {number} is {each!r}, and the others are strings")
    return strings


def _as_numbers(given: Any) -> Points:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"a kernel takes a matrix of numbers or a list of strings ({error})") from None


def are_strings(points: Points) -> bool:
    return bool(points.dtype == object)


def count(points: Points) -> int:
    return int(points.shape[0])


def spans(length: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, length)) for first in range(0, length, size))


def stacked(parts: Sequence[Points]) -> Points:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def with_indices(indices: Any, values: Any, starts: Any, width: int) -> Points:
    """A canonical sparse matrix, in which the values of a repeated index are summed."""
    kind = np.int32 if max(width, len(indices)) < 2**31 else np.int64
    matrix = sparse.csr_array((values, indices.astype(kind), starts.astype(kind)), shape=(len(starts) - 1, width))
    matrix.sum_duplicates()
    return matrix


def squared_lengths(points: Points) -> F64:
    if not sparse.issparse(points):
        return np.asarray(np.einsum("ij,ij->i", points, points, dtype=np.float64))
    squares = np.zeros(points.nnz + 1)  # the spare one lets the last rows be empty
    np.square(points.data, out=squares[:-1], dtype=np.float64)
    return np.asarray(np.add.reduceat(squares, points.indptr[:-1]) * (np.diff(points.indptr) > 0))
