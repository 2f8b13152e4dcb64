"""A trained model as a Spark ML transformer."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyspark.ml
from pyspark.ml.functions import array_to_vector
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import functions

from hashlearn.errors import InputError, quoted
from hashlearn.features.classes import number_in
from hashlearn.jobs.scoring import margins_of
from hashlearn.model import model as ordinary
from hashlearn.read.table import column_key
from hashlearn.settings import Reading
from hashlearn.spark.batches import OFFSET, ArrowBatches, as_lists
from hashlearn.spark.columns import Columns, column, parameter, table_columns, vector_columns
from hashlearn.workers.shard import as_bytes, from_bytes

_CHUNK_BYTES = 1 << 20
_SCORES = "hashlearn_scores"


class Model(pyspark.ml.Model, Columns, MLReadable, MLWritable):  # type: ignore[type-arg]
    """Adds `prediction`; and for classes `rawPrediction` and `probability`, vectors in the order of `model.classes`."""

    labelsAreText = parameter("labelsAreText", "predict labels as text, even if they look like numbers")
    decimal = parameter("decimal", "as for the estimator")
    dates = parameter("dates", "as for the estimator")

    def __init__(self, model: ordinary.Model, report: dict[str, Any] | None = None, **parameters: Any) -> None:
        super().__init__()
        self.model, self.report = model, report or {}
        self._set(**parameters)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the ordinary model file, on the driver. `write().save` makes Spark's kind of folder instead."""
        self.model.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **parameters: Any) -> "Model":
        """From an ordinary model file on the driver, or from Spark's kind of folder."""
        loaded = cls(ordinary.load(path)) if Path(path).is_file() else cls.read().load(os.fspath(path))
        return loaded._set(**parameters)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> "_Reader":
        return _Reader()

    def _transform(self, dataset: Any) -> Any:
        plan, shared = self.model.plan, dataset.sparkSession.sparkContext.broadcast(self.model)
        reading, has_vectors = (
            Reading(decimal=self.given("decimal"), dates=self.given("dates")),
            plan.encoder.kind != "table",
        )
        classes: list[Any] = [] if plan.task == "regression" else list(self.model.classes)
        is_text = bool(classes) and bool(self.given("labelsAreText") or None in map(number_in, classes))
        labels = np.array(classes if is_text else list(map(number_in, classes)))

        def score(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
            for rows in batches:
                data = ArrowBatches([pa.RecordBatch.from_struct_array(rows)], "a batch", reading, has_vectors)
                yield _scores(shared.value, margins_of(shared.value, data, 1), labels)

        kind = f"prediction {'string' if is_text else 'double'}, raw array<double>, probability array<double>"
        scores = functions.col(_SCORES)
        added = {self.getPredictionCol(): scores["prediction"]}
        if classes:
            added[self.getRawPredictionCol()] = array_to_vector(scores["raw"])
        if classes and not plan.gives_scores:
            added[self.getProbabilityCol()] = array_to_vector(scores["probability"])
        ours = {name.casefold() for name in added}  # Spark would replace a column that differs only in case
        for name in (name for name in dataset.columns if name.casefold() in ours):
            raise InputError(f"the DataFrame already has a column {quoted(name)}; rename it, or the model's output")
        scoring = functions.arrow_udf(score, kind)  # type: ignore[attr-defined]
        scored = dataset.withColumn(_SCORES, scoring(functions.struct(self._inputs(dataset))))
        return scored.withColumns({name: each for name, each in added.items() if name}).drop(_SCORES)

    def _inputs(self, frame: Any) -> list[Any]:
        encoder = self.model.plan.encoder
        if encoder.kind == "vw":
            raise InputError("the model takes VW text, which a DataFrame does not hold; use hashlearn predict")
        if encoder.kind == "indexed":
            return vector_columns(frame, self.given("featuresCol") or "features", {OFFSET: self.given("offsetCol")})
        needed = [*encoder.names, *([column_key(encoder.offset)] if encoder.offset else [])]
        keys = {column_key(name): name for name in frame.columns}
        holders = [next((keys[key] for key in keys if f"{name}.".startswith(f"{key}.")), name) for name in needed]
        for name in holders:
            column(frame, name)
        return table_columns(frame, list(dict.fromkeys(holders)))


def _scores(model: ordinary.Model, margins: Any, labels: Any) -> Any:
    if model.plan.task == "regression":
        prediction, raw = model.link(margins)[:, 0], margins
    else:
        raw = np.hstack([-margins, margins]) if model.plan.task == "binary" else margins[:, model.class_order]
        prediction = labels[raw.argmax(axis=1)]
    parts = [pa.array(prediction), as_lists(raw), as_lists(model.link(raw))]
    return pa.StructArray.from_arrays(parts, ["prediction", "raw", "probability"])


class _Writer(MLWriter):
    """The model file goes through Spark in chunks, so that it reaches any file system that Spark does."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model

    def saveImpl(self, path: str) -> None:
        DefaultParamsWriter.saveMetadata(self._model, path, self.sparkSession)
        file = as_bytes(self._model.model)
        firsts = range(0, len(file), _CHUNK_BYTES)
        chunks = pa.table({"first": firsts, "chunk": [file[first : first + _CHUNK_BYTES] for first in firsts]})
        self.sparkSession.createDataFrame(chunks).write.parquet(f"{path}/data")


class _Reader(MLReader[Model]):
    def load(self, path: str) -> Model:
        chunks = self.sparkSession.read.parquet(f"{path}/data").toArrow().sort_by("first")["chunk"]
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        model = Model(from_bytes(b"".join(chunks.to_pylist())))._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model
