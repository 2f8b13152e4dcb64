"""A DataFrame's Arrow batches as Data."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hashlearn.errors import InputError
from hashlearn.read.arrow import as_table
from hashlearn.read.data import Piece
from hashlearn.read.memory import InMemory
from hashlearn.read.table import Needs, numbered_rows
from hashlearn.settings import Reading

VECTOR, LABEL, WEIGHT, OFFSET = "vector", "label", "weight", "offset"  # the columns, when features come as a vector


@dataclass
class ArrowBatches:
    """Can be read once."""

    batches: Iterable[Any]
    name: str
    reading: Reading
    has_vectors: bool
    size: int | None = None
    may_stall: bool = False

    def pieces(self, needs: Needs, threads: int) -> Iterator[Piece]:
        first = 0
        for batch in filter(len, self.batches):
            if self.has_vectors:
                yield from self._matrix(batch, first).pieces(needs, threads)
            else:
                place = numbered_rows(self.name, first)
                parse = functools.partial(as_table, batch, self.name, place, size=len(batch), continues=first > 0)
                yield Piece("table", self.name, parse)
            first += len(batch)

    def _matrix(self, batch: Any, first: int) -> InMemory:
        name = f"{self.name} from row {first + 1:,} on" if first else self.name
        if batch[VECTOR].null_count:
            raise InputError(f"{name}, row {batch[VECTOR].is_null().index(True).as_py() + 1}: the vector is null")
        labels, weights, offsets = (
            batch[each].to_numpy(zero_copy_only=False) if each in batch.schema.names else None
            for each in (LABEL, WEIGHT, OFFSET)
        )
        data = InMemory(_as_csr(batch[VECTOR]), self.reading, labels, weights=weights, offsets=offsets, name=name)
        if labels is not None:
            data.label_text = lambda row: f"{labels[row]:.17g}"
        return data


def _as_csr(vectors: Any) -> Any:
    """Spark stores a dense vector as values without indices."""
    from scipy.sparse import csr_array

    values, indices = (vectors.field(name) for name in ("values", "indices"))
    lengths = values.value_lengths().to_numpy()
    starts = np.concatenate(([0], lengths.cumsum()))
    columns = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    columns[np.repeat(indices.is_valid().to_numpy(zero_copy_only=False), lengths)] = indices.flatten().to_numpy()
    return csr_array((values.flatten().to_numpy(), columns, starts), (len(lengths), int(columns.max(initial=0)) + 1))


def as_lists(matrix: Any) -> Any:
    starts = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(starts, matrix.reshape(-1), mask=pa.array(np.isnan(matrix[:, 0])))
