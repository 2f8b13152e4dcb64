"""What every reader produces."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I32, I64, U8, U32, Mask, places_in_runs, starts_of
from hashlearn.errors import InputError

MAX_FEATURES_PER_ROW = 10_000_000
NO_GROUP = -1
WORD_CODES = 2.0**200


class Strings(NamedTuple):
    """String i is `text[starts[i]:ends[i]]`. The text ends in `PADDING` spare bytes."""

    text: U8
    starts: I64
    ends: I64

    def at(self, index: int) -> str:
        return self.text[self.starts[index] : self.ends[index]].tobytes().decode(errors="replace")

    def packed(self) -> tuple[I64, U8]:
        """Where each starts once they lie end to end, and their bytes."""
        starts = starts_of(self.ends - self.starts)
        return starts, self.text[places_in_runs(self.starts, starts)]

    def cut(self, first: int, last: int) -> "Strings":
        return Strings(self.text, self.starts[first:last], self.ends[first:last])


@dataclass(slots=True)
class Rows:
    """Some rows as hashed base features. Row i owns the features from `starts[i]` to `starts[i + 1]`."""

    starts: I64
    hashes: U32
    values: F32
    labels: F64  # NaN where there is none; a word is a code above WORD_CODES
    weights: F64
    offsets: F64
    place: Callable[[int], str]  # where a row came from, for messages
    label_text: Callable[[int], str]  # a row's label as it was spelled
    skipped: Mask  # bad rows stay, so that predictions line up with the input
    groups: I32 | None = None  # for each feature, its column or namespace as an index into `group_names`
    group_names: tuple[str, ...] = ()
    ids: Strings | None = None
    hashes_below: int = 1 << 32  # as far as the reader knows
    size: int = 0  # how much of the input this is, in the units of the progress bar
    origins: Any = None  # on request, what to name the features from: the Spans of text, or the Origins of a table

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def feature_groups(self) -> I32:
        """`groups`, for those who asked the reader for them."""
        assert self.groups is not None
        return self.groups

    @property
    def usable(self) -> Mask:
        """The rows that a learner or a metric takes any notice of."""
        return ~np.isnan(self.labels) & (self.weights > 0)

    def cut(self, first: int, last: int) -> "Rows":
        """The rows from `first` up to `last`, sharing memory with these."""
        if (first, last) == (0, len(self)):
            return self
        low, high = self.starts[first], self.starts[last]
        return replace(
            self,
            starts=self.starts[first : last + 1] - low,
            hashes=self.hashes[low:high],
            values=self.values[low:high],
            labels=self.labels[first:last],
            weights=self.weights[first:last],
            offsets=self.offsets[first:last],
            place=lambda row: self.place(first + row),
            label_text=lambda row: self.label_text(first + row),
            skipped=self.skipped[first:last],
            groups=None if self.groups is None else self.groups[low:high],
            ids=self.ids and self.ids.cut(first, last),
            size=self.size * last // len(self) - self.size * first // len(self),
            origins=None,
        )

    def emptied(self) -> "Rows":
        """These rows, the skipped ones without their features."""
        if not self.skipped.any():
            return self
        sizes = np.diff(self.starts)
        kept = np.repeat(~self.skipped, sizes)
        return replace(
            self,
            starts=starts_of(sizes * ~self.skipped),
            hashes=self.hashes[kept],
            values=self.values[kept],
            groups=None if self.groups is None else self.groups[kept],
        )

    def reject(self, bad: Mask, cause: Callable[[int], str], *, skip: bool) -> None:
        """Refuse the first of the `bad` rows, or mark them all as skipped."""
        bad = bad & ~self.skipped
        if not bad.any():
            return
        if not skip:
            row = int(bad.argmax())
            raise InputError(f"{self.place(row)}: {cause(row)}")
        self.skipped = self.skipped | bad
        self.labels = np.where(bad, np.nan, self.labels)
