"""Building many names at once, as bytes."""

from collections.abc import Iterable, Sequence

import numpy as np

from hashlearn.arrays import I64, U8, Mask, recycled
from hashlearn.native.intrinsics import PADDING
from hashlearn.native.jit import kernel, u64
from hashlearn.read.rows import Strings
from hashlearn.read.table import padded


def strings_of(texts: Iterable[str]) -> Strings:
    encoded = [text.encode(errors="replace") for text in texts]
    edges = np.cumsum([0, *map(len, encoded)])
    return Strings(padded(b"".join(encoded)), edges[:-1], edges[1:])


def picked(strings: Strings, which: I64) -> Strings:
    return Strings(strings.text, strings.starts[which], strings.ends[which])


def only_where(strings: Strings, kept: Mask) -> Strings:
    """The others become empty."""
    return strings._replace(ends=np.where(kept, strings.ends, strings.starts))


def repeated(text: str, count: int) -> Strings:
    return picked(strings_of([text]), np.zeros(count, np.int64))


def joined(*parts: Strings) -> Strings:
    """String i is string i of each part in turn. They lie end to end."""
    edges = np.concatenate(([0], np.cumsum(sum(part.ends - part.starts for part in parts))))
    text, cursors = recycled(edges[-1] + PADDING, np.uint8), edges[:-1].copy()
    for part in parts:
        _append(part, text, cursors)
    return Strings(text, edges[:-1], edges[1:])


def interleaved(parts: Sequence[Strings], places: Sequence[I64]) -> Strings:
    """Each part's strings go to its `places`, which together cover every position once."""
    starts, ends = np.empty((2, sum(map(len, places))), np.int64)
    shift = 0
    for part, place in zip(parts, places, strict=True):
        starts[place], ends[place] = part.starts + shift, part.ends + shift
        shift += len(part.text)
    return Strings(np.concatenate([part.text for part in parts]), starts, ends)


@kernel
def _append(part: Strings, text: U8, cursors: I64) -> None:
    for index in range(len(cursors)):
        start, to = part.starts[index], cursors[index]
        for step in range(part.ends[index] - start):
            text[u64(to + step)] = part.text[u64(start + step)]
        cursors[index] += part.ends[index] - start
