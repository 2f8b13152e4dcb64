"""The parameters that name a DataFrame's columns, and the choice of those that go to Python."""

from collections.abc import Iterable, Mapping
from typing import Any

from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasPredictionCol, HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import functions

from hashlearn.errors import InputError, quoted, suggestion
from hashlearn.spark.batches import VECTOR


def parameter(name: str, text: str) -> Any:
    return Param(Params._dummy(), name, text)


class Columns(HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    featuresCol = parameter("featuresCol", "a vector column to learn from, instead of all the other columns")
    offsetCol = parameter("offsetCol", "added to the margin")

    def given(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None


def column(frame: Any, name: str) -> Any:
    """Dots and backticks in a name mean nothing."""
    if name.casefold() not in map(str.casefold, frame.columns):
        raise InputError(f"the DataFrame has no column {quoted(name)}; {suggestion(name, frame.columns)}")
    return functions.col("`" + name.replace("`", "``") + "`")


def table_columns(frame: Any, names: Iterable[str]) -> list[Any]:
    for name in (name for name in names if isinstance(frame.schema[name].dataType, VectorUDT)):
        raise InputError(f"the column {quoted(name)} holds vectors; name it as featuresCol, or in ignore")
    return [column(frame, name) for name in names]


def vector_columns(frame: Any, features: str, numbers: Mapping[str, str | None]) -> list[Any]:
    """Under the names that `ArrowBatches` expects."""
    named = {purpose: column(frame, name) for purpose, name in numbers.items() if name}
    if not isinstance(frame.select(column(frame, features)).schema[0].dataType, VectorUDT):
        raise InputError(f"the featuresCol {quoted(features)} holds no vectors; leave it out to learn from all columns")
    vector = functions.unwrap_udt(column(frame, features)).alias(VECTOR)
    return [vector, *(each.cast("double").alias(purpose) for purpose, each in named.items())]
