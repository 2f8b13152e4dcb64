"""The cache: usable rows with their labels as they were read, their crosses unexpanded."""

import json
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal.isal_zlib import crc32

from hashlearn.arrays import starts_of
from hashlearn.atomic import replacing
from hashlearn.cache.batches import Batcher, only_usable
from hashlearn.cache.shelf import Arrays, Shelf, damaged
from hashlearn.checksum import checksum_of
from hashlearn.conforming import MALFORMED, conforms, require
from hashlearn.features.classes import Census, Sighting
from hashlearn.read.rows import NO_GROUP, Rows
from hashlearn.team import Understudy

_USUAL = (None, None, 1.0, 1.0, 1.0, 0.0, None)  # of the sizes, hashes, values, labels, weights, offsets and groups
_TRAILER = struct.Struct("<QI")  # where the description starts, and the checksum of all before the trailer


@dataclass
class RowCache:
    source: str
    census: Census
    shelf: Shelf
    rows: int = 0
    features: int = 0
    notes: dict[str, Any] = field(default_factory=dict)  # about the rows that were left out
    group_names: tuple[str, ...] = ()
    _hashes_below: int = 0  # stays 0 if the cache was reopened
    _batcher: Batcher = field(default_factory=Batcher)
    _writer: Understudy = field(default_factory=Understudy)

    @staticmethod
    def empty(source: str, census: Census, memory: int, folder: Path | None = None) -> "RowCache":
        return RowCache(source, census, Shelf(memory, _USUAL, folder))

    def add(self, rows: Rows, *, in_background: bool = False) -> None:
        """They can be had again after `flush`."""
        for batch in self._batcher.add(only_usable(rows)):
            self._writer.do(self._store, batch, in_background)

    def flush(self) -> None:
        self._writer.finish()
        for batch in self._batcher.flush():
            self._store(batch)
        self.group_names = self._batcher.group_names

    def close(self) -> None:
        self.shelf.close()

    def __len__(self) -> int:
        return len(self.shelf)

    def __getitem__(self, number: int) -> Rows:
        sizes, hashes, values, labels, weights, offsets, *groups = self.shelf[number]

        def sighting(row: int) -> Sighting:
            return self.census.sightings.get(labels[row]) or Sighting(f"{labels[row]:g}", "")

        return Rows(
            starts_of(sizes),
            hashes,
            values,
            labels,
            weights,
            offsets,
            place=lambda row: sighting(row).place or self.source,
            label_text=lambda row: sighting(row).name,
            skipped=np.zeros(len(labels), np.bool_),
            groups=groups[0].astype(np.int32) if groups else None,
            group_names=self.group_names,
            hashes_below=self._hashes_below or 1 << 32,
            size=len(labels),
        )

    def checksum(self) -> int:
        """Of what the rows say, whatever files they came from."""
        checksum = 0
        for number in range(len(self)):
            for array in self.shelf[number]:
                checksum = crc32(array.data, checksum)
        return checksum

    def _store(self, batch: Rows) -> None:
        sizes = np.diff(batch.starts).astype(np.uint32)
        groups = [] if batch.groups is None else [batch.groups.astype(np.min_scalar_type(-len(batch.group_names) - 1))]
        self.shelf.add([sizes, batch.hashes, batch.values, batch.labels, batch.weights, batch.offsets, *groups])
        self._hashes_below = max(self._hashes_below, batch.hashes_below)
        self.rows += len(batch)
        self.features += len(batch.hashes)

    @contextmanager
    def kept(self, path: Path, key: str) -> Iterator[None]:
        """Whatever is added within the block also becomes the file `path`, whole or not at all."""
        with replacing(path) as draft:
            self.shelf.file = file = os.fdopen(os.dup(draft.fileno()), "r+b")  # it outlives the block
            yield
            description = {
                "key": key,
                "entries": self.shelf.entries,
                "census": self.census.to_json(),
                "notes": self.notes,
                "group_names": self.group_names,
            }
            file.seek(self.shelf.stored)
            file.write(json.dumps(description).encode())
            file.write(_TRAILER.pack(self.shelf.stored, checksum_of(file, file.tell())))
            file.flush()

    def reopen(self, path: Path, key: str, check: Callable[[Arrays], None] | None = None) -> bool:
        """Take over a kept cache, if it is whole and was made from the same data in the same way.

        Whoever has put other things than rows on the shelf gives a `check` for them.
        """
        if not path.is_file() or (size := path.stat().st_size - _TRAILER.size) <= 0:
            return False
        with path.open("rb") as file:
            start, checksum = _TRAILER.unpack(os.pread(file.fileno(), _TRAILER.size, size))
            opening = b'{"key": %s,' % json.dumps(key).encode()
            if (
                start > size
                or os.pread(file.fileno(), len(opening), start) != opening
                or checksum_of(file, size) != checksum
            ):
                return False
            file.seek(start)
            try:
                self._take_over(file, json.loads(file.read(size - start), parse_constant=int), start, check)
            except MALFORMED:
                raise damaged(path) from None
        return True

    def has_groups(self, wanted: bool, names: tuple[str, ...]) -> bool:
        """Whether a kept cache has them as it should. The `names` are known beforehand only for a table."""
        lengths = {len(layout) for _, layout in self.shelf.entries}
        return not lengths or (lengths == {len(_USUAL) - (not wanted)} and names in ((), self.group_names))

    def _take_over(self, file: BinaryIO, description: Any, size: int, check: Callable[[Arrays], None] | None) -> None:
        entries, census, notes, names = (description[part] for part in ("entries", "census", "notes", "group_names"))
        require(conforms(census["sightings"], list[tuple[float, str, str, float]]), conforms(census["rows"], int))
        require(*(conforms(notes.get(name, 0), int) for name in ("skipped_rows", "unlabelled_rows")))
        require(conforms(names, list[str]))
        self.shelf.take_over(file, entries, size, check or self._check)
        self.census.merge(census)
        require(check or self.census.overflowed or self.census.sightings or not entries)
        self.notes, self.group_names = notes, tuple(names)
        self.rows, self.features = (sum(layout[part][1] for _, layout in entries) for part in (3, 1))

    def _check(self, arrays: Arrays) -> None:
        sizes, hashes, values, labels, weights, offsets, *groups = arrays
        check_rows(sizes, hashes, values, [labels, weights, offsets], groups, len(self.group_names))
        is_known = self.census.overflowed or np.isin(labels, list(self.census.sightings)).all()
        require(sizes.dtype == np.uint32, is_known, weights.min() > 0)


def check_rows(sizes: Any, hashes: Any, values: Any, by_row: Arrays, groups: Arrays, names: int) -> None:
    """That these arrays from a file fit together. There may be no `groups`."""
    require(
        (hashes.dtype, values.dtype) == (np.uint32, np.float32),
        all(each.dtype == np.float64 and len(each) == len(sizes) for each in by_row),
        sizes.min(initial=0) >= 0,
        all(len(each) == sizes.sum(dtype=float) for each in (hashes, values, *groups)),
    )
    for each in filter(len, groups):
        require(each.dtype.kind == "i", each.min() >= NO_GROUP, each.max() < names)
