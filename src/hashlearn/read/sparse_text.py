"""What the VW and libsvm readers share: both walk a list of separator positions and fill the same arrays."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, U8, U32, recycled
from hashlearn.errors import quoted
from hashlearn.native.intrinsics import bytes_equal, bytes_up_to
from hashlearn.native.jit import inline, kernel, u64
from hashlearn.read.chunks import NEWLINE, RETURN, SPACE, TAB, Chunk, append_positions, first_bits
from hashlearn.read.rows import Rows

COLON = ord(":")
FINE = 0
NAMELESS = 0
CONTROL_CAUSE = (
    "a control character stands in {}; save the file as UTF-8 text, with lines that end in LF or CRLF, not CR alone"
)


class Parsed(NamedTuple):
    """Room for everything that a chunk could hold."""

    starts: I64
    hashes: U32
    values: F32
    labels: F64
    weights: F64
    offsets: F64
    faults: U8  # FINE, or an index into the reader's list of causes
    positions: I64  # where each row begins in the text, or where its fault is
    spans: U32 | None  # None compiles the noting of them away


class Spans(NamedTuple):
    """Feature i is named `text[bounds[i, 0]:bounds[i, 1]]`. A nameless one has its number, and then NAMELESS."""

    text: U8
    bounds: U32


@inline
def note_span(spans: U32 | None, feature: int, start: int, end: int) -> None:
    if spans is not None:
        spans[u64(feature), 0], spans[u64(feature), 1] = start, end


@kernel
def find_separators(text: U8, length: int, third: int, positions: U32) -> int:
    count = 0
    for at in range(0, length, 64):
        mask = bytes_up_to(text, at, SPACE) | bytes_equal(text, at, COLON) | bytes_equal(text, at, third)
        count = append_positions(mask & first_bits(length - at), at, positions, count)
    return count


def separators_and_room(chunk: Chunk, third: int, with_origins: bool) -> tuple[U32, Parsed]:
    """The position of each space, control byte, colon and `third` byte; each ends one feature at most."""
    separators = recycled(chunk.length + 12, np.uint32)
    count = find_separators(chunk.text, chunk.length, third, separators)
    return separators[:count], room_to_parse(chunk.lines, count, with_origins)


def room_to_parse(lines: int, features: int, with_origins: bool = False) -> Parsed:
    return Parsed(
        np.zeros(lines + 1, np.int64),
        recycled(features, np.uint32),
        recycled(features, np.float32),
        np.full(lines, np.nan),
        np.ones(lines),
        np.zeros(lines),
        np.zeros(lines, np.uint8),
        np.empty(lines, np.int64),
        recycled(2 * features, np.uint32).reshape(-1, 2) if with_origins else None,
    )


@inline
def is_blank(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB)


@inline
def ends_line(text: U8, at: int) -> bool:
    while text[at] == RETURN:
        at += 1
    return bool(text[at] == NEWLINE)


@inline
def next_line(text: U8, separators: U32, index: int) -> int:
    """The index of the first separator after the end of this line."""
    while text[separators[index]] != NEWLINE:
        index += 1
    return index + 1


def finish_rows(chunk: Chunk, parsed: Parsed, count: int, causes: Sequence[str], skip_bad_rows: bool) -> Rows:
    features = parsed.starts[count]

    def token(row: int) -> str:
        at = parsed.positions[row]
        return re.split("[ \t\n]", chunk.decoded(at, min(at + 200, chunk.length)).lstrip(" \t"))[0].rstrip("\r")

    rows = Rows(
        starts=parsed.starts[: count + 1],
        hashes=parsed.hashes[:features],
        values=parsed.values[:features],
        labels=parsed.labels[:count],
        weights=parsed.weights[:count],
        offsets=parsed.offsets[:count],
        place=lambda row: chunk.place(parsed.positions[row]),
        label_text=lambda row: re.split("[|#]", token(row))[0],
        skipped=np.zeros(count, np.bool_),
        size=chunk.size,
        origins=None if parsed.spans is None else Spans(chunk.text, parsed.spans[:features]),
    )
    faults = parsed.faults[:count]
    rows.reject(faults != FINE, lambda row: causes[faults[row]].format(quoted(token(row))), skip=skip_bad_rows)
    return rows
