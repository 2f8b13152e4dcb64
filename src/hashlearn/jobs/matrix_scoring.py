"""The margins of a matrix, read where it lies. Making Rows of it would take several times as long as scoring them."""

from typing import Any

import numpy as np

from hashlearn.arrays import F32, F64
from hashlearn.features.expand import Scheme, place_base
from hashlearn.hashing import hash_index
from hashlearn.learn.rules import WEIGHT
from hashlearn.model.model import Model
from hashlearn.native.jit import f32, f64, kernel, u64
from hashlearn.parallel import ordered_map
from hashlearn.read.data import Data
from hashlearn.read.matrices import as_floats, matrix_cuts, read_only
from hashlearn.read.memory import InMemory, is_matrix


def margins_in_place(model: Model, data: Data, threads: int) -> F64 | None:
    """None unless this is a plain linear model of a sound matrix."""
    plan = model.plan
    is_plain = model.is_linear and plan.encoder.kind == "indexed" and not plan.expander.needs_groups
    if not (is_plain and isinstance(data, InMemory) and is_matrix(X := data.X)):
        return None
    margins, table, is_dense = np.empty((X.shape[0], model.outputs)), model.table, isinstance(X, np.ndarray)
    intercepts = model.learned.intercepts[: model.outputs, WEIGHT].copy()
    weights = model.weights_of(np.arange(X.shape[1], dtype=np.uint32)).T.copy() if is_dense else None

    def score(cut: tuple[int, int]) -> None:
        first, last = cut
        if weights is not None:
            return _dense(as_floats(X[first:last]), weights, intercepts, margins[first:last])
        bounds = X.indptr[first : last + 1].astype(np.int64)
        stored = slice(bounds[0], bounds[-1])
        row_wise = bounds - bounds[0], read_only(X.indices[stored], X.indices.dtype), as_floats(X.data[stored])
        return _sparse(*row_wise, plan.expander.scheme, table, intercepts, margins[first:last])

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
def _sparse(bounds: Any, indices: Any, data: Any, scheme: Scheme, table: F32, intercepts: F64, margins: F64) -> None:
    outputs = len(intercepts)
    for row in range(len(margins)):
        first, others = 0.0, margins[row]
        for output in range(outputs):
            others[output] = intercepts[output]
        for at in range(bounds[row], bounds[row + 1]):
            slot, x = place_base(scheme, hash_index(indices[u64(at)]), f32(data[u64(at)]))
            first += f64(table[u64(slot), WEIGHT]) * x
            for output in range(1, outputs):
                others[u64(output)] += f64(table[u64(slot + output), WEIGHT]) * x
        others[0] += first
