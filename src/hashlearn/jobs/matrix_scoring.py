"""The margins of a matrix, read where it lies. Making Rows of it would take several times as long as scoring them."""

from typing import Any

import numpy as np

from hashlearn.arrays import F64, I64
from hashlearn.learn.rules import WEIGHT
from hashlearn.model.model import Model
from hashlearn.native.jit import f32, f64, kernel, u64
from hashlearn.parallel import ordered_map
from hashlearn.read.data import Data
from hashlearn.read.matrices import as_floats, matrix_cuts, read_only
from hashlearn.read.memory import InMemory, is_matrix

_MOST_WEIGHTS = 1 << 22  # more would miss the cache, and then the general way's prefetching wins


def margins_in_place(model: Model, data: Data, threads: int) -> F64 | None:
    """None unless this is a plain linear model of a sound matrix."""
    plan = model.plan
    is_plain = model.is_linear and plan.encoder.kind == "indexed" and not plan.expander.needs_groups
    if not (is_plain and isinstance(data, InMemory) and is_matrix(X := data.X)):
        return None
    is_dense, width = isinstance(X, np.ndarray), X.shape[1]
    is_thin = not is_dense and X.indptr[-1] < width  # then each value gets a weight, rather than each column
    if width >= 1 << 31 or (int(X.indptr[-1]) if is_thin else width) * model.outputs > _MOST_WEIGHTS:
        return None
    columns = X.indices[: X.indptr[-1]] if is_thin else np.arange(width)
    weights, margins = model.weights_of(columns.astype(np.uint32)), np.empty((X.shape[0], model.outputs))
    weights, intercepts = (
        weights.T.copy() if is_dense else weights,
        model.learned.intercepts[: model.outputs, WEIGHT].copy(),
    )

    def score(cut: tuple[int, int]) -> None:
        first, last = cut
        if is_dense:
            return _dense(as_floats(X[first:last]), weights, intercepts, margins[first:last])
        bounds = X.indptr[first : last + 1].astype(np.int64)
        low, high = bounds[0], bounds[-1]
        places = read_only(np.arange(low, high) if is_thin else X.indices[low:high], np.int32)
        return _sparse(bounds - low, places, as_floats(X.data[low:high]), weights, intercepts, margins[first:last])

    cuts = list(matrix_cuts(X))
    list(ordered_map(score, cuts, threads) if len(cuts) > 1 else map(score, cuts))
    if data.offsets is not None:
        margins[:, 0] += data.offsets
    return margins if np.isfinite(margins).all() else None  # a value that is no float32 leaves its row's margin none


@kernel
def _dense(matrix: Any, weights: F64, intercepts: F64, margins: F64) -> None:
    whole = matrix.shape[1] // 4 * 4
    for row in range(len(matrix)):
        for output in range(len(intercepts)):
            x, w = matrix[row], weights[output]
            a = b = c = d = 0.0  # four sums, so that no addition waits for the last
            for at in range(0, whole, 4):
                a += w[u64(at)] * f32(x[u64(at)])
                b += w[u64(at + 1)] * f32(x[u64(at + 1)])
                c += w[u64(at + 2)] * f32(x[u64(at + 2)])
                d += w[u64(at + 3)] * f32(x[u64(at + 3)])
            for at in range(whole, len(x)):
                a += w[u64(at)] * f32(x[u64(at)])
            margins[row, output] = intercepts[output] + (a + b + c + d)


@kernel
def _sparse(bounds: I64, places: Any, data: Any, weights: F64, intercepts: F64, margins: F64) -> None:
    outputs, last = len(intercepts), u64(len(weights) - 1)  # SciPy does not check that indices fit the shape
    for row in range(len(margins)):
        sums = margins[row]
        if outputs == 1:
            margin = 0.0
            for at in range(u64(bounds[row]), u64(bounds[row + 1])):
                margin += weights[min(u64(places[at]), last), 0] * f32(data[at])
            sums[0] = intercepts[0] + margin
            continue
        for output in range(outputs):
            sums[output] = intercepts[output]
        for at in range(u64(bounds[row]), u64(bounds[row + 1])):
            w, x = weights[min(u64(places[at]), last)], f64(f32(data[at]))
            for output in range(outputs):
                sums[output] += w[output] * x
