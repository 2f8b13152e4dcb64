"""Kernels that the user computes: a function, or a matrix of values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from hashlearn.errors import InputError
from hashlearn.kernels.base import Against, Kernel
from hashlearn.kernels.points import Matrix, Points, are_strings, count


@dataclass(frozen=True, repr=False)
class Function(Kernel):
    """`function(X, Y)` gives the Gram matrix of two sets of points; or, with `pairwise`, the value for two points."""

    function: Callable[[Any, Any], Any]
    pairwise: bool = False
    columns: int | None = None  # an estimator sets these two, so that the function sees rows as the user gave them
    dense: bool = False

    def for_matrices(self, columns: int, dense: bool) -> Self:
        return replace(self, columns=columns, dense=dense)

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        Y = self._as_given(Y)

        def values(X: Points) -> Matrix:
            X = self._as_given(X)
            out = np.array([[self.function(x, y) for y in Y] for x in X] if self.pairwise else self._gram(X, Y), dtype)
            if out.shape != (count(X), count(Y)):
                raise InputError(
                    f"{self} gave the shape {out.shape} for {count(X)} points against {count(Y)}; "
                    "if it compares one point with one, wrap it in Function(f, pairwise=True)"
                )
            return out

        return values

    def _gram(self, X: Points, Y: Points) -> Any:
        gram = self.function(X, Y)
        return gram.toarray() if sparse.issparse(gram) else gram

    def _as_given(self, X: Points) -> Points:
        if self.columns is None or are_strings(X):
            return X
        X = X[:, : self.columns].astype(np.float64)
        return X.toarray() if self.dense else X

    def __repr__(self) -> str:
        return f"function({getattr(self.function, '__name__', '')})"


@dataclass(frozen=True, repr=False, eq=False)
class Precomputed(Kernel):
    """A training row is one number, its place in `gram`. Later there is no `gram`, and a new row lists its values."""

    gram: Matrix = None
    name, takes_strings = "precomputed", False

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        columns = _places(Y)
        if self.gram is None:
            return lambda X: X[:, : columns.max() + 1].toarray()[:, columns].astype(dtype)
        return lambda X: self.gram[np.ix_(_places(X), columns)].astype(dtype)

    def __repr__(self) -> str:
        return self.name


def _places(points: Points) -> Any:
    return points[:, :1].toarray()[:, 0].astype(np.intp)
