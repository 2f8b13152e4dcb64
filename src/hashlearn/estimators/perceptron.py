"""`Perceptron`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, column_or_1d

from hashlearn.errors import InputError
from hashlearn.estimators.inputs import spelled
from hashlearn.estimators.linear import Classifier
from hashlearn.estimators.parameters import settled
from hashlearn.features.classes import canonical
from hashlearn.jobs.scoring import margins_of
from hashlearn.learn.perceptron import Guarantee
from hashlearn.learn.rules import WEIGHT
from hashlearn.model.model import Model
from hashlearn.read.data import Data
from hashlearn.read.memory import InMemory
from hashlearn.settings import Settings

_ROWS_TO_SEE, _MOST_PASSES = 200_000, 100


@dataclass(kw_only=True, eq=False, repr=False)
class Perceptron(Classifier):
    """Learns from its mistakes alone, in the order of the rows, and stops after a pass that has none.

    By default, files get one pass, and rows in memory as many as it takes to see 200,000, up to 100.
    """

    averaged: bool = True

    solver: str | None = settled()
    loss: str | None = settled()
    update: str | None = settled()
    tol: float | None = settled()
    l1: float | None = settled()
    l2: float | None = settled()
    checkpoint: None = settled()
    hogwild: bool = settled(False)
    downsample: float | None = settled()
    downsampled: float | None = settled()

    @property
    def mistakes_(self) -> int:
        """Over all passes, and all calls of `partial_fit`."""
        return int(self._finding("mistakes"))

    @property
    def radius_(self) -> float | None:
        """For two classes: the length R of the longest row, with a 1 for the intercept."""
        return self._finding("radius")  # type: ignore[no-any-return]

    @property
    def margin_(self) -> float | None:
        """For two classes: the margin γ of the separator that `fit` found, if it did."""
        return self._finding("margin")  # type: ignore[no-any-return]

    @property
    def bound_(self) -> float | None:
        """(R/γ)², which the mistakes cannot exceed."""
        return self._finding("bound")  # type: ignore[no-any-return]

    def mistake_bound(self, X: Any, y: Any, coef: Any, intercept: float = 0.0, sample_weight: Any = None) -> Guarantee:
        """The radius, margin and bound for a separator that you know, on the matrix that was learned from.

        `X @ coef + intercept` must be positive for `classes_[1]` and negative for the other.
        """
        check_is_fitted(self)
        plan, coef = self.model_.plan, np.ravel(coef)
        if plan.task != "binary" or plan.encoder.kind != "indexed" or not hasattr(self, "n_features_in_"):
            raise InputError("mistake_bound is for two classes, learned from a NumPy or SciPy matrix")
        if len(coef) != self.n_features_in_:
            raise InputError(f"coef has {len(coef):,} weights, but there are {self.n_features_in_:,} columns")
        slots, weights = plan.expander.place(np.arange(len(coef), dtype=np.uint32), coef.astype(np.float32))
        state = plan.fresh_state(2)
        np.add.at(state.table[:, WEIGHT], slots, weights)
        state.intercepts[0, WEIGHT] = intercept
        separator = Model(replace(plan, update="plain-perceptron"), self.model_.names, state)
        data, _, _ = self._labelled(X, y, sample_weight, None, plan.encoder.kind)
        margins, y = margins_of(separator, data, self.threads)[:, 0], column_or_1d(y)
        importance = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        for label in self.classes_:
            name = canonical(spelled(label), plan.labelling.keep_case)
            importance = np.where(y == label, plan.labelling.class_weight.get(name, 1.0), 1.0) * importance
        clearances = np.where(importance > 0, importance * np.where(y == self.classes_[1], margins, -margins), np.inf)
        if not clearances.min() > 0:
            raise InputError(f"X, row {clearances.argmin() + 1}: coef and intercept do not put it on its class's side")
        squared_norm = float(np.square(state.table[np.unique(slots), WEIGHT], dtype=np.float64).sum()) + intercept**2
        return Guarantee.of(self.model_.state(), float(clearances.min()), squared_norm)

    def _finding(self, name: str) -> Any:
        check_is_fitted(self)
        return self.report_.get(name)

    @property
    def _gives_probabilities(self) -> bool:
        return False

    def _task(self, settings: Settings, known: list[Any]) -> Settings:
        return replace(super()._task(settings, known), update="perceptron" if self.averaged else "plain-perceptron")

    def _suited(self, settings: Settings, data: Data) -> Settings:
        if settings.passes is None and isinstance(data, InMemory):
            return replace(settings, passes=min(max(_ROWS_TO_SEE // (data.size or 1), 1), _MOST_PASSES))
        return settings
