"""Kernels on rows of numbers, dense or sparse."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from hashlearn.arrays import F64
from hashlearn.features.expand import Expander
from hashlearn.hashing import hash_name
from hashlearn.kernels.base import MAX_POWER, Against, Kernel, require, require_whole
from hashlearn.kernels.maps import Map
from hashlearn.kernels.points import Matrix, Points, count, squared_lengths, with_indices
from hashlearn.kernels.products import products_with
from hashlearn.native.jit import kernel
from hashlearn.settings import MAX_BITS

_WIDTH_SAMPLE = 512
_TYPICAL_AMONG = 63
_FAR = 100  # of gamma·‖x‖²
_LEAST_EXPONENTS = {4: -60.0, 8: -660.0}  # by the size of a float: arithmetic on subnormal numbers crawls


class Featured(Kernel):
    """The inner product of features that are quick to write out."""

    def features(self, X: Points) -> Points:
        raise NotImplementedError

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        products = products_with(self.features(Y), dtype)
        return lambda X: products(self.features(X))

    def diagonal(self, X: Points) -> F64:
        return squared_lengths(self.features(X))


class Linear(Featured):
    """x·y."""

    name, takes_strings = "linear", False

    def features(self, X: Points) -> Points:
        return X

    def explicit(self, X: Points) -> Map:
        return lambda points: sparse.csr_array(points)


@dataclass(frozen=True, repr=False)
class Polynomial(Kernel):
    """(gamma·x·y + c)^degree. A `gamma` of None is 1 over the mean squared length of a row."""

    degree: int = 2
    c: float = 1.0
    gamma: float | None = 1.0
    name, takes_strings = "polynomial", False

    def __post_init__(self) -> None:
        require_whole("the degree", self.degree, MAX_POWER)
        require("c", self.c)
        if self.gamma is not None:
            require("gamma", self.gamma, above=True)

    def fitted(self, X: Points, sharpness: float = 1.0) -> Self:
        return dataclasses.replace(self, gamma=self.gamma or _rounded(sharpness / (squared_lengths(X).mean() or 1)))

    @property
    def _composed(self) -> Kernel:
        return ((Linear() if self.gamma == 1 else Linear() * (self.gamma or 1)) + self.c) ** self.degree

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        return self._composed.against(Y, dtype)

    def diagonal(self, X: Points) -> F64:
        return self._composed.diagonal(X)

    def explicit(self, X: Points) -> Map | None:
        return self._composed.explicit(X)


@dataclass(frozen=True, repr=False)
class Gaussian(Kernel):
    """exp(−gamma·‖x − y‖²). A `gamma` of None is 2 over the median squared distance between different rows."""

    gamma: float | None = None
    name, takes_strings = "gaussian", False

    def __post_init__(self) -> None:
        if self.gamma is not None:
            require("gamma", self.gamma, above=True)

    def fitted(self, X: Points, sharpness: float = 1.0) -> Self:
        if self.gamma is not None:
            return self
        sample = X[np.random.default_rng(0).permutation(count(X))[:_WIDTH_SAMPLE]]
        sample = _moved(sample, _typical(sample))
        lengths = squared_lengths(sample)
        sums = lengths[:, None] + lengths
        distances = sums - 2 * products_with(sample, np.float64)(sample)
        distances = distances[distances > 1e-14 * sums]
        return dataclasses.replace(
            self, gamma=_rounded(2 * sharpness / (np.median(distances) if len(distances) else 1))
        )

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        # Far from the origin, ‖x‖² + ‖y‖² − 2·x·y would lose the distance to rounding.
        typical = _typical(Y)
        origin = typical if (self.gamma or 0) * squared_lengths(typical)[0] > _FAR else None
        Y = _moved(Y, origin)
        products, by_column = products_with(Y, dtype), squared_lengths(Y).astype(dtype)
        constants = np.array([self.gamma, _LEAST_EXPONENTS[by_column.itemsize], 0], dtype)

        def values(X: Points) -> Matrix:
            X = _moved(X, origin)
            out = products(X)
            for_each_row = squared_lengths(X).astype(dtype)
            _exponents(out, for_each_row, by_column, constants)
            return np.exp(out, out=out)

        return values

    def diagonal(self, X: Points) -> F64:
        return np.ones(count(X))


@dataclass(frozen=True, repr=False)
class Hashed(Featured):
    """The hash kernel: x·y after each column has been added, with a sign, to one of 2^bits slots."""

    bits: int = 18
    seed: int = 0
    name, takes_strings = "hashed", False

    def __post_init__(self) -> None:
        require_whole("bits", self.bits, MAX_BITS)
        require_whole("the seed", self.seed, 2**32 - 1, least=0)

    def explicit(self, X: Points) -> Map:
        return self.features

    def features(self, X: Points) -> Points:
        X = sparse.csr_array(X)
        hashes = X.indices.astype(np.uint32) ^ np.uint32(hash_name("", self.seed))
        slots, signs = Expander(self.bits).place(hashes, np.ones(X.nnz, np.float32))
        return with_indices(slots, X.data * signs, X.indptr, 1 << self.bits)


def _typical(X: Points) -> Points:
    """A row that is no outlier."""
    few = X[:_TYPICAL_AMONG]
    middle = np.argsort(squared_lengths(few))[(count(few) - 1) // 2]
    return few[middle : middle + 1].astype(np.float64)


def _moved(X: Points, origin: Points | None) -> Points:
    if origin is None:
        return X
    if not sparse.issparse(origin):
        return X - origin
    return sparse.csr_array(X) - origin[np.zeros(count(X), np.intp)]


def _rounded(value: Any) -> float:
    return float(f"{value:.3g}")


@kernel
def _exponents(products: Matrix, by_row: Any, by_column: Any, constants: Any) -> None:
    gamma, least, most = constants[0], constants[1], constants[2]  # in an array, so that they have its precision
    for row in range(len(by_row)):
        length = by_row[row]
        for column in range(len(by_column)):
            product = products[row, column]
            products[row, column] = min(max(gamma * ((product - length) + (product - by_column[column])), least), most)
