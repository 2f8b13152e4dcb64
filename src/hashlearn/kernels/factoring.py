"""Dense linear algebra for the learners, and how many threads BLAS may use for it."""

from contextlib import suppress

import numpy as np
from scipy import linalg

from hashlearn.blas import blas_threads
from hashlearn.errors import InputError
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.points import Matrix
from hashlearn.room import check_memory

_RETRIES = 1, 30, 1000, 30_000


def factored(gram: Matrix, kernel: Kernel, threads: int, ridge: float) -> Matrix:
    """The lower L with L·Lᵀ = gram + ridge·I; or with a larger ridge, if rounding outweighs that one."""
    check_memory(2 * gram.nbytes, f"factoring the matrix of {len(gram):,} centres", "lower --budget")
    for factor in _RETRIES:
        raised = gram.copy()
        raised[np.diag_indices(len(gram))] += factor * ridge or 1.0
        with blas_threads(threads, len(gram)), suppress(linalg.LinAlgError):
            return linalg.cholesky(raised.T, lower=True, overwrite_a=True, check_finite=False)
    raise not_a_kernel(kernel)


def not_a_kernel(kernel: Kernel) -> InputError:
    return InputError(f"{kernel} is not a kernel on these rows: see `hashlearn.kernels.check_gram` for a witness")
