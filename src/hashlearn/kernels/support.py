"""What the kernel learners share: batches of examples, and the rows that a model keeps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from hashlearn.arrays import F64, I64, Mask
from hashlearn.errors import InputError
from hashlearn.kernels.base import Against, Kernel
from hashlearn.kernels.points import Matrix, Points, count, spans, squared_lengths, stacked
from hashlearn.kernels.vectors import Gaussian
from hashlearn.parallel import ordered_map
from hashlearn.room import check_memory

Result = TypeVar("Result")

CHUNK = 256  # rows whose values against one batch still fit the processor's cache
_CHUNKS_FOR_A_THREAD = 3
_SAFE_EXPONENT = 16  # of gamma·‖x‖², up to which float32 gives a Gaussian kernel six digits


class Batch(NamedTuple):
    points: Points
    targets: F64  # ±1, a class number or an amount
    weights: F64
    numbers: I64  # among all the examples

    def only(self, chosen: Any) -> "Batch":
        return Batch._make(part[chosen] for part in self)


class Examples(Protocol):
    rows: int

    def batches(
        self, size: int, random: np.random.Generator | None = None, chosen: Mask | None = None
    ) -> Iterator[Batch]:
        """The `chosen` rows or all; shuffled if there is a `random`."""


class Expansion(NamedTuple):
    """f(x) = intercepts + Σ weights[i]·K(centres[i], x)."""

    centres: Points
    numbers: I64  # which examples they were
    weights: F64  # by centre, then by output
    intercepts: F64


def signs(targets: F64, outputs: int) -> F64:
    """±1 by output and then by row: each class against the rest."""
    return targets[None] if outputs == 1 else np.where(targets == np.arange(outputs)[:, None], 1.0, -1.0)


def precision_for(kernel: Kernel, sample: Points) -> Any:
    """float32 is twice as quick, and learning can bear it where no value is large or the difference of large ones."""
    gamma = (kernel.gamma or 0) if isinstance(kernel, Gaussian) else 0
    is_safe = 1e-20 < gamma < 1e20 and gamma * squared_lengths(sample).mean() <= _SAFE_EXPONENT
    return np.float32 if is_safe else np.float64


def finite(values: Matrix, kernel: Kernel) -> Matrix:
    if not np.isfinite(values).all():
        raise InputError(f"the kernel {kernel} overflows on these rows, or is NaN; scale them down, or normalise it")
    return values


@dataclass
class Support:
    """A growing list of points, in the chunks that threads take one at a time."""

    threads: int
    chunks: tuple[Points, ...] = ()

    def __len__(self) -> int:
        return sum(map(count, self.chunks))

    def extended(self, points: Points) -> "Support":
        kept = len(self.chunks) - bool(self.chunks and count(self.chunks[-1]) < CHUNK)
        rest = stacked([*self.chunks[kept:], points])
        return Support(self.threads, (*self.chunks[:kept], *(rest[span] for span in spans(count(rest), CHUNK))))

    @property
    def points(self) -> Points:
        return stacked(self.chunks)

    def map(self, against: Against, work: Callable[[slice, Matrix], Result], first: int = 0) -> Iterator[Result]:
        """`work` gets each chunk's place and its kernel values, on any thread, from the chunk with the row `first`."""

        def run(number: int) -> Result:
            with np.errstate(all="ignore"):  # it is per thread; `finite` has more to say
                return work(slice(number * CHUNK, (number + 1) * CHUNK), against(self.chunks[number]))

        numbers = range(first // CHUNK, len(self.chunks))
        return ordered_map(run, numbers, min(self.threads, max(len(numbers) // _CHUNKS_FOR_A_THREAD, 1)))

    def scores(self, against: Against, weights: Matrix, out: F64, first: int = 0) -> F64:
        """Add `weights.T @ K(these, batch)` to `out`. Any weights before the row `first` must be 0."""
        for part in self.map(against, lambda span, values: weights[span].T.astype(values.dtype) @ values, first):
            out += part
        return out

    def gram(self, against: Against, out: Matrix) -> Matrix:
        for _ in self.map(against, out.__setitem__):
            pass
        return out


def gram_of(kernel: Kernel, points: Points, dtype: Any, threads: int, against: Against | None = None) -> Matrix:
    size = count(points)
    check_memory(size * size * np.dtype(dtype).itemsize, f"the matrix of {size:,} centres", "lower --budget")
    out = np.empty((size, size), dtype)
    return Support(threads).extended(points).gram(against or kernel.against(points, dtype), out)
