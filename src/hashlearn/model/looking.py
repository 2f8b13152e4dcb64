"""The methods for looking inside, which models and fitted estimators share. Each imports its work when it is called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashlearn.arrays import F64
    from hashlearn.explain.contributions import Explanation
    from hashlearn.explain.distortion import Distortion
    from hashlearn.explain.index import Index
    from hashlearn.explain.load import TableLoad
    from hashlearn.explain.report.page import Report
    from hashlearn.model.model import Model
    from hashlearn.read.data import Data


class Looking:
    """X is paths, a frame, a matrix, or a list of dicts or of texts."""

    def inspect(self, X: Any = None) -> "Index":
        """The inverted index of X's features, or of those whose names were saved."""
        from hashlearn.explain.kept import index_of

        return index_of(self._looked_at, None if X is None else self._data_to_look_at(X), self._threads)

    def explain(self, X: Any, row: int | None = None, label: Any = None) -> "Explanation":
        """What adds up to the margin of a row: given as to `predict_one`, or as its number in X, from 0."""
        from hashlearn.explain.contributions import explain_given, explain_numbered

        if row is None:
            return explain_given(self._looked_at, X, label)
        return explain_numbered(self._looked_at, self._data_to_look_at(X), row, label, self._threads)

    def shape(self, column: str, values: Any) -> "F64":
        """What a numeric column adds to the margin at each value; for many classes, a row of them."""
        from hashlearn.explain.contributions import shape_of

        added = shape_of(self._looked_at, column, values)
        return added if self._looked_at.plan.task == "multiclass" else added[:, 0]

    def table_load(self) -> "TableLoad":
        """How full the table is, and the bits that we advise."""
        from hashlearn.explain.load import table_load

        return table_load(self._looked_at)

    def distortion(self, X: Any, rows: int = 1000, epsilon: float = 0.1, delta: float = 0.01) -> "Distortion":
        """What hashing does to the lengths and inner products of X's first rows, beside what the theory says."""
        from hashlearn.explain.distortion import measure_distortion
        from hashlearn.explain.indexing import tracer_of

        return measure_distortion(tracer_of(self._looked_at), self._data_to_look_at(X), rows, epsilon, delta)

    def report(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, title: str = "Model report"
    ) -> "Report":
        """An HTML page to `save`, or to see in a notebook. y is the labels, or their column if it has another name."""
        from hashlearn.explain.report.page import make_report
        from hashlearn.jobs.inputs import with_labels

        data = with_labels(self._looked_at, self._data_to_look_at(X), y, sample_weight, offset)
        return make_report(self._looked_at, data, title, self._threads, label=y if isinstance(y, str) else None)

    def export(self, path: str | os.PathLike[str], X: Any = None) -> None:
        """Write a small model that only scores; or, to .csv or .parquet, the weights, with the names that X gives."""
        from hashlearn.explain.export import export

        export(self._looked_at, Path(path), None if X is None else self._data_to_look_at(X), self._threads)

    @property
    def _looked_at(self) -> "Model":
        raise NotImplementedError

    @property
    def _threads(self) -> int | None:
        return vars(self).get("threads")

    def _data_to_look_at(self, X: Any) -> "Data":
        from hashlearn.jobs.inputs import as_data

        return as_data(self._looked_at, X)


def summary_for_notebook(model: "Model") -> str:
    from hashlearn.explain.notebook import summary_html

    return summary_html(model)
