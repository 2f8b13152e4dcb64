"""`predict_one` for models of VW text and of indexed input: one kernel reads the row and scores it."""

import struct
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hashlearn.arrays import F32, F64, I64, U8, U32
from hashlearn.features.expand import Scheme, place
from hashlearn.learn.margins import margins_of_one
from hashlearn.native.intrinsics import PADDING
from hashlearn.native.jit import inline, kernel, specialised
from hashlearn.read.chunks import NEWLINE, count_lines
from hashlearn.read.lines import spelled
from hashlearn.read.matrices import append_feature
from hashlearn.read.sparse_text import FINE, Parsed, find_separators, room_to_parse
from hashlearn.read.vw import BAR, parse_vw
from hashlearn.read.vw_hashing import Unended

if TYPE_CHECKING:
    from hashlearn.model.model import Model

ROOM = 1 << 15  # bytes or features; beside the work of a longer row, the careful way's fixed cost is small

Quick = Callable[[Any], tuple[float, F64]]  # the first margin, or NaN if the row needs more care; and all margins
_NOT_QUICK = np.nan, np.zeros(0)


class _Line(NamedTuple):
    text: U8
    separators: U32
    parsed: Parsed
    unended: Unended
    tags: I64
    sections: I64


class _Pairs(NamedTuple):
    indices: I64
    numbers: F64
    hashes: U32
    values: F32


def _line() -> _Line:
    unended = Unended(np.empty(ROOM, np.uint64), np.empty(ROOM, np.uint32))
    text, separators = np.empty(ROOM + PADDING, np.uint8), np.empty(ROOM + 12, np.uint32)
    tags, sections = np.empty((2, 1), np.int64), np.empty((ROOM, 4), np.int64)
    return _Line(text, separators, room_to_parse(1, ROOM), unended, tags, sections)


def _pairs() -> _Pairs:
    return _Pairs(*(np.empty(ROOM, kind) for kind in (np.int64, np.float64, np.uint32, np.float32)))  # type: ignore[arg-type]


class _Arguments(threading.local):
    """Each thread has buffers of its own."""

    def __init__(self, model: "Model", buffers: Callable[[], Any]) -> None:
        fixed = model.plan.expander.scheme, model.table, model.learned.intercepts
        self.all = (buffers(), *fixed, np.empty(model.outputs))


def quick_for_vw(model: "Model") -> Quick:
    own = _Arguments(model, _line)
    score = specialised(_score_line, b"", *own.all)

    def quick(row: Any) -> tuple[float, F64]:
        line, arguments = spelled(row, "vw").rstrip("\r\n").encode("utf-8", "replace"), own.all
        return (score(line, *arguments), arguments[-1]) if len(line) < ROOM else _NOT_QUICK

    return quick


def quick_for_indices(model: "Model") -> Quick:
    own, width = _Arguments(model, _pairs), model.plan.encoder.width
    score = specialised(_score_pairs, 0, True, *own.all)

    def quick(row: Any) -> tuple[float, F64]:
        if not (isinstance(row, dict | list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)):
            return _NOT_QUICK
        arguments, is_sparse = own.all, isinstance(row, dict)
        if width and not is_sparse and len(row) != width:
            return _NOT_QUICK
        try:
            if is_sparse:
                struct.pack_into(f"{len(row)}q", arguments[0].indices, 0, *row)
            numbers = row.values() if isinstance(row, dict) else row.tolist() if isinstance(row, np.ndarray) else row
            struct.pack_into(f"{len(row)}d", arguments[0].numbers, 0, *numbers)
        except (struct.error, TypeError):  # they are not plain numbers, or too many
            return _NOT_QUICK
        return score(len(row), is_sparse, *arguments), arguments[-1]

    return quick


@inline
def _score(scheme: Scheme, table: F32, intercepts: F64, hashes: U32, values: F32, margins: F64) -> float:
    place(scheme, hashes, values, hashes, values)
    return margins_of_one(table, intercepts, hashes, values, margins)


@kernel
def _score_line(line: Any, own: _Line, scheme: Scheme, table: F32, intercepts: F64, margins: F64) -> float:
    text, parsed, length = own.text, own.parsed, len(line) + 1
    for at in range(len(line)):
        text[at] = line[at]
    text[len(line)], text[length : length + PADDING], parsed.offsets[0] = NEWLINE, 0, 0
    if count_lines(text, length) != 1:
        return np.nan
    separators = own.separators[: find_separators(text, length, BAR, own.separators)]
    if (
        parse_vw(None, text, separators, parsed, own.unended, own.tags, own.sections)[0] != 1
        or parsed.faults[0] != FINE
    ):
        return np.nan
    count = parsed.starts[1]
    margins[0] = _score(scheme, table, intercepts, parsed.hashes[:count], parsed.values[:count], margins)
    margins[0] += parsed.offsets[0]
    return float(margins[0])


@kernel
def _score_pairs(
    given: int, is_sparse: bool, own: _Pairs, scheme: Scheme, table: F32, intercepts: F64, margins: F64
) -> float:
    count = 0
    for at in range(given):
        index = own.indices[at] if is_sparse else at
        count, finite = append_feature(index, own.numbers[at], own.hashes, own.values, count)
        if not finite or not 0 <= index < 1 << 32:
            return np.nan
    return _score(scheme, table, intercepts, own.hashes[:count], own.values[:count], margins)
