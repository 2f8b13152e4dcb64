"""Spark ML's face of `hashlearn.Classifier` and `hashlearn.Regressor`, with the same parameters."""

import dataclasses
import os
import warnings
from pathlib import Path
from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.param.shared import HasLabelCol, HasWeightCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame, SparkSession

from hashlearn.errors import InputError, quoted, suggestion
from hashlearn.estimators import linear
from hashlearn.jobs.job import Job
from hashlearn.read.data import Data, Files
from hashlearn.read.stream import SAMPLE_CELLS, SAMPLE_ROWS
from hashlearn.spark.batches import LABEL, OFFSET, WEIGHT, ArrowBatches
from hashlearn.spark.columns import Columns, holds_text, parameter, vector_columns, without_ignored
from hashlearn.spark.model import Model
from hashlearn.spark.stages import train_on_spark

_NOT_ON_SPARK = ("weight", "offset", "save_names", "validate", "cache")  # the first two are weightCol and offsetCol


class _Linear(Estimator, Columns, HasLabelCol, HasWeightCol, DefaultParamsReadable, DefaultParamsWritable):  # type: ignore[type-arg]
    _local: ClassVar[Any]
    _options: ClassVar[list[str]]
    deadline = parameter("deadline", "seconds to wait for a worker that is missing or does no work")

    def __init_subclass__(cls) -> None:
        cls._options = [each.name for each in dataclasses.fields(cls._local) if each.name not in _NOT_ON_SPARK]
        for name in cls._options:
            setattr(cls, name, parameter(name, f"as for hashlearn.{cls._local.__name__}"))

    def __init__(self, **parameters: Any) -> None:
        super().__init__()
        self.setParams(**parameters)

    def setParams(self, **parameters: Any) -> Any:
        for name in (name for name in parameters if not self.hasParam(name)):
            known = [each.name for each in self.params]
            raise InputError(f"there is no parameter {quoted(name)} on Spark; {suggestion(name, known)}")
        return self._set(**parameters)

    def _fit(self, dataset: Any) -> Model:
        """`dataset` is a DataFrame; or paths, as for the command, that every executor can see."""
        is_frame, features = isinstance(dataset, DataFrame), self.given("featuresCol")
        if features and not is_frame:
            raise InputError("featuresCol needs a DataFrame")
        label = self.getLabelCol() if is_frame or self.isSet("labelCol") else None
        weight, offset = self.given("weightCol"), self.given("offsetCol")
        options = {name: self.getOrDefault(name) for name in self._options if self.isSet(name)}
        local = self._local(**options, **({} if features else {"weight": weight, "offset": offset}))
        settings, reading = local._for_spark(None if features else label)
        data: Data
        if is_frame:
            if features:
                chosen = vector_columns(dataset, features, {LABEL: label, WEIGHT: weight, OFFSET: offset})
                frame = dataset.select(chosen)
            else:
                frame, ignore = without_ignored(dataset, settings.columns.ignore, (label, weight, offset))
                settings = dataclasses.replace(settings, columns=dataclasses.replace(settings.columns, ignore=ignore))
            head = frame.limit(min(SAMPLE_ROWS, SAMPLE_CELLS // len(frame.columns))).toArrow()
            data = ArrowBatches(head.to_batches(), "the DataFrame", reading, has_vectors=bool(features))
        else:
            paths = [dataset] if isinstance(dataset, str | os.PathLike) else dataset
            frame, data = None, Files([Path(each).expanduser().absolute() for each in paths], reading)
        checkpoint = local.checkpoint and Path(local.checkpoint)
        job = Job(data, settings, checkpoint=checkpoint, deadline=self.given("deadline"))
        spark = dataset.sparkSession if is_frame else SparkSession.active()
        trained = train_on_spark(spark, job, frame)
        if "warning" in trained.report:
            warnings.warn(trained.report["warning"], stacklevel=3)
        model = Model(*trained)
        has_words = is_frame and holds_text(dataset, self.getLabelCol())
        return self._copyValues(model._set(labelsAreText=has_words))


class Classifier(_Linear):
    """Two classes or many. It learns from every column but the label, weight, offset and those to `ignore`."""

    _local = linear.Classifier


class Regressor(_Linear):
    """An amount. It learns from every column but the label, weight, offset and those to `ignore`."""

    _local = linear.Regressor
