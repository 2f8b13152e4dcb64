"""From Rows to the points that a kernel compares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hashlearn.arrays import I32
from hashlearn.features.columns import columns_of
from hashlearn.features.expand import Expander
from hashlearn.kernels.points import Points, with_indices
from hashlearn.model.plan import Plan
from hashlearn.read.encoder import Encoder, Field
from hashlearn.read.letters import spelled_rows
from hashlearn.read.roles import ENOUGH_ROWS
from hashlearn.read.rows import Rows
from hashlearn.read.scalars import FIRST_BIN_CODES, VALUE_CODE
from hashlearn.settings import MAX_BITS


def for_distances(encoder: Encoder, sample: Sequence[Rows]) -> Encoder:
    """A number becomes its scaled value alone. Bins bend a line, but they would only make distances jagged."""
    hashes, values = (np.concatenate([getattr(rows, part) for rows in sample]) for part in ("hashes", "values"))
    count = sum(map(len, sample))

    def plain(field: Field) -> Field:
        if count < ENOUGH_ROWS:  # the encoder left it unscaled, and here even a rough scale is better than none
            seen = values[hashes == (field.seed + VALUE_CODE) % 2**32].astype(np.float64)
            seen = np.pad(seen, (0, max(count - len(seen), 0)))
            field = replace(field, centre=float(seen.mean()), scale=float(seen.std()) or 1.0)
        return replace(field, exact_weight=0.0, origin=-1e39, width=1e300)  # so all fall into the first bins

    return replace(encoder, fields=tuple(plain(each) if each.role == "number" else each for each in encoder.fields))


def compares_strings(encoder: Encoder) -> bool:
    return any(field.role == "letters" for field in encoder.fields)


def refuse_offsets(rows: Rows) -> None:
    rows.reject(rows.offsets != 0, lambda _: "an offset or base does not work with --kernel", skip=False)


class Space:
    def __init__(self, plan: Plan) -> None:
        self._encoder, self._weigh = plan.encoder, plan.expander.weigh
        self._expander = Expander(MAX_BITS, keep_indices=plan.encoder.kind == "indexed")
        seeds = np.array([field.seed for field in plan.encoder.fields if field.role == "number"], np.uint32)
        self._bins = (seeds[:, None] + np.array(FIRST_BIN_CODES, np.uint32)).ravel()

    def points(self, rows: Rows) -> Points:
        if compares_strings(self._encoder):
            return spelled_rows(rows)
        rows = rows.emptied()
        slots, values = self._expander.place(rows.hashes, self._weigh(rows) if self._weigh else rows.values)
        values[self._are_bins(rows)] = 0
        points = with_indices(slots, values.copy(), rows.starts, 1 << MAX_BITS)
        points.eliminate_zeros()
        return points

    def by_column(self, rows: Rows) -> tuple[Points, I32]:
        """A table's rows with only the features that occur, and for each of those its column."""
        _, firsts, features = np.unique(rows.hashes, return_index=True, return_inverse=True)
        values = rows.values.astype(np.float64)
        values[self._are_bins(rows)] = 0
        points = with_indices(features, values, rows.starts, len(firsts))
        points.eliminate_zeros()
        return points, columns_of(rows, self._encoder)[firsts]

    def _are_bins(self, rows: Rows) -> Any:
        return np.isin(rows.hashes, self._bins) if len(self._bins) else slice(0)
