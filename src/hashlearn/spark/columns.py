"""The parameters that name a DataFrame's columns, and the choice of those that go to Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasPredictionCol, HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import functions
from pyspark.sql.types import StringType, StructType

from hashlearn.errors import InputError, quoted, suggestion
from hashlearn.read.table import column_key, matches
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


def without_ignored(frame: Any, ignore: Sequence[str], needed: Iterable[str | None]) -> tuple[Any, tuple[str, ...]]:
    """Also returns the patterns that are left for the reader: those that match in a struct, and those that miss."""
    keys = {column_key(name) for name in needed if name}
    dropped = {
        name for name in frame.columns for each in ignore if matches(name, each) and column_key(name) not in keys
    }
    kept = frame.select(table_columns(frame, [name for name in frame.columns if name not in dropped]))
    left = [name for name, _ in _flattened(kept.schema)]
    return kept, tuple(
        each
        for each in ignore
        if any(matches(name, each) for name in left) or not any(matches(name, each) for name in dropped)
    )


def holds_text(frame: Any, name: str) -> bool:
    kinds = {column_key(each): kind for each, kind in _flattened(frame.schema)}
    return isinstance(kinds.get(column_key(name)), StringType)


def _flattened(struct: StructType, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The columns' names and types as the reader sees them: a struct's fields are called `outer.inner`."""
    for field in struct:
        if isinstance(field.dataType, StructType):
            yield from _flattened(field.dataType, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.dataType


def vector_columns(frame: Any, features: str, numbers: Mapping[str, str | None]) -> list[Any]:
    """Under the names that `ArrowBatches` expects."""
    named = {purpose: column(frame, name) for purpose, name in numbers.items() if name}
    if not isinstance(frame.select(column(frame, features)).schema[0].dataType, VectorUDT):
        raise InputError(f"the featuresCol {quoted(features)} holds no vectors; leave it out to learn from all columns")
    vector = functions.unwrap_udt(column(frame, features)).alias(VECTOR)
    return [vector, *(each.cast("double").alias(purpose) for purpose, each in named.items())]
