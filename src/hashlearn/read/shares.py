"""Dealing data among workers, so that each has about as much to do and every row is read exactly once."""

import copy
import hashlib
import heapq
import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hashlearn.read.data import Data, Files, Piece
from hashlearn.read.files import ByteStream, File
from hashlearn.read.memory import InMemory, is_frame
from hashlearn.read.table import Needs
from hashlearn.settings import Reading

_COMPRESSION = 4  # about how much more text a compressed file holds than a plain one of its size
_FINGERPRINT_BYTES = 4096


@dataclass
class NoRows:
    """The share of a worker to which nothing falls."""

    name: str
    reading: Reading
    size: int | None = 0
    may_stall: bool = False

    def pieces(self, needs: Needs, threads: int) -> Iterator[Piece]:
        return iter(())


def share_of(data: Data, shard: int, shards: int) -> Data:
    if isinstance(data, Files):
        share = copy.copy(data)
        share.files = dealt(data.files, shards, can_split=data.reading.encoding is None)[shard]
        share.size = sum(file.span[1] - file.span[0] if file.span else file.size or 0 for file in share.files)
        return share if share.files else NoRows(data.name, data.reading)
    assert isinstance(data, InMemory) and data.size
    first, last = (data.size * each // shards for each in (shard, shard + 1))
    return _rows_of(data, first, last) if first < last else NoRows(data.name, data.reading)


def dealt(files: Sequence[File], shards: int, can_split: bool) -> list[list[File]]:
    """Files that must stay whole go, largest first, to whoever has least. The others then level the shares off."""
    hands: list[list[File]] = [[] for _ in range(shards)]
    is_whole = [not can_split or _is_compressed(file) for file in files]
    loads = [(0, shard) for shard in range(shards)]
    for file in sorted(itertools.compress(files, is_whole), key=lambda file: -(file.size or 0)):
        load, shard = loads[0]
        hands[shard].append(file)
        heapq.heapreplace(loads, (load + _COMPRESSION * (file.size or 0), shard))

    plain = [(file, size) for file, whole in zip(files, is_whole, strict=True) if not whole and (size := file.size)]
    ends = list(itertools.accumulate(size for _, size in plain))
    cuts = _levelling([load for load, _ in sorted(loads, key=lambda each: each[1])], ends[-1] if ends else 0)
    for (file, size), end in zip(plain, ends, strict=True):
        for shard in range(int(np.searchsorted(cuts, end - size, "right")) - 1, int(np.searchsorted(cuts, end))):
            span = max(int(cuts[shard]) - end + size, 0), min(int(cuts[shard + 1]) - end + size, size)
            if span[0] < span[1]:
                hands[shard].append(file if span == (0, size) else replace(file, span=span))
    return hands


def _levelling(loads: list[int], more: int) -> Any:
    """Where to cut `more` bytes, so that they fill up the lightest loads to one level."""
    lightest_first = enumerate(itertools.accumulate(sorted(loads)), 1)
    level = min(-(-(more + total) // count) for count, total in lightest_first)
    return np.minimum(np.cumsum([0, *(max(level - load, 0) for load in loads)]), more)


def _is_compressed(file: File) -> bool:
    with closing(ByteStream(file)) as stream:
        return stream.is_compressed


def fingerprints(data: Files) -> list[str]:
    """One for each file that is not empty. Workers see the same file alike, wherever they have it mounted."""

    def fingerprint(path: Path, size: int) -> str:
        with path.open("rb") as file:
            head = file.read(_FINGERPRINT_BYTES)
            file.seek(max(size - _FINGERPRINT_BYTES, 0))
            return hashlib.sha256(repr((path.name, size, head, file.read())).encode()).hexdigest()[:16]

    return [fingerprint(Path(file.name), size) for file in data.files if (size := file.size)]


def _rows_of(data: InMemory, first: int, last: int) -> InMemory:
    """In a form that can be sent to another process."""
    X = data.X
    labels, weights, offsets = (
        each if each is None else each[first:last] for each in (data.labels, data.weights, data.offsets)
    )
    share = InMemory(
        X.iloc[first:last] if hasattr(X, "iloc") else X.slice(first, last - first) if is_frame(X) else X[first:last],
        data.reading,
        labels,
        weights=weights,
        offsets=offsets,
        name=f"{data.name} from row {first + 1:,} on" if first else data.name,
        text_column=data.text_column,
    )
    if labels is not None:
        _, firsts, which = np.unique(labels, return_index=True, return_inverse=True)
        share.label_text = np.array([data.label_text(first + int(row)) for row in firsts], object)[which].__getitem__
    return share
