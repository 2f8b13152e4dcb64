"""Dense linear algebra for the learners, and how many threads BLAS may use for it."""

import functools
from typing import Any

import numpy as np
from scipy import linalg
from threadpoolctl import ThreadpoolController

from hashlearn.errors import InputError
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.points import Matrix

_JITTER = {4: 1e-7, 8: 1e-15}  # of the trace, by the size of a float
_WORTH_THREADS = 1000  # rows of a square matrix


@functools.cache
def _libraries() -> Any:
    return ThreadpoolController()


def blas_threads(count: int, rows: int = _WORTH_THREADS) -> Any:
    """A context. Ours do most of the work, and idle threads of BLAS would spin on their cores."""
    return _libraries().limit(limits=count if rows >= _WORTH_THREADS else 1, user_api="blas")


def factored(gram: Matrix, kernel: Kernel, threads: int, ridge: float | None = None) -> Matrix:
    """The lower L with L·Lᵀ = gram + ridge·I. The default ridge only outweighs rounding. Overwrites `gram`."""
    if ridge is None:
        ridge = _JITTER[gram.itemsize] * float(gram.trace(dtype=np.float64)) or 1.0
    gram[np.diag_indices(len(gram))] += ridge
    try:
        with blas_threads(threads, len(gram)):
            return linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        raise not_a_kernel(kernel) from None


def not_a_kernel(kernel: Kernel) -> InputError:
    return InputError(f"{kernel} is not a kernel on these rows: see `hashlearn.kernels.check_gram` for a witness")
