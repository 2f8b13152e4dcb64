"""From what a Python user passes to Data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hashlearn.errors import InputError
from hashlearn.model.model import Model
from hashlearn.read.data import Data, Files
from hashlearn.read.memory import InMemory, as_paths, is_frame, is_matrix, is_records, is_texts, table_of_columns
from hashlearn.read.rows import WORD_CODES
from hashlearn.settings import Reading


def as_data(model: Model, X: Any) -> Data:
    """Paths, a frame, a dict of columns, a matrix, or a list of dicts or of texts."""
    encoder, reading = model.plan.encoder, Reading()
    if paths := as_paths(X, strings_are_paths=len(encoder.fields) != 1):
        return Files(paths, reading)
    if hasattr(X, "tocsr"):
        X = X.tocsr()
    elif isinstance(X, Mapping):
        X = table_of_columns(X)
    elif len(getattr(X, "shape", ())) == 1:
        X = list(X)
    if not (hasattr(X, "tocsr") or is_records(X) or is_texts(X) or (is_frame(X) and encoder.kind != "indexed")):
        X = np.asarray(X)
        if X.ndim != 2 or X.dtype.kind not in "fiub":
            raise InputError("the data must be paths, a frame, a numeric matrix, or a list of dicts or of texts")
    if is_matrix(X):
        encoder.check_width(X.shape[1], "X")
    return InMemory(X, reading)


def with_labels(model: Model, data: Data, y: Any, weights: Any, offsets: Any) -> Data:
    """`y` has a label for each row; or it is None or a name, for labels that are in the data."""
    given = {"weights": weights, "offsets": offsets, "labels": None if isinstance(y, str) else y}
    if not isinstance(data, InMemory):
        if any(each is not None for each in given.values()):
            raise InputError("with files, labels, weights and offsets are columns")
        return data
    arrays = {name: np.ravel(each) for name, each in given.items() if each is not None}
    spelled = arrays.get("labels", np.zeros(0)).astype(str)
    if "labels" in arrays and model.plan.task != "regression":
        codes = (np.unique(spelled, return_inverse=True)[1] + 1.0) * WORD_CODES
        arrays["labels"] = np.where(np.isin(spelled, ("nan", "None", "<NA>")), np.nan, codes)
    try:
        numbers: dict[str, Any] = {name: each.astype(np.float64) for name, each in arrays.items()}
    except (TypeError, ValueError) as error:
        raise InputError(f"amounts, weights and offsets must be numbers ({error})") from None
    return replace(data, label_text=spelled.item if len(spelled) else str, **numbers)
