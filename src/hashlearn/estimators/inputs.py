"""From scikit-learn's X and y to Data."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from hashlearn.arrays import F64
from hashlearn.errors import InputError, listed
from hashlearn.features.classes import canonical
from hashlearn.read.data import Data
from hashlearn.read.memory import InMemory, is_frame, is_records, is_texts, table_of_columns
from hashlearn.read.rows import WORD_CODES
from hashlearn.read.table import Needs


class Labels(NamedTuple):
    codes: F64
    text: Callable[[int], str]
    distinct: Any = ()  # for classes, as `np.unique` gives them


def in_memory(estimator: Any, X: Any, kind: str | None) -> Any:
    """X in one of the forms that `InMemory` takes, and if possible of the `kind` that the estimator was fitted on.

    Notes, or checks, what scikit-learn expects about its columns.
    """
    reset = kind is None
    if kind == "indexed" and _is_as_fitted(estimator, X):  # checking would take longer than scoring a small batch
        return X
    if hasattr(X, "collect_schema") and not hasattr(X, "shape"):
        raise InputError("X is a lazy frame; collect() it, or give the path of its files, which are then streamed")
    if isinstance(X, Mapping) and not hasattr(X, "shape"):
        X = table_of_columns(X)
    if is_frame(X):
        if hasattr(X, "dtypes") and (kind == "indexed" or (reset and _is_a_bare_matrix(X))):
            return _checked_matrix(estimator, X.to_numpy(), reset)
        if reset and hasattr(X, "shape"):
            names = getattr(X, "column_names", None) or list(X.columns)
            estimator.n_features_in_, estimator.feature_names_in_ = len(names), np.array(list(map(str, names)), object)
        return X
    if hasattr(X, "to_pylist"):  # a single column
        X = X.to_pylist()
    elif isinstance(X, Iterator) or len(getattr(X, "shape", ())) == 1:
        X = list(X)
    if is_records(X) or is_texts(X):
        return X
    if _holds_words(X) if reset else kind == "table" and hasattr(estimator, "n_features_in_") and _is_a_grid(X):
        return _as_records(estimator, X, reset)
    return _checked_matrix(estimator, X, reset)


def _is_as_fitted(estimator: Any, X: Any) -> bool:
    fitted = vars(estimator)
    is_plain = (
        type(X) in (np.ndarray, csr_matrix, csr_array) and X.dtype.kind in "fiu" and "feature_names_in_" not in fitted
    )
    return bool(is_plain and X.shape[1:] == (fitted.get("n_features_in_"),) and X.shape[0])


def _checked_matrix(estimator: Any, X: Any, reset: bool) -> Any:
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)


def _as_records(estimator: Any, grid: Any, reset: bool) -> list[dict[Any, Any]]:
    """Cells go by position: under the names of the frame that was fitted, or else as 1, 2, ..."""
    rows = grid.tolist() if isinstance(grid, np.ndarray) else grid
    if reset:
        estimator.n_features_in_ = len(rows[0])
    names = list(getattr(estimator, "feature_names_in_", range(1, estimator.n_features_in_ + 1)))
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise InputError(f"X, row {number}: there are {len(row)} columns, where {len(names)} are expected")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _is_a_bare_matrix(frame: Any) -> bool:
    """A frame of numbers with no names and no gaps."""
    unnamed = not any(isinstance(name, str) for name in frame.columns)
    return (
        unnamed
        and all(getattr(kind, "kind", "O") in "fiu" for kind in frame.dtypes)
        and bool(frame.notna().all(axis=None))
    )


def _is_a_grid(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.ndim == 2
    return isinstance(X, list | tuple) and len(X) > 0 and all(isinstance(row, list | tuple) for row in X)


def _holds_words(X: Any) -> bool:
    if not _is_a_grid(X) or (isinstance(X, np.ndarray) and X.dtype.kind not in "OUS"):
        return False
    return any(isinstance(cell, str | bytes) for row in X for cell in row)


def spelled(label: Any) -> str:
    return canonical(str(label)) if isinstance(label, float | np.floating) else str(label)


def amounts(y: Any) -> Labels:
    values = y.astype(np.float64, copy=False) if _is_plain(y) else column_or_1d(y, dtype=np.float64, warn=True)
    _refuse_gaps(~np.isfinite(values))
    return Labels(values, lambda row: spelled(values[row]))


def classes(y: Any) -> Labels:
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        y = np.array(y, object)  # as text, a NaN among words would be the word "nan"
    y = y if _is_plain(y) else column_or_1d(y, warn=True)
    if y.dtype.kind in "fiub" and len(y) and np.abs(codes := y.astype(np.float64)).max() < 2**53:
        ends = np.unique([y.min(), y.max()])
        distinct = ends if ((y == ends[0]) | (y == ends[-1])).all() else np.unique(y)
    else:
        numbers: dict[Any, int] = {}  # hashing is far quicker than sorting Python objects
        which = np.array([numbers.setdefault(label, len(numbers)) for label in y.tolist()], np.int64)
        gaps = [not isinstance(each, str) and str(each) in ("None", "nan", "<NA>", "inf", "-inf") for each in numbers]
        _refuse_gaps(np.array(gaps, np.bool_)[which])
        if len({isinstance(each, str) for each in numbers}) > 1:
            raise InputError("y mixes words with other labels; give them all one type")
        if len(numbers) > 1 and len({canonical(spelled(each)) for each in numbers}) == 1:
            raise InputError(f"y has only one class: {listed(map(spelled, numbers))} are spellings of the same label")
        codes, distinct = (which + 1.0) * WORD_CODES, np.sort(np.array(list(numbers), y.dtype))
    if y.dtype.kind not in "iub":
        check_classification_targets(np.repeat(distinct, 3))  # repeated, or it would warn that all are different
    return Labels(codes, lambda row: spelled(y[row]), distinct)


def _is_plain(y: Any) -> bool:
    """Then scikit-learn's checks, which are slow beside a small batch, would find nothing."""
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub" and len(y) > 0


def _refuse_gaps(missing: Any) -> None:
    if missing.any():
        raise InputError(f"y, row {missing.argmax() + 1}: the label is missing, NaN or infinity")


def are_in_the_data(y: Any, weights: Any) -> bool:
    if (is_named := y is None or isinstance(y, str)) and weights is not None:
        raise InputError("where the labels are a column, so are the weights: name it with the parameter weight")
    return is_named


def names_words(data: Data, label: str | None) -> bool:
    """Whether the label is a column of strings in a frame. Classes such as "1" or "true" then stay strings."""
    if label is None or not (isinstance(data, InMemory) and is_frame(data.X)):
        return False
    from hashlearn.read.arrow import holds_strings
    from hashlearn.read.frames import as_arrow

    table = as_arrow(data.X, needs := Needs((label,), only=True))
    return all(holds_strings(table.schema[at].type) for at in needs.chosen(table.column_names))


def per_row(values: Any) -> F64 | None:
    return None if values is None else np.asarray(values, np.float64)
