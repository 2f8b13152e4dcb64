"""What hashing does to lengths and inner products: the theory, and the same measured on rows.

After Weinberger, Dasgupta, Attenberg, Langford and Smola (arXiv 0902.2206). With m slots and random signs, the hashed
inner product is unbiased, with the variance (‖x‖²‖y‖² + ⟨x,y⟩² − 2Σx_i²y_i²)/m (their Lemma 2).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.explain.indexing import traceable_pieces
from hashlearn.explain.tracing import Tracer
from hashlearn.read.data import Data
from hashlearn.settings import MAX_BITS, check_number

_MOST_FEATURES = 5_000_000


@dataclass(frozen=True)
class Bound:
    """How likely hashing is to err by more than `error`."""

    error: float
    probability: float | None  # at most this, by the paper's Theorem 3; None where its conditions do not hold
    unmet: tuple[str, ...]  # those conditions
    chebyshev: float  # at most this, from the variance, which has no conditions


@dataclass(frozen=True)
class HashKernel:
    """The theory for 2^bits slots. Vectors are lists, arrays or sparse rows, before hashing."""

    bits: int
    epsilon: float = 0.1
    delta: float = 0.01

    def __post_init__(self) -> None:
        check_number("bits", self.bits, 1, MAX_BITS, whole=True)
        if not (0 < self.epsilon < 1 and 0 < self.delta < 1):
            raise InputError("epsilon and delta must lie between 0 and 1")

    def variance(self, x: Any, y: Any) -> float:
        """Of the hashed ⟨x, y⟩."""
        return float(self.variances(_as_row(x), _as_row(y))[0])

    def length_bound(self, x: Any) -> Bound:
        """For the hashed ‖x‖² missing by ε‖x‖²."""
        x = _as_row(x)
        return self._bound(self.epsilon * float(_dots(x, x)[0]), self.variance(x, x), {"x": x})

    def inner_product_bound(self, x: Any, y: Any) -> Bound:
        """For the hashed ⟨x, y⟩ missing by ε(‖x‖² + ‖y‖² + ‖x − y‖²)/2, which needs one of those lengths to miss."""
        x, y = _as_row(x), _as_row(y)
        variance, vectors = self.variance(x, y), {"x": x, "y": y, "x − y": x - y}
        return self._bound(self.epsilon * sum(float(_dots(v, v)[0]) for v in vectors.values()) / 2, variance, vectors)

    def variances(self, x: Any, y: Any) -> F64:
        """Row by row, for two CSR arrays."""
        if x.shape != y.shape:
            raise InputError(f"the vectors have {x.shape[1]:,} and {y.shape[1]:,} entries")
        return np.maximum(_dots(x, x) * _dots(y, y) + _dots(x, y) ** 2 - 2 * _dots(x * x, y * y), 0) / 2.0**self.bits

    def _bound(self, error: float, variance: float, vectors: dict[str, Any]) -> Bound:
        slots, log = 2**self.bits, math.log(1 / self.delta)
        fewest, peak = 72 * log / self.epsilon**2, self.epsilon / (18 * math.sqrt(log * math.log(slots / self.delta)))
        unmet = [f"it needs {math.ceil(fewest):,} slots, and there are {slots:,}"] * (slots < fewest)
        for name, vector in vectors.items():
            if (largest := abs(vector.data).max(initial=0)) > peak * (length := math.sqrt(_dots(vector, vector)[0])):
                unmet.append(
                    f"an entry of {name} is {largest / length:.3g} of its length, and none may pass {peak:.3g}"
                )
        probability = None if unmet else min(2 * self.delta * len(vectors), 1.0)
        return Bound(error, probability, tuple(unmet), min(variance / error**2, 1.0) if error else 0.0)


@dataclass(frozen=True)
class Errors:
    """For rows scaled to unit length."""

    measured_rms: float
    predicted_rms: float  # from the variance
    largest: float
    share_beyond: float  # of the errors, those past their bound's `error`
    bound: Bound  # for the row, or the pair, with the greatest variance


@dataclass(frozen=True)
class Distortion:
    rows: int
    kernel: HashKernel
    squared_lengths: Errors
    inner_products: Errors  # of each row with the next
    notes: tuple[str, ...]  # where this hash is not the one that the theory is about


def measure_distortion(tracer: Tracer, data: Data, rows: int, epsilon: float, delta: float) -> Distortion:
    check_number("rows", rows, 2, math.inf, whole=True)
    kernel = HashKernel(tracer.expander.bits, epsilon, delta)
    exact, hashed = _unit_rows(tracer, data, rows)
    count = exact.shape[0]
    following = np.roll(np.arange(count), -1)

    def errors(others: Any, allowed: Any, bound: Any) -> Errors:
        misses = abs(_dots(hashed, hashed[others]) - _dots(exact, exact[others]))
        variances = kernel.variances(exact, exact[others])
        worst, rms = int(variances.argmax()), math.sqrt(np.mean(misses**2))
        of_worst = bound(exact[[worst]], exact[[others[worst]]])
        return Errors(rms, math.sqrt(variances.mean()), float(misses.max()), float(np.mean(misses > allowed)), of_worst)

    lengths = errors(np.arange(count), epsilon, lambda x, _: kernel.length_bound(x))
    products = errors(following, epsilon * (2 - _dots(exact, exact[following])), kernel.inner_product_bound)
    notes = ["without signs the inner product is biased, so neither variance nor bounds hold"] * (
        not tracer.expander.signed
    )
    notes += ["indices that fit the table are not hashed, and lose nothing"] * tracer.expander.keep_indices
    return Distortion(count, kernel, lengths, products, tuple(notes))


def _unit_rows(tracer: Tracer, data: Data, wanted: int) -> tuple[Any, Any]:
    """The first rows that are not empty: with a column for each feature, and with one for each slot in use."""
    parts, count, size = [], 0, 0
    with traceable_pieces(tracer.encoder, data, 1, lambda piece: piece) as pieces:
        for stretch in (each for piece in pieces for each in tracer.stretches(piece, 0, min(len(piece), wanted))):
            trace = tracer.trace(stretch)
            block, sizes = trace.block, np.diff(trace.block.starts)
            at = np.flatnonzero(np.repeat(~trace.skipped, sizes))
            owners, signed = count + np.repeat(np.arange(len(sizes)), sizes)[at], block.values[at].astype(np.float64)
            parts.append(
                (owners, trace.keys[at], np.where(trace.negated(at), -signed, signed), block.slots[at], signed)
            )
            count, size = count + len(sizes), size + len(at)
            if count >= wanted or size > _MOST_FEATURES:
                break
    if size == 0:
        raise InputError(f"{data.name}: there are no features to measure")
    owners, keys, values, slots, signed = map(np.concatenate, zip(*parts, strict=True))
    exact, hashed = (
        sparse.csr_array((amounts, (owners, np.unique(places, return_inverse=True)[1])))
        for places, amounts in ((keys, values), (slots, signed))
    )
    lengths = np.sqrt(_dots(exact, exact))
    kept = np.flatnonzero(lengths)[:wanted]
    scaling = sparse.diags_array(1 / lengths[kept])
    return scaling @ exact[kept], scaling @ hashed[kept]


def _as_row(vector: Any) -> Any:
    vector = vector if sparse.issparse(vector) else np.asarray(vector, np.float64)
    return sparse.csr_array(vector.reshape(1, -1), dtype=np.float64)


def _dots(x: Any, y: Any) -> F64:
    return np.asarray((x * y).sum(axis=1))
