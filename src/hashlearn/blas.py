"""How many threads BLAS may use."""

import functools
from typing import Any

from threadpoolctl import ThreadpoolController

_WORTH_THREADS = 1000  # rows of a square matrix


@functools.cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401, because SciPy has a BLAS of its own

    return ThreadpoolController()


def blas_threads(count: int, rows: int = _WORTH_THREADS) -> Any:
    """A context. Ours do most of the work, and idle threads of BLAS would spin on their cores."""
    return _libraries().limit(limits=count if rows >= _WORTH_THREADS else 1, user_api="blas")
