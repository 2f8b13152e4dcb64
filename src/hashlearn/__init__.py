"""Linear and kernel models on data too wide for a vocabulary and too long for memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashlearn import kernels
    from hashlearn.errors import ClusterError, InputError
    from hashlearn.estimators.hasher import Hasher
    from hashlearn.estimators.kernel import KernelClassifier, KernelPerceptron, KernelRegressor
    from hashlearn.estimators.linear import Classifier, Regressor
    from hashlearn.estimators.perceptron import Perceptron
    from hashlearn.explain.distortion import HashKernel
    from hashlearn.model.model import Model, load

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "ClusterError",
    "HashKernel",
    "Hasher",
    "InputError",
    "KernelClassifier",
    "KernelPerceptron",
    "KernelRegressor",
    "Model",
    "Perceptron",
    "Regressor",
    "cluster",
    "kernels",
    "load",
]

# Imported on first use: serving a model needs no scikit-learn, and `--help` needs nothing at all.
_HOMES = {
    "Classifier": "estimators.linear",
    "Regressor": "estimators.linear",
    "Perceptron": "estimators.perceptron",
    "KernelClassifier": "estimators.kernel",
    "KernelPerceptron": "estimators.kernel",
    "KernelRegressor": "estimators.kernel",
    "Hasher": "estimators.hasher",
    "HashKernel": "explain.distortion",
    "InputError": "errors",
    "ClusterError": "errors",
    "Model": "model.model",
    "load": "model.model",
}


def __getattr__(name: str) -> Any:
    if name in ("cluster", "kernels", "spark"):
        return importlib.import_module(f"hashlearn.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hashlearn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hashlearn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
