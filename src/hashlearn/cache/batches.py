"""Rows put together and taken apart, so that what follows does not depend on how the data was cut into pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hashlearn.arrays import I64, starts_of
from hashlearn.native.jit import kernel
from hashlearn.read.rows import NO_GROUP, Rows

BATCH_WORK = 1 << 18  # features and rows together
_BY_ROW = ("labels", "weights", "offsets", "skipped")


def no_rows() -> Rows:
    features, by_row = (np.zeros(0, np.uint32), np.zeros(0, np.float32)), np.zeros((3, 0))
    return Rows(np.zeros(1, np.int64), *features, by_row[0], by_row[1], by_row[2], str, str, np.zeros(0, np.bool_))


def joined(parts: Sequence[Rows]) -> Rows:
    """The parts must number their groups alike. The result no longer knows where its rows came from."""
    names = (*_BY_ROW, "hashes", "values")
    whole: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    groups = None if parts[0].groups is None else np.concatenate([part.feature_groups for part in parts])
    starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
    whole |= {"group_names": parts[-1].group_names, "hashes_below": max(part.hashes_below for part in parts)}
    return Rows(starts, **whole, place=str, label_text=str, groups=groups)


def taken(rows: Rows, chosen: I64) -> Rows:
    """The `chosen` rows, in that order. They too forget where they came from, and so keep nothing else alive."""
    starts = starts_of(np.diff(rows.starts)[chosen])

    def gathered(by_feature: Any) -> Any:
        out = np.empty(starts[-1], by_feature.dtype)
        _gather(by_feature.view(np.uint32), rows.starts[chosen], starts, out.view(np.uint32))
        return out

    return replace(
        rows,
        starts=starts,
        hashes=gathered(rows.hashes),
        values=gathered(rows.values),
        groups=None if rows.groups is None else gathered(rows.groups),
        place=str,
        label_text=str,
        ids=None,
        **{name: getattr(rows, name)[chosen] for name in _BY_ROW},
    )


def only_usable(rows: Rows) -> Rows:
    usable = rows.usable
    if usable.all():
        return rows
    chosen = np.flatnonzero(usable)
    return replace(taken(rows, chosen), place=lambda row: rows.place(chosen[row]))


@kernel
def _gather(source: Any, old_starts: I64, starts: I64, out: Any) -> None:
    for row in range(len(old_starts)):
        old, new = source[old_starts[row] :], out[starts[row] : starts[row + 1]]
        for at in range(len(new)):
            new[at] = old[at]


class Batcher:
    """Cuts a stream of Rows where its features and rows pass each multiple of BATCH_WORK."""

    def __init__(self) -> None:
        self._waiting: list[Rows] = []
        self._work = 0
        self._group_numbers: dict[str, int] = {}

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(self._group_numbers)

    def add(self, rows: Rows) -> Iterator[Rows]:
        rows = self._renumbered(rows)
        batch_after = (self._work + rows.starts + np.arange(len(rows) + 1)) // BATCH_WORK
        self._work += len(rows.hashes) + len(rows)
        first = 0
        for last in (np.flatnonzero(np.diff(batch_after)) + 1).tolist():
            self._waiting.append(rows.cut(first, last))
            yield from self.flush()
            first = last
        if first < len(rows):
            self._waiting.append(rows.cut(first, len(rows)))

    def flush(self) -> Iterator[Rows]:
        waiting, self._waiting = self._waiting, []
        if waiting:
            yield joined(waiting)

    def _renumbered(self, rows: Rows) -> Rows:
        numbers = [self._group_numbers.setdefault(name, len(self._group_numbers)) for name in rows.group_names]
        if rows.groups is not None and numbers != list(range(len(numbers))):
            rows = replace(rows, groups=np.array([*numbers, NO_GROUP], np.int32)[rows.groups])
        return replace(rows, group_names=self.group_names)
