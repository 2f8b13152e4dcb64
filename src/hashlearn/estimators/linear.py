"""`Classifier` and `Regressor`."""

import copy
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hashlearn.arrays import F64
from hashlearn.blas import blas_threads
from hashlearn.errors import InputError, listed
from hashlearn.estimators import inputs
from hashlearn.estimators.parameters import Learning
from hashlearn.explain.kept import train_keeping_names
from hashlearn.features.classes import as_objects, canonical
from hashlearn.jobs.job import Interrupted, Job
from hashlearn.jobs.scoring import evaluate, margins_of
from hashlearn.model.looking import Looking
from hashlearn.model.model import Model
from hashlearn.read.data import Data, Files
from hashlearn.read.memory import InMemory, as_paths, is_texts
from hashlearn.read.table import Needs
from hashlearn.settings import PERCEPTRONS, Reading, Settings
from hashlearn.workers.training import train


class Estimator(Looking, Learning):
    model_: Model
    report_: dict[str, Any]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """X is data or paths. y is the labels or the name of their column; VW and libsvm files need neither."""
        with blas_threads(1):
            return self._learn(X, y, sample_weight, offset, going_on=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `hashlearn.load` and the command read."""
        check_is_fitted(self)
        self.model_.save(path)

    def predict_one(self, row: Mapping[Any, Any] | str) -> Any:
        return self.model_.predict_one(row)

    @property
    def coef_(self) -> F64:
        """For matrices only: a weight for each column."""
        check_is_fitted(self)
        if self.model_.plan.encoder.kind != "indexed" or not hasattr(self, "n_features_in_"):
            raise AttributeError("coef_ needs a model that was fitted on a NumPy or SciPy matrix")
        return self._for_users(self.model_.weights_of(np.arange(self.n_features_in_, dtype=np.uint32))).T

    @property
    def intercept_(self) -> Any:
        check_is_fitted(self)
        return self._for_users(self.model_.learned.intercepts[: self.model_.outputs, :1].T)[0]

    def _for_spark(self, label: str | None) -> tuple[Settings, Reading]:
        return self._task(self._settings(label, all_text=False), []), self._as(Reading)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and hasattr(self, "model_"):
            bundle["text/html"] += self.model_._repr_html_()
        return bundle

    @property
    def _looked_at(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _data_to_look_at(self, X: Any) -> Data:
        check_is_fitted(self)
        return self._to_score(X, None)

    def _labels(self, y: Any) -> inputs.Labels:
        raise NotImplementedError

    def _task(self, settings: Settings, known: list[Any]) -> Settings:
        raise NotImplementedError

    def _prepared(self, data: Data, settings: Settings) -> tuple[Data, Settings]:
        return data, settings

    def _suited(self, settings: Settings, data: Data) -> Settings:
        return settings

    def _for_users(self, by_output: F64) -> F64:
        raise NotImplementedError

    def _learned(self, known: list[Any], are_words: bool) -> None:
        pass

    def _learn(self, X: Any, y: Any, sample_weight: Any, offset: Any, going_on: bool, promised: Any = None) -> Self:
        resume = self.model_ if going_on and hasattr(self, "model_") else None
        for stale in () if resume else ("model_", "classes_", "n_features_in_", "feature_names_in_"):
            if stale in vars(self):
                delattr(self, stale)
        for name, column, values in ("weight", self.weight, sample_weight), ("offset", self.offset, offset):
            if column is not None and values is not None:
                raise InputError(f"the {name} is given both as the column {column!r} and as an argument")
        data, label, classes = self._labelled(X, y, sample_weight, offset, resume.plan.encoder.kind if resume else None)
        known = [*(() if promised is None else promised), *classes]
        settings = self._task(self._settings(label, isinstance(data, InMemory) and is_texts(data.X)), known)
        data, settings = self._prepared(data, settings)
        if going_on:
            job = Job(data, replace(settings, solver="online", passes=None, tol=None), resume)
            if resume and isinstance(data, Files):  # a bad row far into the files must not leave it half changed
                job = replace(job, resume=copy.deepcopy(resume))
        else:
            cache, checkpoint = (None if each is None else Path(each) for each in (self.cache, self.checkpoint))
            job = Job(
                data,
                self._suited(settings, data),
                validation=self._validation(label, data, offset is not None),
                cache_folder=cache,
                checkpoint=checkpoint,
            )
        try:
            self.model_, self.report_ = (train_keeping_names if self.save_names else train)(job)
        except Interrupted as stopped:
            self.model_ = stopped.model
            self._learned(known, inputs.names_words(data, label))
            raise KeyboardInterrupt from None
        self._learned(known, inputs.names_words(data, label))
        if "warning" in self.report_:
            warnings.warn(self.report_["warning"], ConvergenceWarning, stacklevel=3)
        if first := self.report_.get("first_unlabelled"):
            warnings.warn(f"{first}; {self.report_['unlabelled_rows']:,} rows were left out", stacklevel=3)
        return self

    def _labelled(self, X: Any, y: Any, weights: Any, offsets: Any, kind: str | None) -> tuple[Data, str | None, Any]:
        """The data, the name of its label column if it has one, and its classes if they were given as an argument."""
        label = y if isinstance(y, str) else None
        if paths := as_paths(X, strings_are_paths=y is None or label is not None):
            if (y is not None and label is None) or weights is not None or offsets is not None:
                raise InputError("with files, labels, weights and offsets are columns: give their names")
            return Files(paths, self._as(Reading)), label, ()
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        column, X = getattr(X, "name", None), inputs.in_memory(self, X, kind)
        codes, text, classes = (None, str, ()) if label else self._labels(y)
        data = InMemory(X, self._as(Reading), codes, text, inputs.per_row(weights), inputs.per_row(offsets))
        data.text_column = column if isinstance(column, str) and column else data.text_column
        return data, label, classes

    def _validation(self, label: str | None, training: Data, has_offset: bool) -> Data | None:
        """`validate` is (X, y) or (X, y, offset); or data with its label in it, if the training data has."""
        if self.validate is None:
            return None
        X, y, offset, *_ = (*self.validate, None) if isinstance(self.validate, tuple) else (self.validate, label, None)
        if has_offset != (offset is not None):
            raise InputError("an offset must be given both to fit and in validate=(X, y, offset), or to neither")
        return self._labelled(X, y, None, offset, next(training.pieces(Needs(), 1)).kind)[0]

    def _evaluated(self, X: Any, label: str | None, **more: Any) -> dict[str, Any]:
        check_is_fitted(self)
        return evaluate(self.model_, self._to_score(X, None), self.threads, label=label, **more)

    def _margins(self, X: Any, offset: Any) -> F64:
        check_is_fitted(self)
        return margins_of(self.model_, self._to_score(X, offset), self.threads)

    def _to_score(self, X: Any, offset: Any) -> Data:
        encoder = self.model_.plan.encoder
        if paths := as_paths(X, strings_are_paths=len(encoder.fields) != 1):
            if offset is not None:
                raise InputError("with files, the offset is a column: name it when fitting")
            return Files(paths, self._as(Reading))
        return InMemory(inputs.in_memory(self, X, encoder.kind), self._as(Reading), offsets=inputs.per_row(offset))


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """A linear model of an amount, from frames, matrices, dicts, text or files."""

    quantile: float | None = None

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn online from these further rows."""
        return self._learn(X, y, sample_weight, offset, going_on=True)

    def predict(self, X: Any, offset: Any = None) -> F64:
        margins = self._margins(X, offset)
        return self.model_.link(margins)[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². As in `fit`, y may be the name of a column."""
        if not inputs.are_in_the_data(y, sample_weight):
            return float(super().score(X, y, sample_weight))
        parts: list[tuple[F64, ...]] = []
        self._evaluated(X, y, watch=lambda *part: parts.append(part))
        margins, amounts, weights = map(np.concatenate, zip(*parts, strict=True))
        return float(r2_score(amounts, self.model_.link(margins)[:, 0], sample_weight=weights))

    def _labels(self, y: Any) -> inputs.Labels:
        return inputs.amounts(y)

    def _task(self, settings: Settings, known: list[Any]) -> Settings:
        return replace(settings, task="regression")

    def _for_users(self, by_output: F64) -> F64:
        return by_output[:, 0]


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A linear model of two classes or many, from frames, matrices, dicts, text or files."""

    task: str | None = None
    positive: Any = None
    class_weight: Mapping[Any, float] | str | None = None
    downsample: float | None = None
    downsampled: float | None = None

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Learn online from these further rows. Give `classes` at first if the first rows show fewer than three."""
        return self._learn(X, y, sample_weight, offset, going_on=True, promised=classes)

    def decision_function(self, X: Any, offset: Any = None) -> F64:
        scores = self._for_users(self._margins(X, offset))
        return scores if scores.shape[1] > 1 else scores[:, 0]

    @available_if(lambda self: self._gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, offset: Any = None) -> F64:
        scores = self._for_users(self._margins(X, offset))
        return self.model_.link(scores if self.model_.plan.task == "multiclass" else np.hstack([-scores, scores]))

    def predict(self, X: Any, offset: Any = None) -> Any:
        scores = self._for_users(self._margins(X, offset))
        if np.isnan(scores).any():
            raise InputError(
                f"row {np.isnan(scores[:, 0]).argmax() + 1} was skipped, so it has no class; use predict_proba"
            )
        return self.classes_[scores.argmax(axis=1) if self.model_.plan.task == "multiclass" else (scores[:, 0] > 0) * 1]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. As in `fit`, y may be the name of a column."""
        is_named = inputs.are_in_the_data(y, sample_weight)
        return float(self._evaluated(X, y)["accuracy"] if is_named else super().score(X, y, sample_weight))

    @property
    def _gives_probabilities(self) -> bool:
        return self.loss != "hinge" and self.update not in PERCEPTRONS

    def _labels(self, y: Any) -> inputs.Labels:
        return inputs.classes(y)

    def _task(self, settings: Settings, known: list[Any]) -> Settings:
        if self.task == "regression":
            raise InputError("a Classifier cannot have the task regression; use Regressor")
        return replace(settings, classes=tuple(dict.fromkeys(map(inputs.spelled, known))))

    def _learned(self, known: list[Any], are_words: bool) -> None:
        """`classes_` holds the user's own objects where there are any, sorted as scikit-learn expects."""
        model = self.model_
        known = [*known, *vars(self).get("classes_", ())]
        keep_case = model.plan.labelling.keep_case
        objects = {canonical(inputs.spelled(each), keep_case): each for each in known}
        has_words = are_words or any(isinstance(each, str) for each in known)
        guessed = model.classes if has_words else as_objects(model.classes)
        pairs = zip(model.classes, guessed, strict=True)
        found = np.array([objects.get(canonical(name, keep_case), guess) for name, guess in pairs])
        order = np.argsort(found)
        self.classes_, self._outputs = found[order], model.class_order[order]
        for each in known:
            if isinstance(each, str) and (kept := objects[canonical(each, keep_case)]) != each:
                warnings.warn(f"the labels {listed(map(str, (each, kept)))} count as one class", stacklevel=4)

    def _for_users(self, by_output: F64) -> F64:
        if self.model_.plan.task == "multiclass":
            return by_output[:, self._outputs]
        return by_output if self._outputs[1] == 1 else -by_output
