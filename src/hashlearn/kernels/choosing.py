"""Choosing a kernel's width and the penalty, by the leave-one-out error of ridge regression on a sample.

With K = VΛVᵀ and H = (K + l2)⁻¹, leaving row i out gives it the residual (H·y)[i] / H[i, i]. So one eigendecomposition
tries a width with every penalty.
"""

import math
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F64
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.factoring import not_a_kernel
from hashlearn.kernels.points import Points
from hashlearn.kernels.support import Batch, finite, gram_of, signs
from hashlearn.parallel import ordered_map

SAMPLE = 1000
_FEWEST = 10
_SHARPNESSES = 4.0 ** np.arange(-2, 7)
_LONELY = 0.02  # if a typical row's best neighbour is less like it than this, the kernel is narrow enough
_INDEFINITE = 1e-5


class Choice(NamedTuple):
    error: float
    sharpness: float
    l2: float  # for the squared loss, with weights of 1
    scale: float  # the kernel's typical K(x, x)
    novelty: float  # how much of that the other rows leave unexplained
    mistakes: float  # their share of the rows


def stratified(pool: Batch) -> Batch:
    """A sample in which rare classes have a say. The pool is in random order."""
    order = np.argsort(pool.targets, kind="stable")
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(pool.targets[order], pool.targets[order])
    return pool.only(np.argsort(ranks, kind="stable")[:SAMPLE])


def choose(kernel: Kernel, sample: Batch, outputs: int | None, penalties: F64, threads: int) -> Choice:
    """`outputs` is None for regression. The `penalties` to try are relative to the kernel's scale."""
    y = sample.targets[None] if outputs is None else signs(sample.targets, outputs)
    scale = float(np.mean(finite(kernel.fitted(sample.points).diagonal(sample.points), kernel))) or 1.0
    if len(sample.targets) < _FEWEST or np.ptp(sample.targets) == 0:
        return Choice(0.0, 1.0, 0.1 * abs(scale), abs(scale), 0.0, 0.0)

    def trial(sharpness: float) -> Choice:
        found = _trial(kernel.fitted(sample.points, sharpness), sample.points, y.T, outputs, penalties, sharpness)
        # An unusual width must earn its place, or a fluke of a small sample would choose it.
        return found._replace(error=found.error * (1 + abs(math.log2(sharpness)) / len(sample.targets)))

    if kernel.fitted(sample.points) == kernel:
        return trial(1.0)
    coarse = min(ordered_map(trial, _sharpnesses(kernel, sample.points), threads))
    return min(coarse, *ordered_map(trial, [coarse.sharpness / 2, coarse.sharpness * 2], threads))


def _sharpnesses(kernel: Kernel, points: Points) -> list[float]:
    worth_trying, few = [], points[: SAMPLE // 10]
    for sharpness in _SHARPNESSES.tolist():
        cosines = kernel.fitted(points, sharpness).normalized().against(points)(few)
        nearest = np.median(np.where(cosines < 1 - 1e-12, cosines, 0).max(axis=1))
        if sharpness > 1 and not nearest > _LONELY:
            break
        worth_trying.append(sharpness)
    return worth_trying


def _trial(kernel: Kernel, points: Points, y: F64, outputs: int | None, penalties: F64, sharpness: float) -> Choice:
    gram = finite(gram_of(kernel, points, np.float64, 1), kernel)
    values, vectors = np.linalg.eigh(gram)
    if values[0] < -_INDEFINITE * abs(values[-1]) or np.abs(gram - gram.T).max() > _INDEFINITE * abs(values[-1]):
        raise not_a_kernel(kernel)
    scale = float(values.mean()) or 1.0
    rotated, squares, choices = vectors.T @ (y - y.mean(axis=0)), vectors**2, []
    novelty = float(np.mean(1 / (squares @ (1 / (np.maximum(values, 0) + _INDEFINITE * scale)))))
    for l2 in (scale * penalties).tolist():
        inverse = 1 / (np.maximum(values, 0) + l2)
        residuals = vectors @ (rotated * inverse[:, None]) / (squares @ inverse)[:, None]
        if outputs is None:
            choices.append(Choice(float(np.square(residuals).mean()), sharpness, l2, scale, novelty, 0.0))
        else:  # a score beyond ±1 on the right side is no error
            error = float(np.square(np.maximum(y * residuals, 0)).mean())
            choices.append(Choice(error, sharpness, l2, scale, novelty, _mistake_rate(y - residuals, y)))
    return min(choices)


def _mistake_rate(scores: F64, y: F64) -> float:
    if y.shape[1] == 1:
        scores, y = np.hstack([scores, -scores]), np.hstack([y, -y])
    return float(np.mean(scores.argmax(axis=1) != y.argmax(axis=1)))
