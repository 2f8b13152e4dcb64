"""The Gram matrix: in blocks, checked for being one, and turned back into coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.kernels.points import Points, count, spans

if TYPE_CHECKING:
    from hashlearn.kernels.base import Kernel

_ROUNDING = 1e-12  # of the largest eigenvalue


def gram_blocks(kernel: "Kernel", X: Any, Y: Any = None, rows: int = 1024) -> Iterator[tuple[slice, F64]]:
    """`kernel(X, Y)` a few rows at a time, each block with its place."""
    X, Y, kernel = kernel.checked(X, Y)
    against = kernel.against(Y)
    return ((span, against(X[span])) for span in spans(count(X), rows))


@dataclass(frozen=True)
class GramCheck:
    """True if the matrix is symmetric and positive semi-definite."""

    asymmetry: tuple[int, int] | None  # an i and a j for which K[i, j] ≠ K[j, i]
    witness: F64 | None  # a z of length 1 for which zᵀKz < 0
    least_eigenvalue: float

    def __bool__(self) -> bool:
        return self.asymmetry is None and self.witness is None


def check_gram(matrix: Any, tolerance: float | None = None) -> GramCheck:
    """`tolerance` is relative to the matrix's size. By default it allows for the rounding of the matrix's own type."""
    given = np.asarray(matrix)
    gram = given.astype(np.float64)
    if gram.ndim != 2 or not 0 < len(gram) == gram.shape[1] or not np.isfinite(gram).all():
        raise InputError(f"a Gram matrix is square and finite; this one has the shape {gram.shape}")
    if tolerance is None:
        tolerance = 1e-6 if given.dtype == np.float32 else _ROUNDING
    gaps = np.abs(gram - gram.T)
    row, column = divmod(int(gaps.argmax()), len(gram))
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    allowed = tolerance * np.abs(values).max()
    return GramCheck(
        (row, column) if gaps[row, column] > allowed else None,
        vectors[:, 0].copy() if values[0] < -allowed else None,
        float(values[0]),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """With K = VΛVᵀ, the rows of VΛ^½ have the inner products K. A new point x goes to K(x, points)·VΛ^−½."""

    kernel: "Kernel"
    points: Points
    eigenvalues: F64  # falling
    eigenvectors: F64

    @property
    def coordinates(self) -> F64:
        return self.eigenvectors * np.sqrt(self.eigenvalues)

    def __call__(self, X: Any) -> F64:
        projection = self.eigenvectors / np.sqrt(self.eigenvalues)
        return np.vstack([block @ projection for _, block in gram_blocks(self.kernel, X, self.points)])


def embedding(kernel: "Kernel", X: Any, dimensions: int | None = None) -> Embedding:
    """Coordinates for X, along the leading `dimensions` eigenvectors or along all that count."""
    X, _, kernel = kernel.checked(X)
    values, vectors = np.linalg.eigh(kernel(X))
    if values[0] < -1e-6 * abs(values[-1]):
        raise InputError(f"{kernel} is not a kernel: its Gram matrix has the eigenvalue {values[0]:.3g}")
    kept = np.flatnonzero(values > _ROUNDING * values[-1])[::-1][:dimensions]
    return Embedding(kernel, X, values[kept], vectors[:, kept])
