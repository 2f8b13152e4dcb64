"""Spark ML estimators and their model. They need `pip install 'hashlearn[spark]'` on the driver and the executors."""

from hashlearn.spark.estimators import Classifier, Regressor
from hashlearn.spark.model import Model

__all__ = ["Classifier", "Model", "Regressor"]
