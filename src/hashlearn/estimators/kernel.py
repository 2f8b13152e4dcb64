"""`KernelPerceptron`, `KernelClassifier` and `KernelRegressor`."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from hashlearn.arrays import F64, I64
from hashlearn.blas import blas_threads
from hashlearn.errors import InputError
from hashlearn.estimators.linear import Classifier, Estimator, Regressor
from hashlearn.estimators.parameters import settled
from hashlearn.jobs.scoring import Scoring
from hashlearn.kernels.base import Kernel
from hashlearn.kernels.custom import Precomputed
from hashlearn.kernels.formula import as_kernel
from hashlearn.kernels.perceptron import Mistakes
from hashlearn.kernels.vectors import Gaussian
from hashlearn.model.kernel_model import KernelModel
from hashlearn.read.data import Data
from hashlearn.read.memory import InMemory
from hashlearn.settings import Settings


def _absent(name: str) -> Any:
    def refuse(estimator: Any) -> NoReturn:
        raise AttributeError(f"{type(estimator).__name__} has no {name}")

    return property(refuse)


@dataclass(kw_only=True, eq=False, repr=False)
class _WithKernel(Estimator):
    kernel: Any = None  # a Kernel, a formula, a function or "precomputed"; by default Gaussian
    budget: int | None = None

    bits: int | None = settled()
    crosses: tuple[str, ...] = settled(())
    offset: str | None = settled()
    solver: str | None = settled()
    update: str | None = settled()
    rate: float | None = settled()
    l1: float | None = settled()
    validate: None = settled()
    cache: str | None = settled()
    checkpoint: str | None = settled()
    hogwild: bool = settled(False)
    save_names: bool = settled(False)
    workers: int | None = settled()

    coef_ = _absent("coef_; see dual_coef_")

    @property
    def kernel_(self) -> Kernel:
        """With the width that was chosen."""
        return self._model.kernel

    @property
    def support_(self) -> I64:
        """The numbers, from 0, of the training rows that the model keeps."""
        return self._model.expansion.numbers

    @property
    def dual_coef_(self) -> F64:
        """A weight for each output and each of `support_`."""
        return self._for_users(self._model.expansion.weights).T

    @property
    def _model(self) -> KernelModel:
        check_is_fitted(self)
        return cast(KernelModel, self.model_)

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == Precomputed.name

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        return tags

    def _prepared(self, data: Data, settings: Settings) -> tuple[Data, Settings]:
        matrix = data.X if isinstance(data, InMemory) else None
        is_matrix = isinstance(matrix, np.ndarray) or sparse.issparse(matrix)
        if not self._is_precomputed:
            kernel = Gaussian() if self.kernel is None else self.kernel
            if is_matrix and callable(kernel):
                kernel = as_kernel(kernel).for_matrices(self.n_features_in_, isinstance(matrix, np.ndarray))
            return data, replace(settings, kernel=kernel)
        if matrix is None or not is_matrix or matrix.shape[0] != matrix.shape[1]:
            raise InputError("with a precomputed kernel, X must be the square Gram matrix of the training rows")
        gram = validate_data(
            self, sparse.csr_array(matrix).toarray() if sparse.issparse(matrix) else matrix, reset=False
        )
        places = np.arange(len(gram), dtype=np.float64)[:, None]
        return replace(cast(InMemory, data), X=places), replace(settings, kernel=Precomputed(gram))


@dataclass(kw_only=True, eq=False, repr=False)
class KernelClassifier(_WithKernel, Classifier):
    """A support vector machine, or its logistic or squared kin, with calibrated probabilities."""

    downsample: float | None = settled()
    downsampled: float | None = settled()

    partial_fit = _absent("partial_fit; KernelPerceptron has")

    @property
    def _gives_probabilities(self) -> bool:
        return True


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRegressor(_WithKernel, Regressor):
    """A Gaussian process, whose mean is kernel ridge regression."""

    passes: int | None = settled()
    tol: float | None = settled()
    quantile: float | None = settled()

    partial_fit = _absent("partial_fit")

    def predict(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        if not return_std:
            return super().predict(X, offset)
        model = self._model
        scoring = Scoring(model, self._to_score(X, offset), self.threads)
        with blas_threads(1):
            parts = scoring.map(
                "", lambda rows, means: np.where(rows.skipped, np.nan, [means[:, 0], model.deviations(rows)])
            )
            return tuple(np.hstack(list(parts)))


@dataclass(kw_only=True, eq=False, repr=False)
class KernelPerceptron(_WithKernel, Classifier):
    """Keeps the rows on which it erred, and compares new rows with them. `voted` overrides `averaged`."""

    averaged: bool = True
    voted: bool = False

    loss: str | None = settled()
    tol: float | None = settled()
    l2: float | None = settled()
    downsample: float | None = settled()
    downsampled: float | None = settled()

    @property
    def mistakes_(self) -> int:
        """Over all passes, and all calls of `partial_fit`."""
        return self._model.record.mistakes

    @property
    def false_negatives_(self) -> Any:
        """The numbers of the rows of `classes_[1]` that it missed, once for each time. For many classes, by class."""
        return self._mistaken(missed=True)

    @property
    def false_positives_(self) -> Any:
        """The same for the rows that it wrongly took for that class."""
        return self._mistaken(missed=False)

    def _mistaken(self, missed: bool) -> Any:
        mistakes = cast(Mistakes, self._model.extra)
        if self.model_.plan.task == "binary":
            return mistakes.numbers[(mistakes.gainers == 0) == (missed == (self._outputs[1] == 1))]
        outputs = mistakes.gainers if missed else mistakes.losers
        return {
            label: mistakes.numbers[outputs == k]
            for label, k in zip(self.classes_.tolist(), self._outputs, strict=True)
        }

    @property
    def _gives_probabilities(self) -> bool:
        return False

    def _task(self, settings: Settings, known: list[Any]) -> Settings:
        update = "voted-perceptron" if self.voted else "perceptron" if self.averaged else "plain-perceptron"
        return replace(super()._task(settings, known), update=update)
