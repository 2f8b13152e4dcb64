"""Data that is already in memory: frames, matrices, lists of dicts and lists of strings."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hashlearn.arrays import F64
from hashlearn.errors import InputError
from hashlearn.read.data import Piece
from hashlearn.read.matrices import matrix_cuts, read_matrix
from hashlearn.read.records import record_table
from hashlearn.read.rows import Rows
from hashlearn.read.table import Given, Needs, Table, numbered_rows, pack
from hashlearn.settings import Reading

_PIECE_CELLS = 1 << 17
_PIECE_CHARACTERS = 1 << 20


def as_paths(X: Any, strings_are_paths: bool) -> list[Any] | None:
    if isinstance(X, str | os.PathLike):
        return [X]
    kinds = (str, os.PathLike) if strings_are_paths else os.PathLike
    return list(X) if isinstance(X, list | tuple) and X and isinstance(X[0], kinds) else None


def is_frame(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") and (hasattr(X, "columns") or hasattr(X, "schema"))


def is_texts(X: Any) -> bool:
    return isinstance(X, Sequence) and isinstance(next((each for each in X if each is not None), None), str)


def is_records(X: Any) -> bool:
    return isinstance(X, Sequence) and len(X) > 0 and isinstance(X[0], Mapping)


def is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) or hasattr(X, "indptr")


def table_of_columns(X: Mapping[Any, Any]) -> Any:
    import pyarrow

    try:
        return pyarrow.table(X)
    except (TypeError, pyarrow.ArrowException) as error:
        raise InputError(f"X is a dict, but not of columns ({error}); for a single row, use predict_one") from None


@dataclass
class InMemory:
    """`X` is a frame, a CSR or two-dimensional numeric matrix, or a sequence of dicts or of strings."""

    X: Any
    reading: Reading
    labels: F64 | None = None
    label_text: Callable[[int], str] = str
    weights: F64 | None = None
    offsets: F64 | None = None
    name: str = "X"
    text_column: str = "text"  # what a list of strings is called
    may_stall: bool = False
    size: int | None = field(init=False)

    def __post_init__(self) -> None:
        if is_frame(self.X) and not hasattr(self.X, "shape"):  # a stream of batches
            import pyarrow

            self.X = pyarrow.table(self.X)
        self.size = count = len(self.X) if isinstance(self.X, Sequence) else self.X.shape[0]
        if count == 0:
            raise InputError("X has no rows: 0 sample(s) were given")
        for name, values in ("y", self.labels), ("sample_weight", self.weights), ("offset", self.offsets):
            if values is not None and values.shape != (count,):
                raise InputError(f"X has {count:,} rows, but {name} has the inconsistent shape {values.shape}")
        for name, values, least in ("sample_weight", self.weights, 0), ("offset", self.offsets, -1e38):
            if values is not None and (bad := ~((values >= least) & (values <= 1e38))).any():
                cause = "is not a finite number" + " of at least 0" * (least == 0)
                raise InputError(f"{name}, row {bad.argmax() + 1}: {values[bad.argmax()]} {cause}")

    def pieces(self, needs: Needs, threads: int) -> Iterator[Piece]:
        X = self.X
        if is_frame(X):
            parsers = self._frame_pieces(needs)
        elif isinstance(X, Sequence):
            parsers = self._record_pieces() if is_records(X) else self._text_pieces(needs)
        else:
            read = functools.partial(read_matrix, X, with_groups=needs.groups, skip_bad_rows=self.reading.skip_bad_rows)

            def parse(first: int, last: int) -> Rows:
                return read(first, last, self.given(first, last))

            return iter([Piece("indexed", self.name, functools.partial(parse, *cut)) for cut in matrix_cuts(X)])
        return iter([Piece("table", self.name, each) for each in parsers])  # a list can tell how many there are

    def given(self, first: int, last: int) -> Given:
        labels, weights, offsets = (
            np.full(last - first, default) if values is None else values[first:last].copy()
            for values, default in ((self.labels, math.nan), (self.weights, 1.0), (self.offsets, 0.0))
        )
        return Given(labels, lambda row: self.label_text(first + row), weights, offsets)

    def _details(self, first: int, last: int) -> dict[str, Any]:
        return {
            "source": self.name,
            "place": numbered_rows(self.name, first),
            "size": last - first,
            "given": self.given(first, last),
            "continues": first > 0,
        }

    def _frame_pieces(self, needs: Needs) -> Iterator[Callable[[], Table]]:
        from hashlearn.read.arrow import as_table, rows_per_batch
        from hashlearn.read.frames import as_arrow

        table = as_arrow(self.X, needs)
        if table.num_columns == 0:
            raise InputError(f"{self.name} has no columns: 0 feature(s) were given")
        step = rows_per_batch(table.get_total_buffer_size() / len(table) + 8 * table.num_columns + 1)

        def parse(first: int) -> Table:
            (batch,) = table.slice(first, step).combine_chunks().to_batches()
            return as_table(batch, **self._details(first, first + len(batch)))

        return (functools.partial(parse, first) for first in range(0, len(table), step))

    def _record_pieces(self) -> Iterator[Callable[[], Table]]:
        def parse(first: int) -> Table:
            records = self.X[first : first + step]
            return record_table(records, **self._details(first, first + len(records)))

        step = min(max(_PIECE_CELLS // (len(self.X[0]) + 1), 1), 4096)
        return (functools.partial(parse, first) for first in range(0, len(self.X), step))

    def _text_pieces(self, needs: Needs) -> Iterator[Callable[[], Table]]:
        def parse(first: int, last: int) -> Table:
            grid = pack(map(str, self.X[first:last]))
            return Table(names=names, count=last - first, grid=grid, **self._details(first, last))

        names = needs.names[:1] if needs.only else [self.text_column]
        sizes = np.cumsum([len(each) + 20 if isinstance(each, str) else 20 for each in self.X])
        cuts = sorted({0, len(sizes), *np.searchsorted(sizes, np.arange(0, sizes[-1], _PIECE_CHARACTERS)).tolist()})
        return (functools.partial(parse, *cut) for cut in itertools.pairwise(cuts))
