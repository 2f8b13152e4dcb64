"""Explicit maps φ, for which φ(x)·φ(y) is K(x, y) or near it. They put a kernel within reach of a linear solver."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hashlearn.arrays import starts_of
from hashlearn.errors import InputError, quoted
from hashlearn.kernels.gram import embedding
from hashlearn.kernels.points import Points, count, with_indices

if TYPE_CHECKING:
    from hashlearn.kernels.base import Kernel

Map = Callable[[Points], Points]

MAX_WIDTH = 1 << 62
_MAX_VALUES = 1 << 27
_MAX_DENSE_WIDTH = 1 << 12
_MEASURED_ROWS = 500
_TOO_LARGE = 'the exact map is too large, with {}; use fewer rows, or feature_map(X, method="nystroem")'


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Call it on points to get their features."""

    kernel: "Kernel"
    method: str  # "exact", "nystroem" or "fourier"
    error: float  # ‖K − ΦΦᵀ‖ / ‖K‖ in the Frobenius norm, on a sample of the rows that it was made from
    _features: Map = field(repr=False)
    _example: Points = field(repr=False)

    def __call__(self, X: Any) -> Any:
        return self._features(self.kernel.checked(X, self._example)[0])


def exact_map(kernel: "Kernel", explicit: Map, X: Points) -> FeatureMap:
    def features(points: Points) -> Points:
        out = explicit(points)
        was_dense = isinstance(points, np.ndarray) and points.ndim == 2
        return out.toarray() if was_dense and out.shape[1] <= max(_MAX_DENSE_WIDTH, points.shape[1]) else out

    return FeatureMap(kernel, "exact", 0.0, features, X[:1])


def approximate_map(kernel: "Kernel", X: Points, size: int, method: str, seed: int) -> FeatureMap:
    if size < 1:
        raise InputError(f"the size must be at least 1, not {size}")
    order = np.random.default_rng(seed).permutation(count(X))
    features: Map
    if method == "nystroem":
        features = embedding(kernel, X[order[:size]])
    elif method == "fourier" and (gamma := getattr(kernel, "gamma", None)) and kernel.name == "gaussian":
        from sklearn.kernel_approximation import RBFSampler

        features = RBFSampler(gamma=gamma, n_components=size, random_state=seed).fit(X).transform
    else:
        raise InputError(f'the method is "nystroem", or "fourier" for a Gaussian kernel, not {quoted(method)}')
    # The landmarks come out exact, so they are measured only if there are no other rows.
    others = order[size:] if method == "nystroem" and count(X) > size else order
    sample = X[others[:_MEASURED_ROWS]]
    gram, mapped = kernel(sample), features(sample)
    error = np.linalg.norm(gram - mapped @ mapped.T) / (np.linalg.norm(gram) or 1)
    return FeatureMap(kernel, method, float(error), features, X[:1])


def check_width(width: int) -> int:
    if width > MAX_WIDTH:
        raise InputError(_TOO_LARGE.format("more than 2^62 features"))
    return width


def outer_rows(*factors: Points) -> Points:
    """Each row's products of one feature from each factor: the map of a product of kernels."""
    check_width(math.prod(each.shape[1] for each in factors))
    if (values := np.prod([np.diff(each.indptr) for each in factors], axis=0, dtype=float).sum()) > _MAX_VALUES:
        raise InputError(_TOO_LARGE.format(f"{values:,.0f} values"))
    return functools.reduce(_outer_rows, factors)


def _outer_rows(left: Points, right: Points) -> Points:
    width = left.shape[1] * right.shape[1]
    lefts, rights = (np.diff(each.indptr).astype(np.int64) for each in (left, right))
    starts = starts_of(lefts * rights)
    rows = np.repeat(np.arange(len(lefts)), lefts * rights)
    first, second = np.divmod(np.arange(starts[-1]) - starts[rows], rights[rows])
    first, second = first + left.indptr[rows], second + right.indptr[rows]
    columns = left.indices[first].astype(np.int64) * right.shape[1] + right.indices[second]
    return with_indices(columns, left.data[first] * right.data[second], starts, width)
