"""Kernels on strings, which count the substrings that two of them share. Letters are compared as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hashlearn.arrays import F64, I64, U32, places_in_runs, starts_of
from hashlearn.errors import InputError, quoted
from hashlearn.hashing import mix
from hashlearn.kernels.base import Against, Kernel, require_whole
from hashlearn.kernels.maps import MAX_WIDTH, Map, check_width
from hashlearn.kernels.points import Matrix, Points, with_indices
from hashlearn.kernels.vectors import Featured
from hashlearn.native.jit import f32, kernel, u64

MAX_SUBSTRING = 100
_NO_LETTER = 0xFFFFFFFF


@dataclass(frozen=True, repr=False)
class Spectrum(Featured):
    """The number of pairs of equal substrings of length k, wherever they stand (Leslie, Eskin and Noble, 2002)."""

    k: int = 3
    name, takes_strings = "spectrum", True

    def __post_init__(self) -> None:
        require_whole("k", self.k, MAX_SUBSTRING)

    def explicit(self, X: Points) -> Map:
        alphabet = np.unique(_letters(X)[0])
        return lambda strings: _spelled_out(strings, alphabet, self.k)

    def features(self, strings: Points) -> Points:
        """A column is a substring's 62-bit hash, so that no alphabet is too large."""
        letters, bounds = _letters(strings)
        firsts, starts = _substrings(bounds, self.k)
        keys = np.empty(len(firsts), np.int64)
        _hash_substrings(letters, firsts, self.k, keys)
        return with_indices(keys, np.ones(len(keys)), starts, MAX_WIDTH)


@dataclass(frozen=True, repr=False)
class WeightedDegree(Kernel):
    """The number of equal substrings at equal positions, of each length k up to d = `degree`, each times
    2(d − k + 1) / (d(d + 1)) (Rätsch and Sonnenburg, 2004). Strings are aligned at their starts.
    """

    degree: int = 8
    name, takes_strings = "weighted_degree", True

    def __post_init__(self) -> None:
        require_whole("the degree", self.degree, MAX_SUBSTRING)

    def against(self, Y: Points, dtype: Any = np.float64) -> Against:
        letters, bounds = _letters(Y)
        lengths = np.diff(bounds)
        by_position = np.full((lengths.max(), len(Y)), _NO_LETTER, np.uint32)
        by_position.T[np.arange(len(by_position)) < lengths[:, None]] = letters

        def values(X: Points) -> Matrix:
            out = np.zeros((len(X), len(Y)), dtype)
            _sum_runs(*_letters(X), by_position, self.degree, np.empty(len(Y), np.float32), out)
            return np.divide(out, self.degree * (self.degree + 1), out=out)

        return values

    def diagonal(self, X: Points) -> F64:
        lengths = np.array([len(each) for each in X])
        return np.asarray(np.maximum(lengths[:, None] - np.arange(self.degree), 0) @ self._weights)

    def explicit(self, X: Points) -> Map:
        alphabet, longest = np.unique(_letters(X)[0]), max(map(len, X))

        def features(strings: Points) -> Points:
            check_width(sum(longest * len(alphabet) ** k for k in range(1, self.degree + 1)))
            if max(map(len, strings)) > longest:
                raise InputError(f"the map was made from strings of at most {longest:,} letters")
            weighted = enumerate(np.sqrt(self._weights), 1)
            return sparse.hstack([root * _spelled_out(strings, alphabet, k, longest) for k, root in weighted], "csr")

        return features

    @property
    def _weights(self) -> F64:
        return 2.0 * np.arange(self.degree, 0, -1) / (self.degree * (self.degree + 1))


def _letters(strings: Points) -> tuple[U32, I64]:
    """All the code points, and where each string starts among them."""
    letters = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), np.uint32)
    return letters, np.cumsum([0, *map(len, strings)])


def _substrings(bounds: I64, k: int) -> tuple[I64, I64]:
    """Where each substring of length k starts, and which of them is each string's first."""
    starts = starts_of(np.maximum(np.diff(bounds) - k + 1, 0))
    return places_in_runs(bounds[:-1], starts), starts


def _spelled_out(strings: Points, alphabet: U32, k: int, positions: int | None = None) -> Points:
    """Counts with a column for every possible substring of length k, or for every one at each of the `positions`."""
    width = check_width(len(alphabet) ** k * (positions or 1))
    letters, bounds = _letters(strings)
    if len(unknown := np.setdiff1d(letters, alphabet)):
        raise InputError(f"the map was made from strings without the letter {quoted(chr(unknown[0]))}")
    digits, (firsts, starts) = np.searchsorted(alphabet, letters), _substrings(bounds, k)
    columns = (firsts - np.repeat(bounds[:-1], np.diff(starts))) * (positions is not None)
    for offset in range(k):
        columns = columns * len(alphabet) + digits[firsts + offset]
    return with_indices(columns, np.ones(len(columns)), starts, width)


@kernel
def _hash_substrings(letters: U32, firsts: I64, k: int, keys: I64) -> None:
    for at in range(len(keys)):
        key = u64(0)
        for letter in letters[firsts[at] : firsts[at] + k]:
            key = mix(key ^ u64(letter))
        keys[at] = key & u64(MAX_WIDTH - 1)


@kernel
def _sum_runs(letters: U32, bounds: I64, by_position: U32, degree: int, runs: Any, out: Matrix) -> None:
    """Where the last r letters agree, substrings of the lengths 1 to r end, with weights that sum to r(2d + 1 − r)."""
    for row in range(len(out)):
        sums = out[row]
        for other in range(len(runs)):
            runs[other] = 0
        for position in range(min(bounds[row + 1] - bounds[row], len(by_position))):
            letter, others = letters[bounds[row] + position], by_position[position]
            for other in range(len(runs)):
                run = min(runs[other] + f32(1), f32(degree)) * f32(others[other] == letter)
                runs[other] = run
                sums[other] += run * (f32(2 * degree + 1) - run)
