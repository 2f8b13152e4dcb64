"""A model's methods for many rows, named as in scikit-learn. Each imports its work when it is called."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.features.classes import as_objects

if TYPE_CHECKING:
    from hashlearn.model.model import Model


class Predicting:
    """X is paths, a frame, a matrix, or a list of dicts or of texts."""

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The amounts, or the classes: as numbers or booleans if that is how all of them are spelled."""
        model, margins = cast("Model", self), self.decision_function(X, offset)
        if model.plan.task == "regression":
            return model.link(margins)
        return np.array(as_objects(model.classes))[margins.argmax(axis=1) if margins.ndim > 1 else (margins > 0) * 1]

    def predict_proba(self, X: Any, offset: Any = None) -> F64:
        """A column for each of `classes`."""
        model = cast("Model", self)
        if model.plan.task == "regression" or model.plan.gives_scores:
            raise InputError("this model gives no probabilities; use predict or decision_function")
        margins = self.decision_function(X, offset)
        return model.link(margins if margins.ndim > 1 else np.column_stack([-margins, margins]))

    def decision_function(self, X: Any, offset: Any = None) -> F64:
        """The margins: of the positive class, or a column for each of many."""
        from hashlearn.jobs.inputs import as_data, with_labels
        from hashlearn.jobs.scoring import margins_of

        model = cast("Model", self)
        margins = margins_of(model, with_labels(model, as_data(model, X), None, None, offset), None)
        return margins[:, model.class_order] if model.plan.task == "multiclass" else margins[:, 0]
