"""The click log in memory."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import hashlearn
from benchmarks.data import clicks


def frame(size: str) -> tuple[Any, Any]:
    """Its categories are `str` columns."""
    X = pd.read_parquet(clicks(size, "parquet"))
    return X, X.pop("click").to_numpy()


def one_hot(size: str) -> tuple[Any, Any]:
    """39 ones a row, with no empty column, which is how the peers like it."""
    X, y = frame(size)
    hashed = hashlearn.Hasher(bits=24, signed=False, categorical="*").fit_transform(X)
    used, columns = np.unique(hashed.indices, return_inverse=True)
    parts = hashed.data.astype(np.float64), columns.astype(np.int32), hashed.indptr
    return sparse.csr_matrix(parts, shape=(len(y), len(used))), y
