"""Kernel ridge regression, which is the mean of a Gaussian process, within the span of some centres.

With L·Lᵀ the centres' Gram matrix, φ(x) = L⁻¹·K(centres, x) are orthonormal coordinates. One pass sums
A = Σ weight·φ·φᵀ, and the rest is linear ridge regression. With every row a centre, nothing is approximate.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from hashlearn.arrays import F64
from hashlearn.blas import blas_threads
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.factoring import factored
from hashlearn.kernels.points import Matrix, Points, count
from hashlearn.kernels.support import Batch, Examples, Expansion, Support, finite, gram_of

_BATCH = 4096
_DEPENDENT = 1e-12  # of K(x, x): a centre that the others explain so well adds nothing
_JITTER = 1e-15  # of the trace
_LEAST_L2 = 1e-10  # of a typical K(x, x)
_STEP = 2.5


class Spread(NamedTuple):
    """The variance at x is noise + amplitude·(K(x, x) − ‖φ‖² + ‖M⁻¹·φ‖²), where M·Mᵀ = I + A / l2."""

    amplitude: float
    noise: float
    packed: F64  # M, as LAPACK packs a lower triangle

    def deviations(self, kernel: Kernel, centres: Points) -> Callable[[Matrix, F64], F64]:
        """From K(X, centres) and each K(x, x) to the standard deviations."""
        whitening, posterior = _whitening(kernel, centres, 1), lapack.dtpttr(count(centres), self.packed, "L")[0]

        def deviations(values: Matrix, diagonal: F64) -> F64:
            features = linalg.solve_triangular(whitening, values.T, lower=True, check_finite=False)
            unsure = linalg.solve_triangular(posterior, features, lower=True, check_finite=False)
            unexplained = np.maximum(diagonal - np.square(features).sum(axis=0), 0)
            return np.asarray(np.sqrt(self.noise + self.amplitude * (unexplained + np.square(unsure).sum(axis=0))))

        return deviations


class Regressed(NamedTuple):
    expansion: Expansion
    spread: Spread
    l2: float


class _Sums(NamedTuple):
    """About the weighted mean of the labels."""

    products: Matrix  # A; only the upper triangle is filled
    moments: F64  # Σ weight·y·φ
    squares: float  # Σ weight·y²
    mean: float
    weight: float
    rows: int


class _Fit(NamedTuple):
    surprise: float  # −2·log likelihood, up to a constant, at the best amplitude
    l2: float
    amplitude: float
    factor: Any
    weights: F64


def regress(
    kernel: Kernel, examples: Examples, drawn: Batch, l2: float, refine: bool, threads: int, tell: Callable[[int], None]
) -> Regressed:
    """The centres are among the rows `drawn`. To `refine` is to go on from `l2` to the likeliest one."""
    gram = finite(gram_of(kernel, drawn.points, np.float64, threads), kernel)
    scale = float(gram.diagonal().mean()) or 1.0
    with blas_threads(threads, len(gram)):
        _, order, rank, _ = lapack.dpstrf(gram.T, tol=_DEPENDENT * scale, lower=True, overwrite_a=True)
    centres = drawn.only(order[: max(rank, 1)] - 1)
    whitening = _whitening(kernel, centres.points, threads)
    sums = _sums(kernel, examples, centres, whitening, threads, tell)
    mean_weight = sums.weight / sums.rows

    def fit(l2: float) -> _Fit:
        factor = factored(sums.products / l2, kernel, threads, ridge=1.0)
        weights = linalg.cho_solve((factor, True), sums.moments / l2, check_finite=False)
        noise = max(sums.squares - sums.moments @ weights, 1e-14 * sums.squares, 1e-300) / sums.rows
        return _Fit(sums.rows * math.log(noise) + 2 * np.log(factor.diagonal()).sum(), l2, noise / l2, factor, weights)

    best = fit(l2)
    for step in (_STEP, 1 / _STEP) if refine else ():
        while _LEAST_L2 <= best.l2 * step / (scale * mean_weight) <= sums.rows:
            if (trial := fit(float(f"{best.l2 * step:.3g}"))).surprise >= best.surprise:
                break
            best = trial
        if best.l2 != l2:
            break
    amplitude = best.amplitude if refine else sums.squares / sums.weight or 1.0
    # What the centres cannot express has passed for noise in the fit, and the variance counts it on its own.
    unexplained = max(scale - sums.products.trace() / sums.weight, 0)
    noise = amplitude * max(best.l2 / mean_weight - unexplained, best.l2 / mean_weight / 4) if refine else 0.0
    spread = Spread(amplitude, noise, lapack.dtrttp(best.factor, "L")[0])
    weights = linalg.solve_triangular(whitening, best.weights, lower=True, trans="T", check_finite=False)
    return Regressed(
        Expansion(centres.points, centres.numbers, weights[:, None], np.array([sums.mean])), spread, best.l2
    )


def _whitening(kernel: Kernel, centres: Points, threads: int) -> Matrix:
    gram = gram_of(kernel, centres, np.float64, threads)
    return factored(gram, kernel, threads, _JITTER * float(gram.trace()))


def _sums(
    kernel: Kernel, examples: Examples, centres: Batch, whitening: Matrix, threads: int, tell: Callable[[int], None]
) -> _Sums:
    size, origin = len(whitening), float(centres.targets.mean())  # or large labels would lose their differences
    against = kernel.against(centres.points)
    products, moments, totals, rows = np.zeros((size, size), order="F"), np.zeros((size, 2)), np.zeros((2, 2)), 0
    for batch in examples.batches(_BATCH):
        values = Support(threads).extended(batch.points).gram(against, np.empty((len(batch.targets), size)))
        roots = np.sqrt(batch.weights)[:, None]
        labels = roots * np.column_stack([batch.targets - origin, np.ones(len(roots))])
        values *= roots
        with blas_threads(threads, size):
            features = blas.dtrsm(1.0, whitening, values.T, lower=True, overwrite_b=True)
            products = blas.dsyrk(1.0, features, beta=1.0, c=products, lower=True, overwrite_c=True)
        moments, totals, rows = moments + features @ labels, totals + labels.T @ labels, rows + len(roots)
        tell(len(roots))
    shift = totals[0, 1] / totals[1, 1]
    squares = max(totals[0, 0] - shift * totals[0, 1], 0)
    return _Sums(products.T, finite(moments, kernel) @ [1, -shift], squares, origin + shift, totals[1, 1], rows)
