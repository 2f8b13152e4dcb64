"""`Hasher`: the encoder and the hash trick alone, for other libraries' models."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hashlearn.arrays import starts_of
from hashlearn.estimators import inputs
from hashlearn.estimators.parameters import Encoding
from hashlearn.explain.distortion import Distortion, measure_distortion
from hashlearn.explain.indexing import tracer_for
from hashlearn.features.block import Block
from hashlearn.features.crosses import check_names
from hashlearn.features.expand import Expander
from hashlearn.features.kmers import with_dna
from hashlearn.features.merge import sorted_and_merged
from hashlearn.jobs.planning import first_needs, sample_data
from hashlearn.parallel import available_threads
from hashlearn.read.data import Data, Files
from hashlearn.read.encoder import Request
from hashlearn.read.memory import InMemory, as_paths, is_texts
from hashlearn.read.rows import Rows
from hashlearn.read.stream import Stream
from hashlearn.settings import Reading


@dataclass(kw_only=True, eq=False, repr=False)
class Hasher(TransformerMixin, Encoding):  # type: ignore[misc]
    """Turns frames, dicts, text, matrices or files into a float32 CSR matrix of 2^bits columns."""

    bits: int | None = 20
    signed: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's role and scale from the first rows."""
        self._fit(self._data(X, kind=None))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        data = self._data(X, kind=None)
        self._fit(data)
        return self._transform(data)

    def transform(self, X: Any) -> Any:
        if not hasattr(self, "encoder_") and is_texts(X):  # text has nothing to learn
            self.fit(X[:1])
        check_is_fitted(self)
        return self._transform(self._data(X, self.encoder_.kind))

    def distortion(self, X: Any, rows: int = 1000, epsilon: float = 0.1, delta: float = 0.01) -> Distortion:
        """What hashing does to the lengths and inner products of X's first rows, beside what the theory says."""
        check_is_fitted(self)
        tracer, data = tracer_for(self.encoder_, self.expander_), self._data(X, self.encoder_.kind)
        return measure_distortion(tracer, data, rows, epsilon, delta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _data(self, X: Any, kind: str | None) -> Data:
        for stale in () if kind else ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if paths := as_paths(X, strings_are_paths=False):
            return Files(paths, self._as(Reading))
        return InMemory(inputs.in_memory(self, X, kind), self._as(Reading))

    def _fit(self, data: Data) -> None:
        all_text = isinstance(data, InMemory) and is_texts(data.X)
        settings = self._settings(None, all_text)
        stream = Stream(data, first_needs(settings), settings.threads or available_threads())
        self.encoder_, sample = sample_data(stream, settings, rows=1 if all_text else None)
        check_names(settings.crosses, list({name for rows in sample for name in rows.group_names}))
        expander = Expander(int(self.bits or 20), crosses=settings.crosses, signed=bool(self.signed))
        self.expander_ = with_dna(expander, self.encoder_)

    def _transform(self, data: Data) -> Any:
        def hashed(rows: Rows) -> list[Block]:
            return [sorted_and_merged(block, self.expander_.bits) for block in self.expander_.blocks(rows.emptied())]

        request = Request(data.reading, groups=self.expander_.needs_groups)
        stream = Stream(data, self.encoder_.needs(request), self.threads or available_threads())
        blocks = [block for part in stream.map(self.encoder_, request, hashed) for block in part]
        starts = starts_of(np.concatenate([np.diff(block.starts) for block in blocks]))
        slots = np.concatenate([block.slots for block in blocks]).view(np.int32)
        values = np.concatenate([block.values for block in blocks])
        index_type = np.int32 if len(slots) < 2**31 else np.int64
        parts = values, slots.astype(index_type, copy=False), starts.astype(index_type)
        matrix = sparse.csr_matrix(parts, shape=(len(starts) - 1, 1 << self.expander_.bits))
        matrix.has_canonical_format = True
        return matrix
